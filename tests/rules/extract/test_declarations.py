"""A declaration and its definition agree, though they are bufferized apart."""

import pytest
from planning import leaked

import insitu
from support import bufferized, named, refusal, results

HEADER = '@f(%t: H {bufferization.access = "read"}, %i: index) -> H'
DECLARED = f"func.func private {HEADER}\n"
CALLER = """func.func @entry(%whole: T, %i: index, %v: i32) -> (i32, i32) {
  %t = tensor.extract_slice %whole[2] [2] [1] : T to H
  %r = call @f(%t, %i) : (H, index) -> H
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
  %u = tensor.insert %v into %r[%c1] : H
  %x = tensor.extract %u[%i] : H
  %y = tensor.extract %t[%c0] : H
  return %x, %y : i32, i32 }"""
BODIES = {
    "argument": ("return %t : H", 3),
    "constant": ("%r = arith.constant dense<[5, 6]> : H  return %r : H", 5),
    "update": (
        "%v = arith.constant 7 : i32  %r = tensor.insert %v into %t[%i] : H  return %r : H",
        7,
    ),
}


def linked(caller, callee):
    """The declaration becomes a function that casts between its own type and the definition's."""
    ours, theirs = (
        named(done.program, "func.func")[0].get("function_type") for done in (caller, callee)
    )
    assert ours.inputs == theirs.inputs
    arguments = [f"%a{n}" for n in range(len(ours.inputs))]
    typed = ", ".join(
        f"{name}: {type_}" for name, type_ in zip(arguments, ours.inputs, strict=True)
    )
    body = f"call @defined({', '.join(arguments)}) : {theirs}  return"
    if ours.results:
        (wanted,), (given,) = ours.results, theirs.results
        body = f"%r = {body.removesuffix('return')} %c = memref.cast %r : {given} to {wanted}  return %c : {wanted}"
    relay = f"func.func private @f({typed}) -> ({', '.join(map(str, ours.results))}) {{ {body} }}"
    defined = callee.text.replace("@f(", "@defined(").strip().removesuffix("}")
    calling = caller.text[caller.text.index("func.func @entry") :]
    return insitu.parse(defined + relay + calling)


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    "options", [{}, {"results_owned": True, "dealloc": True}, {"results_to_out_params": True}]
)
def test_the_two_halves_run_together(body, options):
    text, first = BODIES[body]
    caller = bufferized(DECLARED + CALLER, **options)
    whole = linked(caller, bufferized(f"func.func {HEADER} {{ {text} }}", **options))
    assert results(whole, [[1, 2, 3, 4], 0, 9]) == [first, 3]
    if options.get("dealloc"):
        assert leaked(whole, [[1, 2, 3, 4], 0, 9]) == 0


def test_memrefs_beside_owned_results_are_refused():
    text = """func.func private @f() -> (T, memref<4xi32>)
    func.func @entry() { %r:2 = call @f() : () -> (T, memref<4xi32>)  return }"""
    assert "who frees" in refusal(text, results_owned=True, dealloc=True)
