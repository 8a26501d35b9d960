"""Grounds the rules over a program's facts, with the moves left open."""

from __future__ import annotations

import tempfile
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import clingo

from insitu.rules.ground.facts import Facts
from insitu.rules.ground.windows import Windows

Rule = tuple[int, list[int]]  # an atom, and the literals that together derive it
_WANTED = "#show chosen/1. #show conflict/3. #show stays/1. #show used/1."
_OPEN = "{ chosen(M) } :- option(M)."
_TRUTH = clingo.Number(0), clingo.Number(1)


@dataclass(frozen=True, slots=True)
class Ground:
    """Atoms count from 1. An atom is true only if a rule derives it, or if it is a chosen move."""

    rules: list[Rule]
    names: list[tuple[str, int]]  # each with its atom, or with 0 if it is a fact


def rule_text(name: str) -> str:
    return (files("insitu.rules") / "datalog" / f"{name}.lp").read_text(encoding="utf-8")


def rule_set(*, naive: bool) -> str:
    return "\n".join(map(rule_text, ["aliasing", "conflicts", *["naive"] * naive]))


class _Proofs:
    def __init__(self, windows: Windows) -> None:
        self._windows = windows

    def apart(self, *arguments: clingo.Symbol) -> clingo.Symbol:
        return _TRUTH[self._windows.apart(*(argument.number for argument in arguments))]

    def covers(self, *arguments: clingo.Symbol) -> clingo.Symbol:
        return _TRUTH[self._windows.covers(*(argument.number for argument in arguments))]


def _control(facts: Facts, rules: str | None, extra: Sequence[str]) -> clingo.Control:
    control = clingo.Control(["--warn=none"])
    options = f"option(1..{len(facts.moves)})."
    for text in (rules or rule_set(naive=facts.is_naive), _OPEN, options, *extra):
        control.add(text)
    control.add("\n".join(facts.lines))
    return control


def ground(
    facts: Facts, extra: Sequence[str] = (), *, name_all: bool = False, rules: str | None = None
) -> Ground:
    """Names the moves, the conflicts and what the costs depend on; or else every atom."""
    with tempfile.TemporaryDirectory() as folder:
        # As one text, the ground rules cross into Python many times faster than one by one.
        path = Path(folder, "ground")
        control = _control(facts, rules, [*extra, "" if name_all else _WANTED])
        control.register_backend(clingo.BackendType.Aspif, str(path), replace=True)
        control.ground(context=_Proofs(facts.windows))
        control.solve()
        del control  # closes the file
        with path.open(encoding="utf-8") as lines:
            return _read_aspif(lines)


def _read_aspif(lines: Iterable[str]) -> Ground:
    found = Ground([], [])
    facts = array("i")  # most rules are facts that nothing mentions
    for line in lines:
        if line.startswith("1 0 1 "):
            if line.endswith(" 0 0\n"):
                facts.append(int(line[6:-5]))
                continue
            _, _, _, head, kind, _, *body = line.split()
            assert kind == "0", "aggregates are turned away when a rule file is read"
            found.rules.append((int(head), list(map(int, body))))
        elif line.startswith("4 "):
            _, length, rest = line.split(" ", 2)
            name = rest.encode()[: int(length)].decode()
            _, *condition = rest[len(name) :].split()
            found.names.append((name, int(condition[0]) if condition else 0))
    mentioned = {abs(literal) for head, body in found.rules for literal in (head, *body)}
    mentioned.update(atom for _, atom in found.names)
    found.rules.extend((atom, []) for atom in facts if atom in mentioned)
    return found


def derive(
    facts: Facts, chosen: Iterable[int], extra: str, wanted: Iterable[tuple[str, int]]
) -> list[list[tuple[int | str, ...]]]:
    """The rows of some relations, by name and arity, with the moves fixed."""
    control = clingo.Control(["--warn=none"])
    for text in (rule_set(naive=facts.is_naive), extra, "\n".join(facts.lines)):
        control.add(text)
    control.add("".join(f"chosen({move})." for move in chosen))
    control.ground(context=_Proofs(facts.windows))
    with control.solve(yield_=True) as models:
        model, atoms = next(iter(models)), control.symbolic_atoms
        found = ([a.symbol for a in atoms.by_signature(*each)] for each in wanted)
        return [[_row(symbol) for symbol in each if model.contains(symbol)] for each in found]


def _row(atom: clingo.Symbol) -> tuple[int | str, ...]:
    return tuple(
        x.number if x.type == clingo.SymbolType.Number else x.string for x in atom.arguments
    )


def second_opinion(facts: Facts, program: str) -> list[int] | None:
    """The least cost that clingo's own solver finds for a `#minimize`, or None if none is legal."""
    control = _control(facts, None, [":- conflict(_, _, _).", program])
    control.ground(context=_Proofs(facts.windows))
    costs: list[list[int]] = []
    control.solve(on_model=lambda model: costs.append(model.cost))
    return costs[-1] if costs else None
