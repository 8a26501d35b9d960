"""Buffer ops that LLVM's passes do not lower, restated in ops that they do."""

from __future__ import annotations

from msgspec.structs import replace
from pyrsistent import pmap

from insitu.ir import Attribute, Block, MemRefType, Op

_RENAMED = {"shape.assuming": "scf.execute_region", "shape.assuming_yield": "scf.yield"}


def expanded(op: Op, helpers: list[str]) -> Op:
    """The op in lowerable form. `helpers` gets the text of the functions that it now calls."""
    if op.name == "linalg.softmax":
        name = f"insitu_softmax_{len(helpers)}"
        helpers.append(_softmax(name, op))
        callee = pmap({"callee": Attribute.symbol(name)})
        return Op("func.call", op.operands, attributes=callee, location=op.location)
    if not (op.regions or op.name in _RENAMED) or op.name.endswith(".module"):
        return op
    regions = tuple(
        tuple(Block(b.arguments, tuple(expanded(x, helpers) for x in b.ops)) for b in region)
        for region in op.regions
    )
    operands = () if op.name == "shape.assuming" else op.operands
    return replace(op, name=_RENAMED.get(op.name, op.name), operands=operands, regions=regions)


def _softmax(name: str, op: Op) -> str:
    source, target = (operand.type for operand in op.operands)
    assert isinstance(source, MemRefType)
    loops, element = range(len(source.shape or ())), source.element
    kept = [d for d in loops if d != op.get("dimension")]
    row = MemRefType((None,) * len(kept), element)
    point = ", ".join(f"d{d}" for d in loops)
    whole = f"affine_map<({point}) -> ({point})>"
    part = f"affine_map<({point}) -> ({', '.join(f'd{d}' for d in kept)})>"
    kinds = ", ".join('"parallel"' if d in kept else '"reduction"' for d in loops)
    sizes = ", ".join(f"%n{d}" for d in kept)

    def step(body: str, peak: str = "%peak", total: str = "%total", out: str = "%out") -> str:
        """Each step yields all three outputs, and changes one."""
        return f"""linalg.generic
            {{indexing_maps = [{whole}, {part}, {part}, {whole}], iterator_types = [{kinds}]}}
            ins(%source : {source}) outs(%peaks, %totals, %target : {row}, {row}, {target}) {{
          ^bb0(%x: {element}, %peak: {element}, %total: {element}, %out: {element}):
            %shifted = arith.subf %x, %peak : {element}
            %power = math.exp %shifted : {element}
            %new = {body} : {element}
            linalg.yield {peak}, {total}, {out} : {element}, {element}, {element}
          }}"""

    measures = (
        f"%c{d} = arith.constant {d} : index  %n{d} = memref.dim %source, %c{d} : {source}"
        for d in kept
    )
    return f"""func.func private @{name}(%source: {source}, %target: {target}) {{
      {" ".join(measures)}
      %zero = arith.constant 0.0 : {element}
      %least = math.log %zero : {element}
      %peaks = memref.alloc({sizes}) : {row}
      %totals = memref.alloc({sizes}) : {row}
      linalg.fill ins(%least : {element}) outs(%peaks : {row})
      linalg.fill ins(%zero : {element}) outs(%totals : {row})
      {step("arith.maximumf %x, %peak", peak="%new")}
      {step("arith.addf %power, %total", total="%new")}
      {step("arith.divf %power, %total", out="%new")}
      memref.dealloc %peaks : {row}
      memref.dealloc %totals : {row}
      return
    }}"""
