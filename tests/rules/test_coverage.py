"""Control flow, calls, attributes, buffer types and partial bufferization."""

import pytest

from support import bufferized, refusal, verified

UPDATE = """func.func @entry(%t: T ATTRIBUTES, %v: i32) -> T {
  %c0 = arith.constant 0 : index
  %u = tensor.insert %v into %t[%c0] : T
  return %u : T
}"""


def entry(arguments, results, body, before=""):
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(4))
    return f"{before}\nfunc.func @entry({arguments}) -> ({results}) {{\n{constants}\n{body}\n}}"


def copies(text, **options):
    return verified(text, **options).text.count("memref.copy")


OPS = {
    "0-d": entry("%t: tensor<i32>, %v: i32", "tensor<i32>, tensor<i32>", "%u = tensor.insert %v into %t[] : tensor<i32>\nreturn %t, %u : tensor<i32>, tensor<i32>"),
    "0-d slice expanded": entry("%t: T", "tensor<1xi32>", "%s = tensor.extract_slice %t[0] [1] [1] : T to tensor<i32>\n%u = tensor.expand_shape %s [] output_shape [1] : tensor<i32> into tensor<1xi32>\nreturn %u : tensor<1xi32>"),
    "unranked": entry("%t: T", "index", "%u = tensor.cast %t : T to tensor<*xi32>\n%r = tensor.rank %u : tensor<*xi32>\nreturn %r : index"),
    "complex": entry("%t: tensor<2xcomplex<f32>>, %v: complex<f32>", "tensor<2xcomplex<f32>>", "%u = tensor.insert %v into %t[%c1] : tensor<2xcomplex<f32>>\nreturn %u : tensor<2xcomplex<f32>>"),
    "vector elements": entry("%v: vector<2xi32>", "tensor<1xvector<2xi32>>", "%u = tensor.from_elements %v : tensor<1xvector<2xi32>>\nreturn %u : tensor<1xvector<2xi32>>"),
    "elementwise": entry("%t: tensor<?xf32>", "tensor<?xf32>", "%a = arith.addf %t, %t : tensor<?xf32>\n%b = math.absf %a : tensor<?xf32>\nreturn %b : tensor<?xf32>"),
    "bitcast": entry("%t: T", "tensor<4xf32>", "%u = tensor.bitcast %t : T to tensor<4xf32>\nreturn %u : tensor<4xf32>"),
    "pack": entry("%t: T", "T", """%e = tensor.empty() : tensor<2x2xi32>
        %p = linalg.pack %t inner_dims_pos = [0] inner_tiles = [2] into %e : T -> tensor<2x2xi32>
        %u = linalg.unpack %p inner_dims_pos = [0] inner_tiles = [2] into %t : tensor<2x2xi32> -> T
        return %u : T"""),
    "affine.for": entry("%t: T, %v: i32", "T, T", """%r = affine.for %i = 0 to 4 iter_args(%a = %t) -> T {
        %u = tensor.insert %v into %a[%i] : T
        affine.yield %u : T }
        return %t, %r : T, T"""),
    "memref input beside a tensor": entry("%m: memref<4xi32>, %t: T", "T", """%v = memref.load %m[%c0] : memref<4xi32>
        %u = linalg.fill ins(%v : i32) outs(%t : T) -> T
        linalg.fill ins(%v : i32) outs(%m : memref<4xi32>)
        return %u : T"""),
    "while with other result types": entry("%t: T, %v: i32", "H, T", """
        %h, %k = scf.while (%a = %t, %i = %c0) : (T, index) -> (H, index) {
          %go = arith.cmpi ult, %i, %c2 : index
          %s = tensor.extract_slice %a[1] [2] [1] : T to H
          scf.condition(%go) %s, %i : H, index
        } do { ^bb0(%b: H, %j: index):
          %u = tensor.insert_slice %b into %t[0] [2] [1] : H into T
          %n = arith.addi %j, %c1 : index
          scf.yield %u, %n : T, index }
        return %h, %t : H, T"""),
    "loop yields an outer tensor": entry("%t: T, %o: T, %v: i32", "T, T", """
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %t) -> T { scf.yield %o : T }
        %u = tensor.insert %v into %r[%c0] : T
        return %u, %o : T, T"""),
    "cycle of blocks, one unreachable": entry("%t: T, %v: i32", "T, T", """cf.br ^head(%t, %c0 : T, index)
        ^head(%a: T, %i: index):
          %u = tensor.insert %v into %a[%i] : T
          %n = arith.addi %i, %c1 : index
          %go = arith.cmpi ult, %n, %c3 : index
          cf.cond_br %go, ^head(%u, %n : T, index), ^end
        ^dead: cf.br ^head(%t, %c1 : T, index)
        ^end: return %t, %u : T, T"""),
    "switch": entry("%t: T, %o: T, %v: i32", "T, T", """cf.switch %v : i32, [default: ^end(%t : T), 1: ^end(%o : T)]
        ^end(%a: T):
          %u = tensor.insert %v into %a[%c0] : T
          return %u, %o : T, T"""),
}  # fmt: skip


@pytest.mark.parametrize("name", OPS)
def test_it_computes_the_same_on_buffers(name):
    assert "tensor" not in verified(OPS[name]).text


@pytest.mark.parametrize(
    "text",
    [
        f"module @outer {{ module @inner {{ {UPDATE} }} }}",
        """module attributes {gpu.container_module} { gpu.module @kernels {
             gpu.func @f(%v: i32) -> i32 { %c0 = arith.constant 0 : index
               %t = arith.constant dense<[1, 2, 3, 4]> : T
               %u = tensor.insert %v into %t[%c0] : T
               %r = tensor.extract %u[%c0] : T
               gpu.return %r : i32 } } }""",
        "func.func @never_returns(%t: T) -> T { cf.br ^a(%t : T)\n^a(%x: T): cf.br ^a(%x : T) }",
    ],
)
def test_any_container_or_function_loses_its_tensors(text):
    assert "tensor" not in bufferized(text.replace("ATTRIBUTES", "")).text


@pytest.mark.parametrize(("writable", "count"), [("true", 0), ("false", 1)])
def test_an_argument_is_written_only_if_writable(writable, count):
    assert copies(UPDATE.replace("ATTRIBUTES", f"{{bufferization.writable = {writable}}}")) == count


@pytest.mark.parametrize(("access", "count"), [("none", 0), ("read", 0), ("read-write", 1)])
def test_access_says_what_a_function_without_a_body_does(access, count):
    callee = f'func.func private @f(T {{bufferization.access = "{access}"}})'
    text = entry("%t: T", "T", "call @f(%t) : (T) -> ()\nreturn %t : T", callee)
    assert bufferized(text).text.count("memref.copy") == count


def test_a_callee_that_only_writes_gets_a_new_buffer_and_no_copy():
    callee = 'func.func private @f(T {bufferization.access = "write"})'
    text = bufferized(entry("%t: T", "T", "call @f(%t) : (T) -> ()\nreturn %t : T", callee)).text
    assert "memref.alloc" in text and "memref.copy" not in text


def test_buffer_layout_gives_an_argument_its_layout():
    layout = "{bufferization.buffer_layout = strided<[2], offset: 1>}"
    assert (
        "%arg0: memref<4xi32, strided<[2], offset: 1>>"
        in verified(UPDATE.replace("ATTRIBUTES", layout)).text
    )


@pytest.mark.parametrize(
    "attribute",
    [
        "bufferization.writable = 3",
        'bufferization.access = "sometimes"',
        'bufferization.buffer_layout = "wide"',
        "bufferization.buffer_layout = strided<[2, 1]>",
    ],
)
def test_a_wrong_attribute_is_named(attribute):
    message = refusal(UPDATE.replace("ATTRIBUTES", f"{{{attribute}}}"))
    assert attribute.partition(" ")[0].partition(".")[2] in message


def test_an_attribute_in_the_wrong_place_is_refused():
    text = UPDATE.replace("ATTRIBUTES", "{bufferization.manual_deallocation}")
    assert "not supported as a region arg attribute" in refusal(text)


@pytest.mark.parametrize(("flags", "count"), [("restrict writable", 0), ("restrict", 1), ("", 1)])
def test_a_tensor_of_a_memref_is_written_only_if_writable(flags, count):
    body = f"""%t = bufferization.to_tensor %m {flags} : memref<4xi32> to T
        %u = tensor.insert %v into %t[%c0] : T
        return %u : T"""
    assert (
        bufferized(entry("%m: memref<4xi32>, %v: i32", "T", body)).text.count("memref.copy")
        == count
    )


@pytest.mark.parametrize(("flag", "count"), [("read_only", 0), ("", 1)])
def test_a_buffer_of_a_live_tensor_is_a_copy_unless_read_only(flag, count):
    body = f"""%m = bufferization.to_buffer %t {flag} : T to memref<4xi32>
        call @f(%m) : (memref<4xi32>) -> ()
        return %t : T"""
    text = entry("%t: T", "T", body, "func.func private @f(memref<4xi32>)")
    assert bufferized(text).text.count("memref.copy") == count


def test_a_join_widens_only_what_differs():
    body = """%a = tensor.extract_slice %t[0] [2] [1] : T to H
        %b = tensor.extract_slice %t[2] [2] [1] : T to H
        %r = arith.select %c, %a, %b : H
        return %r : H"""
    assert (
        "-> memref<2xi32, strided<[1], offset: ?>>"
        in verified(entry("%t: T, %c: i1", "H", body)).text
    )


def test_a_join_of_two_memory_spaces_names_both():
    body = """%a = bufferization.alloc_tensor() {memory_space = 1} : T
        %b = bufferization.alloc_tensor() {memory_space = "fast"} : T
        %r = arith.select %c, %a, %b : T
        return %r : T"""
    message = refusal(entry("%c: i1", "T", body))
    assert "space 1" in message and '"fast"' in message


def test_a_view_that_does_not_fit_a_callee_is_copied():
    callee = "func.func private @f(%h: H) -> i32 { %c1 = arith.constant 1 : index\n%v = tensor.extract %h[%c1] : H\nreturn %v : i32 }"
    body = "%h = tensor.extract_slice %t[1] [2] [2] : T to H\n%v = call @f(%h) : (H) -> i32\nreturn %v : i32"
    text = entry("%t: T", "i32", body, callee)
    assert copies(text, function_boundary_type_conversion="identity-layout-map") == 1
    assert copies(text) == 0
    public = text.replace("private", "")
    assert copies(public) == 0
    assert "@f(%arg0: memref<2xi32, strided<[?], offset: ?>>)" in bufferized(public).text


def test_a_shared_output_has_the_sizes_of_its_init():
    body = """%n = tensor.dim %t, %c0 : tensor<?xi32>
        %r = scf.forall (%i) in (1) shared_outs(%o = %t) -> tensor<?xi32> {
          %u = linalg.add ins(%o, %o : tensor<?xi32>, tensor<?xi32>) outs(%o : tensor<?xi32>) -> tensor<?xi32>
          scf.forall.in_parallel { tensor.parallel_insert_slice %u into %o[0] [%n] [1] : tensor<?xi32> into tensor<?xi32> }
        }
        return %r : tensor<?xi32>"""
    assert copies(entry("%t: tensor<?xi32>", "tensor<?xi32>", body)) == 0


def test_a_tensor_and_its_buffer_must_agree():
    body = "%t = bufferization.to_tensor %m restrict : memref<5xi32> to T\nreturn %t : T"
    assert "shape" in refusal(entry("%m: memref<5xi32>", "T", body))


@pytest.mark.parametrize(
    "type_",
    [
        "tensor<4xi32, #sparse_tensor.encoding<{map = (d0) -> (d0 : compressed)}>>",
        "tensor<4x!my.thing>",
    ],
)
def test_a_tensor_that_no_memref_can_hold_is_refused_or_left(type_):
    text = entry(f"%t: {type_}", type_, f"return %t : {type_}")
    assert "no memref can hold" in refusal(text)
    assert "memref" not in bufferized(text, allow_unknown_ops=True).text


def test_an_unknown_op_stays_on_tensors_and_its_result_is_not_written():
    body = """%a = tensor.insert %v into %t[%c0] : T
        %b = "my.op"(%a) : (T) -> T
        %c = tensor.insert %v into %b[%c1] : T
        return %c : T"""
    text = entry("%t: T, %v: i32", "T", body)
    assert "cannot bufferize 'my.op'" in refusal(text)
    output = bufferized(text, allow_unknown_ops=True).text
    assert all(part in output for part in ("to_tensor", '"my.op"', "to_buffer", "memref.copy"))
    dense = bufferized(text, allow_unknown_ops=True, unknown_type_conversion="identity-layout-map")
    assert "strided" in output and "strided" not in dense.text


def test_the_dialect_filter_leaves_other_dialects_on_tensors():
    body = "%a = linalg.fill ins(%v : i32) outs(%t : T) -> T\n%b = tensor.insert %v into %a[%c0] : T\nreturn %b : T"
    output = verified(entry("%t: T, %v: i32", "T", body), dialect_filter="linalg,func").text
    assert "tensor.insert" in output and "outs(%arg0 : memref" in output


def test_a_write_that_must_stay_in_place_names_the_read_in_its_way():
    body = """%t = bufferization.to_tensor %m restrict : memref<4xi32> to T
        %u = bufferization.materialize_in_destination %s in %t : (T, T) -> T
        return %u : T"""
    assert "read-only" in refusal(entry("%m: memref<4xi32>, %s: T", "T", body))
