"""A fact's derivation, as numbered steps from the facts that were given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clingo import Symbol
from msgspec import Struct

from insitu.ir import Location
from insitu.rules.ground.evaluation import Evaluation, Inference

# The terms of an atom in words, each with its place in the source if it has one.
Wording = Callable[[Symbol], Sequence[tuple[str, Location | None]]]
_CONTROL_FLOW = ("ahead", "arrives")


class Step(Struct, frozen=True):
    """One fact. Without a `rule` it was given, by the op or the move at `location`."""

    fact: str
    location: Location | None
    rule: str | None = None
    rule_location: str | None = None  # its file and line
    premises: tuple[int, ...] = ()  # earlier steps, counting from 1
    absent: tuple[str, ...] = ()  # facts that do not hold, as the rule demands


class Reason(NamedTuple):
    """Why a fact does not hold."""

    fact: str
    premise: str  # that fails
    rule_location: str = ""
    rule: str = ""


def derivation(evaluation: Evaluation, fact: Symbol, wording: Wording) -> tuple[Step, ...]:
    """Each step comes after its premises, and the last is the fact itself."""
    numbers: dict[Symbol, int] = {}
    steps: list[Step] = []

    def spelled(atom: Symbol) -> str:
        terms = ", ".join(text for text, _ in wording(atom))
        return f"{atom.name}({terms})" if terms else atom.name

    pending = [fact]
    while pending:
        atom = pending[-1]
        inference = _shortened(evaluation, atom)
        premises = dict.fromkeys(inference.premises if inference else ())
        if missing := [each for each in premises if each not in numbers]:
            pending += reversed(missing)
            continue
        if pending.pop() in numbers:
            continue
        places: list[Location | None] = [place for _, place in wording(atom) if place] or [None]
        step = Step(spelled(atom), places[-1 if atom.name == "defines" else 0])
        if inference:
            rule = inference.rule
            step = Step(
                step.fact,
                step.location,
                rule.text,
                rule.place,
                tuple(numbers[each] for each in premises),
                tuple(map(spelled, inference.absent)),
            )
        steps.append(step)
        numbers[atom] = len(steps)
    return tuple(steps)


def _shortened(evaluation: Evaluation, atom: Symbol) -> Inference | None:
    """A walk along the control flow is told by its use, and by the loops that it repeats."""
    inference = evaluation.why(atom)
    if not inference or atom.name != "ahead" or inference.rule.file != "spec.lp":
        return inference
    kept: list[Symbol] = []
    link: Inference | None = inference
    while link:
        kept += (each for each in link.premises if each.name in ("uses", "repeats"))
        earlier = next((each for each in link.premises if each.name in _CONTROL_FLOW), None)
        link = evaluation.why(earlier) if earlier else None
    return Inference(inference.rule, tuple(kept), ())


def sentence(step: Step) -> str:
    if step.rule is None:
        return f"{step.fact} is given"
    grounds = [*map(str, step.premises), *(f"not {fact}" for fact in step.absent)]
    return f"{step.fact} by {step.rule_location}" + f" from {', '.join(grounds)}" * bool(grounds)
