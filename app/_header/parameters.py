"""What a C caller passes to a buffer function, and what it gets back."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any

from insitu._header.names import Scope, identifier
from insitu.ir import InputError, Location, MapLayout, MemRefType, Op, TensorType, Type
from insitu.verify.convention import bounds_of, signature_between
from insitu.verify.obligations import Demands, paired_results, protection
from insitu.verify.symbols import Symbols, argument_attribute

INDEX = "INSITU_INDEX"
_NUMBERS = {"i1": "bool", "f32": "float", "f64": "double", "index": INDEX} | {
    f"{sign}i{bits}": f"{'u' if sign == 'u' else ''}int{bits}_t"
    for sign in ("", "s", "u")
    for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True, slots=True)
class Parameter:
    """A number, or a pointer to the elements of a dense buffer."""

    name: str
    role: str  # for a comment
    type: Type
    c_type: str  # of the number, or of an element
    is_const: bool = False
    alignment: int | None = None  # where the function asks for one
    most: tuple[int | None, ...] = ()  # the bound on the number, or on each size

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (self.type.shape or ()) if isinstance(self.type, MemRefType) else ()


@dataclass(frozen=True, slots=True)
class Interface:
    arguments: list[Parameter]  # the tensor function's, then the out-parameters
    workspaces: list[Parameter]
    # Each value that is returned, with its C parameter: the argument that it lies in, or a
    # pointer to store a number through.
    returned: list[tuple[Type, Parameter]]


def interface_of(symbols: Symbols, source: Op, target: Op, demands: Demands) -> Interface:
    """Raises InputError where plain pointers cannot stand for a type."""
    signature, new = signature_between(source, target), target.get("function_type")
    bounds = (
        {(x.position, x.dimension): x.most for x in bounds_of(target)} if demands.static else {}
    )
    promised = {} if demands.results_owned else paired_results(source)
    pairs = {result: at for result, at in promised.items() if result not in signature.out_params}
    scope, name = Scope(), source.get("sym_name")

    def parameter(at: int, stem: str, role: str, where: Location, is_const: bool) -> Parameter:
        type_ = new.inputs[at]
        c_type = _c_type(type_, f"{role.partition(',')[0]} of @{name}", where)
        axes = range(len(type_.shape or ())) if isinstance(type_, MemRefType) else [None]
        stem = scope.claim(stem, ["", *(f"_dim{d}" for d in axes)])
        alignment = argument_attribute(target, at, "llvm.align")
        most = tuple(bounds.get((at, d)) for d in axes)
        return Parameter(stem, role, type_, c_type, is_const, alignment, most)

    arguments = []
    for at, value in enumerate(source.body.arguments):
        is_const = protection(symbols, source, at, demands) is not None
        role = f"argument {at}"
        if results := [result for result, home in pairs.items() if home == at]:
            role += f", which becomes result {results[0]}"
        elif not is_const and isinstance(value.type, TensorType | MemRefType):
            role += ", which may be written"
        stem = f"in_{identifier(value.location.label, str(at))}"
        arguments.append(parameter(at, stem, role, _place(value.location, source), is_const))
    for at, position in enumerate(signature.out_params, signature.count):
        stem, role = _result_name(source, position), f"result {position}"
        arguments.append(parameter(at, stem, role, source.location, False))
    workspaces = []
    for at in signature.workspaces:
        space = (new.inputs[at].space or "").removesuffix(" : i64")
        stem = identifier(f"workspace {space}", "")
        workspaces.append(parameter(at, stem, "scratch memory", source.location, False))

    returned = []
    positions = range(len(source.get("function_type").results))
    kept = (at for at in positions if at not in signature.out_params)
    for position, type_ in zip(kept, new.results, strict=True):
        role = f"result {position}"
        if not isinstance(type_, MemRefType):
            c_type = _c_type(type_, f"{role} of @{name}", source.location)
            stem = scope.claim(_result_name(source, position))
            returned.append((type_, Parameter(stem, role, type_, c_type)))
        elif position in pairs and type_.shape is not None:
            returned.append((type_, arguments[pairs[position]]))
        else:
            cause = f"{role} of @{name} is returned in a buffer that the function chooses"
            hint = "" if demands.static else ": --static makes out-parameters of tensors"
            raise InputError(source.location, f"{cause}, which a C header cannot pass{hint}")
    return Interface(arguments, workspaces, returned)


def _place(location: Location, function: Op) -> Location:
    """A front end may give an argument a name in the place of a line."""
    return function.location if location.label else location


def _result_name(function: Op, position: int) -> str:
    """JAX says where a result stands in what the Python function returns, as `result['loss']`."""
    rows: Any = function.get("res_attrs", ())
    label = rows[position].get("jax.result_info") if position < len(rows) else None
    path = label.removeprefix("result") if isinstance(label, str) else ""
    return f"out_{identifier(path, str(position))}"


def _c_type(type_: Type, what: str, where: Location) -> str:
    is_buffer = isinstance(type_, MemRefType)
    element = str(type_.element if isinstance(type_, MemRefType) else type_)
    if isinstance(type_, MemRefType) and not _may_be_dense(type_):
        cause = "its rank is unknown" if type_.shape is None else "its layout is not dense"
    elif element in _NUMBERS:
        return _NUMBERS[element]
    elif is_buffer and (found := re.fullmatch(r"b?f(16)|f(8)E\w+", element)):
        return f"uint{found[1] or found[2]}_t"  # the bits
    else:
        cause = f"C has no type for {element}"
    raise InputError(where, f"a C header cannot pass {what}, a {type_}: {cause}")


def _may_be_dense(type_: MemRefType) -> bool:
    layout = type_.layout.strided if isinstance(type_.layout, MapLayout) else type_.layout
    if type_.shape is None or layout is None:
        return type_.shape is not None and type_.layout is None
    for d, stride in enumerate(layout.strides):
        inner = [size for size in type_.shape[d + 1 :] if size is not None]
        is_constant = len(inner) == len(type_.shape[d + 1 :])
        if stride is not None and not (is_constant and stride == math.prod(inner)):
            return False
    return layout.offset in (0, None)
