"""Dynamic sizes in static code: their bounds, and the checks on entry."""

import pytest
from planning import counts

import insitu
from support import bufferized, program, refusal, verified

D = "tensor<?xi32>"
DOUBLED = f"""func.func @entry(%a: {D} MARK, %i: index) -> i32 {{
  CHECK
  %b = tensor.concat dim(0) %a, %a : ({D}, {D}) -> {D}
  %c = arith.muli %b, %b : {D}
  %x = tensor.extract %c[%i] : {D}
  return %x : i32
}}"""
SPLAT = f"""func.func @entry(%n: i32 MARK, %i: index) -> i32 {{
  %size = arith.index_cast %n : i32 to index
  cf.br ^later
^later:
  %b = tensor.splat %n[%size] : {D}
  %c = tensor.insert %n into %b[%i] : {D}
  %x = tensor.extract %c[%i] : {D}
  return %x : i32
}}"""
ASSERTED = f"""%c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %n = tensor.dim %a, %c0 : {D}
  %fits = arith.cmpi ule, %n, %c5 : index
  cf.assert %fits, "too long" """


def doubled(mark="", check=""):
    return DOUBLED.replace("MARK", mark).replace("CHECK", check)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (doubled(), {"max_size": 5}),
        (doubled("{insitu.max_shape = array<i64: 5>}"), {}),
        (doubled("{insitu.max_shape = [5]}"), {"max_size": 1000}),
        (doubled(check=ASSERTED), {}),
        (SPLAT.replace("MARK", ""), {"max_size": 10}),
        (SPLAT.replace("MARK", "{insitu.max_value = 10}"), {}),
    ],
)
def test_the_workspace_has_room_for_the_bound(text, options):
    done = bufferized(text, static=True, objective="peak", **options)
    largest = [10, 9] if "splat" in text else [[1, 2, 3, 4, 5], 9]
    assert counts(program(text), insitu.parse(done.text), largest).allocs == 0
    assert done.report.cost.peak == 40
    assert [buffer.size for buffer in done.report.buffers] == [40]


def test_a_size_without_a_bound_is_refused():
    message = refusal(doubled(), static=True)
    assert "depends on dimension 0 of argument #0 of @entry" in message and "--max-size" in message


def test_a_call_beyond_the_bound_aborts_and_a_position_is_not_bounded():
    output = insitu.parse(bufferized(doubled(), static=True, max_size=2).text)
    assert insitu.run(output, inputs=[[1, 3], 3]).results == [9]
    with pytest.raises(insitu.InputError, match="dimension 0 of argument #0 of @entry is over 2"):
        insitu.run(output, inputs=[[1, 2, 3], 0])


def test_a_dynamic_result_is_traced_through_a_loop_to_its_out_parameter():
    text = f"""func.func @entry(%a: {D}, %v: i32) -> {D} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %b = tensor.concat dim(0) %a, %a : ({D}, {D}) -> {D}
      %n = tensor.dim %a, %c0 : {D}
      %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %b) -> {D} {{
        %u = tensor.insert %v into %t[%i] : {D}
        scf.yield %u : {D}
      }}
      return %r : {D}
    }}"""
    done = verified(text, static=True, max_size=4)
    assert "insitu.max_shape = array<i64: 8>, insitu.result = 0" in done.text
    assert "is not that of its result" in done.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (doubled("{insitu.max_shape = array<i64: 5, 5>}"), "must list 1 sizes"),
        (doubled("{insitu.max_shape = array<i64: -1>}"), "a whole number of at least 0"),
        (doubled("{insitu.max_value = 5}"), "needs an index or a signless integer"),
        (SPLAT.replace("MARK", "{insitu.max_shape = [5]}"), "needs a ranked tensor"),
        (SPLAT.replace("MARK", "{insitu.max_value = 4294967296}"), "from 0 to 2147483647"),
    ],
)
def test_a_bad_bound_is_refused(text, cause):
    assert cause in refusal(text, static=True)


def test_a_bounded_program_is_proved():
    options = insitu.Options(static=True, max_size=5)
    assert insitu.prove(program(doubled()), options).verdict == "proved"


def test_the_search_lowers_a_peak_of_dynamic_buffers():
    """Each narrow result is best copied into its pad, once the wide tensor is dead."""
    wide, narrow = "tensor<?x32xi32>", "tensor<?xi32>"
    layers = "\n".join(
        f"""%wide{k} = tensor.splat %v{k}[%n] : {wide}
        %changed{k} = tensor.insert %v0 into %wide{k}[%i, %i] : {wide}
        %zeros{k} = tensor.splat %v{k}[%n] : {narrow}
        %sums{k} = linalg.reduce {{ arith.addi }} ins(%changed{k} : {wide})
          outs(%zeros{k} : {narrow}) dimensions = [1]
        %padded{k} = tensor.pad %sums{k} low[0] high[248] {{
          ^bb0(%j: index): tensor.yield %v0 : i32 }} : {narrow} to {narrow}
        %v{k + 1} = tensor.extract %padded{k}[%i] : {narrow}"""
        for k in range(6)
    )
    text = (
        f"func.func @entry(%n: index, %v0: i32, %i: index) -> i32 {{ {layers} return %v6 : i32 }}"
    )
    done = bufferized(text, static=True, max_size=8, objective="peak", buffer_alignment=0)
    assert done.report.cost.peak == 1024 + 32


def test_a_function_in_a_gpu_module_checks_its_bounds_too():
    done = verified(f"gpu.module @inner {{ {doubled()} }}", static=True, max_size=5)
    with pytest.raises(insitu.InputError, match="dimension 0 of argument #0 of @entry is over 5"):
        insitu.run(insitu.parse(done.text), inputs=[[1] * 6, 0])
