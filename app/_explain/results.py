"""What `insitu explain` returns, with its forms as JSON and as text."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass

from insitu._explain import text
from insitu._explain.records import Addition, AuditedCopy, Copy, Mistake, Peak, Saving, Trade
from insitu.ir import Location

FORMAT_VERSION = 1  # stays while keys are only added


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
    refills: tuple[Copy, ...] = ()  # costliest first
    peak: Peak | None = None  # if buffers are freed
    savings: tuple[Saving, ...] = ()
    trades: tuple[Trade, ...] = ()  # those that save most first

    @property
    def traffic(self) -> float:
        """As in the report."""
        return sum(2 * each.bytes for each in self.copies) + sum(r.bytes for r in self.refills)

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **_fields(self)}, indent=2) + "\n"

    def to_text(self) -> str:
        blocks = [
            [self._summary()],
            *(text.of_copy(copy, "copy", self.criterion, self.cost) for copy in self.copies),
            *(text.of_copy(refill, "refill", self.criterion, self.cost) for refill in self.refills),
            *(text.of_mistake(mistake, self.strategy, self.criterion) for mistake in self.mistakes),
            *map(text.of_trade, self.trades),
            *([text.of_peak(self.peak)] if self.peak else []),
            *([text.of_cut(self.peak.cut)] if self.peak and self.peak.cut else []),
            *(text.of_saving(saving, self.file) for saving in self.savings),
        ]
        return text.joined(blocks)

    def _summary(self) -> str:
        moved = text.counted("copy", [copy.bytes for copy in self.copies])
        if self.refills:
            moved += f" and {text.counted('refill', [refill.bytes for refill in self.refills])}"
        best = "the optimum" if self.is_proved else "the best found"
        if self.cost != self.optimum:
            best = f"and {best} is {text.number(self.optimum)}"
        amount = f"{self.criterion} is {text.number(self.cost)}, {best}"
        under = "" if self.strategy == "optimal" else f" under {self.strategy}"
        return f"{self.file}: {moved}{under}; {amount}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Audit:
    """Another tool's copies, beside the plan of least traffic that shares the most with them."""

    file: str
    against: str
    verdict: str  # on the output: proved, verified, wrong, undecided or unchecked
    message: str  # why it is wrong or undecided
    traffic: float
    optimum: float
    is_proved: bool  # that no plan has less traffic than `optimum`
    copies: tuple[AuditedCopy, ...]  # costliest first
    additions: tuple[Addition, ...]
    lines: Sequence[str] = field(repr=False)  # of the source

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, **_fields(self)}, indent=2) + "\n"

    def to_text(self) -> str:
        needless = [copy.bytes for copy in self.copies if copy.verdict == "needless"]
        best = "the optimum" if self.is_proved else "the best found"
        head = [
            f"{self.against}: {text.counted('copy', [copy.bytes for copy in self.copies])}, and "
            f"{len(needless):,} of {text.number(sum(needless))} bytes needless; "
            f"traffic is {text.number(self.traffic)}, and {best} is {text.number(self.optimum)}",
            f"the output is {self.verdict}",
            *self.message.splitlines(),
        ]
        additions = [
            f"{each.at.location}: in return, {best} has {text.number(each.traffic)} of traffic "
            f"for {each.at.name}, which the output does not copy here"
            for each in self.additions
        ]
        return text.joined(
            [head, *map(text.of_audited, self.copies), *([additions] if additions else [])]
        )


def _fields(record: object) -> dict[str, object]:
    assert is_dataclass(record)
    names = [each.name for each in fields(record) if each.repr]
    names += ["traffic"] * isinstance(record, Explanation)
    return {name: _plain(getattr(record, name)) for name in names}


def _plain(item: object) -> object:
    if isinstance(item, tuple):
        return [_plain(each) for each in item]
    if isinstance(item, Mapping):
        return {name: _plain(each) for name, each in item.items()}
    if isinstance(item, Location):
        return {"file": item.file, "line": item.line, "column": item.column}
    if isinstance(item, float):
        return int(item) if item.is_integer() else item
    return _fields(item) if is_dataclass(item) else item
