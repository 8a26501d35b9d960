"""Ask Z3 whether conditions can hold together. Its effort is counted, so answers repeat."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, permutations
from typing import Any

from insitu.verify.interrupts import deferring_interrupt
from insitu.verify.prove.budget import spend
from insitu.verify.prove.choices import subterms
from insitu.verify.prove.terms import Expr, Term, factors, high, low

_EFFORT = 400_000  # in Z3's resource units, about a tenth of a second
_UNITS_PER_STEP = 40
_NARROW = 2**16  # a factor's range, if its ends are to bound the product
_MOST_ORDERED = 60  # pairs of products in one question


class Smt:
    def __init__(self) -> None:
        import z3

        self._z3, self._context = z3, z3.Context()
        self._units = 0  # Z3 counts them for the whole context

    @deferring_interrupt()
    def refutes(self, conditions: Sequence[Term]) -> bool:
        solver, terms = self._solver(conditions)
        is_refuted = bool(solver.check() == self._z3.unsat)
        before, self._units = self._units, solver.statistics().get_key_value("rlimit count")
        spend(len(terms) + (self._units - before) // _UNITS_PER_STEP)
        return is_refuted

    @deferring_interrupt()
    def example(self, conditions: Sequence[Term]) -> dict[Expr, int] | None:
        """Values of the unknowns under which the conditions seem to hold."""
        solver, terms = self._solver(conditions)
        if solver.check() != self._z3.sat:
            return None
        model = solver.model()
        values = {str(name): model[name] for name in model.decls() if name.arity() == 0}
        values = {name: value for name, value in values.items() if self._z3.is_int_value(value)}
        named = ((term, values.get(name)) for term, name in terms.items())
        return {term: value.as_long() for term, value in named if value is not None}

    def _solver(self, conditions: Sequence[Term]) -> tuple[Any, dict[Expr, str]]:
        script = _Script()
        for term in sorted(subterms(conditions, set()), key=lambda term: term.serial):
            script.define(term)
        script.order_products()
        script.lines += [f"(assert {script.holds(condition)})" for condition in conditions]
        solver = self._z3.SimpleSolver(ctx=self._context)
        solver.set(rlimit=_EFFORT, ctrl_c=False)  # or Z3 takes the signal, and answers `unknown`
        solver.from_string("\n".join(script.lines))
        return solver, script.names


class _Script:
    """Products of unknowns are uninterpreted, which keeps the arithmetic linear."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Expr, str] = {}
        self._conditions: set[Term] = {0, 1}
        self._functions: dict[Any, str] = {}

    def number(self, term: Term) -> str:
        if isinstance(term, int):
            return str(term) if term >= 0 else f"(- {-term})"
        return f"(ite {self.names[term]} 1 0)" if term in self._conditions else self.names[term]

    def holds(self, condition: Term) -> str:
        return ("false", "true")[condition] if isinstance(condition, int) else self.names[condition]

    def define(self, term: Expr) -> None:
        name = self.names[term] = f"t{len(self.names)}"
        if term.kind == "choice":
            is_condition = self._conditions.issuperset(term.args[1:])
            spell, form = self.holds if is_condition else self.number, self.number(term.args[0])
            text = spell(term.args[-1])
            for cut, arm in reversed(list(zip(term.head, term.args[1:], strict=False))):
                text = f"(ite (< {form} {self.number(cut)}) {spell(arm)} {text})"
            self.lines.append(f"(define-fun {name} () {'Bool' if is_condition else 'Int'} {text})")
            self._conditions.update([term] if is_condition else ())
            return
        args = [self.number(arg) for arg in term.args]
        if term.kind == "sum":
            parts = (f"(* {self.number(n)} {self.number(atom)})" for atom, n in term.head[1])
            text = f"(+ {self.number(term.head[0])} {' '.join(parts)})"
            self.lines.append(f"(define-fun {name} () Int {text})")
        else:
            self.lines.append(f"(declare-const {name} Int)")
            self.lines += [f"(assert {law})" for law in self._laws(term, name, args)]
        self.lines.append(f"(assert (<= {self.number(term.low)} {name} {self.number(term.high)}))")

    def order_products(self) -> None:
        """Of two multiples of a factor, the greater is ahead by at least that factor."""
        named = {factors(term): self.number(term) for term in self.names}
        multiples: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for args, name in named.items():
            for at, times in enumerate(args):
                if times not in args[:at] and (factor := named.get(args[:at] + args[at + 1 :])):
                    multiples[factor].append((self.number(times), name))
        pairs = ((x, *pair) for x, found in multiples.items() for pair in permutations(found, 2))
        for factor, (m, less), (n, more) in islice(pairs, _MOST_ORDERED):
            law = f"(=> (and (>= {factor} 0) (< {m} {n})) (<= (+ {less} {factor}) {more}))"
            self.lines.append(f"(assert {law})")

    def _laws(self, term: Expr, name: str, args: list[str]) -> list[str]:
        if term.kind == "symbol":
            return []
        if term.kind == "min":
            return [f"(= {name} (ite (< {args[0]} {args[1]}) {args[0]} {args[1]}))"]
        if term.kind == "div" and isinstance(term.args[1], int):
            return [f"(<= 0 (- {args[0]} (* {args[1]} {name})) {term.args[1] - 1})"]
        key = term.kind, term.head, len(args)
        if key not in self._functions:
            self._functions[key] = f"f{len(self._functions)}"
            self.lines.append(f"(declare-fun {self._functions[key]} ({'Int ' * len(args)}) Int)")
        laws = [f"(= {name} ({self._functions[key]} {' '.join(args)}))"]
        if term.kind == "div":
            laws.append(f"(=> (and (<= 0 {args[0]}) (< {args[0]} {args[1]})) (= {name} 0))")
            laws.append(f"(=> (= {args[1]} 1) (= {name} {args[0]}))")
        elif term.kind == "product" and len(args) == 2:
            for a, b in (args, args[::-1]):
                laws.append(f"(=> (= {a} 0) (= {name} 0))")
                laws.append(f"(=> (= {a} 1) (= {name} {b}))")
                laws.append(f"(=> (and (>= {a} 1) (>= {b} 0)) (>= {name} {b}))")
            for factor, other in zip(term.args, args[::-1], strict=True):
                if high(factor) - low(factor) < _NARROW:  # an index, times a stride
                    a, b = (f"(* {self.number(end(factor))} {other})" for end in (low, high))
                    laws.append(f"(or (<= {a} {name} {b}) (<= {b} {name} {a}))")
        if term.kind == "product" and len(args) <= 3 and (maxima := _maxima(term)):
            turned = [f"(- {arg})" if at in maxima else arg for at, arg in enumerate(args)]
            value = f"(- {name})" if len(maxima) % 2 else name
            for each in permutations(turned):
                laws.append(f"(= {value} ({self._functions[key]} {' '.join(each)}))")
        return laws


def _maxima(product: Expr) -> list[int]:
    """Which factors are minus a maximum. A hoisted allocation has the size `max(n, 0)`."""
    args = enumerate(product.args)
    return [at for at, x in args if isinstance(x, Expr) and x.kind == "min" and x.high <= 0]
