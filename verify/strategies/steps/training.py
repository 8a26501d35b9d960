"""The shape of a training step: a chain forwards, whose values are all read again backwards."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import empty_like, pick, static
from insitu.verify.strategies.structured import derive, generic, named, touch, whole
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Tensor


@step(8, ops=16)
def forward_and_backward(d: Draft) -> None:
    """All of the chain is live at the turn, unless some of it is run again."""
    chain = [d.use(static(d, pick(d)))]
    with d.inside() as lines:
        for _ in range(d.dice.between(3, 5)):
            chain.append(_layer(d, chain))
        gradient = chain[-1]
        for saved in reversed(chain[1:-1]):
            target = saved if d.dice.chance(0.15) else empty_like(d, gradient)
            gradient = named(d, d.dice.choose("add", "sub"), [gradient, saved], target)
        # As a weight is updated, which a rerun must not see.
        updated = [touch(d, chain[0])] if d.dice.chance(0.3) else []
    d.emit(*lines)
    d.place.scope.extend([*updated, gradient])


def _layer(d: Draft, chain: list[Tensor]) -> Tensor:
    last, kind = chain[-1], d.dice.below(8)
    if kind < 3:
        return named(d, "add", [last, d.dice.choose(*chain)], empty_like(d, last))
    if kind < 5:
        return derive(d, last)
    if kind < 6:
        return generic(d, [whole(chain[0])], [whole(last)], reads_init=True)[0]
    if kind < 7:
        return touch(d, last)
    reversed_ = last, whole(last)[1][::-1]
    is_square = last.form.shape == last.form.shape[::-1]
    return generic(d, [reversed_ if is_square else whole(last)], [whole(empty_like(d, last))])[0]
