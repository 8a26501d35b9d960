import pytest

from insitu.ir import parse, write
from insitu.verify.shrinking import count_ops, shrink

NESTED = """
func.func private @step(%t: tensor<4xf32>, %n: index) -> (tensor<4xf32>, index) {
  %u = "my.keep"(%t) : (tensor<4xf32>) -> tensor<4xf32>
  return %u, %n : tensor<4xf32>, index
}
func.func @main(%a: tensor<4xf32> {bufferization.writable = false}, %b: tensor<4xf32>, %c: i1, %n: index)
    -> (tensor<4xf32> {my.mark}, tensor<4xf32>) {
  cf.cond_br %c, ^loop(%a : tensor<4xf32>), ^end(%b, %b : tensor<4xf32>, tensor<4xf32>)
^loop(%start: tensor<4xf32>):
  %r:2 = affine.for %i = 0 to 3 iter_args(%x = %start, %y = %b) -> (tensor<4xf32>, tensor<4xf32>) {
    %z = scf.if %c -> tensor<4xf32> {
      %s:2 = func.call @step(%x, %n) : (tensor<4xf32>, index) -> (tensor<4xf32>, index)
      scf.yield %s#0 : tensor<4xf32>
    } else {
      scf.yield %y : tensor<4xf32>
    }
    affine.yield %z, %x : tensor<4xf32>, tensor<4xf32>
  }
  cf.br ^end(%r#0, %r#1 : tensor<4xf32>, tensor<4xf32>)
^end(%p: tensor<4xf32>, %q: tensor<4xf32>):
  return %p, %q : tensor<4xf32>, tensor<4xf32>
}"""


@pytest.mark.parametrize(
    ("words", "ops"),
    [
        (["my.keep"], 3),
        (["iter_args"], 4),
        (["my.keep", "call @step"], 6),
        (["writable", "scf.if"], 5),
    ],
)
def test_only_what_is_asked_for_stays(words, ops):
    small = shrink(parse(NESTED), lambda candidate: all(word in candidate.text for word in words))
    assert count_ops(small) <= ops and all(word in write(small) for word in words)


def test_a_long_chain_takes_few_tries():
    lines = [f"%{n + 1} = math.{'cos' if n == 123 else 'sin'} %{n} : f32" for n in range(300)]
    text = "func.func @f(%0: f32) -> f32 {\n" + "\n".join(lines) + "\nreturn %300 : f32 }"
    tried = []

    def holds(candidate):
        tried.append(candidate.text)
        return "math.cos" in candidate.text

    assert count_ops(shrink(parse(text), holds)) == 3
    assert len(set(tried)) == len(tried) < 60


@pytest.mark.parametrize(("returned", "is_used"), [("%1", True), ("%0", False)])
def test_dead_code_can_be_avoided_unless_it_is_what_matters(returned, is_used):
    text = f"""func.func @f(%x: f32) -> f32 {{
      %0 = math.sin %x : f32
      %1 = math.cos %0 : f32
      return {returned} : f32
    }}"""
    small = shrink(parse(text), lambda found: "cos" in found.text, avoids_dead_code=True)
    assert count_ops(small) == 3 and ("return %" in write(small)) == is_used
