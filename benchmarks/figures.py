"""What a suite finds, and how that is shown on a terminal and in the manual."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.processes import Run

Row = Mapping[str, str]  # cells by heading
Curves = dict[str, dict[str, dict[int, Run]]]  # runs by shape, tool and number of ops

_PHASES = {
    "read": ("read",),
    "facts": ("describe",),
    "ground": ("ground",),
    "search": ("search", "peak", "check"),
    "rewrite": ("rewrite", "memory"),
    "write": ("write",),
}


@dataclass(frozen=True)
class Target:
    claim: str
    measured: str
    is_met: bool


@dataclass
class Figures:
    tables: list[list[Row]]
    targets: list[Target]
    curves: Curves = field(default_factory=dict)

    def markdown(self) -> str:
        """For the manual, which has the figures alone."""
        return "\n".join(map(_table, filter(None, self.tables)))

    def with_targets(self) -> str:
        return "\n".join(map(_table, filter(None, (*self.tables, target_rows(self.targets)))))


def target_rows(targets: Sequence[Target]) -> list[Row]:
    return [
        {"Target": t.claim, "Measured": t.measured, "Met": "yes" if t.is_met else "NO"}
        for t in targets
    ]


def seconds(run: Run | None) -> str:
    if run is None:
        return ""
    return f"> {run.seconds:.0f}" if run.was_cut_off else f"{run.seconds:.2f}"


def megabytes(run: Run) -> str:
    return f"{run.megabytes:,.0f}"


def phases(run: Run) -> dict[str, str]:
    totals = {name: sum(run.phases.get(p, 0) for p in parts) for name, parts in _PHASES.items()}
    return {name: f"{total:.2f}" if run.phases else "" for name, total in totals.items()}


def _table(rows: Sequence[Row]) -> str:
    table = Table(box=box.MARKDOWN)
    for position, heading in enumerate(rows[0]):
        table.add_column(Text(heading), justify="right" if position else "left")
    for row in rows:
        table.add_row(*map(Text, row.values()))
    file = io.StringIO()
    Console(file=file, width=400, color_system=None).print(table)
    return file.getvalue().strip() + "\n"


def with_section(page: str, name: str, text: str) -> str:
    """The page with new text between `<!-- name -->` and `<!-- end -->`."""
    pattern = rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)"
    page, found = re.subn(pattern, lambda marks: f"{marks[1]}\n{text}\n{marks[2]}", page)
    if found != 1:
        raise ValueError(f"the page needs one <!-- {name} --> section")
    return page
