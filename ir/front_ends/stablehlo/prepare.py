"""Restates a program in fewer ops: no VHLO, no composites, no calls, and little of CHLO."""

from __future__ import annotations

from dataclasses import replace

from pyrsistent import pmap

from insitu.ir.attributes import Attribute
from insitu.ir.front_ends.passes import rewritten, run
from insitu.ir.program import Block, Op, Program
from insitu.ir.reader import parse

PURPOSE = "the lowering of StableHLO"
_DECOMPOSITIONS = {
    "chlo.": "chlo-legalize-to-stablehlo",
    "stablehlo.batch_norm": "iree-stablehlo-preprocessing-unfuse-batch-norm",
    "stablehlo.einsum": "iree-stablehlo-preprocessing-einsum-to-dot-general",
}
# JAX exports these ops of CHLO as custom calls, so that old versions can read them.
_CHLO_CALLS = {"mhlo.erf": "chlo.erf", "mhlo.tan": "chlo.tan", "mhlo.topk": "chlo.top_k"}
_CHLO_CALLS |= {
    f"mhlo.{name}": f"chlo.{name}"
    for name in ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh")
}
# A function that is valid VHLO and invalid StableHLO, since it returns nothing.
_BRAKE = """"vhlo.func_v1"() <{arg_attrs = #vhlo.array_v1<[]>, res_attrs = #vhlo.array_v1<[]>,
    function_type = #vhlo.type_v1<!vhlo.func_v1<(()) -> !vhlo.tensor_v1<!vhlo.f32_v1>>>,
    sym_name = #vhlo.string_v1<"insitu.brake">, sym_visibility = #vhlo.string_v1<"private">}> ({
  "vhlo.return_v1"() : () -> ()
}) : () -> ()"""


def prepared(program: Program) -> Program:
    if any(op.dialect == "vhlo" for op in program.module.walk()):
        program = _from_vhlo(program)
    program = replace(program, module=rewritten(program.module, _restated))
    names = {op.name for op in program.module.walk()}
    # With no pipeline of its own, the inliner folds nothing.
    passes = ["inline{default-pipeline=}"] if "func.call" in names else []
    passes += [
        f"func.func({name})"
        for prefix, name in _DECOMPOSITIONS.items()
        if any(each.startswith(prefix) for each in names)
    ]
    # CHLO would make top_k a whole sort.
    program = run(program, ",".join([*passes, "cse"]), PURPOSE, hiding=["chlo.top_k"])
    if "stablehlo.custom_call" in names:
        program = replace(program, module=_with_computations_attached(program.module))
    return program


def _with_computations_attached(module: Op) -> Op:
    """A custom call's reducer or comparator becomes its region, as in the op it stands for."""
    functions = {op.get("sym_name"): op for op in module.body.ops if op.name == "func.func"}
    attached = set[str]()

    def attach(op: Op) -> list[Op]:
        if op.name != "stablehlo.custom_call":
            return [op]
        called = [
            functions[name] for name in op.get("called_computations", ()) if name in functions
        ]
        attached.update(function.get("sym_name") for function in called)
        return [replace(op, regions=tuple(x.regions[0] for x in called if x.regions[0]))]

    module = rewritten(module, attach)
    return rewritten(module, lambda op: [] if op.get("sym_name") in attached else [op])


def _restated(op: Op) -> list[Op]:
    if op.name == "stablehlo.composite":
        if op.get("name") == "chlo.top_k":
            return [_top_k(op)]
        callee = pmap({"callee": op.attributes["decomposition"]})
        return [Op("func.call", op.operands, op.results, callee, location=op.location)]
    if op.name == "stablehlo.custom_call" and op.get("call_target_name") in _CHLO_CALLS:
        name = _CHLO_CALLS[op.get("call_target_name")]
        if name == "chlo.top_k":
            return [_top_k(op)] if op.get("mhlo.attributes", {}).get("largest", True) else [op]
        return [Op(name, op.operands, op.results, location=op.location)]
    return [] if op.name == "sdy.mesh" else [op]


def _top_k(op: Op) -> Op:
    given = op.get("composite_attributes") or op.get("mhlo.attributes") or {}
    attributes = pmap({"k": Attribute.integer(given["k"])} if "k" in given else {})
    return Op("chlo.top_k", op.operands, op.results, attributes, location=op.location)


def _from_vhlo(program: Program) -> Program:
    """The bindings have this conversion only at the head of IREE's pipeline, so that is run, and
    stopped by a function that fails to verify as soon as it is converted.
    """
    (brake,) = parse(_BRAKE).module.body.ops
    braked = _with_ops(program, [*program.module.body.ops, brake])
    stopped = run(
        braked,
        "iree-stablehlo-input-transformation-pipeline",
        PURPOSE,
        may_stop=lambda message: "insitu.brake" in message,
    )
    ops = stopped.module.body.ops
    return _with_ops(stopped, [op for op in ops if op.get("sym_name") != "insitu.brake"])


def _with_ops(program: Program, ops: list[Op]) -> Program:
    return replace(program, module=replace(program.module, regions=((Block((), tuple(ops)),),)))
