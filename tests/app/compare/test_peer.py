"""The peer's best pipeline does not suffer from a fill that CSE has shared."""

import pytest

import insitu
from insitu._compare import peer
from insitu._compare.unsharing import unshared
from support import PROGRAMS, program

ZEROS = """%e = tensor.empty() : T
  %z = linalg.fill ins(%v : i32) outs(%e : T) -> T"""
WRITTEN_TWICE_AND_READ_TWICE = f"""func.func @f(%v: i32, %i: index) -> (T, T, i32, i32) {{
  {ZEROS}
  %a = tensor.insert %v into %z[%i] : T
  %b = tensor.insert %v into %z[%i] : T
  %x = tensor.extract %z[%i] : T
  %c0 = arith.constant 0 : index
  %y = tensor.extract %z[%c0] : T
  return %a, %b, %x, %y : T, T, i32, i32 }}"""
IN_REGIONS = f"""func.func @f(%v: i32, %t: tensor<8xi32>, %m: vector<4xi1>) -> (tensor<8xi32>, vector<4xi32>) {{
  {ZEROS}
  %r = scf.forall (%i) = (0) to (8) step (4) shared_outs(%o = %t) -> tensor<8xi32> {{
    scf.forall.in_parallel {{ tensor.parallel_insert_slice %z into %o[%i] [4] [1] : T into tensor<8xi32> }} }}
  %c0 = arith.constant 0 : index
  %w = vector.mask %m {{ vector.transfer_read %z[%c0], %v : T, vector<4xi32> }} : vector<4xi1> -> vector<4xi32>
  return %r, %w : tensor<8xi32>, vector<4xi32> }}"""


def made(found):
    names = [op.name for op in found.module.walk()]
    return names.count("linalg.fill"), names.count("tensor.empty")


@pytest.mark.parametrize(("readers_share", "count"), [(False, 4), (True, 3)])
def test_each_use_gets_its_own_fill(readers_share, count):
    found = unshared(program(WRITTEN_TWICE_AND_READ_TWICE), readers_share=readers_share)
    assert made(found) == (count, count)


def test_a_fill_stays_out_of_regions_that_cannot_hold_it():
    assert made(unshared(program(IN_REGIONS), readers_share=False)) == (2, 2)


def test_one_program_can_be_decomposed_twice():
    source = insitu.read(PROGRAMS / "models/resnet18_tiny.mlir")
    for _ in range(2):
        dialects_and_names = {
            word
            for op in peer.prepared(source, (peer.DECOMPOSE,)).module.walk()
            for word in (op.dialect, op.name)
        }
        assert not dialects_and_names & {"tensor.pad", "transform"}


def test_the_best_pipeline_copies_no_shared_fill():
    options = insitu.Options(objective="moved")
    source = PROGRAMS / "models/train_mlp_adam_tiny.mlir"
    _, default, best = insitu.compare(source, options, strategies="one-shot,one-shot-best").rows
    assert default.cost.copied > 0 == best.cost.copied
    assert best.cost.refilled == default.cost.copied and best.ratio >= 1
    assert best.pipeline.startswith("own-") and best.verdict == "proved"
