"""Holds `alias` and `equivalent` against the storage that values have in a run of the output."""

from collections import Counter
from random import Random

import numpy as np
from msgspec.structs import replace
from properties.plans import graph_of, legal_choices
from properties.subjects import some_options

from insitu._query import vocabulary_of
from insitu.analysis.solve.check import check
from insitu.analysis.solve.pose import pose
from insitu.ir.types import is_static
from insitu.rewrite.program import _choose
from insitu.rewrite.rewriter import Rewriter
from insitu.verify.faults import Undecided
from insitu.verify.interpret.buffers import Buffer
from insitu.verify.interpret.calls import Passed, call, function_named
from insitu.verify.interpret.inputs import typed
from insitu.verify.interpret.machine import Machine
from insitu.verify.symbols import Symbols


class Frame(dict):
    """The values of one call. It keeps the latest instance of each, within the present trips."""

    def __init__(self, values, run):
        super().__init__(values)
        self._run, self._trace, self._places = run, [], {}

    def update(self, pairs):
        pairs = list(pairs)
        for value, _ in pairs:
            self._forget_since(value)
        for value, held in pairs:
            self[value] = held

    def _forget_since(self, value):
        while value in self._places:
            del self._places[self._trace.pop()[0]]

    def __setitem__(self, value, held):
        super().__setitem__(value, held)
        self._forget_since(value)
        numbers = self._run.numbers.get(value, ()) if isinstance(held, Buffer) else ()
        self._places[value] = len(self._trace)
        cells = held.units(held.addresses).ravel() if numbers else None
        self._trace.append((value, numbers, getattr(held, "storage", None), cells))
        for _, others, storage, theirs in self._trace if numbers and cells.size else ():
            pairs = {(a, b) for a in numbers for b in others if a != b}
            is_shared = bool(pairs) and storage is held.storage
            self._run.compared |= pairs
            if is_shared and np.isin(cells, theirs).any():
                self._run.overlap |= pairs
            if not (is_shared and np.array_equal(cells, theirs)):
                self._run.differ |= pairs


class Run(Machine):
    """Notes pairs of the source's values, by number, as it runs the output."""

    def __init__(self, program, numbers):
        self.numbers, self.compared, self.overlap, self.differ = numbers, set(), set(), set()
        super().__init__(Symbols(program), {}, backed=True)

    def __setattr__(self, name, held):
        is_new = name == "values" and not isinstance(held, Frame)
        super().__setattr__(name, Frame(held, self) if is_new else held)


def judged(example, random: Random):
    """Counts of pairs under a random legal plan, before buffers are reused, and what is wrong."""
    options = some_options(random, results_to_out_params=False)
    problem = pose(graph_of(example.program, options))
    (choice,) = legal_choices(problem, random, 1)
    moves = {site: site.moves[at] for site, at in zip(problem.sites, choice, strict=True)}
    vocabulary, graph = vocabulary_of(problem, moves), problem.graph
    rewriter = Rewriter(graph, check(problem, moves).plan, _choose)
    rewriter.visit(graph.program.module)
    output, source, numbers = (
        replace(graph.program, module=rewriter.b.ops[0]),
        vocabulary.source,
        {},
    )
    for value, number in source.numbers.items():
        if source.has_storage(value):
            buffer = rewriter.made.get(graph.given[value]) if value in graph.given else value
            numbers.setdefault(buffer, []).append(number)
    run = Run(output, numbers)
    function = function_named(run.symbols, example.function)
    try:
        for arguments in example.inputs:
            call(
                run, function, [Passed(data, may_free=True) for data in typed(function, arguments)]
            )
    except Undecided:
        return Counter(undecided=1), []
    alias, equivalent = (set(vocabulary.all_rows((name, 2))) for name in ("alias", "equivalent"))
    wrong = [
        f"{source.by_number[a]} and {source.by_number[b]} {fault} under {options}"
        for pairs, fault in (
            (run.overlap - alias, "overlap, but are not in alias"),
            (run.differ & equivalent, "are in equivalent, but not one buffer"),
        )
        for a, b in sorted(pairs)
    ]
    compared, overlap, reported = map(unordered, (run.compared, run.overlap, alias))
    counts = Counter(programs=1, compared=len(compared), overlap=len(overlap))
    counts["equivalent"] = len(compared & unordered(equivalent))
    if is_static_and_straight(graph):
        counts["static programs"] = 1
        counts["static reported"] = len(reported & compared)
        counts["static needless"] = len(reported & compared - overlap)
    return counts, wrong


def unordered(pairs):
    return set(map(frozenset, pairs))


def is_static_and_straight(graph):
    """True if no run differs from another: shapes and slices are constant, and nothing branches."""
    for op in graph.program.module.walk():
        if op.successors or op.dialect in ("scf", "affine", "async") or op.name == "arith.select":
            return False
        is_view = op.name.endswith(("_slice", ".subview"))
        indices = [value for value in op.operands if is_view and not hasattr(value.type, "shape")]
        if any(graph.indices.constant(index) is None for index in indices):
            return False
        if not all(is_static(value.type) for value in op.results if hasattr(value.type, "shape")):
            return False
    return True
