"""What `insitu explain` finds, as records, as JSON and as text."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass

from insitu._sites import Move, Site
from insitu.ir import Location

FORMAT_VERSION = 1
_MOST_LISTED = 8  # names on one line of text


@dataclass(frozen=True, slots=True, kw_only=True)
class Mention:
    """A tensor, and the op that defines, writes, reads or copies it."""

    name: str
    op: str
    location: Location  # in the program's text
    text: str  # that line, or the part of a long one around the place
    origin: Location | None  # what the op's `loc(...)` says, if it has one


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy:
    site: Site  # the tensor that is copied into
    at: Mention  # the tensor that is copied, and the op that copies it
    bytes: float
    times: float
    rule: str
    cause: str
    definition: Mention
    write: Mention | None
    read: Mention | None
    alias_path: tuple[Mention, ...]  # from what is read to what is written
    without: float | None  # what the best plan without it costs, or None if none was found
    is_proved: bool  # that no plan without it costs less, or that there is none
    instead: tuple[Mention, ...]  # the copies that such a plan adds


@dataclass(frozen=True, slots=True, kw_only=True)
class Mistake:
    """A greedy decision after which the best plan that was still open cost `loss` more."""

    site: Site
    at: Mention
    took: Move
    better: Move
    loss: float
    forces: tuple[Mention, ...]  # the copies that come of it

    @property
    def cause(self) -> str:
        forced = f", which forces {_copies(self.forces)}" if self.forces else ""
        return f"it chose to {_doing(self.took)}{forced}; better to {_doing(self.better)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Explanation:
    """`cost`, `optimum`, and each `without` and `loss`, are amounts of `criterion`."""

    file: str
    strategy: str
    criterion: str
    cost: float
    optimum: float
    is_proved: bool  # that no plan costs less than `optimum`
    copies: tuple[Copy, ...]  # costliest first
    mistakes: tuple[Mistake, ...]  # costliest first
    lines: Sequence[str] = field(repr=False)  # the text that locations refer to

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **_fields(self)}, indent=2) + "\n"

    def to_text(self) -> str:
        blocks = [
            [self._summary()],
            *(list(self._copy(copy)) for copy in self.copies),
            *(list(self._mistake(mistake)) for mistake in self.mistakes),
        ]
        return "\n\n".join("\n".join(map(_printable, block)) for block in blocks) + "\n"

    def _summary(self) -> str:
        count, moved = len(self.copies), sum(copy.bytes for copy in self.copies)
        copies = f"{count:,} {'copy' if count == 1 else 'copies'} of {_number(moved)} bytes"
        best = "the optimum" if self.is_proved else "the best found"
        if self.cost != self.optimum:
            best = f"and {best} is {_number(self.optimum)}"
        return (
            f"{self.file}: {copies if count else 'no copies'} under {self.strategy}; "
            f"{self.criterion} is {_number(self.cost)}, {best}"
        )

    def _copy(self, copy: Copy) -> Iterator[str]:
        times = "" if copy.times == 1 else f" in {_number(copy.times)} runs"
        yield f"{copy.at.location}: copy of {copy.at.name}, {_number(copy.bytes)} bytes{times}"
        roles: dict[tuple[int, str], list[str]] = {}
        ends = copy.definition, copy.at, copy.write, copy.read
        for role, end in zip(("definition", "copy", "write", "read"), ends, strict=True):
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
        yield f"  without it: {self._without(copy)}"

    def _without(self, copy: Copy) -> str:
        if copy.without is None:
            return "no plan is legal" if copy.is_proved else "no legal plan was found in time"
        change = copy.without - self.cost
        more = (
            f"{_number(abs(change))} {'more' if change > 0 else 'less'}" if change else "the same"
        )
        found = "is" if copy.is_proved else "is at most"
        instead = f", with {_copies(copy.instead)}" if copy.instead else ""
        return f"{self.criterion} {found} {_number(copy.without)} ({more}){instead}"

    def _mistake(self, mistake: Mistake) -> Iterator[str]:
        at, loss = mistake.at, f"{_number(mistake.loss)} of {self.criterion}"
        yield f"{at.location}: {self.strategy} lost {loss} at {at.name}"
        yield f"  {at.location.line:>5} | {at.text}"
        yield f"  {mistake.cause}"


def _doing(move: Move) -> str:
    where = f"the buffer of {move.target}" if move.target else "a new buffer"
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


def _number(amount: float) -> str:
    return f"{amount:,.3f}".rstrip("0").removesuffix(".")


def _printable(line: str) -> str:
    """A source line must not steer the terminal."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in line)


def _fields(record: object) -> dict[str, object]:
    assert is_dataclass(record)
    names = [each.name for each in fields(record) if each.repr]
    return {n: _plain(getattr(record, n)) for n in names + ["cause"] * isinstance(record, Mistake)}


def _plain(item: object) -> object:
    if isinstance(item, tuple):
        return [_plain(each) for each in item]
    if isinstance(item, Location):
        return {"file": item.file, "line": item.line, "column": item.column}
    if isinstance(item, float):
        return int(item) if item.is_integer() else item
    return _fields(item) if is_dataclass(item) else item
