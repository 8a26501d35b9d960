"""Source locations, the error that bad input raises, and the one that insitu is to blame for."""

from __future__ import annotations

from typing import Any

UNNAMED = "-"  # MLIR's name for text that it was handed as a string
_Place = tuple[str, int, int]


class Location:
    """A place in a source file. `raw` is MLIR's own location, which may say more.

    Few locations are ever looked at, so one with a `raw` asks it for its place only on demand.
    """

    __slots__ = ("_known", "_name", "raw")

    def __init__(
        self, file: str = "<unknown>", line: int = 1, column: int = 1, raw: Any = None
    ) -> None:
        self._name, self.raw = file, raw
        self._known = (file, line, column) if raw is None else None

    @property
    def file(self) -> str:
        return self._place()[0]

    @property
    def line(self) -> int:
        return self._place()[1]

    @property
    def column(self) -> int:
        return self._place()[2]

    @property
    def label(self) -> str:
        """The name that a front end has given the value here, if any."""
        is_named = self.raw is not None and self.raw.is_a_name()
        return str(self.raw.name_str) if is_named else ""

    def _place(self) -> _Place:
        if self._known is None:
            self._known = _first_place(self.raw, self._name)
        return self._known

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self._place() == other._place()

    def __hash__(self) -> int:
        return hash(self._place())

    def __str__(self) -> str:
        return "{}:{}:{}".format(*self._place())

    def __repr__(self) -> str:
        return f"Location{self._place()}"

    def __reduce__(self) -> tuple[type[Location], _Place]:
        return Location, self._place()

    @staticmethod
    def at(file: str, text: bytes, offset: int) -> Location:
        line = text.count(b"\n", 0, offset) + 1
        return Location(file, line, offset - text.rfind(b"\n", 0, offset))


NOWHERE = Location()


def _first_place(raw: Any, name: str) -> _Place:
    """The first place in a file that MLIR's location mentions."""
    pending = [raw]
    while pending:
        inner = pending.pop()
        if inner.is_a_file():
            if inner.filename not in (UNNAMED, name):
                return inner.filename, inner.start_line, inner.start_col
            return name, max(inner.start_line, 1), max(inner.start_col, 1)
        if inner.is_a_name():
            pending.append(inner.child_loc)
        elif inner.is_a_callsite():
            pending += [inner.caller, inner.callee]
        elif inner.is_a_fused():
            pending.extend(reversed(inner.locations))
    return name, 1, 1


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


class InternalError(AssertionError):
    """insitu has contradicted itself, as with a bound above a cost. Nothing is written."""
