"""An op may run a tile at a time, if each element gets the same terms in the same order."""

import re
import sys
from pathlib import Path

import pytest
from proving import version

import insitu

sys.path.append(str(Path(__file__).parents[3]))
from benchmarks.proofs_mutants import drawn_to_split

ALL = 'iterator_types = ["parallel", "parallel"]'
ROWS = 'iterator_types = ["parallel", "reduction"]'
SAME, ROW = "affine_map<(i, j) -> (i, j)>", "affine_map<(i, j) -> (i)>"


def verdict(source, tiled, which, **options):
    """Of the tiled tensor program's bufferization, against the source."""
    options = insitu.Options(**options)
    output = insitu.parse(insitu.bufferize(version(tiled, which), options).text, "out.mlir")
    return insitu.prove(version(source, which), options, against=output, search=False).verdict


def assert_only_the_right_tiling_is_proved(source, tiled, **options):
    found = [verdict(source, tiled, which, **options) for which in (1, 2)]
    assert found == ["proved", "undecided"]


def loop(result, part, body, *, start="0", end="12", step="4", into="%empty", at="%i"):
    """A loop that puts each `%part` in the rows of a result."""
    sizes = part.split("x")[:-1]
    rest = len(sizes) - 1
    return f"""%empty = tensor.empty() : tensor<{result}>
  %start = arith.constant {start} : index
  %end = arith.constant {end} : index
  %step = arith.constant {step} : index
  %r = scf.for %i = %start to %end step %step iter_args(%all = {into}) -> tensor<{result}> {{
    {body}
    %next = tensor.insert_slice %part into %all[{at}{", 0" * rest}] [{", ".join(sizes)}]
      [1{", 1" * rest}] : tensor<{part}> into tensor<{result}>
    scf.yield %next : tensor<{result}>
  }}"""


def function(arguments, result, body, returned="%r"):
    return f"""func.func @entry({arguments}) -> tensor<{result}> {{
  %zero = arith.constant 0.0 : f32
  {body}
  return {returned} : tensor<{result}>
}}"""


def product(name, x, rows):
    return f"""%e{name} = tensor.empty() : tensor<{rows}x6xf32>
    %z{name} = linalg.fill ins(%zero : f32) outs(%e{name} : tensor<{rows}x6xf32>)
      -> tensor<{rows}x6xf32>
    %{name} = linalg.matmul ins({x}, %w : tensor<{rows}x6xf32>, tensor<6x6xf32>)
      outs(%z{name} : tensor<{rows}x6xf32>) -> tensor<{rows}x6xf32>"""


def rows_of(whole, at="%i", *, rows=12, element="f32"):
    return f"""%rows = tensor.extract_slice {whole}[{at}, 0] [4, 6] [1, 1]
      : tensor<{rows}x6x{element}> to tensor<4x6x{element}>"""


def shifted(expression):
    return f"%at = affine.apply affine_map<(i) -> ({expression})>(%i)"


MATRICES = "%x: tensor<12x6xf32> {bufferization.writable = true}, %w: tensor<6x6xf32>"
TWO_PRODUCTS = function(MATRICES, "12x6xf32", f"{product('h', '%x', 12)}\n{product('r', '%h', 12)}")


def two_products(read="i", whole="%x", **keywords):
    steps = shifted(read), rows_of(whole, "%at"), product("h", "%rows", 4), product("part", "%h", 4)
    return function(MATRICES, "12x6xf32", loop("12x6xf32", "4x6xf32", "\n".join(steps), **keywords))


@pytest.mark.parametrize(
    "tiled",
    [
        two_products(end="<<12|8>>"),
        two_products(start="<<0|4>>"),
        two_products(step="<<4|8>>"),
        two_products(read="<<i|8 - i>>"),
        two_products(read="8 - i", at="<<%at|%i>>"),
        two_products(whole="%all", into="%x", end="<<12|8>>"),
        two_products(whole="%all", into="%x", step="<<4|2>>", end="<<12|10>>"),
    ],
    ids=["short", "late", "gaps", "mirrored", "backwards", "in place", "in place twice"],
)
def test_the_slices_make_up_the_result(tiled):
    assert_only_the_right_tiling_is_proved(TWO_PRODUCTS, tiled)


@pytest.mark.parametrize("options", [{"dealloc": True}, {"dealloc": True, "arena": True}])
def test_trips_share_scratch_buffers(options):
    assert_only_the_right_tiling_is_proved(TWO_PRODUCTS, two_products(end="<<12|8>>"), **options)


def test_the_proof_does_not_go_through_the_trips():
    many = 4 * 10**8
    source, tiled = (x.replace("12", str(many)) for x in (TWO_PRODUCTS, two_products()))
    assert verdict(source, tiled, 1) == "proved"


def convolution(name, x, size):
    return f"""%e{name} = tensor.empty() : tensor<{size}xf32>
    %z{name} = linalg.fill ins(%zero : f32) outs(%e{name} : tensor<{size}xf32>)
      -> tensor<{size}xf32>
    %{name} = linalg.conv_1d ins({x}, %w : tensor<{size + 2}xf32>, tensor<3xf32>)
      outs(%z{name} : tensor<{size}xf32>) -> tensor<{size}xf32>"""


def stencil(name, at, size, low, high, whole="%x"):
    """`size` elements of the convolution of a padded exponential."""
    count = size + 2 - low - high
    inner = f"tensor<{count}xf32>"
    return f"""%s{name} = tensor.extract_slice {whole}[{at}] [{count}] [1] : tensor<16xf32> to {inner}
    %o{name} = tensor.empty() : {inner}
    %x{name} = linalg.exp ins(%s{name} : {inner}) outs(%o{name} : {inner}) -> {inner}
    %p{name} = tensor.pad %x{name} low[{low}] high[{high}] {{
    ^bb0(%j: index):
      tensor.yield %zero : f32
    }} : {inner} to tensor<{size + 2}xf32>
    {convolution(name, f"%p{name}", size)}"""


SIGNALS = "%x: tensor<16xf32> {bufferization.writable = true}, %w: tensor<3xf32>"
STENCIL = function(SIGNALS, "16xf32", stencil("r", "0", 16, 1, 1))


def peeled(halo="i - 1", last="11", whole="%x"):
    body = f"{shifted(halo)}\n{stencil('part', '%at', 4, 0, 0, whole)}"
    steps = f"""{stencil("first", "0", 4, 1, 0)}
  {stencil("last", last, 4, 0, 1)}
  {loop("16xf32", "4xf32", body, start="4", into="%x")}
  %s = tensor.insert_slice %first into %r[0] [4] [1] : tensor<4xf32> into tensor<16xf32>
  %t = tensor.insert_slice %last into %s[12] [4] [1] : tensor<4xf32> into tensor<16xf32>"""
    return function(SIGNALS, "16xf32", steps, "%t")


@pytest.mark.parametrize(
    "tiled",
    [peeled(halo="<<i - 1|i>>"), peeled(last="<<11|10>>"), peeled(whole="<<%x|%all>>")],
    ids=["shifted", "shifted at the border", "overwritten by the trip before"],
)
def test_a_slice_has_its_halo(tiled):
    assert_only_the_right_tiling_is_proved(STENCIL, tiled)


def sums(name, x, rows, read=SAME):
    return f"""%e = tensor.empty() : tensor<{rows}xf32>
    %z = linalg.fill ins(%zero : f32) outs(%e : tensor<{rows}xf32>) -> tensor<{rows}xf32>
    %unused = tensor.empty() : tensor<{rows}x6xf32>
    %{name} = linalg.generic {{indexing_maps = [{read}, {SAME}, {ROW}], {ROWS}}}
      ins({x}, %unused : tensor<{rows}x6xf32>, tensor<{rows}x6xf32>)
      outs(%z : tensor<{rows}xf32>) {{
    ^bb0(%a: f32, %b: f32, %sum: f32):
      %more = arith.addf %sum, %a : f32
      linalg.yield %more : f32
    }} -> tensor<{rows}xf32>"""


def test_a_reduction_keeps_the_order_of_its_terms():
    body = rows_of("%x") + sums("part", "%rows", 4, "affine_map<(i, j) -> (i, <<j|5 - j>>)>")
    assert_only_the_right_tiling_is_proved(
        function(MATRICES, "12xf32", sums("r", "%x", 12)),
        function(MATRICES, "12xf32", loop("12xf32", "4xf32", body)),
    )


def test_a_part_of_a_reduction_is_no_tile():
    body = """%rows = tensor.extract_slice %x[%i, 0] [4, <<6|3>>] [1, 1]
      : tensor<12x6xf32> to tensor<4x6xf32>"""
    body = (body + sums("part", "%rows", 4)).replace("4x6x", "4x<<6|3>>x")
    assert_only_the_right_tiling_is_proved(
        function(MATRICES, "12xf32", sums("r", "%x", 12)),
        function(MATRICES, "12xf32", loop("12xf32", "4xf32", body)),
    )


INTEGERS = "%x: tensor<12x6xi32>, %table: tensor<9xi32>"


def mapped(name, x, rows, body):
    return f"""%e = tensor.empty() : tensor<{rows}x6xi32>
    %{name} = linalg.generic {{indexing_maps = [{SAME}, {SAME}], {ALL}}}
      ins({x} : tensor<{rows}x6xi32>) outs(%e : tensor<{rows}x6xi32>) {{
    ^bb0(%a: i32, %out: i32):
      {body}
      linalg.yield %y : i32
    }} -> tensor<{rows}x6xi32>"""


ROW_NUMBER = """%own = linalg.index 0 : index
      %row = arith.addi %own, OFFSET : index
      %n = arith.index_cast %row : index to i32
      %y = arith.xori %a, %n : i32"""
LOOK_UP = """%at = arith.index_cast %a : i32 to index
      %y = tensor.extract %table[%at] : tensor<9xi32>"""
ALSO_LOOKS_BEYOND = f"""{LOOK_UP}
      %after = arith.addi %at, <<%none|%step>> : index
      %ignored = tensor.extract %table[%after] : tensor<9xi32>"""
DIVIDE = "%seven = arith.constant 7 : i32\n%y = arith.<<divsi|divui>> %seven, %a : i32"


@pytest.mark.parametrize(
    ("whole", "tile"),
    [
        (ROW_NUMBER.replace("OFFSET", "%none"), ROW_NUMBER.replace("OFFSET", "<<%i|%none>>")),
        (LOOK_UP, ALSO_LOOKS_BEYOND),
        (DIVIDE.replace("<<divsi|divui>>", "divsi"), DIVIDE),
    ],
    ids=["index", "look-up", "division"],
)
def test_a_tile_has_the_body_of_the_whole_op(whole, tile):
    none = "%none = arith.constant 0 : index\n"
    body = rows_of("%x", element="i32") + mapped("part", "%rows", 4, tile)
    assert_only_the_right_tiling_is_proved(
        function(INTEGERS, "12x6xi32", none + mapped("r", "%x", 12, whole)),
        function(INTEGERS, "12x6xi32", none + loop("12x6xi32", "4x6xi32", body)),
    )


def test_a_softmax_is_cut_between_its_rows():
    def softmax(name, x, rows, dimension):
        type_ = f"tensor<{rows}x6xf32>"
        return f"""%e = tensor.empty() : {type_}
    %{name} = linalg.softmax dimension({dimension}) ins({x} : {type_}) outs(%e : {type_})
      -> {type_}"""

    body = rows_of("%x") + softmax("part", "%rows", 4, "<<1|0>>")
    assert_only_the_right_tiling_is_proved(
        function(MATRICES, "12x6xf32", softmax("r", "%x", 12, "<<1|0>>")),
        function(MATRICES, "12x6xf32", loop("12x6xf32", "4x6xf32", body)),
    )


def test_a_tile_need_not_show_where_it_lies_if_all_rows_are_alike():
    def spread(rows):
        return f"""%one = arith.constant 1.0 : f32
    %ones = tensor.splat %one : tensor<{rows}x6xf32>"""

    body = f"{spread(4)}\n{product('part', '%ones', 4)}"
    assert_only_the_right_tiling_is_proved(
        function(MATRICES, "12x6xf32", f"{spread(12)}\n{product('r', '%ones', 12)}"),
        function(MATRICES, "12x6xf32", loop("12x6xf32", "4x6xf32", body, end="<<12|8>>")),
    )


@pytest.mark.parametrize("seed", [3, 14, 31])
def test_what_split_makes_of_a_chain_is_proved(seed):
    example, options = drawn_to_split(seed)
    done = insitu.bufferize(example.program, options)
    assert "scf.for" in done.text
    output = insitu.parse(done.text, "out.mlir")
    assert insitu.prove(example.program, options, against=output, search=False).verdict == "proved"


def test_a_gap_points_to_the_first_op_that_is_no_tile():
    output = insitu.bufferize(version(peeled().replace("linalg.exp", "linalg.abs"), 1)).text
    proof = insitu.prove(
        version(STENCIL, 1), against=insitu.parse(output, "out.mlir"), search=False
    )
    line = output[: output.index("linalg.abs")].count("\n") + 1
    assert re.search(rf"out.mlir:{line}:\d+: note: this 'linalg.abs' is not known", proof.message)


def test_a_loop_over_slices_may_have_the_bounds_of_another():
    def then_a_loop(first):
        steps = f"""{first}
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %last = scf.for %j = %c0 to %c12 step %c4 iter_args(%y = %r) -> tensor<12x6xf32> {{
    {product("again", "%y", 12)}
    scf.yield %again : tensor<12x6xf32>
  }}"""
        return function(MATRICES, "12x6xf32", steps, "%last").replace("12", "48")

    body = f"{shifted('<<i|0>>')}\n{rows_of('%x', '%at')}\n{product('part', '%rows', 4)}"
    assert_only_the_right_tiling_is_proved(
        then_a_loop(product("r", "%x", 12)), then_a_loop(loop("12x6xf32", "4x6xf32", body))
    )


def test_a_border_shows_where_a_tile_lies():
    step = """%one = arith.constant 1.0 : f32
  %ones = tensor.splat %one : tensor<5x6xf32>
  %padded = tensor.pad %ones low[0, 0] high[43, 0] {
  ^bb0(%a: index, %b: index):
    tensor.yield %zero : f32
  } : tensor<5x6xf32> to tensor<48x6xf32>
  """
    body = f"""{shifted("<<i|44 - i>>")}
    {rows_of("%padded", "%at", rows=48)}
    {product("part", "%rows", 4)}"""
    assert_only_the_right_tiling_is_proved(
        function(MATRICES, "48x6xf32", step + product("r", "%padded", 48)),
        function(MATRICES, "48x6xf32", step + loop("48x6xf32", "4x6xf32", body, end="48")),
    )
