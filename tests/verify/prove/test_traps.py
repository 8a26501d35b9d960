"""The buffer program stops where the tensor program does, and traps nowhere else."""

import pytest
from proving import assert_only_the_right_one_is_proved

CHECK = '%n = arith.constant 4 : index  %p = arith.cmpi ult, %i, %n : index  cf.assert %p, "range"'
INSERT = "func.func @f(%t: T, %v: i32, %i: index) -> T {{ {} %u = tensor.insert %v into %t[%i] : T  return %u : T }}"
CALL, CHECKER = "call @check(%i) : (index) -> ()", " func.func private @check(index)"
REQUIRE = CHECK.replace("cf.assert", "%w = shape.cstr_require")
STORE = "memref.store %v, %t[%i] : M"
IN_LOOP = """%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c9 = arith.constant 9 : index
  scf.for %k = %c0 to %c9 step %c1 {{ %p = arith.cmpi ne, %k, %i : index  cf.assert %p, "hit"  {} }}"""
GATHER = """func.func @f(%t: M, %at: memref<2xindex>, %o: memref<2xi32>) {{ %n = arith.constant 4 : index
  linalg.map ins(%at : memref<2xindex>) outs(%o : memref<2xi32>) (%i: index, %old: i32) {{
    %p = arith.cmpi ult, %i, %n : index  {}  linalg.yield %x : i32 }}
  return }}"""
ASSERT, LOAD = 'cf.assert %p, "range"', "%x = memref.load %t[%i] : M"
# The wrong output skips the assertion only where it would fail.
WHERE = "%j = arith.constant 0 : index  %q = arith.cmpi sge, <<%j|%i>>, %j : index  scf.if %q"
SOMETIMES = f"{WHERE} {{ {CHECK} }}"
REPEATED = """%one = arith.constant 1 : i32
  scf.for %k = %one to %v step %one : i32 {{ {} }}"""


def on_buffer(body):
    return f"func.func @f(%t: M, %v: i32, %i: index) -> M {{ {body}  return %t : M }}"


def speculated(type_, op):
    """The op runs where `%p` holds, and in the wrong output everywhere."""
    head = f"func.func @f(%a: {type_}, %b: {type_}, %p: i1) -> {type_} {{"
    arms = f"-> {type_} {{ %q = {op}  scf.yield %q : {type_} }} else {{ scf.yield %a : {type_} }}"
    tail = f"%r = scf.if %p {arms}  return %r : {type_} }}"
    return f"{head} {tail}", f"{head} <<|%early = {op}>> {tail}"


PAIRS = {
    "a write before its assertion": (INSERT.format(CHECK), on_buffer(f"<<{CHECK} {STORE}|{STORE} {CHECK}>>"), "in bounds"),
    "a write before a call that may abort": (
        INSERT.format(CALL) + CHECKER,
        on_buffer(f"<<{CALL} {STORE}|{STORE} {CALL}>>") + CHECKER,
        "in bounds",
    ),
    "a write before a constraint": (INSERT.format(REQUIRE), on_buffer(f"<<{REQUIRE} {STORE}|{STORE} {REQUIRE}>>"), "in bounds"),
    "an assertion that is dropped": (INSERT.format(CHECK), on_buffer(f"<<{CHECK}|>> {STORE}"), "in bounds"),
    "one that guards nothing": (on_buffer(CHECK), on_buffer(f"<<{CHECK}|>>"), "runs this 'cf.assert'"),
    "one on only some paths": (on_buffer(CHECK), on_buffer(SOMETIMES), "order of effects"),
    "one on only some trips": (on_buffer(REPEATED.format(CHECK)), on_buffer(REPEATED.format(SOMETIMES)), "order of effects"),
    "one at only some points": (
        GATHER.format(f"{ASSERT} {LOAD}"),
        GATHER.format(f"{WHERE} {{ {ASSERT} }} {LOAD}"),
        "runs this 'linalg.map'",
    ),
    "a later trip's assertion": (
        INSERT.format(IN_LOOP.format("")),
        on_buffer(IN_LOOP.format("<<|%x = memref.load %t[%i] : M>>") + STORE),
        "in bounds",
    ),
    "an assertion in a body": (GATHER.format(f"{ASSERT} {LOAD}"), GATHER.format(f"<<{ASSERT} {LOAD}|{LOAD} {ASSERT}>>"), "in bounds"),
    "an assertion of the output's own": (
        INSERT.format(""),
        on_buffer(CHECK.replace("constant 4", "constant <<4|3>>") + STORE),
        "the assertion holds",
    ),
    "a division before its assertion": (
        'func.func @f(%a: i8, %p: i1) -> i8 { cf.assert %p, "no"  %r = arith.divui %a, %a : i8  return %r : i8 }',
        'func.func @f(%a: i8, %p: i1) -> i8 { <<cf.assert %p, "no"|>>  %r = arith.divui %a, %a : i8  <<|cf.assert %p, "no">>  return %r : i8 }',
        "divide by zero",
    ),
    "a remainder": (*speculated("i32", "arith.remsi %a, %b : i32"), "divide by zero"),
    "a division of vectors": (*speculated("vector<2xi32>", "arith.divui %a, %b : vector<2xi32> "), "divide by zero"),
    "a power": (*speculated("i32", "math.ipowi %a, %b : i32"), "does not trap"),
    "an affine map": (*speculated("index", "affine.apply affine_map<()[a, b] -> (a mod b)>()[%a, %b]"), "a positive number"),
    "a divisor of -1": (
        "func.func @f(%a: i8) { return }",
        "func.func @f(%a: i8) { %b = arith.constant <<-2|-1>> : i8  %q = arith.floordivsi %a, %b : i8  return }",
        "overflow",
    ),
    "an undefined divisor": (
        "func.func @f(%a: i8) { return }",
        "func.func @f(%a: i8) { %b = <<arith.constant 3|ub.poison>> : i8  %q = arith.divui %a, %b : i8  return }",
        "divide by zero",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PAIRS)
def test_only_the_right_output_is_proved(name):
    assert_only_the_right_one_is_proved(*PAIRS[name])
