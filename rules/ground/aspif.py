"""Reads the ground rules that clingo writes, and keeps one atom for each distinct condition."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass

Body = tuple[int, ...]  # atoms that must be true, and negated atoms that must be false
_FACT = "0 0\n"  # an empty body


@dataclass(frozen=True, slots=True)
class Ground:
    """Atoms count from 1. An atom is true only if a body derives it, or if it is a chosen move."""

    definitions: dict[int, list[Body]]  # each after those that it needs, other than in a cycle
    names: list[tuple[str, int]]  # each with its atom, or with 0 if it is a fact


def read_aspif(lines: Iterable[str]) -> Ground:
    """Raises OSError if the text is cut off, since clingo does not report a full disk."""
    rules: list[str] = []  # each atom's bodies, unparsed, as most are never needed
    names, line = [], ""
    for line in lines:
        if line.startswith("1 0 1 ") and line.endswith("\n"):
            head, body = line[6:].split(" ", 1)
            if (atom := int(head)) >= len(rules):
                rules += [""] * (atom + 1024 - len(rules))
            text, rules[atom] = rules[atom], ""
            if body == _FACT or text is _FACT:
                text = _FACT
            else:
                text += body  # in place, so that many rules for one atom take linear time
            rules[atom] = text
        elif line.startswith("4 ") and line.endswith("\n"):
            _, length, rest = line.split(" ", 2)
            name = rest.encode()[: int(length)].decode()
            _, *condition = rest[len(name) :].split()
            names.append((name, int(condition[0]) if condition else 0))
    if line != "0\n":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "a temporary file")
    moves = {atom for name, atom in names if name.startswith("chosen(")}
    return Ground(_merged(rules, moves, [atom for _, atom in names if atom]), names)


def _merged(rules: list[str], moves: set[int], named: list[int]) -> dict[int, list[Body]]:
    """What the named atoms need. An atom gives way to an earlier one with the same bodies."""
    definitions: dict[int, list[Body]] = {}
    equal = {atom: atom for atom in moves}  # what stands for each atom that is done
    by_bodies: dict[Body | tuple[Body, ...], int] = {}
    kept = set(named)
    visiting: dict[int, list[list[int]]] = {}
    pending = named[::-1]
    while pending:
        atom = pending[-1]
        if atom in equal:
            pending.pop()
            continue
        if atom not in visiting:
            lines = rules[atom].splitlines() if atom < len(rules) else []
            visiting[atom] = [list(map(int, line.split()[2:])) for line in lines]
            for needed in [abs(literal) for body in visiting[atom] for literal in body]:
                if needed in visiting:
                    kept.add(needed)  # it is in a cycle, and is mentioned before it is done
                elif needed not in equal:
                    pending.append(needed)
            continue
        pending.pop()
        bodies = [
            tuple(sorted({equal.get(x, x) if x > 0 else -equal.get(-x, -x) for x in body}))
            for body in visiting.pop(atom)
        ]
        if len(bodies) > 1:
            bodies = sorted({body for body in bodies if atom not in body})
        key = bodies[0] if len(bodies) == 1 else tuple(bodies)
        if atom in kept or not key:
            equal[atom] = atom
        elif len(bodies) == 1 and len(key) == 1 and bodies[0][0] > 0:
            equal[atom] = bodies[0][0]
        else:
            equal[atom] = by_bodies.setdefault(key, atom)
        if equal[atom] == atom:
            definitions[atom] = bodies
    return definitions
