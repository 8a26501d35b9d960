"""A large function with several calls is proved once, and no wrong use of it is proved."""

import pytest
from proving import assert_only_the_right_one_is_proved

from insitu.verify.prove import callees
from insitu.verify.prove.record import Attempt

C = "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index"
G = "ml_program.global private mutable @g(dense<1> : T) : T\n"
BUFFER_G = 'memref.global "private" @g : M = dense<1>\n'


@pytest.fixture(autouse=True)
def only_summaries(monkeypatch):
    """Each function with two calls gets a summary, and no try follows the calls instead."""
    monkeypatch.setattr(callees, "_MOST_FOLLOWED", 0)
    monkeypatch.setattr(Attempt, "abridges", lambda self: True)


def twice(body, end="return %b : T"):
    return f"""func.func private @h(%t: T, %x: T) -> T {{ {C} {body} return %r : T }}
      func.func @f(%t: T, %x: T) -> T {{ {C}
        %a = call @h(%t, %x) : (T, T) -> T
        %b = call @h(%a, %a) : (T, T) -> T
        {end} }}"""


def on_buffers(body, first="", between="", second="%a, %a", end="return %b : M"):
    return f"""func.func private @h(%t: M, %x: M) -> M {{ {C} {body} }}
      func.func @f(%t: M, %x: M) -> M {{ {C} {first}
        %a = call @h(%t, %x) : (M, M) -> M  {between}
        %b = call @h({second}) : (M, M) -> M
        {end} }}"""


SHIFT = """%v = tensor.extract %x[%c1] : T  %u = tensor.insert %v into %t[%c0] : T
  %w = tensor.extract %x[%c0] : T  %r = tensor.insert %w into %u[%c1] : T"""
IN_PLACE = """%v = memref.load %x[%c1] : M  memref.store %v, %t[%c0] : M
  %w = memref.load %x[%c0] : M  memref.store %w, %t[%c1] : M  return %t : M"""
COPY = "%k = memref.alloca() : M  memref.copy %a, %k : M to M"
ADD = "%e = tensor.empty() : T  %r = linalg.add ins(%t, %x : T, T) outs(%e : T) -> T"
NEW = "%r = memref.alloc() : M  linalg.add ins(%t, %x : M, M) outs(%r : M)"
FREE = "memref.dealloc %a : M  return %b : M"
STATE = """%s = ml_program.global_load @g : T
  %r = linalg.add ins(%s, %x : T, T) outs(%s : T) -> T  ml_program.global_store @g = %t : T"""
BUFFER_STATE = """%g = memref.get_global @g : M  %r = memref.alloc() : M
  linalg.add ins(%g, %x : M, M) outs(%r : M)  <<memref.copy %t, %g : M to M|>>  return %r : M"""
RIGHT_STATE = BUFFER_STATE.replace("<<", "").replace("|>>", "")
PAIRS = {
    "one buffer for two arguments": (
        twice(SHIFT),
        on_buffers(IN_PLACE, between=COPY, second="%a, <<%k|%a>>"),
        "yet to read",
    ),
    "a wrong body": (
        twice(SHIFT),
        on_buffers(IN_PLACE.replace("%w, %t", "<<%w|%v>>, %t"), between=COPY, second="%a, %k"),
        "result 0",
    ),
    "a wrong argument": (
        twice(ADD),
        on_buffers(f"{NEW} return %r : M", second="%a, <<%a|%x>>", end=FREE),
        "result 0",
    ),
    "an argument that is needed after the call": (
        twice(SHIFT, "return %a : T"),
        on_buffers(
            IN_PLACE,
            between=COPY,
            second="<<%k, %a|%a, %k>>",
            end="return %a : M",
        ),
        "result 0",
    ),
    "a result that leaks": (
        twice(ADD),
        on_buffers(f"{NEW} return %r : M", end="<<memref.dealloc %a : M|>> return %b : M"),
        "freed or returned",
    ),
    "a freed argument": (
        twice(ADD),
        on_buffers(f"{NEW} return %r : M", between="<<|memref.dealloc %a : M>>", end=FREE),
        "has not been freed",
    ),
    "a callee that frees its argument": (
        twice(ADD),
        on_buffers(f"{NEW} <<|memref.dealloc %t : M>> return %r : M", end=FREE),
        "on the heap",
    ),
    "a result on the stack": (
        twice(ADD),
        on_buffers(f"{NEW.replace('alloc', '<<alloc|alloca>>')} return %r : M", end=FREE),
        "",
    ),
    "a global that is not stored": (
        G + twice(STATE),
        BUFFER_G + on_buffers(BUFFER_STATE, end=FREE),
        "global @g",
    ),
    "a global that is overwritten between the calls": (
        G + twice(STATE),
        BUFFER_G
        + on_buffers(
            RIGHT_STATE,
            first="%g = memref.get_global @g : M",
            between="<<|memref.copy %x, %g : M to M>>",
            end=FREE,
        ),
        "same values",
    ),
    "a global that only the buffer program's callee reads": (
        G + twice(ADD),
        BUFFER_G + on_buffers(f"<<|%g = memref.get_global @g : M>> {NEW} return %r : M", end=FREE),
        "uses a global",
    ),
    "a global as the argument of a call that writes it": (
        G
        + twice(STATE).replace(
            "%b = call @h(%a, %a)", "%s = ml_program.global_load @g : T  %b = call @h(%a, %s)"
        ),
        BUFFER_G
        + on_buffers(
            RIGHT_STATE,
            first="%g = memref.get_global @g : M",
            between=COPY.replace("%a,", "%g,"),
            second="%a, <<%k|%g>>",
            end=FREE,
        ),
        "yet to read",
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_use_of_a_summary_is_proved(name):
    assert_only_the_right_one_is_proved(*PAIRS[name], dealloc=True)


def test_no_fault_comes_before_a_call_that_may_stop():
    def both(type_, early, late):
        return f"""func.func private @h(%p: i1) {{ cf.assert %p, "no" return }}
          func.func @f(%t: {type_}, %i: index, %p: i1) -> i32 {{ {early}
            call @h(%p) : (i1) -> ()  call @h(%p) : (i1) -> ()
            {late} return %v : i32 }}"""

    load = "%v = memref.load %t[%i] : M"
    source = both("T", "", "%v = tensor.extract %t[%i] : T")
    assert_only_the_right_one_is_proved(source, both("M", f"<<|{load}>>", f"<<{load}|>>"), "bounds")
