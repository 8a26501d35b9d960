"""Wrong outputs that one call on an ordinary input does not show, each beside a right one."""

import json

import pytest

import insitu
from insitu.cli import main
from insitu.verify.check import check
from support import PROGRAMS, program, stem

WRONG = sorted((PROGRAMS / "wrong").glob("*.wrong.mlir"))
M = "memref<4xi32>"
START = "%c0 = arith.constant 0 : index  %v = arith.constant 9 : i32"


def function(signature, body, before=""):
    return program(f"{before}\nfunc.func @f{signature} {{ {START}\n{body} }}")


def judged(source, output, arguments=([1, 2, 3, 4],), **demands):
    outcome = check(source, output, "f", arguments, **demands)
    return f"{outcome.verdict} {outcome.message}".strip()


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("wrong", WRONG, ids=stem)
def test_a_hidden_fault_is_found_and_its_input_shows_it_again(wrong, seed, tmp_path, capsys):
    source, saved = str(wrong).replace(".wrong", ""), str(tmp_path / "i.json")
    command = ["verify", source, "--against", str(wrong)]
    assert main([*command, "--seed", str(seed), "--examples", "30", "--counterexample", saved]) == 1
    found = capsys.readouterr()
    assert main([*command, "--inputs", saved]) == 1
    assert capsys.readouterr() == found
    assert main(["verify", source, "--inputs", saved]) == 0
    needs_two = "next_args" in json.loads((tmp_path / "i.json").read_text())
    assert needs_two == wrong.name.startswith("constant") == ("and then with" in found.err)


@pytest.mark.parametrize("size", [700, 65536])
@pytest.mark.parametrize("shape", ["?", "?x?"])
def test_a_size_above_a_large_constant_comes_up(size, shape):
    source = function(f"(%t: tensor<{shape}xi32>)", "return")
    output = function(
        f"(%m: memref<{shape}xi32>)",
        f"""%n = memref.dim %m, %c0 : memref<{shape}xi32>
        %a = memref.alloca() : memref<{size}xi32>
        %s = memref.subview %a[0] [%n] [1] : memref<{size}xi32> to memref<?xi32, strided<[1]>>
        return""",
    )
    found = insitu.verify(source, against=output, examples=10)
    assert (found.verdict, len(found.arguments[0])) == ("wrong", size + 1)


@pytest.mark.parametrize(
    ("type_", "test", "number"),
    [
        ("f32", "cmpf olt", "-3.0e8"),
        ("f64", "cmpf oeq", "0.125"),
        ("i32", "cmpi sgt", "1000000"),
        ("i64", "cmpi eq", "-77777"),
    ],
)
def test_an_element_beyond_a_constant_of_the_output_comes_up(type_, test, number):
    source = function(f"(%t: tensor<1x{type_}>) -> i1", "%r = arith.constant false  return %r : i1")
    output = function(
        f"(%m: memref<1x{type_}>) -> i1",
        f"""%x = memref.load %m[%c0] : memref<1x{type_}>  %k = arith.constant {number} : {type_}
        %r = arith.{test}, %x, %k : {type_}  return %r : i1""",
    )
    assert insitu.verify(source, against=output, examples=30).verdict == "wrong"


def test_an_index_that_wraps_round_comes_up():
    source = function("(%i: index) -> index", "return %i : index")
    body = "%d = arith.addi %i, %i : index  %c2 = arith.constant 2 : index  %h = arith.divsi %d, %c2 : index"
    output = function("(%i: index) -> index", f"{body}  return %h : index")
    assert insitu.verify(source, against=output, examples=40).verdict == "wrong"


def test_a_result_must_survive_the_next_call():
    source = function("(%t: T) -> T", "return %t : T")
    output = function(
        f"(%m: {M}) -> {M}",
        f"%g = memref.get_global @g : {M}  memref.copy %m, %g : {M} to {M}  return %g : {M}",
        f'memref.global "private" @g : {M} = uninitialized',
    )
    assert judged(source, output) == "right"
    assert "result 0 of the first call at [0] is 5" in judged(source, output, then=[[5, 6, 7, 8]])


def test_state_that_both_programs_keep_is_right():
    source = function(
        "(%t: T) -> T",
        """%old = ml_program.global_load @g : T  %new = arith.addi %old, %t : T
        ml_program.global_store @g = %new : T  return %old : T""",
        "ml_program.global private mutable @g(dense<1> : T) : T",
    )
    assert insitu.verify(source, examples=8).verdict == "right"


MATERIALIZES = "%r = bufferization.materialize_in_destination %s in %t : (T, T) -> T"


def test_a_tensor_destination_holds_what_was_materialized():
    source = function("(%t: T)", f"%s = tensor.splat %v : T  {MATERIALIZES}  return")
    fills = function(f"(%m: {M})", f"linalg.fill ins(%v : i32) outs(%m : {M})  return")
    assert judged(source, fills) == judged(source, source) == "right"
    assert "read-only" in judged(source, fills, keep_arguments=True)
    assert "argument 0 at [0] is 1, and should be 9" in judged(
        source, function(f"(%m: {M})", "return")
    )


def test_so_does_the_memref_behind_a_destination():
    tensor = f"%t = bufferization.to_tensor %m restrict writable : {M} to T"
    source = function(f"(%m: {M})", f"{tensor}  %s = tensor.splat %v : T  {MATERIALIZES}  return")
    assert judged(source, insitu.bufferize(source).program) == "right"
    assert "argument 0 at [0] is 1" in judged(source, function(f"(%m: {M})", "return"))


def test_a_destination_that_is_updated_again_may_hold_either():
    body = f"%s = tensor.splat %v : T  {MATERIALIZES}  %u = tensor.insert %v into %r[%c0] : T"
    assert (
        judged(function("(%t: T)", f"{body}  return"), function(f"(%m: {M})", "return")) == "right"
    )


DOUBLES = "%r = arith.addi %t, %t : T  return %r : T"
ADDS = f"linalg.add ins(%m, %m : {M}, {M}) outs(%o : {M})  return %o : {M}"
IN_PLACE = ADDS.replace("%o", "%m")
ASIDE = f"%o = memref.alloc() : {M}  {ADDS}"


@pytest.mark.parametrize("mark", ["tf.aliasing_output = 0 : i32", "iree.abi.output = 0 : index"])
def test_a_paired_argument_is_donated_and_must_hold_its_result(mark):
    source = function(f"(%t: T {{{mark}}}) -> T", DOUBLES)
    in_place, aside = (function(f"(%m: {M}) -> {M}", body) for body in (IN_PLACE, ASIDE))
    assert judged(source, in_place, keep_arguments=True) == "right"
    assert judged(source, aside, results_owned=True) == "right"
    assert "result 0 is not returned in argument 0" in judged(source, aside)
    assert judged(source, aside, paired=False) == "right"


def test_a_paired_result_needs_no_out_parameter():
    body = "%r = arith.addi %t, %t : T  %s = tensor.splat %v : T  return %r, %s : T, T"
    source = function("(%t: T {tf.aliasing_output = 0 : i32}) -> (T, T)", body)
    fills = f"linalg.fill ins(%v : i32) outs(%out : {M})"
    output = function(f"(%m: {M}, %out: {M} {{bufferize.result}}) -> {M}", f"{fills}  {IN_PLACE}")
    assert judged(source, output) == "right"


def test_kept_arguments_are_not_written_as_destinations():
    body = "%r = linalg.add ins(%t, %t : T, T) outs(%t : T) -> T  return %r : T"
    source, output = function("(%t: T) -> T", body), function(f"(%m: {M}) -> {M}", IN_PLACE)
    assert (
        judged(source, output)
        == judged(source, output, keep_arguments=True, donated=True)
        == "right"
    )
    assert "neither donated nor marked writable" in judged(source, output, keep_arguments=True)


def test_an_owned_result_is_on_the_heap():
    source = function("(%t: T {bufferization.writable = true}) -> T", DOUBLES)
    in_place, aside = (function(f"(%m: {M}) -> {M}", body) for body in (IN_PLACE, ASIDE))
    assert judged(source, aside, results_owned=True) == judged(source, in_place) == "right"
    assert "the caller cannot free result 0" in judged(source, in_place, results_owned=True)


def test_no_write_goes_through_a_view_whose_elements_coincide():
    view = "memref<2xi32, strided<[0]>>"
    body = f"""%a = memref.alloca() : {M}
        %s = memref.reinterpret_cast %a to offset: [0], sizes: [2], strides: [0] : {M} to {view}
        linalg.fill ins(%v : i32) outs(%s : {view})  return"""
    output = function(f"(%m: {M})", body)
    assert "elements coincide" in judged(function("(%t: T)", "return"), output)
    assert judged(output, output) == "right"  # the bufferizer did not add it


def test_a_task_runs_both_early_and_late():
    def program_(type_, inside, after):
        return function(
            f"(%t: {type_}) -> i32",
            f"""%w = arith.constant 7 : i32
            %k, %y = "async.execute"() <{{operandSegmentSizes = array<i32: 0, 0>}}> ({{
              {inside}  "async.yield"(%x) : (i32) -> ()
            }}) : () -> (!async.token, !async.value<i32>)
            {after}  %z = "async.await"(%y) : (!async.value<i32>) -> i32
            %r = arith.addi %z, %u : i32  return %r : i32""",
        )

    source = program_("T", "%x = tensor.extract %t[%c0] : T", "%u = tensor.extract %t[%c0] : T")
    reads, reads_after, writes = (
        f"%x = memref.load %t[%c0] : {M} ",
        f"%u = memref.load %t[%c0] : {M} ",
        f"memref.store %w, %t[%c0] : {M} ",
    )
    assert judged(source, program_(M, reads, reads_after)) == "right"
    for inside, after in ((reads + writes, reads_after), (reads, reads_after + writes)):
        assert "result 0 is 8, and should be 2" in judged(
            source, program_(M, inside, after), donated=True
        )


def test_a_gather_needs_a_last_stride_of_one():
    def gathering(type_):
        return function(
            f"(%t: {type_}) -> vector<1xi32>",
            f"""%at = arith.constant dense<1> : vector<1xi32>  %on = arith.constant dense<true> : vector<1xi1>
            %r = vector.gather %t[%c0] [%at], %on, %at : {type_}, vector<1xi32>, vector<1xi1>, vector<1xi32> into vector<1xi32>
            return %r : vector<1xi32>""",
        )

    assert judged(gathering("T"), gathering(M)) == "right"
    strided = gathering("memref<4xi32, strided<[?], offset: ?>>")
    assert "last stride is not 1" in judged(gathering("T"), strided)


def test_what_a_task_captured_may_stay_unfreed():
    text = """func.func @f(%v: i32, %i: index) {
      %t = tensor.splat %v : tensor<4xi32>
      %k, %y = "async.execute"() <{operandSegmentSizes = array<i32: 0, 0>}> ({
        %x = tensor.extract %t[%i] : tensor<4xi32>
        "async.yield"(%x) : (i32) -> ()
      }) : () -> (!async.token, !async.value<i32>)
      return
    }"""
    program, options = insitu.parse(text), insitu.Options(dealloc=True)
    output = insitu.bufferize(program).text
    assert "memref.alloc" in output and "memref.dealloc" not in output
    found = insitu.verify(program, options, against=insitu.parse(output), inputs=[1, 2])
    assert found.verdict == "right"
    leaky = output.replace("return", "%spare = memref.alloc() : memref<4xi32>\n return")
    found = insitu.verify(program, options, against=insitu.parse(leaky), inputs=[1, 2])
    assert "leak: these 16 bytes" in found.message


@pytest.mark.parametrize(("cast", "to"), [("index_cast", "index"), ("bitcast", "f32")])
def test_a_cast_that_a_tool_left_on_a_memref_is_undecided(cast, to):
    source, output = (
        function(
            f"(%a: {kind}<4xi32>) -> {kind}<4x{to}>",
            f"%r = arith.{cast} %a : {kind}<4xi32> to {kind}<4x{to}>  return %r : {kind}<4x{to}>",
        )
        for kind in ("tensor", "memref")
    )
    assert judged(source, output) == (
        f"undecided in.mlir:3:6: error: MLIR gives arith.{cast} no meaning on memrefs"
    )
    assert insitu.prove(source, against=output).verdict == "undecided"
