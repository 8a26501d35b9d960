"""`--memory-limit` holds on all inputs, whatever the cost model assumes."""

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

import insitu
from insitu.analysis.cost.limit import check_memory_limit
from insitu.verify.strategies import programs
from support import bufferized, refusal

D = "tensor<?xi32>"
CONSTANTS = "  ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3, 100, 1000))
CALLEES = f"""
func.func private @make(%n: index, %v: i32) -> {D} {{
  %t = tensor.splat %v[%n] : {D}  return %t : {D} }}
func.func private @like(%t: {D}, %v: i32) -> {D} {{
  %c0 = arith.constant 0 : index  %n = tensor.dim %t, %c0 : {D}
  %r = call @make(%n, %v) : (index, i32) -> {D}  return %r : {D} }}
func.func private @down(%n: index, %v: i32) -> i32 {{
  {CONSTANTS}  %t = tensor.splat %v : T  %more = arith.cmpi ne, %n, %c0 : index
  %r = scf.if %more -> i32 {{
    %m = arith.subi %n, %c1 : index  %x = func.call @down(%m, %v) : (index, i32) -> i32
    scf.yield %x : i32 }} else {{ scf.yield %v : i32 }}
  %u = tensor.insert %r into %t[%c0] : T  %y = tensor.extract %u[%c1] : T
  return %y : i32 }}
"""
SPLAT = f"%r = tensor.splat %v[%size] : {D}"
GROWS = f"""%one = tensor.splat %v[%c1] : {D}
  %r = scf.for %i = %c0 to TRIPS step %c1 iter_args(%it = %one) -> {D} {{
    %next = tensor.concat dim(0) %it, %it : ({D}, {D}) -> {D}  scf.yield %next : {D} }}"""
RECURS = "%x = call @down(DEPTH, %v) : (index, i32) -> i32  %r = tensor.splat %x[%c0] : " + D
BOUNDED = {
    "a minimum": (f"%size = arith.minui %n, %c1000 : index  {SPLAT}", 4000),
    "a remainder": (f"%size = arith.remui %n, %c1000 : index  {SPLAT}", 3996),
    "a narrow type": (f"%size = arith.index_castui %byte : i8 to index  {SPLAT}", 1020),
    "the larger of two": (f"%size = arith.select %c, %c3, %c1000 : index  {SPLAT}", 4000),
    "an assertion": (
        f"""%size = tensor.dim %given, %c0 : {D}  %fits = arith.cmpi ule, %size, %c1000 : index
        cf.assert %fits, "too long"  %r = arith.addi %given, %given : {D}""",
        4000,
    ),
    "a branch": (
        f"""%fits = arith.cmpi ult, %n, %c1000 : index
        %r = scf.if %fits -> {D} {{ %t = tensor.splat %v[%n] : {D}  scf.yield %t : {D} }}
        else {{ scf.yield %given : {D} }}""",
        3996,
    ),
    "a caller's constant": (f"%r = call @make(%c1000, %v) : (index, i32) -> {D}", 4000),
    "a caller's tensor": (
        f"""%t = tensor.splat %v[%c1000] : {D}  %r = call @like(%t, %v) : ({D}, i32) -> {D}""",
        8000,
    ),
    "a callee's result": (
        f"""%t = call @make(%c1000, %v) : (index, i32) -> {D}
        %r = tensor.concat dim(0) %t, %t : ({D}, {D}) -> {D}""",
        12000,
    ),
    # The buffers of two trips, each at the size of the last.
    "a tensor that grows": (GROWS.replace("TRIPS", "%c3").replace("[%c1]", "[%c100]"), 6400),
}
UNBOUNDED = {
    "an argument": (SPLAT.replace("%size", "%n"), "depends on argument #0 of @entry"),
    "a dimension": (
        f"%r = arith.addi %given, %given : {D}",
        "dimension 0 of argument #4 of @entry",
    ),
    "a signed test": (
        f"""%fits = arith.cmpi sge, %n, %c3 : index  cf.assert %fits, "too short"
        %r = tensor.splat %v[%n] : {D}""",
        "argument #0",
    ),
    "a later assertion": (
        f"""%r = tensor.splat %v[%n] : {D}
        %fits = arith.cmpi ule, %n, %c3 : index  cf.assert %fits, "too long" """,
        "argument #0",
    ),
    "a tensor that grows": (GROWS.replace("TRIPS", "%n"), "the size of this memref<?xi32>"),
    "a recursion": (RECURS.replace("DEPTH", "%n"), "@down"),
}


def entry(body):
    header = f"func.func @entry(%n: index, %v: i32, %c: i1, %byte: i8, %given: {D}) -> {D}"
    return f"{header} {{ {CONSTANTS}\n{body}\nreturn %r : {D} }}{CALLEES}"


def fits(output, limit, **options):
    try:
        check_memory_limit(output, insitu.Options(memory_limit=limit, **options))
    except insitu.InputError:
        return False
    return True


@pytest.mark.parametrize("name", BOUNDED)
def test_the_limit_is_held_against_the_largest_size(name):
    body, most = BOUNDED[name]
    output = bufferized(entry(body), dealloc=True).program
    assert fits(output, most) and not fits(output, most - 1)


@pytest.mark.parametrize("name", UNBOUNDED)
def test_what_has_no_bound_is_refused_by_name(name):
    body, cause = UNBOUNDED[name]
    assert cause in refusal(entry(body), dealloc=True, memory_limit=1 << 40)


def test_a_recursion_that_its_argument_ends_is_followed():
    output = bufferized(entry(RECURS.replace("DEPTH", "%c3")), dealloc=True).program
    peak = insitu.run(output, inputs=[0, 1, True, 0, []], function="entry").counts.peak
    assert peak and fits(output, peak) and not fits(output, peak - 1)


LEAKS = {
    "a loop": "scf.for %i = %c0 to TRIPS step %c1 { %m = memref.alloc() : memref<4xi32> }",
    "a parallel loop": "scf.forall (%i) in (TRIPS) { %m = memref.alloc() : memref<4xi32> }",
    "a while loop": """scf.while (%i = %c0) : (index) -> index {
        %more = arith.cmpi slt, %i, TRIPS : index  scf.condition(%more) %i : index
      } do { ^bb0(%i: index): %m = memref.alloc() : memref<4xi32>
        %next = arith.addi %i, %c1 : index  scf.yield %next : index }""",
}


def on_buffers(body):
    return insitu.parse(f"func.func @entry(%n: index, %c: i1) {{ {CONSTANTS}\n{body}\nreturn }}")


@pytest.mark.parametrize("loop", LEAKS.values(), ids=LEAKS)
def test_what_each_trip_keeps_adds_up(loop):
    counted = on_buffers(loop.replace("TRIPS", "%c1000"))
    assert fits(counted, 16_000) and not fits(counted, 15_999)
    assert not fits(on_buffers(loop.replace("TRIPS", "%n")), 1 << 62)


@pytest.mark.parametrize("frees", [False, True])
def test_a_cycle_of_blocks_makes_any_number_of_trips(frees):
    free = "memref.dealloc %m : memref<4xi32>" if frees else ""
    cycle = f"cf.br ^a  ^a: %m = memref.alloc() : memref<4xi32>  {free}  cf.cond_br %c, ^a, ^b  ^b:"
    assert fits(on_buffers(cycle), 1 << 20) == frees


def test_the_arm_that_holds_less_may_hold_it_for_longer():
    output = on_buffers("""%pair:2 = scf.if %c -> (memref<?xi8>, memref<?xi8>) {
        %a = memref.alloc(%c1000) : memref<?xi8>  %b = memref.alloc(%c1) : memref<?xi8>
        scf.yield %a, %b : memref<?xi8>, memref<?xi8>
      } else {
        %a = memref.alloc(%c1) : memref<?xi8>  %b = memref.alloc(%c100) : memref<?xi8>
        scf.yield %a, %b : memref<?xi8>, memref<?xi8> }
      memref.dealloc %pair#0 : memref<?xi8>
      %large = memref.alloc() : memref<2000xi8>""")
    assert fits(output, 2100) and not fits(output, 2099)


@pytest.mark.parametrize(
    "body",
    [
        "%m = memref.alloc() : memref<4xvector<[4]xf32>>",
        "%m = memref.alloc() : memref<4xi8>  %r = memref.realloc %m : memref<4xi8> to memref<9xi8>",
    ],
)
def test_bytes_that_cannot_be_counted_are_refused(body):
    assert not fits(on_buffers(body), 1 << 20)


def test_an_owned_result_of_an_external_function_counts():
    text = "func.func private @f() -> T\nfunc.func @entry() { call @f() : () -> T  return }"
    output = bufferized(text, dealloc=True, results_owned=True).program
    assert fits(output, 16, results_owned=True) and not fits(output, 15, results_owned=True)


def test_a_constant_that_is_passed_to_a_callee_counts_in_the_report():
    calls = f"""%small = call @make(%c3, %v) : (index, i32) -> {D}
      %r = call @make(%c1000, %v) : (index, i32) -> {D}"""
    assert bufferized(entry(calls)).report.cost.peak == 4012
    assert bufferized(entry(calls), dealloc=True).report.cost.peak == 4000


@seed(0)
@settings(
    database=None,
    deadline=None,
    max_examples=25,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(programs())
def test_no_run_of_a_drawn_program_exceeds_a_limit_that_was_accepted(example):
    options = insitu.Options(dealloc=True, strategy="top-down")
    output = insitu.bufferize(example.program, options).program
    runs = (insitu.run(output, inputs=x, function=example.function) for x in example.inputs)
    peak = max(run.counts.peak for run in runs)
    assert peak == 0 or not fits(output, peak - 1)


def test_a_peak_without_a_bound_can_be_told_from_one_that_is_too_high():
    options = insitu.Options(memory_limit=1)
    check_memory_limit(on_buffers("%m = memref.alloc() : memref<4xi8>"), options, must_fit=False)
    with pytest.raises(insitu.InputError, match="argument #0"):
        unbounded = on_buffers("%m = memref.alloc(%n) : memref<?xi8>")
        check_memory_limit(unbounded, options, must_fit=False)
