"""An optimal bufferizer for MLIR.

Each name below loads on first use, so that `insitu --help` waits for no dependency.
"""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from insitu import orders
    from insitu._answer import Answer
    from insitu._bufferize import Bufferized, bufferize
    from insitu._compare.corpus import compare
    from insitu._compare.results import Comparison
    from insitu._experiment import Experiment, Plan
    from insitu._explain.entry import explain
    from insitu._explain.records import Audit, Explanation
    from insitu._export import export
    from insitu._fuzz import fuzz
    from insitu._prove import Proof, prove
    from insitu._query import query
    from insitu._report import Report
    from insitu._run import run
    from insitu._sites import Move, Site
    from insitu._verify import verify
    from insitu.ir import InputError, Program, parse, read
    from insitu.rules.options import EXEMPTIONS, Options

__all__ = [
    "EXEMPTIONS",
    "Answer",
    "Audit",
    "Bufferized",
    "Comparison",
    "Experiment",
    "Explanation",
    "InputError",
    "Move",
    "Options",
    "Plan",
    "Program",
    "Proof",
    "Report",
    "Site",
    "bufferize",
    "compare",
    "explain",
    "export",
    "fuzz",
    "orders",
    "parse",
    "prove",
    "query",
    "read",
    "run",
    "verify",
]

_HOMES = {
    "Answer": "_answer",
    "Audit": "_explain.records",
    "Bufferized": "_bufferize",
    "Comparison": "_compare.results",
    "EXEMPTIONS": "rules.options",
    "Experiment": "_experiment",
    "Explanation": "_explain.records",
    "InputError": "ir",
    "Move": "_sites",
    "Options": "rules.options",
    "Plan": "_experiment",
    "Program": "ir",
    "Proof": "_prove",
    "Report": "_report",
    "Site": "_sites",
    "bufferize": "_bufferize",
    "compare": "_compare.corpus",
    "explain": "_explain.entry",
    "export": "_export",
    "fuzz": "_fuzz",
    "parse": "ir",
    "prove": "_prove",
    "query": "_query",
    "read": "ir",
    "run": "_run",
}


class _Module(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        """A user's function that mentions it is pickled for `compare`'s workers."""
        return import_module, (self.__name__,)


class _CallableRoom(_Module):
    """`insitu.verify` names both a package and the function behind the command."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return import_module("insitu._verify").verify(*arguments, **keywords)


class _Package(_Module):
    def __getattr__(self, name: str) -> Any:
        if name in ("orders", "verify"):
            return import_module(f"insitu.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'insitu' has no attribute '{name}'")
        return getattr(import_module(f"insitu.{_HOMES[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "verify" and isinstance(value, ModuleType):
            value.__class__ = _CallableRoom
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Package
