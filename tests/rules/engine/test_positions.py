"""Positions through nested slices, reshapes and calls, against the elements that NumPy selects."""

from itertools import combinations
from random import Random

import numpy as np
import pytest

import insitu

SHAPES = [(24,), (4, 6), (2, 12), (1, 24), (2, 3, 4)]


def tensor(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}i32>"


def sliced(random, array):
    axes = []
    for extent in array.shape:
        offset, stride = random.randrange(extent) // 2, random.choice([1, 1, 1, 2])
        axes.append((offset, random.randint(1, (extent - offset - 1) // stride + 1), stride))
    part = array[tuple(slice(at, at + size * stride, stride) for at, size, stride in axes)]
    part = part.squeeze() if random.random() < 0.5 and part.size > 1 else part
    lists = " ".join(str(list(each)) for each in zip(*axes, strict=True))
    return part, f"tensor.extract_slice {{}}{lists} : {tensor(array)} to {tensor(part)}"


def reshaped(random, array):
    if array.ndim > 1:
        flat, group = array.reshape(-1), list(range(array.ndim))
        return flat, f"tensor.collapse_shape {{}} [{group}] : {tensor(array)} into {tensor(flat)}"
    wide = array.reshape(random.choice([n for n in (1, 2, 3, 4) if array.size % n == 0]), -1)
    shape = f"output_shape {list(wide.shape)}"
    return wide, f"tensor.expand_shape {{}} [[0, 1]] {shape} : {tensor(array)} into {tensor(wide)}"


def views(random, kinds):
    """A function of views of views, and the elements of its argument that each has."""
    arrays, lines = {"%v0": np.arange(24).reshape(random.choice(SHAPES))}, []
    for number in range(1, 9):
        source = random.choice(list(arrays))
        arrays[f"%v{number}"], op = random.choice(kinds)(random, arrays[source])
        lines.append(f"%v{number} = {op.format(source)}")
    text = "\n".join([f"func.func @f(%v0: {tensor(arrays['%v0'])}) {{", *lines, "return }"])
    return insitu.parse(text), arrays


@pytest.mark.parametrize("kinds", [[sliced], [sliced, sliced, reshaped]], ids=["slices", "both"])
def test_views_that_meet_are_aliases_and_few_others_are(kinds):
    reported = needless = 0
    for seed in range(12):
        program, arrays = views(Random(seed), kinds)
        alias, equivalent = (
            {(row["value"], row["other"]) for row in insitu.query(program, name, all_in_place=True)}
            for name in ("alias", "equivalent")
        )
        for pair in combinations(arrays, 2):
            one, other = (arrays[name] for name in pair)
            meet = np.intersect1d(one, other).size > 0
            assert pair in alias or not meet, (seed, pair)
            assert pair not in equivalent or np.array_equal(one.squeeze(), other.squeeze())
            reported += pair in alias
            needless += pair in alias and not meet
    assert needless <= reported * (0.01 if reshaped in kinds else 0)


def tile_filled_while_another_is_read(tile):
    return insitu.parse(f"""
    func.func private @half(%w: tensor<64xi32>) -> tensor<32xi32> {{
      %h = tensor.extract_slice %w[0] [32] [1] : tensor<64xi32> to tensor<32xi32>
      return %h : tensor<32xi32> }}
    func.func @f(%a: tensor<64xi32>, %v: i32, %i: index) -> (i32, i32) {{
      %m = tensor.extract_slice %a[16] [16] [1] : tensor<64xi32> to tensor<16xi32>
      {tile}
      %u = tensor.insert %v into %t[%i] : tensor<16xi32>
      %x = tensor.extract %m[%i] : tensor<16xi32>
      %y = tensor.extract %u[%i] : tensor<16xi32>
      return %x, %y : i32, i32 }}""")


@pytest.mark.parametrize(
    "tile",
    [
        """%h = tensor.extract_slice %a[0] [32] [1] : tensor<64xi32> to tensor<32xi32>
        %t = tensor.extract_slice %h[{at}] [16] [1] : tensor<32xi32> to tensor<16xi32>""",
        """%h = func.call @half(%a) : (tensor<64xi32>) -> tensor<32xi32>
        %t = tensor.extract_slice %h[{at}] [16] [1] : tensor<32xi32> to tensor<16xi32>""",
        """%h = tensor.expand_shape %a [[0, 1]] output_shape [4, 16] : tensor<64xi32> into tensor<4x16xi32>
        %t = tensor.extract_slice %h[{at}, 0] [1, 16] [1, 1] : tensor<4x16xi32> to tensor<16xi32>""",
    ],
    ids=["slice", "call", "reshape"],
)
def test_a_tile_of_a_tile_is_copied_only_if_it_meets_what_is_read(tile):
    programs = (tile_filled_while_another_is_read(tile.format(at=at)) for at in (0, 1))
    assert [insitu.bufferize(each).report.cost.copied for each in programs] == [0, 64]


def test_a_loop_that_slices_its_own_result_for_ever_is_planned():
    program = insitu.parse("""func.func @f(%a: tensor<?xi32>, %k: index, %n: index, %v: i32) -> (tensor<?xi32>, i32) {
      %r = scf.for %i = %k to %n step %k iter_args(%t = %a) -> tensor<?xi32> {
        %s = tensor.extract_slice %t[%k] [%n] [1] : tensor<?xi32> to tensor<?xi32>
        scf.yield %s : tensor<?xi32> }
      %u = tensor.insert %v into %r[%k] : tensor<?xi32>
      %x = tensor.extract %a[%n] : tensor<?xi32>
      return %u, %x : tensor<?xi32>, i32 }""")
    assert insitu.bufferize(program).report.cost.copied > 0


def test_two_calls_may_give_one_tensor_two_shapes():
    program = insitu.parse("""
    func.func private @rows(%w: tensor<?xi32>, %m: index, %n: index) -> tensor<?x?xi32> {
      %e = tensor.expand_shape %w [[0, 1]] output_shape [%m, %n] : tensor<?xi32> into tensor<?x?xi32>
      return %e : tensor<?x?xi32> }
    func.func @f(%a: tensor<?xi32>, %m: index, %n: index) {
      %p = func.call @rows(%a, %m, %n) : (tensor<?xi32>, index, index) -> tensor<?x?xi32>
      %q = func.call @rows(%a, %n, %m) : (tensor<?xi32>, index, index) -> tensor<?x?xi32>
      %x = tensor.extract_slice %p[1, 0] [1, 1] [1, 1] : tensor<?x?xi32> to tensor<1x1xi32>
      %y = tensor.extract_slice %q[0, 2] [1, 1] [1, 1] : tensor<?x?xi32> to tensor<1x1xi32>
      return }""")
    assert len(insitu.query(program, "alias(%x, %y)", all_in_place=True)) == 1
    assert len(insitu.query(program, "equivalent(%p, %q)", all_in_place=True)) == 0
