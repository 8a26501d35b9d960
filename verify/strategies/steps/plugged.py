"""The step that draws the ops of plugins."""

from __future__ import annotations

import re

from insitu.verify.strategies.draft import Draft, Signature
from insitu.verify.strategies.operands import exact
from insitu.verify.strategies.scalars import scalar
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Value, listed

_ELEMENT = r"[if](?:8|32|64)"
_TENSOR = re.compile(rf"tensor<((?:\d+x)*)({_ELEMENT})>")


def _form(type_: str) -> Form | None:
    found = _TENSOR.fullmatch(type_)
    return Form(found[2], tuple(map(int, found[1].split("x")[:-1]))) if found else None


def _is_common(type_: str) -> bool:
    """True if other steps make and use values of this type."""
    return bool(_form(type_) or re.fullmatch(f"{_ELEMENT}|index", type_))


def unreachable(signatures: tuple[Signature, ...]) -> tuple[str, str] | None:
    """An op and a type of its operands that no step can give it, if there is one."""
    made: set[str] = set()
    for _ in signatures:
        made.update(type_ for each in signatures if _is_ready(each, made) for type_ in each.results)
    missing = ((each.name, t) for each in signatures for t in each.operands if t not in made)
    return next((pair for pair in missing if not _is_common(pair[1])), None)


def _is_ready(signature: Signature, made: set[str]) -> bool:
    return all(type_ in made or _is_common(type_) for type_ in signature.operands)


def _operand(d: Draft, type_: str) -> Value:
    if form := _form(type_):
        return exact(d, form)
    if type_ == "index":
        return d.constant(0)  # the one index that no size rules out
    if _is_common(type_):
        return scalar(d, type_)
    return d.dice.among([value for value in d.place.scope if value.type == type_])


def _result(d: Draft, type_: str) -> Value:
    if form := _form(type_):
        return d.bind(form)
    value = d.value(type_)
    value.used = not _is_common(type_)  # so that it is not returned: a run could not look into it
    d.place.scope.append(value)
    return value


@step(300, ops=3, plugged=True)
def plugin_ops(d: Draft) -> None:
    for _ in range(d.dice.between(2, 5)):
        made = {value.type for value in d.place.scope}
        op = d.dice.choose(*(each for each in d.switches.signatures if _is_ready(each, made)))
        operands = listed(_operand(d, type_) for type_ in op.operands)
        results = listed(_result(d, type_) for type_ in op.results)
        signature = f"({listed(op.operands)}) -> ({listed(op.results)})"
        text = f'"{op.name}"({operands}) {op.attributes} : {signature}'
        d.emit(f"{results} = {text}" if results else text)
