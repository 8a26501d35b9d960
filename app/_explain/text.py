"""The parts of explanations and audits, as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from insitu._explain import records
from insitu._explain.records import Copy, Mention, Mistake
from insitu._sites import Move

_MOST_LISTED = 8  # names on one line
_MOST_BUFFERS = 20


def cause_of(took: Move, better: Move, forces: Sequence[Mention]) -> str:
    forced = f", which forces {_copies(forces)}" if forces else ""
    return f"it chose to {_doing(took)}{forced}; better to {_doing(better)}"


def reason_for(buffer: records.LiveBuffer) -> str:
    last = buffer.last_use and f"{buffer.last_use.op} (line {buffer.last_use.location.line})"
    return {
        "in_use": "the op uses it",
        "read_later": f"{last} uses it later",
        "result": "it is returned",
        "kept_for_reuse": "it is kept to be used again, which saves an allocation",
        "unplanned": "the program allocates it, or a call or an earlier trip left it",
    }[buffer.reason]


def of_copy(copy: Copy, kind: str, criterion: str, cost: float) -> Iterator[str]:
    yield f"{copy.at.location}: {kind} of {copy.at.name}, {_amount(copy.bytes, copy.times)}"
    roles: dict[tuple[int, str], list[str]] = {}
    ends = copy.definition, copy.at, copy.write, copy.read
    for role, end in zip(("definition", kind, "write", "read"), ends, strict=True):
        if end:
            roles.setdefault((end.location.line, end.text), []).append(role)
    width = max(len(", ".join(each)) for each in roles.values())
    for (line, text), each in sorted(roles.items()):
        yield f"  {', '.join(each):<{width}} {line:>5} | {text}"
    if copy.at.origin:
        yield f"  from: {copy.at.origin}"
    yield f"  {copy.rule}: {copy.cause}"
    if len(copy.alias_path) > 1:
        yield f"  alias path: {' ~ '.join(_shortened([m.name for m in copy.alias_path]))}"
    yield f"  without it: {_without(copy, criterion, cost)}"


def _without(copy: Copy, criterion: str, cost: float) -> str:
    if copy.without is None:
        return "no plan is legal" if copy.is_proved else "no legal plan was found"
    change = copy.without - cost
    more = f"{number(abs(change))} {'more' if change > 0 else 'less'}" if change else "the same"
    verb = "is" if copy.is_proved else "is at most"
    instead = f", with {_copies(copy.instead)}" if copy.instead else ""
    return f"{criterion} {verb} {number(copy.without)} ({more}){instead}"


def of_mistake(mistake: Mistake, strategy: str, criterion: str) -> Iterator[str]:
    at, loss = mistake.at, f"{number(mistake.loss)} of {criterion}"
    yield f"{at.location}: {strategy} lost {loss} at {at.name}"
    yield _quoted(at)
    yield f"  {mistake.cause}"


def of_trade(trade: records.Trade) -> Iterator[str]:
    if trade.slices:
        how = f"is made in {trade.slices:,} slices"
    else:
        how = "is made again" if trade.work else "is made later, or again at no work"
    yield f"{trade.at.location}: {trade.at.name} {how}, which saves about {trade.saved:,} bytes"
    yield _quoted(trade.at)
    work = f"{trade.work:,}" if trade.work else "no"
    yield f"  {trade.liberty}: {', '.join(_shortened(list(trade.ops)))}, for {work} more work"


def of_peak(peak: records.Peak) -> Iterator[str]:
    bound = "" if peak.lower_bound < peak.bytes else ", and no plan that is as good has less"
    yield f"{peak.at.location}: the peak is {peak.bytes:,} bytes, at {peak.at.op}{bound}"
    yield _quoted(peak.at)
    for each in peak.live[:_MOST_BUFFERS]:
        size = f"{each.bytes:>{len(f'{peak.bytes:,}')},}"
        yield f"  {size} for {each.at.name} (line {each.at.location.line}): {reason_for(each)}"
    if rest := peak.live[_MOST_BUFFERS:]:
        yield f"  and {sum(each.bytes for each in rest):,} bytes in {len(rest):,} smaller buffers"


def of_cut(cut: records.Cut) -> Iterator[str]:
    yield f"{cut.at.location}: in every order, {max(cut.bytes, 0):,} bytes are live at {cut.at.op}"
    yield _quoted(cut.at)
    for each in cut.live[:_MOST_BUFFERS]:
        yield f"  {each.bytes:,} of {each.at.name} (line {each.at.location.line})"
    if rest := cut.live[_MOST_BUFFERS:]:
        yield f"  {sum(each.bytes for each in rest):,} of {len(rest):,} smaller tensors"
    if cut.own:
        yield f"  {cut.own:,} that the op alone needs"
    if cut.spare:
        yield f"  less {cut.spare:,} that arguments may hold"
    if cut.lower_bound > cut.bytes:
        yield f"  a search of all orders raises that to {cut.lower_bound:,}"


def of_saving(saving: records.Saving, file: str) -> Iterator[str]:
    changes = (
        f"{'save' if amount > 0 else 'add'} {number(abs(amount))} of {criterion}"
        for criterion, amount in saving.saves.items()
    )
    yield f"{file}: --allow {saving.liberty} would {' and '.join(changes)}"
    if saving.removes:
        yield f"  it removes {_copies(saving.removes)}"


def of_audited(copy: records.AuditedCopy) -> Iterator[str]:
    what = f" of {copy.at.name}" if copy.at else ""
    yield f"{copy.location}: {copy.verdict} copy{what}, {_amount(copy.bytes, copy.times)}"
    if copy.at:
        yield f"  for {copy.at.location}"
        yield _quoted(copy.at)
    yield f"  {copy.cause}"


def _quoted(mention: Mention) -> str:
    return f"  {mention.location.line:>5} | {mention.text}"


def _amount(size: float, times: float) -> str:
    return f"{number(size)} bytes" + ("" if times == 1 else f" in {number(times)} runs")


def counted(kind: str, sizes: Sequence[float]) -> str:
    plural = "copies" if kind == "copy" else f"{kind}s"
    if not sizes:
        return f"no {plural}"
    return f"{len(sizes):,} {plural if sizes[1:] else kind} of {number(sum(sizes))} bytes"


def joined(blocks: Iterable[Iterable[str]]) -> str:
    return "\n\n".join("\n".join(map(_printable, block)) for block in blocks) + "\n"


def _doing(move: Move) -> str:
    where = f"the buffer of {move.target}" if move.target else "a new buffer"
    if move.kind in ("elide", "view"):
        return f"be a view of {move.target}"
    if move.kind == "guard":
        return "stay in place under a branch"
    if move.source:
        return f"copy {move.source} into {where}"
    if move.refilled:
        return f"refill {where}"
    return "stay in place" if move.kind == "inplace" else f"use {where}"


def _copies(copies: Sequence[Mention]) -> str:
    if len(copies) > 1 and len({copy.name for copy in copies}) == 1:
        lines = _shortened([str(copy.location.line) for copy in copies])
        return f"{len(copies)} copies of {copies[0].name} (lines {', '.join(lines)})"
    listed = _shortened([f"{copy.name} (line {copy.location.line})" for copy in copies])
    return f"{'a copy' if len(copies) == 1 else f'{len(copies)} copies'} of {', '.join(listed)}"


def _shortened(words: list[str]) -> list[str]:
    half = _MOST_LISTED // 2
    return words if len(words) <= _MOST_LISTED else [*words[:half], "...", *words[-half:]]


def number(amount: float) -> str:
    if 0 < abs(amount) < 0.1 or abs(amount) >= 1e21:  # a user's cost may have any unit
        return f"{amount:.3g}"
    return f"{amount:,.3f}".rstrip("0").removesuffix(".")


def _printable(line: str) -> str:
    """A source line must not steer the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in line)
