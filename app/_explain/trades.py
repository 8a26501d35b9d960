"""What a plan has split or runs again."""

from __future__ import annotations

from insitu._explain.mentions import mention, written_ops
from insitu._explain.records import Trade
from insitu.analysis.conclusion import Planned
from insitu.ir import Op


def trades_of(planned: Planned) -> tuple[Trade, ...]:
    if not planned.trades:
        return ()
    names = planned.problem.names
    sources = written_ops(names, planned.problem.graph.program)
    found = []
    for each in planned.trades:
        last = each.op_names[-1]
        op = sources.get(id(each.location)) or Op(last, location=each.location)
        name = next(filter(None, map(names.listing.name, op.results)), f"a tensor of '{last}'")
        found.append(
            Trade(
                liberty=each.liberty,
                at=mention(names, name, op),
                ops=each.op_names,
                slices=each.slices,
                saved=each.saved,
                work=each.work,
            )
        )
    return tuple(sorted(found, key=lambda each: (-each.saved, each.at.location.line)))
