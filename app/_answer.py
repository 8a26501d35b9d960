"""What a query gives, and its three formats."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from insitu._spreadsheet import inert
from insitu.ir.listing import Listing
from insitu.rules.engine.syntax import printable
from insitu.rules.query.derivation import Reason, Step, sentence
from insitu.rules.query.question import Found
from insitu.rules.query.relations import Columns, Sort
from insitu.rules.query.source import Named

FORMAT_VERSION = 1  # stays while keys are only added
_EXCERPT = 90
_WHY_NOT = "why not"  # which no relation can be called

Row = Mapping[str, int | str]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The rows of a relation, in source order. To iterate over it gives them too."""

    relation: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]
    derivations: tuple[tuple[Step, ...], ...] = ()  # one for each row, if they were asked for
    _listing: Listing = field(repr=False, compare=False)

    @staticmethod
    def of(
        relation: str, terms: Columns, found: Sequence[Found], listing: Listing, *, why: bool
    ) -> Answer:
        found = sorted(found, key=lambda each: tuple(map(_rank, each.terms)))
        columns = ["function"] * any(sort is Sort.VALUE for _, sort in terms)
        for name, sort in terms:
            columns += [name, f"{name}_line"] if sort is Sort.VALUE else [name]
        rows = {tuple(_cells(each.terms, terms)): each for each in reversed(found)}
        return Answer(
            relation=relation,
            columns=tuple(columns),
            rows=tuple(dict(zip(columns, cells, strict=True)) for cells in reversed(rows)),
            derivations=tuple(each.why for each in reversed(rows.values())) if why else (),
            _listing=listing,
        )

    @staticmethod
    def of_reasons(reasons: Sequence[Reason], listing: Listing) -> Answer:
        rows = tuple(reason._asdict() for reason in reasons)
        return Answer(relation=_WHY_NOT, columns=Reason._fields, rows=rows, _listing=listing)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def to_text(self) -> str:
        """A table, with each row's derivation below it."""
        if self.relation == _WHY_NOT:
            return "".join(f"{printable(line)}\n" for line in self._failures())
        cells = [self.columns, *([printable(str(x)) for x in row.values()] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        heading, *rows = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        lines = [heading]
        for position, row in enumerate(rows):
            lines.append(row)
            if self.derivations:
                lines += [*map(printable, self._told(self.derivations[position])), ""]
        return "".join(f"{line}\n" for line in lines)

    def _failures(self) -> Iterator[str]:
        for fact, rows in groupby(self.rows, key=lambda row: row["fact"]):
            yield f"{fact} does not hold"
            for row in rows:
                if row["rule"]:
                    yield f"    {row['rule_location']} needs {row['premise']}"
                    yield f"         {row['rule']}"
                else:
                    yield f"    {row['premise']}"

    def _told(self, steps: Sequence[Step]) -> Iterator[str]:
        for number, step in enumerate(steps, 1):
            yield f"{number:5}. {sentence(step)}"
            if step.rule:
                yield f"         {step.rule}"
            elif step.location:
                yield f"         {step.location}: {self._listing.excerpt(step.location, _EXCERPT)}"

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow([*self.columns, *["why"] * bool(self.derivations)])
        for position, row in enumerate(self.rows):
            why = ["\n".join(self._told(each)) for each in self.derivations[position:][:1]]
            writer.writerow(map(inert, [*row.values(), *why]))
        return text.getvalue()

    def to_json(self) -> str:
        rows: list[Mapping[str, object]] = list(self.rows)
        for position, steps in enumerate(self.derivations):
            rows[position] = {**rows[position], "why": list(map(_step_fields, steps))}
        fields = {"version": FORMAT_VERSION, "relation": self.relation, "columns": self.columns}
        return json.dumps(fields | {"rows": rows}, indent=2) + "\n"


def _rank(term: Hashable) -> tuple[int, int, str]:
    if isinstance(term, Named):
        return term.line, term.column, term.name
    return (term, 0, "") if isinstance(term, int) else (0, 0, str(term))


def _cells(row: Sequence[Hashable], terms: Columns) -> Iterator[int | str]:
    if any(sort is Sort.VALUE for _, sort in terms):
        yield next((term.function for term in row if isinstance(term, Named)), "")
    for term, (_, sort) in zip(row, terms, strict=True):
        if isinstance(term, Named):
            yield from (term.name, term.line)
        else:
            cell = term if isinstance(term, int) else str(term)
            yield from (cell, "") if sort is Sort.VALUE else (cell,)


def _step_fields(step: Step) -> dict[str, object]:
    return {
        "fact": step.fact,
        "location": step.location and str(step.location),
        "rule": step.rule,
        "rule_location": step.rule_location,
        "premises": step.premises,
        "absent": step.absent,
    }
