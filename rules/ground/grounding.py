"""Has clingo ground the fast rules over a program's facts."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterable, Sequence
from importlib.resources import files
from math import inf

import clingo

from insitu.rules.ground.aspif import Ground, read_aspif
from insitu.rules.ground.facts import Facts
from insitu.rules.ground.oracles import Oracles

_WANTED = "#show chosen/1. #show conflict/3. #show stays/1. #show used/1."
# clingo can be stopped only from within a function that a rule calls. This rule derives nothing.
_HEARTBEAT = "overlaps(Q, N, V, F) :- overlaps(Q, N, V, F), N \\ 256 = 0, @is_late(V) = 1."


def rule_text(name: str) -> str:
    return (files("insitu.rules") / "datalog" / f"{name}.lp").read_text(encoding="utf-8")


def _control(facts: Facts, extra: Iterable[str], deadline: float = inf) -> clingo.Control:
    control = clingo.Control(["--warn=none"])
    for text in (
        rule_text("aliasing"),
        rule_text("conflicts"),
        _HEARTBEAT,
        facts.hub_facts,
        *extra,
    ):
        control.add(text)
    for number, page in enumerate(facts.pages):
        if number and time.monotonic() > deadline:
            raise TimeoutError
        control.add(page)
    return control


def _ground(control: clingo.Control, facts: Facts, deadline: float = inf) -> None:
    control.ground([(name, ()) for name in sorted(facts.programs)], Oracles(facts, deadline))


def _options(facts: Facts, moves: Iterable[int] | None = None) -> str:
    if moves is None:
        return f"{{ chosen(1..{len(facts.moves)}) }}."
    return "{ chosen(M) } :- option(M)." + "".join(f"option({move})." for move in moves)


def ground(
    facts: Facts,
    extra: Sequence[str] = (),
    *,
    moves: Iterable[int] | None = None,
    deadline: float = inf,
) -> Ground:
    """With all the moves left open, or only some. Raises TimeoutError after the deadline."""
    # As one text, the ground rules cross into Python many times faster than one by one.
    with tempfile.TemporaryFile() as file:
        control = _control(facts, [_options(facts, moves), *extra, _WANTED], deadline)
        control.register_backend(clingo.BackendType.Aspif, f"/dev/fd/{file.fileno()}", replace=True)
        _ground(control, facts, deadline)
        control.solve()
        del control  # writes the rest of the file
        _release_free_memory(facts)
        file.seek(0)
        found = read_aspif(file)
    _release_free_memory(facts)
    return found


def _release_free_memory(facts: Facts) -> None:
    """glibc keeps what a long program has freed, and Python's own allocator cannot use that."""
    if len(facts.pages) > 1:
        import ctypes

        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


class Derived:
    """What the fast rules and some more derive from some moves, or may if all are left open."""

    def __init__(self, facts: Facts, extra: str, chosen: Iterable[int] | None) -> None:
        moves = _options(facts) if chosen is None else "".join(f"chosen({m})." for m in chosen)
        self._control = _control(facts, [extra, moves])
        _ground(self._control, facts)

    def atoms(self, name: str, arity: int) -> list[tuple[clingo.Symbol, bool]]:
        """Each with whether it holds for sure, as all do once the moves are fixed."""
        return [
            (a.symbol, a.is_fact) for a in self._control.symbolic_atoms.by_signature(name, arity)
        ]


def second_opinion(facts: Facts, program: str) -> list[int] | None:
    """The least cost that clingo's own solver finds for a `#minimize`, or None if none is legal."""
    control = _control(facts, [_options(facts), ":- conflict(_, _, _).", program])
    _ground(control, facts)
    costs: list[list[int]] = []
    control.solve(on_model=lambda model: costs.append(model.cost))
    return costs[-1] if costs else None
