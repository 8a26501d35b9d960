"""Frees, counts, keeps and checks an output, whoever made it."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from insitu._compare import details, peer
from insitu._compare.dealloc_helper import unrolled
from insitu._compare.request import Request
from insitu._compare.rows import Row
from insitu._files import write_files
from insitu.ir import Program, write
from insitu.rules.cost import Cost
from insitu.rules.options import Options

if TYPE_CHECKING:
    from insitu._bufferized import Bufferized


class Verdict(NamedTuple):
    """On the latest row."""

    word: str
    reason: str


Answer = Row | Verdict | details.Detail | None  # None: the work that all the rows share is done


class Judge:
    def __init__(self, source: Program, request: Request) -> None:
        self._source, self._request, self._options = source, request, request.options
        self._verdicts: dict[bytes, Verdict] = {}  # strategies often agree

    def own(self, blank: Row, done: Bufferized, shared: float) -> Generator[Answer, None, Program]:
        from insitu._compare.freeing import freed_by_insitu
        from insitu.analysis.cost.measure import measure
        from insitu.rewrite.stand_ins import with_own_ops

        seconds = dict(done._clock.seconds)
        report, freed = done.report, done._planned.finished.program
        cost = report.cost
        if not self._options.dealloc:
            freed = freed_by_insitu(freed, self._options)
            cost = replace(cost, peak=measure(freed, self._options).peak)
        yield replace(
            self._priced(blank, freed, cost),
            moves=report.moves,
            status=blank.status or report.status,
            cost=cost,
            seconds=sum(seconds.values()),
            shared_seconds=shared,
            search_seconds=sum(seconds.get(phase, 0) for phase in ("order", "search", "peak")),
            output=self._keep(blank, with_own_ops(freed, done._planned.problem.graph.registry)),
        )
        yield from self._verdict(done.program, is_foreign=False)
        return freed

    def foreign(self, blank: Row, output: Program) -> Iterator[Answer]:
        from insitu._compare.freeing import freed_foreign
        from insitu._explain.audit import refuse_tensors
        from insitu.analysis.cost.refills import refilled

        refuse_tensors(output, self._options)
        freed, by_whom = freed_foreign(
            self._source, output, self._options, trusts_mlir=self._request.trusts_mlir
        )
        blank = replace(blank, pipeline=f"{blank.pipeline} {by_whom}".strip())
        cost = measured(freed, self._options)
        if blank.strategy in self._request.tools or peer.refills(blank.pipeline):
            cost = replace(cost, refilled=refilled(self._source, output, self._options))
        yield replace(
            self._priced(blank, unrolled(freed), cost), cost=cost, output=self._keep(blank, freed)
        )
        yield from self._verdict(output, is_foreign=True)
        if self._request.detailed:
            freed = unrolled(freed)
            yield from details.of_output(blank.strategy, self._source, output, freed, self._options)

    def _priced(self, row: Row, output: Program, cost: Cost) -> Row:
        """By each of the user's cost functions. Every row is priced from its output alone."""
        if not self._request.costs:
            return row
        from insitu._output_sites import OutputSites
        from insitu._own_cost import total

        sites = list(OutputSites(output, self._options).all(cost.refilled))
        prices: dict[str, float | None] = dict.fromkeys(self._request.costs)
        failures = []
        for name, function in self._request.costs.items():
            try:
                prices[name] = float(total(function, sites))
            except Exception as error:  # the row's other figures stand
                failures.append(f"the cost '{name}' failed: {type(error).__name__}: {error}")
        return replace(row, prices=prices, message="\n".join(failures))

    def _verdict(self, output: Program, *, is_foreign: bool) -> Iterator[Verdict]:
        if self._request.check:
            from insitu._verdict import verdict_on

            if (key := digest_of(output)) not in self._verdicts:
                found = verdict_on(self._source, output, self._options, is_foreign=is_foreign)
                self._verdicts[key] = Verdict(*found)
            yield self._verdicts[key]

    def _keep(self, row: Row, output: Program) -> str | None:
        if self._request.outputs is None:
            return None
        text = write(output)
        words = (
            re.sub(r"[^\w-]+", "_", w)[:40] for w in (PurePath(row.program).stem, row.strategy)
        )
        name = ".".join([*words, hashlib.sha256(text.encode()).hexdigest()[:8], "mlir"])
        write_files({(path := os.path.join(self._request.outputs, name)): text})
        return path


def digest_of(program: Program) -> bytes:
    return hashlib.sha256(write(program).encode()).digest()


def measured(output: Program, options: Options) -> Cost:
    from insitu._explain.audit import refuse_tensors
    from insitu.analysis.cost.measure import measure

    refuse_tensors(output, options)
    return measure(unrolled(output), options)
