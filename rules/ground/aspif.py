"""Reads the ground rules that clingo writes, and keeps one atom for each distinct condition."""

from __future__ import annotations

import errno
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

Body = tuple[int, ...]  # atoms that must be true, and negated atoms that must be false
_FACT = b"0 0\n"  # an empty body


class Ground(Struct, frozen=True):
    """Atoms count from 1. An atom is true only if a body derives it, or if it is a chosen move."""

    definitions: dict[int, list[Body]]  # each after those that it needs, other than in a cycle
    names: list[tuple[str, int]]  # each with its atom, or with 0 if it is a fact


def read_aspif(lines: Iterable[bytes]) -> Ground:
    """Raises OSError if the text is cut off, since clingo does not report a full disk."""
    rules: list[bytes] = []  # each atom's first body, unparsed, as most are never needed
    further: defaultdict[int, bytearray] = defaultdict(bytearray)
    names, line = [], b""
    for line in lines:
        if line.startswith(b"1 0 1 ") and line.endswith(b"\n"):
            head, body = line[6:].split(b" ", 1)
            if (atom := int(head)) >= len(rules):
                rules += [b""] * (atom + 1024 - len(rules))
            if body == _FACT or not rules[atom]:
                rules[atom] = _FACT if body == _FACT else body
            else:
                further[atom] += body
        elif line.startswith(b"4 ") and line.endswith(b"\n"):
            _, length, rest = line.split(b" ", 2)
            _, *condition = rest[int(length) :].split()
            names.append((rest[: int(length)].decode(), int(condition[0]) if condition else 0))
    if line != b"0\n":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "a temporary file")
    while further:
        atom, bodies = further.popitem()
        rules[atom] += b"" if rules[atom] is _FACT else bodies
    moves = {atom for name, atom in names if name.startswith("chosen(")}
    named = [atom for _, atom in names if atom]
    rules += [b""] * (max(named, default=0) + 1 - len(rules))
    return Ground(_merged(rules, moves, named), names)


def _merged(rules: list[bytes], moves: set[int], named: list[int]) -> dict[int, list[Body]]:
    """What the named atoms need. An atom gives way to an earlier one with the same bodies."""
    definitions: dict[int, list[Body]] = {}
    equal = array("i", [0]) * len(rules)  # what stands for each atom, or 0 until it is done
    for atom in moves:
        equal[atom] = atom
    by_bodies: dict[Body | tuple[Body, ...], int] = {}
    kept = set(named)
    visiting: dict[int, list[list[int]]] = {}
    pending = named[::-1]
    while pending:
        atom = pending[-1]
        if not equal[atom] and atom not in visiting:
            visiting[atom] = [list(map(int, line.split()[2:])) for line in rules[atom].splitlines()]
            rules[atom] = b""
            for needed in [abs(literal) for body in visiting[atom] for literal in body]:
                if needed >= len(rules):  # nothing derives it
                    equal.extend([0] * (needed + 1 - len(rules)))
                    rules += [b""] * (needed + 1 - len(rules))
                if needed in visiting:
                    kept.add(needed)  # it is in a cycle, and is mentioned before it is done
                elif not equal[needed]:
                    pending.append(needed)
        elif not equal[pending.pop()]:
            bodies = [
                tuple(sorted({equal[x] or x if x > 0 else -equal[-x] or x for x in body}))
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
