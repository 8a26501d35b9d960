"""Hypothesis strategies for tensor programs that are hard to bufferize."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from hypothesis import strategies as st

from insitu.ir import parse
from insitu.verify.strategies.dice import STEP_BYTES
from insitu.verify.strategies.draft import Signature, Switches
from insitu.verify.strategies.example import Example, build_within
from insitu.verify.strategies.steps.plugged import unreachable

__all__ = ["Example", "Signature", "programs"]

_FEWEST_OPS = 2  # a function and its return
_STOP_RATE = 1.6  # the odds of stopping, in 256ths, grow by this with each step


def programs(
    *,
    constant: bool = False,
    max_ops: int | None = None,
    one_shot: bool = False,
    signatures: Iterable[Signature] = (),
) -> st.SearchStrategy[Example]:
    """Valid tensor programs, dense in hazards, with inputs on which their meaning is defined.

    With `constant`, sizes and trip counts are constant, nothing branches and one function is
    public. `max_ops` bounds `len(example.ops)`. `one_shot` leaves out the ops that MLIR's One-Shot
    Bufferize refuses. `signatures` are further ops to draw.
    """
    if max_ops is not None and max_ops < _FEWEST_OPS:
        raise ValueError(f"max_ops must be at least {_FEWEST_OPS}, for a function and its return")
    switches = Switches(constant, one_shot, tuple(Signature(*each) for each in signatures))
    if missing := unreachable(switches.signatures):
        raise ValueError("cannot draw '{}': nothing that is drawn gives a {}".format(*missing))
    # Parsing raises the recursion limit, which Hypothesis warns of once a test has begun.
    parse("module {}")
    return _programs(switches, max_ops)


@st.composite
def _programs(draw: st.DrawFn, switches: Switches, max_ops: int | None) -> Example:
    choices = st.binary(min_size=STEP_BYTES, max_size=STEP_BYTES)
    return drawn_by(lambda: draw(choices), switches, max_ops)


def drawn_by(throw: Callable[[], bytes], switches: Switches, max_ops: int | None = None) -> Example:
    """`throw` gives the bytes of one step."""
    header, steps = throw(), list[bytes]()
    while (step := throw())[0] > _STOP_RATE * len(steps):
        steps.append(step)
    return build_within(max_ops, header, steps, switches)[0]
