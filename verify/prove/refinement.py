"""Whether what the buffer program has is as good as what the tensor program has.

It is if the two are equal wherever the tensor program's is defined.
"""

from __future__ import annotations

from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import (
    all_equal,
    at_most,
    below,
    both,
    cases,
    either,
    equal,
    forms_of,
    implies,
    inside,
    is_choice,
    is_defined,
    negated,
    restrict,
    without,
)
from insitu.verify.prove.memory import Hint, Hints
from insitu.verify.prove.record import Loop, Record, Slot
from insitu.verify.prove.tensors import (
    POINTWISE,
    WORLD,
    Node,
    Part,
    Tensor,
    any_index,
    in_another_trip,
    instance,
)
from insitu.verify.prove.terms import (
    UNDEFINED,
    Expr,
    Index,
    Term,
    deeper_bits,
    point,
    summands,
)

_MOST_UNFOLDED = 6  # one within another
_MOST_FAILURES = 400


class Comparison:
    """A True is a proof. `failure` keeps the first case that could not be settled."""

    def __init__(self, record: Record, hints: Hints, running: int, *, unfolds: bool = True) -> None:
        self._record, self._hints, self._running = record, hints.copy(), running
        self._known: dict[tuple[object, object, Term], bool] = {}
        self._room = _MOST_UNFOLDED if unfolds else 0
        self._failures = 0
        self.failure: Term | None = None

    def holds(self, claim: Term, care: Term) -> bool:
        return self._rule_out(both(care, negated(claim)))

    def _rule_out(self, case: Term) -> bool:
        if self._record.facts.rule_out(case, self._running):
            return True
        self.failure = case if self.failure is None else self.failure
        return False

    def tensors(self, wanted: Tensor, got: Tensor, care: Term, depth: int) -> bool:
        if not self.holds(all_equal(wanted.shape, got.shape), care):
            return False
        index = point(wanted.shape, depth)
        care = both(care, inside(index, wanted.shape))
        return care == 0 or self.terms(wanted.at(index), got.at(index), care)

    def nodes(self, wanted: Node, got: Node, care: Term) -> bool:
        if wanted is got or not wanted.parts or len(wanted.parts) != len(got.parts):
            return wanted is got
        if (wanted.key, wanted.type, wanted.depth) != (got.key, got.type, got.depth):
            return False
        care = without(care, deeper_bits(wanted.depth))
        if (wanted, got, care) not in self._known:
            pairs = list(zip(wanted.parts, got.parts, strict=True))
            self._known[wanted, got, care] = all(
                self.holds(all_equal(a[0], b[0]), care) for a, b in pairs
            ) and all(self.parts(a, b, care, got.depth) for a, b in pairs)
        return self._known[wanted, got, care]

    def parts(self, wanted: Part, got: Part, care: Term, depth: int) -> bool:
        index = point(wanted[0], depth)
        try:
            element = instance(got, depth, index)
        except Undecided:  # its variables cannot be renamed, but they can be taken to be equal
            element, care = got[1], both(care, all_equal(point(got[0], depth), index))
        return self.terms(wanted[1], element, both(care, inside(index, wanted[0])))

    def terms(self, wanted: Term, got: Term, care: Term) -> bool:
        if wanted == got or wanted is UNDEFINED or care == 0:
            return True
        if self._record.asserted & ~self._running and _is_effect(wanted):
            # Assertions are effects. That they hold may not be the excuse for skipping one.
            doubting = self._running | self._record.asserted
            return Comparison(self._record, self._hints, doubting).terms(wanted, got, care)
        key = wanted, got, care
        if key not in self._known:
            if self._failures > _MOST_FAILURES:
                return False
            self._known[key] = False
            wanted, got = restrict(wanted, care), restrict(got, care)
            if is_choice(wanted) or is_choice(got):
                found = self._by_cases(wanted, got, care)
                if not found and (aligned := self._aligned(wanted, got, care)) != care:
                    found = self._by_cases(wanted, got, aligned)
            else:
                found = wanted == got or wanted is UNDEFINED or self._leaves(wanted, got, care)
            self._known[key] = found
            self._failures += not found
        return self._known[key]

    def _by_cases(self, wanted: Term, got: Term, care: Term) -> bool:
        for leaf, when in cases(wanted).items():
            if leaf is not UNDEFINED and (narrowed := both(care, when)) != 0:
                for other, also in cases(restrict(got, narrowed)).items():
                    if leaf != other and not self.terms(leaf, other, both(narrowed, also)):
                        return False
        return True

    def _aligned(self, wanted: Term, got: Term, care: Term) -> Term:
        """Where two terms test data that agrees, they go the same way, or `wanted` is undefined."""
        ours, theirs = forms_of(wanted), forms_of(got)
        tested = [form for form in theirs if form not in ours and _is_data(form)]
        found = care
        for form in (form for form in ours if form not in theirs and _is_data(form)):
            for other in tested:
                if form.kind == other.kind and self.terms(form, other, care):
                    found = both(found, equal(form, other))
                    break
        return found

    def _leaves(self, wanted: Term, got: Term, care: Term) -> bool:
        if isinstance(wanted, Expr) and isinstance(got, Expr) and self._alike(wanted, got, care):
            return True
        heads = (x.head for x in (wanted, got) if isinstance(x, Expr) and isinstance(x.head, Node))
        for hint in (x for node in dict.fromkeys(heads) for x in self._hints.get(node, ())):
            if self._is_hinted(hint, wanted, got, care):
                return self.terms(wanted, got, both(care, negated(hint.when)))
        is_opaque = got is UNDEFINED or all(_kind(term) == "apply" for term in (wanted, got))
        if self.holds(negated(is_defined(wanted)) if is_opaque else _is_same(wanted, got), care):
            return True
        tries = self._traces_back, self._looks_up, self._rewound
        return any(attempt(wanted, got, care) for attempt in tries)

    def _is_hinted(self, hint: Hint, wanted: Term, got: Term, care: Term) -> bool:
        """True if the two agree wherever the hint applies."""
        side = got if hint.is_older else wanted
        if not isinstance(side, Expr) or side.head is not hint.node:
            return False
        if (care := both(care, hint.when)) == 0:
            return False
        held = hint.tensor.at(side.args)
        return self.terms(wanted, held, care) if hint.is_older else self.terms(held, got, care)

    def _looks_up(self, wanted: Term, got: Term, care: Term) -> bool:
        """One program may know which element of a constant it reads, where the other does not."""
        for side, other in ((wanted, got), (got, wanted)):
            if isinstance(side, Expr) and (isinstance(other, int) or not other.args):
                table = getattr(side.head, "table", None)
                if table and self.holds(inside(side.args, table.shape), care):
                    listed = table.at(side.args)
                    wanted, got = (wanted, listed) if side is got else (listed, got)
                    return self.terms(wanted, got, care)
        return False

    def _alike(self, wanted: Expr, got: Expr, care: Term) -> bool:
        if wanted.kind != got.kind or len(wanted.args) != len(got.args):
            return False
        if wanted.kind == "sum":
            return self._sums(wanted, got, care)
        heads = wanted.head, got.head
        if heads[0] != heads[1] and not all(isinstance(head, Node) for head in heads):
            return False
        if heads[0] != heads[1] and not self.nodes(*heads, care):
            return False
        if all(self.terms(*pair, care) for pair in zip(wanted.args, got.args, strict=True)):
            return True
        if len(got.args) == 2 and (wanted.kind in ("min", "product") or _commutes(wanted)):
            crossed = zip(wanted.args, got.args[::-1], strict=True)
            return all(self.terms(*pair, care) for pair in crossed)
        return False

    def _sums(self, wanted: Expr, got: Expr, care: Term) -> bool:
        (a, ours), (b, theirs) = summands(wanted), summands(got)
        left = [pair for pair in theirs if pair not in ours]
        for atom, weight in (pair for pair in ours if pair not in theirs) if a == b else ():
            fits = (x for x in left if x[1] == weight and self.terms(atom, x[0], care))
            if (found := next(fits, None)) is None:
                return False
            left.remove(found)
        return a == b and not left

    def _unfolded(self, wanted: Term, got: Term, care: Term) -> bool:
        self._room -= 1
        try:
            return self.terms(wanted, got, care)
        finally:
            self._room += 1

    def _traces_back(self, wanted: Term, got: Term, care: Term) -> bool:
        """The same question, with one side traced a step back. The newer side goes first."""
        sides = [x for x in (got, wanted) if isinstance(x, Expr) and isinstance(x.head, Node)]
        for side in sorted(sides, key=lambda term: -term.head.mask.bit_length()):
            node, carried = side.head, self._record.slots.get(side.head)
            if carried and self._room > -_MOST_UNFOLDED:
                earlier = carried[1].init.at(side.args)
            elif node.key == POINTWISE and self._room > 0:
                try:
                    earlier = instance(node.parts[0], node.depth, side.args)
                except Undecided:
                    continue
            else:
                continue
            if self._unfolded(*((wanted, earlier) if side is got else (earlier, got)), care) and (
                not carried or self._is_untouched(*carried, side.args, care)
            ):
                return True
        return False

    def _rewound(self, wanted: Term, got: Term, care: Term) -> bool:
        """Sums do not keep their operands apart, so these get equalities for what loops spare."""
        if not self._record.attempt.is_thorough or "sum" not in (_kind(wanted), _kind(got)):
            return False
        known = care
        for atom, _ in (*summands(wanted)[1], *summands(got)[1]):
            carried = self._record.slots.get(atom.head) if isinstance(atom.head, Node) else None
            if carried and self._is_untouched(*carried, atom.args, care):
                known = both(known, equal(atom, carried[1].init.at(atom.args)))
        return known != care and self.holds(_is_same(wanted, got), known)

    def _is_untouched(self, loop: Loop, slot: Slot, index: Index, care: Term) -> bool:
        """True if no trip so far can have changed this element of what a loop carries."""
        if loop.kind == "for" and both(care, below(*loop.bounds[:2])) == 0:
            return True
        place = any_index(slot.value.shape)
        is_resized = slot.value.shape != slot.init.shape
        if is_resized and not (_grows(slot) and self.holds(inside(index, slot.init.shape), care)):
            return False
        changes = self._changes(loop, slot, place)
        if is_resized:
            changes = both(changes, *map(at_most, slot.init.shape, slot.value.shape))
        other, running = in_another_trip(loop.bit), self._running | -loop.bit
        case = both(care, all_equal(place, index), other(changes))
        if loop.kind == "for" and self._running & loop.bit:
            case = both(case, below(other(loop.counters[0]), loop.counters[0]))
        given = [other(fact) for fact in self._record.facts.near([changes], running)]
        return self._record.facts.rule_out(case, running, given)

    def _changes(self, loop: Loop, slot: Slot, index: Index) -> Term:
        if slot.next is None:
            return 0
        old = (slot.init if slot.written else slot.value).at(index)
        if slot.next.at(index) == old:
            return 0
        changed: Term = 0
        for leaf, when in cases(slot.next.at(index)).items():
            if isinstance(leaf, Expr) and leaf.head in self._record.slots and leaf != old:
                inner, carried = self._record.slots[leaf.head]
                is_steady = carried.value.shape == carried.init.shape
                if inner.parent is loop and is_steady and carried.init.at(leaf.args) == old:
                    # The path to here may speak of the inner loop's last trip, and this of any.
                    when = both(without(when, inner.bit), self._changes(inner, carried, leaf.args))
            elif (
                isinstance(leaf, Expr)
                and isinstance(old, Expr)
                and leaf.kind == "apply" == old.kind
            ):
                is_kept = all_equal(leaf.args, old.args) if leaf.head == old.head else 0
                when = both(when, negated(is_kept))
            else:
                when = both(when, negated(equal(leaf, old)))
            changed = either(changed, 0 if leaf == old else when)
        later = -(loop.bit << 1)
        return both(without(loop.again, later), changed, slot.written(index) if slot.written else 1)


def _grows(slot: Slot) -> bool:
    """True if no trip makes it smaller in any dimension."""
    pairs = zip(slot.value.shape, (slot.next or slot.value).shape, strict=True)
    return all(isinstance(gain := new - old, int) and gain >= 0 for old, new in pairs)


def _is_same(wanted: Term, got: Term) -> Term:
    return implies(is_defined(wanted), both(equal(wanted, got), is_defined(got)))


def _kind(term: Term) -> str:
    return term.kind if isinstance(term, Expr) else "number"


def _is_effect(term: Term) -> bool:
    while isinstance(term, Expr) and term.kind == "choice":
        term = term.args[-1]
    return isinstance(term, Expr) and getattr(term.head, "type", None) == WORLD


def _is_data(form: Expr) -> bool:
    return any(
        _kind(x) in ("apply", "choice") or isinstance(getattr(x, "head", 0), Node)
        for x in (form, *form.args)
    )


def _commutes(term: Expr) -> bool:
    name = getattr(term.head, "name", None)
    return isinstance(name, tuple) and name[0] in COMMUTATIVE


COMMUTATIVE = {
    f"arith.{name}"
    for name in [
        "addf",
        "mulf",
        "maximumf",
        "minimumf",
        "maxnumf",
        "minnumf",
        "addi",
        "muli",
        "andi",
        "ori",
        "xori",
    ]
}
