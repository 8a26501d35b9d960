"""What a call of each function may lead to, worked out once, from the callees up."""

from __future__ import annotations

from collections import Counter
from functools import cached_property, lru_cache

from insitu.ir import MemRefType, Op
from insitu.ir.call_graph import strong_components
from insitu.verify.prove.ops.opaque import WITHOUT_CALLS
from insitu.verify.symbols import GLOBAL_WRITERS, Symbols, has_signature, is_mutable

_MOST_FOLLOWED = 200  # ops for one call of a function that has several
_NEVER_ABORT = (*WITHOUT_CALLS, "func", "scf", "cf", "ml_program")
_ASSERTIONS = ("cf.assert", "shape.cstr_require")


class Reach:
    """What some functions do, with all that they call."""

    def __init__(self, symbols: Symbols, functions: list[Op]) -> None:
        self.may_stop = not all(function.regions[0] for function in functions)
        self.used: set[str] = set()  # mutable globals
        self.stored: set[str] = set()
        for function, op in ((each, op) for each in functions for op in each.walk()):
            self.may_stop |= op.name in _ASSERTIONS or op.dialect not in _NEVER_ABORT
            if op.name in (*GLOBAL_WRITERS, "ml_program.global_load"):
                symbol = symbols.resolve(op.get("global") or op.get("name"), function)
                names = [symbols.names[symbol]] if is_mutable(symbol) else []
                self.used.update(names)
                self.stored.update(names if op.name in GLOBAL_WRITERS else ())

    def absorb(self, other: Reach) -> None:
        self.may_stop |= other.may_stop
        self.used |= other.used
        self.stored |= other.stored


class Callees:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._calls = {
            function: [
                symbols.resolve(op.get("callee"), function)
                for op in function.walk()
                if op.name == "func.call"
            ]
            for function in symbols.names
            if has_signature(function)
        }
        # Functions that call each other form one group, and callees come before their callers.
        groups = strong_components(self._calls, self._calls.__getitem__)
        self.group = {function: group for group in groups for function in group}
        self._reaches: dict[Op, Reach] = {}  # by the first of a group

    def is_recursive(self, function: Op) -> bool:
        return len(self.group[function]) > 1 or function in self._calls[function]

    @cached_property
    def repeated(self) -> set[Op]:
        """The functions on tensors that take too many ops to follow at each of their calls."""
        sites = Counter(callee for callees in self._calls.values() for callee in callees)
        found, followed = set[Op](), dict[Op, int]()
        for function in self.group:
            if sites[function] and not self.is_recursive(function):
                ops = sum(1 for _ in function.walk())
                ops += sum(followed.get(callee, 0) for callee in self._calls[function])
                if sites[function] > 1 and ops > _MOST_FOLLOWED and not has_memrefs(function):
                    found.add(function)
                else:
                    followed[function] = ops
        return found

    def reach(self, function: Op) -> Reach:
        group = self.group[function]
        if group[0] not in self._reaches:
            found = Reach(self._symbols, group)
            for callee in (x for each in group for x in self._calls[each]):
                if self.group[callee] is not group:
                    found.absorb(self.reach(callee))
            self._reaches[group[0]] = found
        return self._reaches[group[0]]


@lru_cache(maxsize=2)
def callees_of(symbols: Symbols) -> Callees:
    return Callees(symbols)


def has_memrefs(function: Op) -> bool:
    type_ = function.get("function_type")
    return any(isinstance(x, MemRefType) for x in (*type_.inputs, *type_.results))
