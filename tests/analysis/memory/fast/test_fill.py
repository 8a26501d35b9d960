"""`--fast-memory`, from the option to the report. `T` has 16 bytes."""

import re

import pytest

import insitu
from insitu.cli import main
from support import MODELS, bufferized, named, refusal, verified

MODES = [{}, {"dealloc": True}, {"arena": True}, {"dealloc": True, "arena": True}]


def made(name, type_="T"):
    return f"""
    %{name}0 = tensor.empty() : {type_}
    %{name} = linalg.fill ins(%x : i32) outs(%{name}0 : {type_}) -> {type_}"""


def function(body, result="i32", before=""):
    return f"""{before}
    func.func @f(%x: i32, %i: index, %c: i1) -> {result} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %j = arith.remui %i, %c3 : index
    {body} }}"""


def read(name):
    return f"\n%r = tensor.extract %{name}[%j] : T\nreturn %r : i32"


def fast_allocations(done):
    types = (op.result.type for op in named(done.program, "memref.alloc"))
    return [str(type_) for type_ in types if type_.space]


HOT_AND_COLD = function(
    made("cold", "tensor<5xi32>")
    + made("hot")
    + """
    %sum = scf.for %k = %c0 to %c3 step %c1 iter_args(%s = %x) -> i32 {
      %e = tensor.extract %hot[%k] : T
      %t = arith.addi %s, %e : i32
      scf.yield %t : i32
    }
    %e = tensor.extract %cold[%j] : tensor<5xi32>
    %r = arith.addi %sum, %e : i32
    return %r : i32"""
)


@pytest.mark.parametrize("mode", MODES)
def test_the_buffer_with_more_traffic_goes(mode):
    done = verified(HOT_AND_COLD, fast_memory="1=20", moves="inplace,reuse", **mode)
    assert fast_allocations(done) == ["memref<4xi32, 1 : i64>"]
    fast = done.report.fast_memory
    assert (fast.space, fast.held, fast.traffic, fast.total_traffic) == ("1", 16, 28, 52)
    assert [(each.size, each.traffic) for each in fast.buffers] == [(16, 28)]
    assert insitu.Report.from_json(done.report.to_json()).fast_memory == fast


@pytest.mark.parametrize(("size", "held"), [(0, 0), (15, 0), (16, 16), (35, 16), (36, 36)])
def test_buffers_go_while_they_fit(size, held):
    assert bufferized(HOT_AND_COLD, fast_memory=f"1={size}").report.fast_memory.held == held


def test_the_padding_of_an_arena_counts():
    options = {"arena": True, "objective": "allocs"}
    assert bufferized(HOT_AND_COLD, fast_memory="1=79", **options).report.fast_memory.held == 16
    assert bufferized(HOT_AND_COLD, fast_memory="1=84", **options).report.fast_memory.held >= 80


@pytest.mark.parametrize(("size", "held"), [(15, [0]), (79, [16]), (84, [80, 84])])
def test_static_code_gets_a_workspace_that_fits(size, held):
    done = bufferized(HOT_AND_COLD, fast_memory=f"1={size}", static=True)
    types = named(done.program, "func.func")[0].get("function_type").inputs[3:]
    assert done.report.fast_memory.held == sum(each.shape[0] for each in types if each.space)
    assert done.report.fast_memory.held in held


def test_a_users_bound_on_a_size_serves():
    text = """func.func @f(%t: tensor<?xi32>, %x: i32, %j: index) -> i32 {
      %c0 = arith.constant 0 : index
      %n = tensor.dim %t, %c0 : tensor<?xi32>
      %b = tensor.splat %x[%n] : tensor<?xi32>
      %r = tensor.extract %b[%j] : tensor<?xi32>
      return %r : i32 }"""
    options = {"fast_memory": "1=40", "static": True}
    assert bufferized(text, max_size=10, **options).report.fast_memory.held == 40
    assert bufferized(text, max_size=11, **options).report.fast_memory.held == 0


def test_a_space_may_be_an_attribute():
    done = bufferized(HOT_AND_COLD, fast_memory="#gpu.address_space< workgroup >=16")
    assert fast_allocations(done) == ["memref<4xi32, #gpu.address_space<workgroup>>"]
    assert "cannot be a memory space" in refusal(HOT_AND_COLD, fast_memory="#gpu.nonsense=16")


CALLEE = """func.func private @g(%t: T, %x: i32, %j: index) -> T {
  %u = tensor.insert %x into %t[%j] : T
  return %u : T
}"""
CALL = "\n%b = func.call @g(%a, %x, %j) : (T, i32, index) -> T"
FOLLOWING = {
    "views": function(
        made("a")
        + """
        %h = tensor.extract_slice %a[1] [3] [1] : T to tensor<3xi32>
        %b = tensor.cast %h : tensor<3xi32> to tensor<?xi32>
        %r = tensor.extract %b[%j] : tensor<?xi32>
        return %r : i32"""
    ),
    "a ring": function(
        made("a")
        + """
        %b = scf.for %k = %c0 to %c3 step %c1 iter_args(%t = %a) -> T {
          %e = tensor.extract %t[%k] : T
          %u = tensor.generate { ^bb0(%n: index):
            %first = tensor.extract %t[%c0] : T
            %sum = arith.addi %first, %e : i32
            tensor.yield %sum : i32 } : T
          scf.yield %u : T
        }"""
        + read("b")
    ),
    "a branch": function(
        f"%b = scf.if %c -> T {{ {made('a')} scf.yield %a : T }} else {{"
        "%d = tensor.from_elements %x, %x, %x, %x : T scf.yield %d : T }" + read("b")
    ),
    "blocks": function(made("a") + "\ncf.br ^next(%a : T)\n^next(%b: T):" + read("b")),
    "a callee": function(made("a") + CALL + read("b"), before=CALLEE),
    "a callee's result": function(
        "%b = func.call @g(%x) : (i32) -> T" + read("b"),
        before=f"func.func private @g(%x: i32) -> T {{ {made('a')} return %a : T }}",
    ),
    "a bounded size": function(
        """%n = arith.addi %j, %c1 : index
        %b = tensor.splat %x[%n] : tensor<?xi32>
        %r = tensor.extract %b[%j] : tensor<?xi32>
        return %r : i32"""
    ),
}


@pytest.mark.parametrize("name", FOLLOWING)
def test_types_follow(name):
    fast = verified(FOLLOWING[name], fast_memory="1=1KiB", dealloc=True).report.fast_memory
    assert fast.share == 1


STAYING = {
    "a result": function(made("a") + "\nreturn %a : T", "T"),
    "a public callee": function(made("a") + CALL + read("b"), before=CALLEE.replace("private", "")),
    "an external callee": function(
        made("a") + CALL + read("b"), before="func.func private @g(T, i32, index) -> T"
    ),
    "a callee that also takes an argument": function(
        made("a") + CALL + read("b"),
        before=f"{CALLEE} func.func @h(%a: T, %x: i32, %j: index) -> i32 {{ {CALL} {read('b')} }}",
    ),
    "a choice with a constant": function(
        made("a")
        + "\n%k = arith.constant dense<[1, 2, 3, 4]> : T\n%b = arith.select %c, %a, %k : T"
        + read("b")
    ),
    "an address": function(
        made("a")
        + """
        %m = bufferization.to_buffer %a : T to memref<4xi32>
        %p = memref.extract_aligned_pointer_as_index %m : memref<4xi32> -> index
        return %p : index""",
        "index",
    ),
    "no bound": FOLLOWING["a bounded size"].replace("addi %j", "addi %i"),
    "a named space": function(made("a") + read("a")).replace(
        "tensor.empty()", "bufferization.alloc_tensor() {memory_space = 0 : i64}"
    ),
}


@pytest.mark.parametrize("name", STAYING)
def test_a_buffer_stays_where_its_type_cannot_follow(name):
    done = bufferized(STAYING[name], fast_memory="1=1KiB")
    assert done.text == bufferized(STAYING[name]).text
    assert done.report.fast_memory.share == 0


@pytest.mark.parametrize("dealloc", [False, True])
@pytest.mark.parametrize(("size", "held"), [(47, 0), (48, 48)])
def test_each_thread_needs_its_own_room(size, held, dealloc):
    text = function(
        f"""%m = memref.alloca() : memref<3xi32>
        scf.forall (%k) in (3) {{ {made("a")}
          %e = tensor.extract %a[%j] : T
          memref.store %e, %m[%k] : memref<3xi32>
        }}
        %r = memref.load %m[%j] : memref<3xi32>
        return %r : i32"""
    )
    assert verified(text, fast_memory=f"1={size}", dealloc=dealloc).report.fast_memory.held == held


def test_the_programs_own_buffers_there_come_first():
    own = "bufferization.alloc_tensor() {memory_space = 1 : i32} : tensor<5xi32>"
    text = HOT_AND_COLD.replace("tensor.empty() : tensor<5xi32>", own)
    fast = bufferized(text, fast_memory="1=35").report.fast_memory
    assert (fast.held, fast.traffic, fast.buffers) == (20, 24, ())
    message = refusal(text, fast_memory="1=19")
    assert "space 1 has 19 bytes, and what the program itself puts there may take 20" in message


@pytest.mark.parametrize("static", [False, True])
def test_the_memory_limit_still_holds(static):
    first = made("b", "tensor<5xi32>") + "\n%y = tensor.extract %b[%j] : tensor<5xi32>"
    text = function(first + made("a").replace("%x", "%y") + read("a"))
    assert bufferized(text, fast_memory="1=16", static=static).report.cost.peak == 36
    limited = bufferized(text, fast_memory="1=16", static=static, memory_limit=35)
    assert limited.report.cost.peak == 20


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("100KiB", "must be SPACE=BYTES"),
        ("0=4", "must be a number from 1"),
        ("-1=4", "must be a number from 1"),
        ("sram=4", "and not 'sram'"),
        ("1=", "is not a size"),
        ("1=-4", "is not a size"),
        ("1=4 apples", "is not a size"),
        (f"1={2**63}", "64 bits"),
    ],
)
def test_a_bad_value_is_a_usage_error(value, words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["bufferize", str(MODELS[0]), f"--fast-memory={value}"])
    assert re.search(f"error: .*fast-memory.*{words}", capsys.readouterr().err)
