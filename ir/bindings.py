"""Setting up MLIR's Python bindings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from iree.compiler import ir as mlir


def new_context() -> Any:
    # Dialects load when a program names them, which is far quicker than loading them all.
    context = mlir.Context(load_on_create_dialects=[])
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    return context


def is_dialect(name: str) -> bool:
    try:
        new_context().get_dialect_descriptor(name)
    except (ValueError, TypeError):  # the latter for a name that is no text
        return False
    return True


@contextmanager
def generic_ops() -> Iterator[None]:
    """Keep the bindings from importing each dialect's op classes: slow, and some of them clash."""
    modules = mlir._globals.dialect_search_modules
    mlir._globals.dialect_search_modules = []
    try:
        yield
    finally:
        mlir._globals.dialect_search_modules = modules


def _dense(attribute: Any) -> Any:
    kinds = (mlir.DenseFPElementsAttr, mlir.DenseIntElementsAttr, mlir.DenseElementsAttr)
    return next(kind for kind in kinds if kind.isinstance(attribute))(attribute)


# The bindings' own caster raises on dense attributes of complex numbers.
with generic_ops():
    _DENSE = mlir.Attribute.parse("dense<0> : tensor<i8>", new_context()).typeid
    mlir.register_type_caster(_DENSE, replace=True)(_dense)
