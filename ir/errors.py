"""Source locations, and the one error that bad input raises."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a source file. `raw` is MLIR's own location, which may say more."""

    file: str = "<unknown>"
    line: int = 1
    column: int = 1
    raw: Any = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def __reduce__(self) -> tuple[type[Location], tuple[str, int, int]]:
        return Location, (self.file, self.line, self.column)


NOWHERE = Location()


class InputError(Exception):
    """The input is at fault. Prints as `file:line:col: error: cause`, then a line for each note."""

    def __init__(
        self, location: Location, cause: str, notes: tuple[tuple[Location, str], ...] = ()
    ) -> None:
        super().__init__(location, cause, notes)
        self.location = location
        self.cause = cause
        self.notes = notes

    def __str__(self) -> str:
        notes = (f"{location}: note: {note}" for location, note in self.notes)
        return "\n".join([f"{self.location}: error: {self.cause}", *notes])
