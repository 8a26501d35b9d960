"""The ways in which a run stops early."""

from __future__ import annotations

from insitu.ir import InputError, Location


class Stop(Exception):
    """Raised without a location. The interpreter adds that of the op that it was running."""

    def __init__(self, cause: str, *notes: tuple[Location, str]) -> None:
        super().__init__(cause)
        self.cause = cause
        self.notes = notes
        self.location: Location | None = None

    def at(self, location: Location) -> Stop:
        self.location = self.location or location
        return self

    def as_error(self) -> InputError:
        return InputError(self.location or Location(), self.cause, self.notes)

    def __str__(self) -> str:
        return str(self.as_error())


class Fault(Stop):
    """The program did something that has no defined meaning."""


class Aborted(Fault):
    """An assertion failed."""


class Undecided(Stop):
    """The interpreter cannot say what the program does."""


class Unfinished(Undecided):
    """The run is too long or too large on this input, and may never end."""
