"""A memref that is stored in memory and loaded again is the same buffer."""

from proving import assert_only_the_right_one_is_proved, version

import insitu


def function(stored, then):
    return f"""func.func private @g(memref<M>)
    func.func @f(%v: i32, %w: i32, %i: index, %p: i1) -> i32 {{
      %a = memref.alloca() : M  %b = memref.alloca() : M
      linalg.fill ins(%v : i32) outs(%a : M)
      linalg.fill ins(%v : i32) outs(%b : M)
      %cell = memref.alloca() : memref<M>
      memref.store %a, %cell[] : memref<M>
      scf.if %p {{ memref.store {stored}, %cell[] : memref<M> }}
      {then}
      %x = memref.load %a[%i] : M
      return %x : i32 }}"""


def test_a_write_through_a_loaded_memref_reaches_the_one_that_was_stored():
    write = "%m = memref.load %cell[] : memref<M>  memref.store %w, %m[%i] : M"
    source, output = function("%b", write), function("<<%b|%a>>", write)
    assert_only_the_right_one_is_proved(source, output, "result 0 is right")


def test_a_stored_memref_that_other_code_may_load_is_undecided():
    both = version(function("%b", "func.call @g(%cell) : (memref<M>) -> ()"), 1)
    proof = insitu.prove(both, against=both, search=False)
    assert proof.verdict == "undecided" and "runs it on the same values" in proof.message
