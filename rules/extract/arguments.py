"""What a function's attributes say of its arguments."""

from __future__ import annotations

from insitu.ir import Attribute, FunctionType, InputError, Op
from insitu.ir.program import is_public
from insitu.rules.extract.describer import Describer

# JAX and IREE donate an argument, and name the result that is to be returned in it.
PAIRINGS = ("tf.aliasing_output", "iree.abi.output")


def function_type(op: Op) -> FunctionType:
    found = op.get("function_type")
    return found if isinstance(found, FunctionType) else FunctionType((), ())


def argument_attributes(function: Op, position: int) -> dict[str, Attribute]:
    listed = function.attributes.get("arg_attrs")
    return listed.elements[position].entries if listed else {}


def marks(function: Op, name: str) -> list[object]:
    listed = function.get("arg_attrs") or [{}] * len(function_type(function).inputs)
    return [entries.get(name) for entries in listed]


def writable_marks(d: Describer, function: Op) -> list[bool | None]:
    """For each argument: True if it is donated, False if it is protected, and else None."""
    paired = set(paired_arguments(d, function).values())
    rows = zip(
        marks(function, "bufferization.writable"), marks(function, "jax.buffer_donor"), strict=True
    )
    only_read = _promised_read_only(function)
    found: list[bool | None] = []
    for position, (writable, donor) in enumerate(rows):
        if writable is not None:
            found.append(bool(writable))
        elif position in paired or donor is True:
            found.append(True)
        elif position in only_read:
            found.append(False)
        else:
            found.append(d.options.donate_arguments or None)
    return found


def _promised_read_only(function: Op) -> set[int]:
    """The arguments that its callers are told it does not write.

    A private function saves the copy, and loses its `llvm.readonly` instead.
    """
    return {
        position
        for position, entries in enumerate(function.get("arg_attrs") or ())
        if function.regions[0]
        if entries.get("bufferization.access") in ("none", "read")
        or ("llvm.readonly" in entries and is_public(function))
    }


def paired_arguments(d: Describer, function: Op) -> dict[int, int]:
    """By result, the argument in whose buffer the function promises to return it."""
    type_, found = function_type(function), dict[int, int]()
    writable = marks(function, "bufferization.writable")
    results_of: dict[int, int] = {}
    for name in PAIRINGS:
        for argument, result in enumerate(marks(function, name)):
            if result is None or not d.index.is_tensor(type_.inputs[argument]):
                continue
            if type(result) is not int or not 0 <= result < len(type_.results):
                cause = "names no result"
            elif type_.results[result] != type_.inputs[argument]:
                cause = f"names a {type_.results[result]}, not a {type_.inputs[argument]}"
            elif writable[argument] is False:
                cause = "contradicts bufferization.writable = false"
            elif found.setdefault(result, argument) != argument:
                cause = f"names the same result as that of argument #{found[result]}"
            elif results_of.setdefault(argument, result) != result:
                cause = f"differs from its {PAIRINGS[0]}"
            else:
                continue
            raise InputError(function.location, f"{name} of argument #{argument} {cause}")
    return found
