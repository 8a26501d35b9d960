"""What runs in the sandbox. Each generator yields its rows, and then any details.

A row comes before its verdict, so that a check which hangs costs only the verdict.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module

from insitu._compare import details, peer
from insitu._compare.judge import Answer, Judge, digest_of, measured
from insitu._compare.request import Request
from insitu._compare.rows import Row
from insitu._files import as_program
from insitu._filters import Named, named_in
from insitu.ir import InputError, Program, parse, write
from insitu.rules.options import Options

REPEAT = "repeat"  # the status of a pipeline that gives what an earlier one gave


@dataclass(frozen=True, slots=True)
class File:
    """A program as its bytes, which can travel to another machine."""

    name: str
    data: bytes

    def parse(self, options: Options) -> Program:
        return as_program(parse(self.data, self.name), options)

    def text(self, options: Options) -> str:
        if b"\0" in self.data or options.lower or options.fuse:  # bytecode has zeros
            return write(self.parse(options))
        return self.data.decode("utf-8-sig", errors="replace")


def names(file: File) -> Iterator[Named]:
    yield named_in(parse(file.data, file.name))


def moves(options: Options) -> Iterator[tuple[str, ...]]:
    """With those of the plugins."""
    from insitu._plugins import with_own_moves

    yield with_own_moves(options)[0].moves


def strategies(file: File, request: Request, blanks: Sequence[Row]) -> Iterator[Answer]:
    """They share one posed problem, and each is charged the seconds that posing it took."""
    from insitu._bufferized import Bufferized
    from insitu._posing import poser_of
    from insitu.analysis.plan import plan
    from insitu.analysis.stopwatch import Stopwatch

    import_module("z3")  # loading Z3 is no part of a search's time
    try:
        source = file.parse(request.options)
        poser, posing = poser_of(source, request.options), Stopwatch()
        poser.pose(source, posing)
    except InputError as error:
        yield from (_failed(blank, error) for blank in blanks)
        return
    yield None
    judge, plans = Judge(source, request), []
    for blank in blanks:
        clock = posing.copy()
        try:
            done = Bufferized(plan(poser, blank.strategy, clock), clock)
        except InputError as error:
            yield _failed(blank, error)
            continue
        freed = yield from judge.own(blank, done, sum(posing.seconds.values()))
        if request.detailed:
            plans.append(details.Planned(blank.strategy, done, freed))
    yield from details.of_plans(plans)


def contender(file: File, request: Request, blank: Row) -> Iterator[Answer]:
    """The user's own order or cost function."""
    from insitu._experiment import Experiment

    name, options = blank.strategy, replace(request.options, strategy="optimal")
    try:
        source = file.parse(options)
        experiment = Experiment(source, options, cost=request.costs.get(name))
        plan = experiment.solve(request.orders.get(name))
        done = plan.bufferize()
    except InputError as error:
        yield _failed(blank, error)
        return
    # What is proved of the user's own cost is not proved of the objective.
    blank = replace(blank, status="feasible" if name in request.costs else "")
    shared = sum(experiment._clock.seconds.values())
    freed = yield from Judge(source, request).own(blank, done, shared)
    if request.detailed:
        yield from details.of_plans([details.Planned(name, done, freed, plan._order)])


def in_one_shots_place(
    pipeline: peer.Pipeline, file: File, request: Request, blank: Row
) -> Iterator[Answer]:
    """A pipeline of the peer's, with the solver deciding what stays in place."""
    from insitu._bufferize import bufferize

    try:
        source = file.parse(request.options)
        start = time.perf_counter()
        done = bufferize(peer.prepared(source, pipeline.preparation), request.options)
        output = peer.hoisted(done.program, request.options) if pipeline.hoists else done.program
        blank = replace(blank, status=done.report.status, seconds=time.perf_counter() - start)
        yield from Judge(source, request).foreign(blank, output)
    except InputError as error:
        yield _failed(blank, error)


def one_shot(pipeline: peer.Pipeline, file: File, request: Request, blank: Row) -> Iterator[Answer]:
    try:
        source = file.parse(request.options)
        start = time.perf_counter()
        output = peer.bufferized(
            peer.prepared(source, pipeline.preparation), pipeline, request.options
        )
        output = peer.hoisted(output, request.options) if pipeline.hoists else output
        blank = replace(blank, status="measured", seconds=time.perf_counter() - start)
        yield from Judge(source, request).foreign(blank, output)
    except InputError as error:
        yield _failed(blank, error)


def survey(file: File, options: Options, blanks: Sequence[Row]) -> Iterator[Answer]:
    """What each of the peer's pipelines costs. Only an objective that needs it gets a true peak."""
    from insitu._compare.freeing import freed_foreign
    from insitu.analysis.cost.refills import refilled

    try:
        source = file.parse(options)
    except InputError as error:
        yield from (_failed(blank, error) for blank in blanks)
        return
    yield None
    pipelines = {str(pipeline): pipeline for pipeline in peer.pipelines(options)}
    preparations: dict[bytes, tuple[str, ...]] = {}  # by the program that each gives
    seen: set[bytes] = set()

    @cache
    def prepared(preparation: tuple[str, ...]) -> Program | None:
        if len(preparation) > 1 and preparation[0] in peer.UNSHARINGS:
            if (unshared := prepared(preparation[:1])) is None:
                return None
            program = peer.prepared(unshared, preparation[1:])
        else:
            program = peer.prepared(source, preparation)
        is_first = preparations.setdefault(digest_of(program), preparation) == preparation
        return program if is_first else None

    output: Program | None = None  # of the pipeline before, which one that hoists goes on from
    for blank in blanks:
        pipeline, unhoisted, output = pipelines[blank.pipeline], output, None
        try:
            if not pipeline.hoists and (program := prepared(pipeline.preparation)):
                output = peer.bufferized(program, pipeline, options)
            elif pipeline.hoists and unhoisted and _has_control_flow(unhoisted):
                output = peer.hoisted(unhoisted, options)
            if output is None or (digest := digest_of(output)) in seen:
                output = None
                yield replace(blank, status=REPEAT)
                continue
            seen.add(digest)
            counted = output
            if "peak" in options.criteria:
                counted, _ = freed_foreign(source, output, options, trusts_mlir=False)
            cost = measured(counted, options)
            if peer.refills(blank.pipeline):
                cost = replace(cost, refilled=refilled(source, output, options))
            yield replace(blank, status="measured", cost=cost)
        except InputError as error:
            yield _failed(blank, error)


def tool(file: File, request: Request, blank: Row) -> Iterator[Answer]:
    from insitu._tool import Misuse, Refusal, run_tool

    try:
        text = file.text(request.options)
        start = time.perf_counter()
        try:
            printed = run_tool(request.tools[blank.strategy], text, request.timeout)
        finally:
            blank = replace(blank, status="measured", seconds=time.perf_counter() - start)
        yield None
        output = parse(printed, "<output>")
        yield from Judge(file.parse(request.options), request).foreign(blank, output)
    except (InputError, Misuse, Refusal) as error:
        yield _failed(blank, error, "timeout" if blank.seconds >= request.timeout else "failed")


def _has_control_flow(program: Program) -> bool:
    return any(op.dialect in ("scf", "cf", "affine") for op in program.module.walk())


def _failed(blank: Row, error: Exception, status: str = "failed") -> Row:
    return replace(blank, status=status, message=str(error))
