"""The results of #count, #sum, #min and #max over elements that may depend on the plan."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from insitu.ir import InputError
from insitu.rules.engine.conditions import NEVER, Condition, Conditions
from insitu.rules.engine.syntax import GREATEST, LEAST, Aggregate, Row, spelled
from insitu.rules.engine.terms import compares, rank

Elements = Mapping[Row, Condition]


def results(
    aggregate: Aggregate, elements: Elements, conditions: Conditions, spend: Callable[[int], None]
) -> dict[Hashable, Condition]:
    """Each result that it may have, with the condition that it does."""
    if aggregate.function in ("#min", "#max"):
        is_max = aggregate.function == "#max"
        values = [(row[0], condition) for row, condition in elements.items() if row]
        values.sort(key=lambda each: rank(each[0]), reverse=is_max)
        return conditions.firsts([*values, (LEAST if is_max else GREATEST, None)])
    sure, terms = _weights(aggregate, elements)
    return {sure + total: each for total, each in conditions.sums(terms, spend).items()}


def meets(
    aggregate: Aggregate, elements: Elements, sign: str, limit: Hashable, conditions: Conditions
) -> Condition:
    """The condition that its result has this sign to a limit."""
    if aggregate.function in ("#min", "#max"):
        found = results(aggregate, elements, conditions, lambda _: None)
        return conditions.any_of((c,) for value, c in found.items() if compares(value, sign, limit))
    if not isinstance(limit, int):
        return None if compares(0, sign, limit) else NEVER
    sure, terms = _weights(aggregate, elements)
    if sign in ("=", "!="):
        low, high = (conditions.at_least(terms, limit - sure + more) for more in (0, 1))
        holds = conditions.any_of([(low, conditions.negated(high))])
    else:
        holds = conditions.at_least(terms, limit - sure + (sign in (">", "<=")))
    return conditions.negated(holds) if sign in ("!=", "<", "<=") else holds


def _weights(aggregate: Aggregate, elements: Elements) -> tuple[int, list[tuple[int, str]]]:
    """What every plan adds up, and the weights that depend on the plan."""
    sure, terms = 0, []
    for row, condition in elements.items():
        weight = 1 if aggregate.function == "#count" else next(iter(row), "")
        if not isinstance(weight, int):
            cause = f"{aggregate.function} needs a number first in each element"
            raise InputError(aggregate.place, f"{cause}, not {spelled(weight)}")
        if aggregate.function == "#sum+":
            weight = max(weight, 0)
        if condition is None:
            sure += weight
        elif weight:
            terms.append((weight, condition))
    return sure, terms
