"""What `--lower` makes of StableHLO, against values that XLA or the specification gives."""

import json

import numpy as np
import pytest

import insitu
from insitu.ir import write
from insitu.ir.front_ends import lower
from support import PROGRAMS, bufferized, program, refusal, stem

LOWER = insitu.Options(lower=True)
LOWERING = PROGRAMS / "lowering"


def signless(array):
    return array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array


def results(source, *inputs):
    source = program(source) if isinstance(source, str) else source
    found = insitu.run(insitu.bufferize(source, LOWER).program, inputs=inputs).results
    assert not any(map(np.ma.is_masked, found))
    return [np.ma.getdata(result) for result in found]


def applied(op, element, *inputs, result=None):
    """An elementwise op on vectors."""
    given, made = (f"tensor<{len(inputs[0])}x{x}>" for x in (element, result or element))
    names = [f"%x{at}" for at in range(len(inputs))]
    text = f"""func.func @main({", ".join(f"{name}: {given}" for name in names)}) -> {made} {{
      %r = "stablehlo.{op}"({", ".join(names)}) : ({", ".join([given] * len(names))}) -> {made}
      return %r : {made}
    }}"""
    return results(text, *inputs)[0].tolist()


@pytest.mark.parametrize("path", sorted((PROGRAMS / "differential").glob("*.mlir")), ids=stem)
def test_a_jax_function_gives_what_xla_gave(path):
    stored = np.load(path.with_suffix(".npz"))
    inputs, expected = (
        [signless(stored[n]) for n in stored if n.startswith(kind)]
        for kind in ("argument", "result")
    )
    for ours, theirs in zip(results(path, *inputs), expected, strict=True):
        if theirs.dtype.kind in "bi":
            np.testing.assert_array_equal(ours, theirs, strict=True)
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("path", sorted(LOWERING.glob("[clu]*.json")), ids=stem)
def test_a_hard_case_gives_its_right_value_and_is_proved(path):
    known, source = json.loads(path.read_text()), path.with_suffix(".mlir")
    assert [x.tolist() for x in results(source, *known["args"])] == known["results"]
    assert insitu.prove(source, LOWER).verdict == "proved"


@pytest.mark.parametrize(
    ("op", "element", "inputs", "expected"),
    [
        ("divide", "i8", ([5, -128, -7], [0, -1, 2]), [-1, -128, -3]),
        ("divide", "ui8", ([5, -56], [0, 100]), [-1, 2]),
        ("remainder", "i8", ([5, -128, -7], [0, -1, 2]), [5, 0, -1]),
        ("shift_left", "i8", ([1, 1, 1], [7, 8, -1]), [-128, 0, 0]),
        ("shift_right_arithmetic", "i8", ([-64, -64, 64], [1, 8, -1]), [-32, -1, 0]),
        ("power", "i32", ([2, -1, 2, 0, 3], [10, -3, -1, 0, 64]), [1024, -1, 0, 1, 2038349057]),
        ("add", "i1", ([True, True], [True, False]), [True, True]),
        ("maximum", "ui8", ([-56], [100]), [-56]),
    ],
)
def test_integer_arithmetic_is_defined_everywhere(op, element, inputs, expected):
    assert applied(op, element, *inputs) == expected


def test_floats_saturate_when_they_become_integers():
    floats = np.array([np.nan, np.inf, -np.inf, 200.5, -1.5], np.float32)
    assert applied("convert", "f32", floats, result="i8") == [0, 127, -128, 127, -1]
    assert applied("convert", "f32", floats, result="ui8") == [0, -1, 0, 200 - 256, 0]


def test_a_sum_of_narrow_floats_does_not_stall():
    text = """func.func @main() -> tensor<f32> {
      %ones = stablehlo.constant dense<1.0> : tensor<1024xbf16>
      %zero = stablehlo.constant dense<0.0> : tensor<bf16>
      %sum = stablehlo.reduce(%ones init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<1024xbf16>, tensor<bf16>) -> tensor<bf16>
      %wide = stablehlo.convert %sum : (tensor<bf16>) -> tensor<f32>
      return %wide : tensor<f32>
    }"""
    assert results(text) == [1024]


@pytest.mark.parametrize(("position", "row"), [(5, 5), (64, None), (-1, None)])
def test_a_cache_update_writes_only_its_rows(position, row):
    text = """func.func @main(%cache: C {tf.aliasing_output = 0 : i32}, %at: tensor<1xi32>, %k: tensor<2x3x4xi32>) -> C {
      %r = "stablehlo.scatter"(%cache, %at, %k) <{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0, 1, 2], inserted_window_dims = [2], scatter_dims_to_operand_dims = [2]>}> ({
      ^bb0(%old: tensor<i32>, %new: tensor<i32>):
        stablehlo.return %new : tensor<i32>
      }) : (C, tensor<1xi32>, tensor<2x3x4xi32>) -> C
      return %r : C
    }""".replace("C", "tensor<2x3x64x4xi32>")
    cache, k = np.zeros((2, 3, 64, 4), np.int32), np.ones((2, 3, 4), np.int32)
    cost = bufferized(text, lower=True).report.cost
    assert cost.allocated == 0 and cost.copied <= k.nbytes
    (found,) = results(text, cache, [position], k)
    if row is not None:
        cache[:, :, row] = k
    np.testing.assert_array_equal(found, cache)


@pytest.mark.parametrize("length", [1, 3])
def test_symbolic_dimensions_take_any_size(length):
    x = np.random.default_rng(0).normal(size=(length, 8)).astype(np.float32)
    totals = [sum(0.9 ** (t - s) * x[s] for s in range(t + 1)) for t in range(length)]
    np.testing.assert_allclose(
        results(LOWERING / "symbolic_scan.mlir", x)[0], totals[-1], atol=1e-5
    )
    weights = np.exp(x @ x[0])
    (found,) = results(LOWERING / "symbolic_softmax.mlir", x[0], x)
    np.testing.assert_allclose(found, weights / weights.sum() @ x, atol=1e-5)


def test_a_shape_assertion_is_kept():
    with pytest.raises(insitu.InputError, match="do not match the polymorphic shapes"):
        results(LOWERING / "symbolic_scan.mlir", np.zeros((0, 8), np.float32))


def test_chlo_broadcasts_sizes_that_are_known_only_at_run_time():
    text = """func.func @main(%a: tensor<?x?xi32>, %b: tensor<?xi32>) -> tensor<?x?xi32> {
      %r = chlo.broadcast_add %a, %b : (tensor<?x?xi32>, tensor<?xi32>) -> tensor<?x?xi32>
      return %r : tensor<?x?xi32>
    }"""
    assert results(text, [[1], [2]], [10, 20])[0].tolist() == [[11, 21], [12, 22]]


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("is_lower", [True, False])
@pytest.mark.parametrize("transposition", ["NO_TRANSPOSE", "ADJOINT"])
def test_a_triangular_system_is_solved(left, is_lower, transposition):
    text = f"""func.func @main(%a: M, %b: M) -> M {{
      %x = "stablehlo.triangular_solve"(%a, %b) <{{left_side = {str(left).lower()}, lower = {str(is_lower).lower()}, unit_diagonal = false, transpose_a = #stablehlo<transpose {transposition}>}}> : (M, M) -> M
      return %x : M
    }}""".replace("M", "tensor<2x3x3xcomplex<f64>>")
    a, b = np.random.default_rng(0).normal(size=(2, 2, 3, 6)).view(complex)
    used = np.tril(a) if is_lower else np.triu(a)
    used = used.conj().mT if transposition == "ADJOINT" else used
    (x,) = results(text, a, b)
    np.testing.assert_allclose(used @ x if left else x @ used, b)


@pytest.mark.parametrize("is_lower", [True, False])
def test_a_cholesky_factor_is_found_from_one_triangle(is_lower):
    text = f"""func.func @main(%a: M) -> M {{
      %x = stablehlo.cholesky %a, lower = {str(is_lower).lower()} : M
      return %x : M
    }}""".replace("M", "tensor<2x3x3xcomplex<f64>>")
    root = np.random.default_rng(0).normal(size=(2, 3, 6)).view(complex)
    a = root @ root.conj().mT
    (found,) = results(text, np.tril(a) if is_lower else np.triu(a))
    np.testing.assert_allclose(found, np.linalg.cholesky(a, upper=not is_lower), atol=1e-9)


def test_what_a_checkpoint_computes_again_is_not_merged():
    text = """func.func @main(%x: T) -> (T, T) {
      %a = stablehlo.multiply %x, %x : T
      %same = stablehlo.optimization_barrier %x : T
      %b = stablehlo.multiply %same, %same : T
      return %a, %b : T, T
    }"""
    assert write(lower(program(text))).count("arith.muli") == 2


def test_a_loop_that_counts_has_a_known_number_of_trips_and_no_buffer_for_its_counter():
    text = """func.func @main(%x: T, %n: tensor<i32>) -> (T, tensor<i32>) {
      %one = stablehlo.constant dense<1> : tensor<i32>
      %r:2 = stablehlo.while(%i = %one, %y = %x) : tensor<i32>, T
      cond {
        %c = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1>
      } do {
        %next = stablehlo.add %i, %one : tensor<i32>
        %twice = stablehlo.add %y, %y : T
        stablehlo.return %next, %twice : tensor<i32>, T
      }
      return %r#1, %r#0 : T, tensor<i32>
    }"""
    assert "scf.for" in write(lower(program(text)))
    assert [x.tolist() for x in results(text, [1, 2, 3, 4], 3)] == [[4, 8, 12, 16], 3]
    assert [x.tolist() for x in results(text, [1, 2, 3, 4], -3)] == [[1, 2, 3, 4], 1]


def test_stablehlo_may_stand_among_other_dialects_in_blocks_of_any_order():
    text = """func.func @main(%x: tensor<2xui8>, %at: index) -> ui8 {
      cf.br ^first
    ^second:
      %e = tensor.extract %larger[%at] : tensor<2xui8>
      return %e : ui8
    ^first:
      %c = stablehlo.constant dense<[200, 1]> : tensor<2xui8>
      %larger = stablehlo.maximum %x, %c : tensor<2xui8>
      cf.br ^second
    }"""
    assert results(text, [7, 7], 0) == [200 - 256]


def test_a_parallel_loop_may_insert_a_splat():
    text = """func.func @main(%a: T) -> T {
      %c = stablehlo.constant dense<7> : tensor<1xi32>
      %r = scf.forall (%i) in (2) shared_outs(%o = %a) -> T {
        scf.forall.in_parallel { tensor.parallel_insert_slice %c into %o[%i] [1] [1] : tensor<1xi32> into T }
      }
      return %r : T
    }"""
    assert results(text, [1, 2, 3, 4])[0].tolist() == [7, 7, 3, 4]


def test_a_scatter_into_a_tensor_that_turns_out_empty_writes_nothing():
    text = """func.func @main(%a: tensor<?xi32>, %at: H) -> tensor<?xi32> {
      %r = "stablehlo.scatter"(%a, %at, %at) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
      ^bb0(%old: tensor<i32>, %new: tensor<i32>):
        stablehlo.return %new : tensor<i32>
      }) : (tensor<?xi32>, H, H) -> tensor<?xi32>
      return %r : tensor<?xi32>
    }"""
    assert results(text, [], [0, 2])[0].tolist() == []
    assert results(text, [5, 5, 5], [0, 2])[0].tolist() == [0, 5, 2]


def test_a_tuple_is_taken_apart():
    text = """func.func @main(%a: T, %b: H) -> H {
      %t = stablehlo.tuple %a, %b : tuple<T, H>
      %r = stablehlo.get_tuple_element %t[1] : (tuple<T, H>) -> H
      return %r : H
    }"""
    assert results(text, [1, 2, 3, 4], [5, 6])[0].tolist() == [5, 6]


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (
            "stablehlo.custom_call @lapack(%x) : (T) -> T",
            "'stablehlo.custom_call': insitu does not know what @lapack does",
        ),
        (
            '"stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>} : (T) -> T',
            "'stablehlo.collective_permute': insitu has no lowering",
        ),
        (
            "stablehlo.tuple %x : tuple<T>\n  func.call @f(%r) : (tuple<T>) -> ()",
            "'stablehlo.tuple': its tuple is passed on whole",
        ),
    ],
)
def test_what_cannot_be_lowered_is_named_where_it_stands(op, cause):
    text = f"func.func @main(%x: T) {{\n  %r = {op}\n  func.call @g(%x) : (T) -> ()\n  return\n}}\n"
    text += "func.func private @f(tuple<T>)\nfunc.func private @g(T)"
    if "tuple" not in op:
        text = text.replace("@g(%x)", "@g(%r)")
    found = refusal(text, lower=True)
    assert found.startswith("in.mlir:2:8: error: cannot lower ") and cause in found


@pytest.mark.parametrize("form", ["e3m0", "e3m1"])
def test_reducing_precision_keeps_nan_even_without_a_mantissa(form):
    text = f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %r = stablehlo.reduce_precision %x, format = {form} : tensor<2xf32>
      return %r : tensor<2xf32>
    }}"""
    (found,) = results(text, np.array([np.nan, -np.nan], np.float32))
    assert np.isnan(found).all()
