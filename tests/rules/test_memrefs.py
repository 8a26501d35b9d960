"""Tensors that come from memrefs or go to them, and shared outputs of parallel loops."""

import pytest

import insitu
from support import bufferized, program, refusal, verified

M = "memref<4xi32>"
FROM_M = f"%t = bufferization.to_tensor %m restrict writable : {M} to T"
UPDATE = "%s = linalg.add ins(%t, %a : T, T) outs(%t : T) -> T"
SQUARE = "%u = linalg.mul ins(%s, %s : T, T) outs(%e : T) -> T"
SQUARE_IN_PLACE = SQUARE.replace("%e", "%s")
BUILD = "%s = linalg.add ins(%a, %a : T, T) outs(%e : T) -> T"


def entry(*lines, memref="%m: memref<4xi32>, "):
    start = "%c0 = arith.constant 0 : index", "%e = tensor.empty() : T"
    body = "\n".join([*start, *lines, "return %u : T"])
    return f"func.func @entry({memref}%a: T, %v: i32, %c: i1) -> T {{\n{body}\n}}"


def materialize(value="%s", promise=""):
    op = f"bufferization.materialize_in_destination {value} in {promise} writable %m"
    return f"{op} : (T, {M}) -> ()"


def own(allocation):
    return f"%m = memref.{allocation}() : {M}\nlinalg.fill ins(%v : i32) outs(%m : {M})"


def copies(text):
    return verified(text).text.count("memref.copy")


@pytest.mark.parametrize("later", [SQUARE, SQUARE_IN_PLACE])
def test_a_memref_keeps_what_was_materialized_in_it(later):
    assert copies(entry(FROM_M, UPDATE, materialize(), later)) == 0


BRANCHES = {
    "regions": f"scf.if %c {{ {materialize()} }} else {{ {materialize()} }}",
    "blocks": f"cf.cond_br %c, ^one, ^last\n^one:\n{materialize()}\ncf.br ^last\n^last:",
}


@pytest.mark.parametrize("later", [SQUARE, SQUARE_IN_PLACE])
@pytest.mark.parametrize("branch", BRANCHES.values(), ids=BRANCHES)
def test_a_memref_keeps_what_a_branch_materialized_in_it(branch, later):
    assert copies(entry(FROM_M, UPDATE, branch, later)) == 0


def test_a_memref_is_updated_in_place_again_and_again():
    again = "\n".join([FROM_M, UPDATE, materialize()]).replace("%t", "%t2").replace("%s", "%s2")
    loop = f"affine.for %i = 0 to 3 {{\n{again}\n}}"
    assert copies(entry(FROM_M, UPDATE, materialize(), loop, "%u = arith.addi %a, %a : T")) == 0


@pytest.mark.parametrize("later", [SQUARE, SQUARE_IN_PLACE])
def test_a_value_is_built_in_a_restrict_memref(later):
    assert copies(entry(BUILD, materialize(promise="restrict"), later)) == 0


def test_a_value_does_not_leave_its_block_in_a_restrict_memref():
    inner = "\n".join([BUILD, materialize(promise="restrict")]).replace("%s", "%x")
    region = f"%s = scf.execute_region -> T {{\n{inner}\nscf.yield %x : T }}"
    assert copies(entry(region, SQUARE_IN_PLACE)) == 1


@pytest.mark.parametrize("later", [SQUARE, "%u = linalg.mul ins(%x, %x : T, T) outs(%x : T) -> T"])
def test_a_tensor_destination_keeps_what_was_materialized_in_it(later):
    made = "%s = bufferization.materialize_in_destination %x in %t : (T, T) -> T"
    done = bufferized(entry(FROM_M, BUILD.replace("%s", "%x"), made, later))
    ran = insitu.run(program(done.text), inputs=[[0] * 4, [1, 2, 3, 4], 0, False])
    assert ran.buffers[0].tolist() == [2, 4, 6, 8]
    assert ran.results[0].tolist() == [4, 16, 36, 64]


CHANGES = {
    "freed": f"memref.dealloc %m : {M}",
    "stored to": f"memref.store %v, %m[%c0] : {M}",
    "stored to in a branch": f"scf.if %c {{ memref.store %v, %m[%c0] : {M} }}",
    "filled through a view": f"""%w = memref.cast %m : {M} to memref<?xi32>
        linalg.fill ins(%v : i32) outs(%w : memref<?xi32>)""",
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_result_does_not_borrow_a_memref_that_changes(change):
    assert copies(entry(own("alloc"), FROM_M, UPDATE, SQUARE, change, memref="")) == 0


def test_a_result_does_not_borrow_the_stack():
    done = verified(entry(own("alloca"), FROM_M, UPDATE, SQUARE, memref=""))
    assert "return %alloc :" in done.text


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_broadcast_is_not_run_again_on_a_memref_that_has_changed(change):
    wide = "tensor<2x4xi32>"
    broadcast = f"""%wide = tensor.empty() : {wide}
        %b = linalg.broadcast ins(%t : T) outs(%wide : {wide}) dimensions = [0]"""
    uses = f"""%x = tensor.insert %v into %b[%c0, %c0] : {wide}
        %y = arith.addi %x, %b : {wide}
        %u = tensor.extract_slice %y[0, 0] [1, 4] [1, 1] : {wide} to T"""
    change = change.replace("%v", "%other")
    other = "%other = arith.constant 77 : i32"
    assert copies(entry(other, own("alloc"), FROM_M, broadcast, change, uses, memref="")) == 1


def forall(read):
    return entry(f"""%u = scf.forall (%i) in (4) shared_outs(%o = %a) -> (T) {{
        %j = affine.apply affine_map<(i) -> ({read})>(%i)
        %p = tensor.extract_slice %o[%j] [1] [1] : T to tensor<1xi32>
        %q = arith.addi %p, %p : tensor<1xi32>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %q into %o[%i] [1] [1] : tensor<1xi32> into T
        }} }}""")


@pytest.mark.parametrize(("read", "count"), [("i", 0), ("3 - i", 1), ("0", 1)])
def test_an_iteration_sees_the_init_beyond_its_own_tile(read, count):
    assert copies(forall(read)) == count


def test_an_iteration_copies_nothing_that_another_writes():
    verified(
        entry("""%u = scf.forall (%i) in (4) shared_outs(%o = %a) -> (T) {
        %all = tensor.insert %v into %o[%c0] : T
        %own = tensor.extract %all[%i] : T
        %q = tensor.splat %own : tensor<1xi32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %q into %o[%i] [1] [1] : tensor<1xi32> into T
        } }""")
    )


def test_negative_padding_is_refused():
    pad = "%u = tensor.pad %a low[-1] high[1] { ^bb0(%j: index): tensor.yield %v : i32 } : T to T"
    assert "in.mlir:4:6: error: cannot bufferize negative padding" in refusal(entry(pad))
