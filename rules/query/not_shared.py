"""Why two values are not in `alias`, or not in `equivalent`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from clingo import Function, Symbol

from insitu.rules.ground.evaluation import Evaluation
from insitu.rules.query.derivation import Reason
from insitu.rules.query.source import Source

_MOST_STEPS = 60  # back from the two


def not_shared(source: Source, evaluation: Evaluation, atom: Symbol) -> Iterator[Reason]:
    """Follows the younger of two tensors back to where it is stored, as the rules do."""
    certainty = Function("may" if atom.name == "alias" else "must")

    def rows(name: str, arity: int, *start: Symbol) -> list[Sequence[Symbol]]:
        found = (fact.arguments for fact in sorted(evaluation.rows((name, arity))))
        return [row[len(start) :] for row in found if tuple(row[: len(start)]) == start]

    def fact(name: str, *terms: Symbol | str) -> str:
        words = (each if isinstance(each, str) else source.words(each)[0] for each in terms)
        return f"{name}({', '.join(words)})"

    def reason(head: str, premise: str, *needs: str) -> Reason:
        rules = (rule for rule in evaluation.rules if rule.head.name == head.partition("(")[0])
        rule = next(each for each in rules if all(need in each.text for need in needs))
        return Reason(head, premise, rule.place, rule.text)

    one, other = atom.arguments
    first = fact("overlaps", certainty, one, other, "_" if atom.name == "alias" else "(exact,0,0)")
    yield reason(fact(atom.name, one, other), first, "overlaps")
    births = {tensor: point for point, tensor in rows("defines", 2)}
    pending = [(one, other)] if one in births and other in births else []
    seen: set[tuple[Symbol, Symbol]] = set()
    while pending and len(seen) < _MOST_STEPS:
        old, young = sorted(pending.pop(), key=births.__getitem__)
        if (young, old) in seen or young == old:
            continue
        seen.add((young, old))
        head = fact("overlaps", certainty, young, old, "_")
        parents = [parent for parent, _ in rows("link", 4, certainty, young)]
        senders = [sent for _, sent, received in rows("jump", 3) if received == young]
        if fits := rows("overlaps", 4, certainty, young, old):
            if certainty.name == "must" and (young, old) in ((one, other), (other, one)):
                yield Reason(
                    first, f"one is a part or a reshape of the other: the fit is {fits[0][0]}"
                )
        elif fits := rows("through", 5, certainty, young, old):
            premise = f"{fact('@compose', certainty, *fits[0])} to have a result: "
            cause = "are proved apart" if certainty.name == "may" else "are not surely the same"
            yield reason(
                head, f"{premise}their windows of {source.words(parents[0])[0]} {cause}", "@compose"
            )
        elif parents or senders:
            for origin in (*parents, *senders):
                premise = fact("overlaps", certainty, origin, old, "_")
                yield reason(head, premise, "@compose" if parents else "brings")
                pending.append((origin, old))
        else:
            premise = f"{fact('link', certainty, young, '_', '_')}: it is born in no other's buffer"
            yield reason(head, premise, "link(")
    head = fact("shares", certainty, one, other, "_")
    for mine, theirs in product(*(rows("within", 4, certainty, end) for end in (one, other))):
        premise = fact("meets", certainty, mine[0], theirs[0], "_")
        if rows("meets", 4, certainty, mine[0], theirs[0]):
            premise = f"{fact('@compose', certainty, mine[1], theirs[1])} to have a result"
        yield reason(head, premise, "meets")
