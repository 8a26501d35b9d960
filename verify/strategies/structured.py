"""Writing `linalg.generic`, and the elementwise ops that other steps build on."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import (
    empty_like,
    extract_from,
    fill,
    insert_into,
    like,
    outer_source,
)
from insitu.verify.strategies.scalars import combine, scalar
from insitu.verify.strategies.values import Tensor, affine_map, declared, listed, loops, typed

Access = tuple[Tensor, Sequence[object]]  # an operand, and the results of its indexing map


def whole(tensor: Tensor) -> Access:
    return tensor, loops(tensor.form.rank)


def generic(
    d: Draft,
    inputs: Sequence[Access],
    outputs: Sequence[Access],
    *,
    reads_init: bool = False,
    iterators: Sequence[str] | None = None,
    peeks: bool = False,
) -> list[Tensor]:
    """An op that combines all its inputs. With `peeks`, its body also extracts from a tensor."""
    first = outputs[0][0].form
    iterators = ["parallel"] * first.rank if iterators is None else iterators
    source = outer_source(d, first.element) if peeks else None
    extra = scalar(d, first.element) if len(inputs) + reads_init < 2 and not source else None
    if reads_init:
        d.hazards.add("body that reads its init")
    with d.inside("linalg.generic") as body:
        arguments = [d.value(first.element) for _ in (*inputs, *outputs)]
        d.emit(f"^bb0({declared(arguments)}):")
        terms = [*arguments[: len(inputs)], *([extra] if extra else [])]
        if source:
            if first.rank and not first.ragged and outputs[0] == whole(outputs[0][0]):
                d.emit(f"{d.bind_index(first.shape[0])} = linalg.index 0 : index")
            terms.append(extract_from(d, source))
        results = []
        for init in arguments[len(inputs) :]:
            result, *rest = [*terms, init] if reads_init else terms
            for term in rest:
                result = combine(d, result, term)
            results.append(result)
        d.emit(f"linalg.yield {typed(*results)}")
    maps = listed(affine_map(len(iterators), results) for _, results in (*inputs, *outputs))
    kinds = listed(f'"{kind}"' for kind in iterators)
    sources, targets = [tensor for tensor, _ in inputs], [tensor for tensor, _ in outputs]
    for tensor in sources:
        tensor.used = True
    for tensor in targets:
        d.write(tensor)
    tensors = d.define_all(
        [target.form for target in targets],
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
        f"{f'ins({typed(*sources)}) ' if sources else ''}outs({typed(*targets)}) {{",
        *body,
        f"}} -> ({listed(target.type for target in targets)})",
    )
    for tensor, target in zip(tensors, targets, strict=True):
        tensor.home = target.home
    return tensors


def named(d: Draft, name: str, inputs: Sequence[Tensor], target: Tensor) -> Tensor:
    for tensor in inputs:
        tensor.used = True
    text = f"linalg.{name} ins({typed(*inputs)}) outs({typed(target)}) -> {target.type}"
    return d.update(target, text)


def binary(d: Draft, source: Tensor, target: Tensor) -> Tensor:
    """Write the target from the source and from another tensor of its sizes."""
    other = source if source.form.ragged else like(d, source.form)
    name = "add" if other is source else d.dice.choose("add", "add", "sub", "mul")
    return named(d, name, [source, other], target)


def derive(d: Draft, source: Tensor) -> Tensor:
    """An elementwise function of the source, built in a tensor of its own."""
    target = empty_like(d, source)
    if d.dice.chance(0.3):
        return generic(d, [whole(source)], [whole(target)])[0]
    return binary(d, source, target)


def touch(d: Draft, target: Tensor) -> Tensor:
    """Some update of the target, most often one that needs its old contents."""
    kind = d.dice.below(8)
    if kind < 3 and target.form.size:
        return insert_into(d, target)
    if kind < 5:
        return binary(d, target, target)
    if kind < 7:
        return generic(d, [], [whole(target)], reads_init=True)[0]
    return fill(d, target)
