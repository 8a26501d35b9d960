"""An optimal bufferizer for MLIR.

`__init__.pyi` lists the names. Each loads on first use, so `insitu --help` waits for none.
"""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("insitu._provenance").insitu_version()
    return import_module("insitu.verify") if name == "verify" else _load(name)


class _Module(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        """A user's function that mentions it is pickled for `compare`'s workers."""
        return import_module, (self.__name__,)


class _CallableRoom(_Module):
    """`insitu.verify` names both a package and the function behind the command."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return import_module("insitu._verify").verify(*arguments, **keywords)


class _Package(_Module):
    def __setattr__(self, name: str, value: Any) -> None:
        if name == "verify" and isinstance(value, ModuleType):
            value.__class__ = _CallableRoom
        super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
