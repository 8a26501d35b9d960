"""The functions and globals of a program, nested modules included."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

from insitu.ir import FunctionType, Op, Program, TensorType
from insitu.ir.program import is_function, is_public
from insitu.verify.faults import Undecided

GLOBAL_WRITERS = ("ml_program.global_store", "memref.get_global")
_GLOBALS = ("memref.global", "ml_program.global")


class Symbols:
    """A symbol's full name joins those of its modules and its own with `::`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.ops: dict[str, Op] = {}
        self.names: dict[Op, str] = {}
        self.modules: dict[Op, Op] = {}  # the module that holds each symbol
        self._prefixes: dict[Op, str] = {}
        self._enter(program.module, "")

    @cached_property
    def has_tensors(self) -> bool:
        for op in self.program.module.walk():
            arguments = (a for region in op.regions for block in region for a in block.arguments)
            if any(isinstance(value.type, TensorType) for value in (*op.results, *arguments)):
                return True
        return False

    @cached_property
    def globals(self) -> dict[str, Op]:
        return {name: op for name, op in self.ops.items() if op.name in _GLOBALS}

    @cached_property
    def stored(self) -> set[str]:
        """The short names of the globals that some op may write."""
        users = (op for op in self.program.module.walk() if op.name in GLOBAL_WRITERS)
        references = (op.get("global") or op.get("name") for op in users)
        return {x if isinstance(x, str) else x[-1] for x in references}

    @property
    def has_state(self) -> bool:
        """True if some global can change."""
        return any("constant" not in op.attributes for op in self.globals.values())

    @property
    def entry_points(self) -> list[str]:
        """The public functions that have a body."""
        return [name for name, op in self.ops.items() if has_body(op) and is_public(op)]

    def function(self, name: str) -> Op | None:
        """The function with a body that has this full name, or alone has this short one."""
        if name in self.ops:
            found = [self.ops[name]]
        else:
            found = [op for op in self.names if op.get("sym_name") == name]
        return found[0] if len(found) == 1 and has_body(found[0]) else None

    def resolve(self, reference: Any, user: Op) -> Op:
        """What a symbol attribute means within the function `user`."""
        name = reference if isinstance(reference, str) else "::".join(reference)
        found = self.ops.get(self._prefixes[self.modules[user]] + name)
        if found is None:
            raise Undecided(f"@{name} is not defined")
        return found

    def _enter(self, module: Op, prefix: str) -> None:
        self._prefixes[module] = prefix
        unnamed = 0
        for op in (op for region in module.regions for block in region for op in block.ops):
            name = op.get("sym_name")
            if name is not None:
                self.ops[prefix + name] = op
                self.names[op], self.modules[op] = prefix + name, module
            if op.name.endswith(".module"):
                unnamed += name is None
                self._enter(op, f"{prefix}{name or unnamed}::")


@lru_cache(maxsize=4)
def symbols_of(program: Program) -> Symbols:
    return Symbols(program)


def argument_attribute(function: Op, position: int, name: str) -> Any:
    attributes = function.get("arg_attrs", ())
    return attributes[position].get(name) if position < len(attributes) else None


def is_mutable(symbol: Op) -> bool:
    if symbol.name == "memref.global":
        return "constant" not in symbol.attributes
    return "is_mutable" in symbol.attributes


def may_change(symbols: Symbols, name: str) -> bool:
    """False for a global that neither the program nor anything outside it can write."""
    symbol = symbols.ops[name]
    return is_mutable(symbol) and (is_public(symbol) or symbol.get("sym_name") in symbols.stored)


def has_signature(op: Op) -> bool:
    """True for a function whose type is MLIR's own. That of an `llvm.func` is not."""
    return is_function(op) and isinstance(op.get("function_type"), FunctionType)


def has_body(op: Op) -> bool:
    return has_signature(op) and bool(op.regions[0])
