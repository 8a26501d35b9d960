"""What may run again, and that the results stay the same."""

import re

import pytest

import insitu
from support import bufferized, named, program, verified

OPTIONS = {"dealloc": True, "keep_arguments": True, "allow": "recompute"}


def chain(op="mul", of="%a", layers=4):
    """It ends in `%g1`, and at the turn all its layers are live."""
    lines = [f"%e = tensor.empty() : T\n%x1 = linalg.{op} ins({of}, %w : T, T) outs(%e : T) -> T"]
    for k in range(2, layers + 1):
        name = f"%x{k}" if k < layers else f"%g{k}"
        lines.append(f"{name} = linalg.{op} ins(%x{k - 1}, %w : T, T) outs(%e : T) -> T")
    for k in range(layers - 1, 0, -1):
        lines.append(f"%g{k} = linalg.sub ins(%g{k + 1}, %x{k} : T, T) outs(%e : T) -> T")
    return "\n".join(lines)


def function(body, result="%g1", w=""):
    return f"func.func @f(%a: T, %w: T{w}) -> T {{\n{body}\nreturn {result} : T\n}}"


INDICES = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n%c3 = arith.constant 3 : index\n"
IN_A_LOOP = function(
    f"""{INDICES}%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %a) -> T {{
    {chain(of="%t")}
    scf.yield %g1 : T }}""",
    "%r",
)
IN_A_CALLEE = function(chain()).replace("@f", "private @g") + function(
    "%r = func.call @g(%a, %w) : (T, T) -> T", "%r"
)
READ_IN_A_REGION = function(
    f"""{INDICES}{chain().replace("%g2, %x1", "%g2, %w")}
    %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %g1) -> T {{
      %n = linalg.add ins(%t, %x1 : T, T) outs(%t : T) -> T
      scf.yield %n : T }}""",
    "%r",
)
THROUGH_VIEWS = function(
    chain().replace("%g2, %x1", "%g2, %flat").replace(
        "%x2 =",
        """%wide = tensor.expand_shape %x1 [[0, 1]] output_shape [2, 2] : T into tensor<2x2xi32>
        %flat = tensor.collapse_shape %wide [[0, 1]] : tensor<2x2xi32> into T
        %x2 =""",
    )
)  # fmt: skip
AS_AN_INIT = function(chain().replace("%x1 : T, T) outs(%e", "%x1 : T, T) outs(%x1"))
WEIGHT_UPDATED_EARLY = function(
    chain().replace("%g3 =", "%new = linalg.add ins(%w, %a : T, T) outs(%w : T) -> T\n%g3 =")
    + "\n%r = linalg.add ins(%g1, %new : T, T) outs(%new : T) -> T",
    "%r",
    " {bufferization.writable = true}",
)
SHAPES = {
    "plain": function(chain()),
    "in a loop": IN_A_LOOP,
    "in a callee": IN_A_CALLEE,
    "read in a region": READ_IN_A_REGION,
    "through views": THROUGH_VIEWS,
    "as an init": AS_AN_INIT,
    "weight updated early": WEIGHT_UPDATED_EARLY,
}


@pytest.mark.parametrize("name", SHAPES)
def test_reruns_lower_the_peak_and_keep_the_results(name):
    plain = bufferized(SHAPES[name], dealloc=True, keep_arguments=True, objective="peak")
    limit = plain.report.cost.peak - 1
    report = verified(SHAPES[name], memory_limit=limit, **OPTIONS).report
    assert report.cost.peak <= limit
    assert report.moves_chosen["recompute"] > 0
    assert report.work_ratio > 1


def test_a_program_that_fits_is_left_alone():
    report = bufferized(function(chain()), memory_limit=64, **OPTIONS).report
    assert (report.moves_chosen["recompute"], report.work_ratio) == (0, 1)


@pytest.mark.parametrize(("extra", "peak", "runs"), [(0, 64, 4), (0.15, 48, 5), (1, 32, 7)])
def test_extra_work_is_a_cap(extra, peak, runs):
    done = bufferized(function(chain()), objective="peak", extra_work=extra, **OPTIONS)
    assert (done.report.cost.peak, len(named(done.program, "linalg.mul"))) == (peak, runs)


def test_an_op_that_may_trap_does_not_run_again():
    with pytest.raises(insitu.InputError, match="lowest peak found is 64"):
        bufferized(function(chain("div")), memory_limit=63, **OPTIONS)


def test_a_tensor_over_a_memref_is_not_read_again_after_a_store():
    body = chain().replace("%g3 =", "memref.store %k, %m[%c0] : memref<4xi32>\n%g3 =")
    text = f"""func.func @f(%m: memref<4xi32>, %w: T, %k: i32) -> T {{
      {INDICES}%a = bufferization.to_tensor %m restrict : memref<4xi32> to T
      {body}
      return %g1 : T }}"""
    done = bufferized(text, objective="peak", extra_work=1, **OPTIONS)
    assert len(named(done.program, "linalg.mul")) == len(named(program(text), "linalg.mul"))


def test_dynamic_shapes_are_left_alone():
    text = function(chain()).replace("%e = tensor.empty() : T", "").replace("%e", "%a")
    done = bufferized(text.replace("T", "tensor<?xi32>"), objective="peak", extra_work=1, **OPTIONS)
    assert done.report.work_ratio == 1


def test_each_update_follows_its_gradient():
    """As written, all the gradients are live at the end, and no rerun helps there."""
    layers, body = range(1, 6), chain(layers=6)
    for k in layers:
        gradient = f"%d{k} = linalg.mul ins(%g{k}, %w : T, T) outs(%e : T) -> T"
        body = re.sub(rf"(%g{k} = .*)", rf"\1\n{gradient}", body)
        body += f"\n%n{k} = linalg.sub ins(%p{k}, %d{k} : T, T) outs(%p{k} : T) -> T"
    parameters = ", ".join(f"%p{k}: T {{bufferization.writable = true}}" for k in layers)
    results, types = ", ".join(f"%n{k}" for k in layers), ", ".join("T" for _ in layers)
    text = f"func.func @f(%a: T, %w: T, {parameters}) -> ({types}) {{\n{body}\nreturn {results} : {types} }}"
    report = bufferized(text, **OPTIONS | {"allow": "recompute,reorder"}, memory_limit=64).report
    assert report.cost.peak == 64
    assert report.cost.work == report.source_work + 2 * 4
