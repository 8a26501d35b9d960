"""The rows of a comparison, and the forms that other programs read."""

from __future__ import annotations

import csv
import io
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from insitu._compare.details import Detail
from insitu._compare.rows import Row
from insitu._compare.summary import Gap, Part, gaps_of, parts_of, ratio_of
from insitu.rules.cost import Cost
from insitu.rules.options import CRITERIA

FORMAT_VERSION = 1  # stays while keys are only added
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# Later columns go after these, so that none changes its place.
_FIRST_COLUMNS = (
    *("program", "strategy", "series", "moves", "memory_limit", "status", "traffic", "copied"),
    *("refilled", "allocated", "peak", "copies", "allocs", "optimum", "ratio", "seconds"),
    "message",
)


@dataclass(frozen=True, slots=True)
class Results:
    """The data of a `Comparison`, which tables and figures are made from."""

    objective: tuple[str, ...]
    rows: tuple[Row, ...]
    # What the page shows of a single program, by strategy.
    _details: Mapping[str, Detail] = field(default_factory=dict, repr=False, compare=False)
    # How it was made. Comparisons that earlier releases stored do not say.
    insitu_version: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # every field of Options
    request: Mapping[str, Any] = field(default_factory=dict)  # the contenders, and compare's flags

    @property
    def gaps(self) -> tuple[Gap, ...]:
        """One for each strategy or tool but `optimal`, in the objective's first criterion."""
        return gaps_of(self.rows, self.objective[0])

    @property
    def parts(self) -> tuple[Part, ...]:
        """The steps from One-Shot's default to the optimum with liberties, if they were run."""
        return parts_of(self.rows, self.objective[0])

    def to_json(self) -> str:
        document = {
            "version": FORMAT_VERSION,
            "insitu_version": self.insitu_version,
            "options": dict(self.options),
            "request": dict(self.request),
            "objective": self.objective,
            "rows": [_json_fields(row) for row in self.rows],
            "gaps": [_finite(asdict(gap)) for gap in self.gaps],
            "parts": [asdict(part) for part in self.parts],
        }
        return json.dumps(document, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Reads what `to_json` wrote, in this or an earlier release. Raises ValueError."""
        try:
            given = json.loads(text)
            if given["version"] != FORMAT_VERSION:
                version = f"version {given['version']!r}, and this insitu reads {FORMAT_VERSION}"
                raise ValueError(f"it has {version}")
            objective = tuple(given["objective"])
            return cls(
                objective,
                tuple(row_from(row, objective[0]) for row in given["rows"]),
                insitu_version=given.get("insitu_version"),
                options=dict(given.get("options", {})),
                request=dict(given.get("request", {})),
            )
        except KeyError as error:
            raise ValueError(f"cannot read the comparison: it has no {error}") from None
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise ValueError(f"cannot read the comparison: {error}") from None

    def to_csv(self) -> str:
        text = io.StringIO()
        columns = dict.fromkeys([*_FIRST_COLUMNS, *_cells(Row(program="", strategy="", status=""))])
        del columns["insitu_version"], columns["work"]
        columns |= dict.fromkeys(name for row in self.rows for name in _price_cells(row))
        writer = csv.DictWriter(text, [*columns, "insitu_version", "options", "work"])
        writer.writeheader()
        options = json.dumps({**self.options, **self.request})
        writer.writerows(_cells(row) | {"options": options} for row in self.rows)
        return text.getvalue()


def row_from(given: Mapping[str, Any], criterion: str | None = None) -> Row:
    """From stored fields. With the first criterion, an infinite ratio is restored as well."""
    known = {each.name: given[each.name] for each in fields(Row) if each.name in given}
    if cost := known.get("cost"):
        known["cost"] = cost = Cost.from_fields(cost)
        if criterion and known.get("optimum") is not None and known.get("ratio") is None:
            known["ratio"] = ratio_of(cost[criterion], known["optimum"])
    known |= {name: tuple(known.get(name, ())) for name in ("moves", "allow")}
    return Row(**{"cost_model": 1, **known})


def _json_fields(row: Row) -> dict[str, Any]:
    return _finite(asdict(row)) | {"cost": row.cost and {name: row.cost[name] for name in CRITERIA}}


def _finite(given: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {name: None if value == math.inf else value for name, value in given.items()}


def _cells(row: Row) -> dict[str, Any]:
    cells = asdict(row) | {criterion: row.cost and row.cost[criterion] for criterion in CRITERIA}
    cells |= {"moves": " ".join(row.moves), "allow": " ".join(row.allow)}
    del cells["cost"], cells["prices"]
    return {name: _inert(cell) for name, cell in cells.items()} | _price_cells(row)


def _price_cells(row: Row) -> dict[str, float | None]:
    return {f"price: {name}": price for name, price in row.prices.items()}


def _inert(cell: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe as text, never as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
