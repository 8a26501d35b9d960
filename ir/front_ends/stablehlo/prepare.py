"""Restates a program in fewer ops: no VHLO, no composites, no calls, and little of CHLO."""

from __future__ import annotations

from msgspec.structs import replace
from pyrsistent import pmap

from insitu.ir.attributes import Attribute
from insitu.ir.front_ends.passes import BRAKE_NAME, rewritten, run, run_until
from insitu.ir.front_ends.stablehlo.elements import shape_of
from insitu.ir.program import Op, Program

PURPOSE = "the lowering of StableHLO"
_DECOMPOSITIONS = {
    "chlo.": "chlo-legalize-to-stablehlo",
    "stablehlo.batch_norm": "iree-stablehlo-preprocessing-unfuse-batch-norm",
    "stablehlo.einsum": "iree-stablehlo-preprocessing-einsum-to-dot-general",
}
# JAX exports these ops of CHLO as custom calls, so that old versions can read them.
_CHLO_CALLS = {
    f"mhlo.{name}": f"chlo.{name}"
    for name in ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "tan")
}
# A function that is valid VHLO and invalid StableHLO, since it returns nothing.
_BRAKE = """"vhlo.func_v1"() <{arg_attrs = #vhlo.array_v1<[]>, res_attrs = #vhlo.array_v1<[]>,
    function_type = #vhlo.type_v1<!vhlo.func_v1<(()) -> !vhlo.tensor_v1<!vhlo.f32_v1>>>,
    sym_name = #vhlo.string_v1<"insitu.brake">, sym_visibility = #vhlo.string_v1<"private">}> ({
  "vhlo.return_v1"() : () -> ()
}) : () -> ()"""


def prepared(program: Program) -> Program:
    if any(op.dialect == "vhlo" for op in program.module.walk()):
        # The bindings have the conversion from VHLO only at the head of this pipeline.
        pipeline = "iree-stablehlo-input-transformation-pipeline"
        program = run_until(_BRAKE, program, pipeline, PURPOSE, [BRAKE_NAME])
    program = replace(program, module=rewritten(program.module, _restated))
    names = {op.name for op in program.module.walk()}
    # With no pipeline of its own, the inliner folds nothing.
    passes = ["inline{default-pipeline=}"]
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
        if op.get("name") == "chlo.top_k" and all(None not in shape_of(x)[-1:] for x in op.results):
            target = pmap({"call_target_name": Attribute.string("mhlo.topk")})  # and not a sort
            return [replace(op, name="stablehlo.custom_call", attributes=target)]
        callee = pmap({"callee": op.attributes["decomposition"]})
        return [Op("func.call", op.operands, op.results, callee, location=op.location)]
    if op.name == "stablehlo.custom_call" and (name := _CHLO_CALLS.get(op.get("call_target_name"))):
        return [Op(name, op.operands, op.results, location=op.location)]
    return [] if op.name == "sdy.mesh" else [op]
