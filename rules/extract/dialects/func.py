"""Functions of any dialect, and calls."""

from __future__ import annotations

from itertools import product

from msgspec.structs import replace

from insitu.ir import Attribute, Block, MemRefType, Op, TensorType, Type
from insitu.ir.call_graph import CallGraph
from insitu.ir.layouts import may_coincide
from insitu.ir.program import is_public
from insitu.ir.types import is_static
from insitu.rules.extract.arguments import (
    argument_attributes,
    function_type,
    marks,
    paired_arguments,
    writable_marks,
)
from insitu.rules.extract.describer import Describer, Model
from insitu.rules.extract.memref_effects import MEMORY, open_ambient, write_ambient
from insitu.rules.extract.result_sizes import sizes_at_call
from insitu.rules.extract.unknown import (
    describe_unknown,
    hand_over,
    keep_tensors,
    may_alias,
)
from insitu.rules.model.buffer_types import converted, dense_type
from insitu.rules.model.graph import Call, Graph, Guard, Need, Node, Pin, Signature

_NOT_IN_OUT = "the result cannot be made in the caller's buffer"
_READING, _WRITING = ("read", "read-write"), ("write", "read-write")  # as bufferization.access


def signature_of(d: Describer, function: Op) -> Signature:
    if function not in d.graph.signatures:
        keeps = not d.options.bufferize_function_boundaries or not d.is_allowed(function)
        is_entry = is_public(function) or function not in d.index.called
        keeps |= function in d.index.addressed
        d.graph.signatures[function] = Signature(function, keeps, is_entry)
    return d.graph.signatures[function]


def _out_positions(d: Describer, signature: Signature) -> list[int]:
    if not (d.options.results_to_out_params or d.options.static) or signature.keeps_tensors:
        return []
    results = function_type(signature.op).results
    sized = d.result_sizes.get(signature.op, {})
    is_inner = not signature.is_entry and bool(signature.op.regions[0])
    passes_all = d.options.results_to_out_params or not is_inner
    known = (i for i, t in enumerate(results) if (passes_all and is_static(t)) or i in sized)
    paired = _returned_in_arguments(d, signature.op)
    return [i for i in known if d.index.is_tensor(results[i]) and i not in paired]


def _returned_in_arguments(d: Describer, function: Op) -> dict[int, int]:
    """A caller that frees each result would free a paired argument twice."""
    return {} if d.options.results_owned else paired_arguments(d, function)


def describe_function(d: Describer, op: Op) -> None:
    outer, d.function = d.function, signature_of(d, op)
    signature, opens = d.function, d.tick()
    returned: list[dict[int, Node]] = []

    def on_entry(block: Block) -> None:
        open_ambient(d, signature)
        (_keep_parameters if signature.keeps_tensors else _parameters)(d, signature, block)

    if op.regions[0]:
        body = op.regions[0]
        d.region(
            body, opens, on_entry, lambda last: returned.append(_return(d, last)), is_root=True
        )
        _exits(d, signature, returned)
    elif not signature.keeps_tensors:
        _declare(d, signature)
    d.function = outer


def _keep_parameters(d: Describer, signature: Signature, block: Block) -> None:
    keep_tensors(d, block.arguments, (), may_overlap=False)
    attributes = signature.op.get("arg_attrs") or [{}] * len(block.arguments)
    rows = zip(block.arguments, writable_marks(d, signature.op), attributes, strict=False)
    for value, writable, entries in rows:
        if "llvm.readonly" in entries:  # which stays, as the whole signature does
            continue
        # An indirect call cannot know that it has to give its operand up.
        if value in d.graph.given and writable and signature.op not in d.index.addressed:
            d.graph.given[value].guard = None


def _parameters(d: Describer, signature: Signature, block: Block) -> None:
    op, is_entry = signature.op, signature.is_entry
    arguments = zip(block.arguments, writable_marks(d, op), strict=False)
    for position, (value, writable) in enumerate(arguments):
        node = _parameter(d, op, value.type, position, is_entry=is_entry)
        signature.parameters.append(node)
        if node and (writable is False or may_coincide(node.declared)):
            node.guard = Guard.READ_ONLY
        elif node and is_entry and not writable:
            node.guard = Guard.READ_ONLY if d.options.keep_arguments else Guard.LENT
        elif node and value in d.anchored:  # the caller is to find a value in it
            node.guard = Guard.LENT
    for position in _out_positions(d, signature):
        out = _parameter(d, op, function_type(op).results[position], None, is_entry=is_entry)
        assert out
        signature.outs[position], out.is_computed, out.is_observed = out, False, True
        if sizes := d.result_sizes.get(op, {}).get(position):
            signature.out_sizes[position] = sizes
    for value, node in zip(block.arguments, signature.parameters, strict=False):
        if node:
            d.bind(value, node)


def _parameter(
    d: Describer, function: Op, type_: Type, position: int | None, *, is_entry: bool
) -> Node | None:
    if not d.index.is_tensor(type_):
        return None
    node = d.new(type_, at=d.now)
    node.is_computed = True
    conversion = d.options.function_boundary_type_conversion
    if conversion is None and is_entry:
        node.widens = bool(function.regions[0]) and isinstance(type_, TensorType)
        conversion = "identity-layout-map"
    if conversion is not None:
        node.declared = converted(d.graph, node, conversion)
    attributes = {} if position is None else argument_attributes(function, position)
    if layout := attributes.get("bufferization.buffer_layout"):
        node.declared = _with_layout(d, converted(d.graph, node, "identity-layout-map"), layout)
        node.widens = False
    return node


def _with_layout(d: Describer, buffer: Type, layout: Attribute) -> Type:
    if isinstance(buffer, MemRefType) and buffer.shape is not None:
        text = str(replace(buffer, space=None)).removesuffix(">")
        found = d.index.parse_type(f"{text}, {layout.text}>")
        if isinstance(found, MemRefType):
            return replace(buffer, layout=found.layout)
    raise d.fail(f"bufferization.buffer_layout = {layout.text} does not fit {buffer}")


def _return(d: Describer, op: Op) -> dict[int, Node]:
    sent = _send_results(d, op)
    d.tick()
    for node in d.late_reads:  # also while results are put in the caller's buffers
        d.read(node).is_sure = False
    d.late_reads.clear()
    return sent


def _send_results(d: Describer, op: Op) -> dict[int, Node]:
    signature = d.function
    assert signature
    if op.regions and op in d.index.around_tensors:
        raise d.fail(f"cannot bufferize '{op.name}' as the end of a function")
    if signature.keeps_tensors or not op.name.endswith("return"):
        if not signature.keeps_tensors and d.tensors(op.operands):
            d.demand_unknown_ops(op)
        d.graph.unknown.add(op)
        _keep_results(d, signature, op)
        return {}
    sent = {i: d.pass_operand(i) for i in d.tensors(op.operands) if i not in signature.outs}
    filled = [_fill(d, out, d.operand(i), Pin(_NOT_IN_OUT)) for i, out in signature.outs.items()]
    for position, argument in _returned_in_arguments(d, signature.op).items():
        parameter = signature.parameters[argument]
        assert parameter
        pin = Pin(f"result #{position} cannot be returned in argument #{argument}", borrows=True)
        sent[position].is_lazy = True
        fits = _has_same_sizes(d, sent[position], parameter)
        sent[position] = _fill(d, parameter, sent[position], pin, fits=fits)
        d.graph.taken[op, position] = sent[position]
    if signature.is_entry and d.options.results_owned:
        sent = _give_away(d, signature, sent)
    kept = d.outside.materializations.kept_in(d.scope)
    stored = {made.owner for made in kept if made.is_exclusive}  # no result may lie in these
    for key, ambient in signature.ambient.items():
        # A later call may store to a global.
        if key in stored or (signature.is_entry and (key != MEMORY or d.options.results_owned)):
            d.graph.separate += [(node, ambient) for node in sent.values()]
    d.hold([*sent.values(), *filled], Need.CONTENTS)
    return sent


def _keep_results(d: Describer, signature: Signature, op: Op) -> None:
    """A caller takes a tensor for a value, so none may lie where the program goes on to write."""
    is_called = signature.op in d.index.called or signature.op in d.index.addressed
    changing = [node for key, node in signature.ambient.items() if key != MEMORY or is_called]
    if not changing:
        hand_over(d, op.operands, ())
        return
    sent = [d.pass_operand(position) for position in d.tensors(op.operands)]
    d.graph.separate += product(sent, changing)
    d.hold(sent, Need.CONTENTS)


def _fill(d: Describer, parameter: Node, result: Node, pin: Pin, *, fits: bool = True) -> Node:
    """Put a result in a buffer of the caller's. It may be built there once that is free."""
    node = d.pinned(parameter, pin)
    node.is_destination, node.is_observed, node.is_lazy = True, True, False
    piece = d.transfer(result, node, None, wish=fits)
    if not fits:
        d.graph.resizable[node] = piece
    return node


def _has_same_sizes(d: Describer, one: Node, other: Node) -> bool:
    if one.sizes is None or other.sizes is None:
        return False
    expand = d.graph.indices.expand
    return list(map(expand, one.sizes)) == list(map(expand, other.sizes))


def _give_away(d: Describer, signature: Signature, sent: dict[int, Node]) -> dict[int, Node]:
    """The caller will write and free each result, so each starts an allocation of its own."""
    owned = {}
    for position, node in sent.items():
        if isinstance(node.type, TensorType) and node.sizes is not None:
            node.wanted, node.is_lazy = dense_type(node.type), True
            node = d.graph.taken[d.op, position] = d.site(node, operand=position)
            node.is_lazy = False
        owned[position] = node
    d.tick()
    theirs = [*filter(None, signature.parameters), *signature.outs.values()]
    for node in owned.values():
        d.write(node)
        d.graph.separate += [(node, other) for other in theirs]
    d.hold(theirs)
    return owned


def _exits(d: Describer, signature: Signature, returned: list[dict[int, Node]]) -> None:
    """The results, as the caller gets them from whichever return is taken."""
    op = signature.op
    scope = d.graph.scopes[op.body]
    end = d.close(op.regions)
    conversion = d.options.function_boundary_type_conversion
    for position, type_ in enumerate(function_type(op).results):
        if signature.keeps_tensors or position in signature.outs or not d.index.is_tensor(type_):
            signature.exits.append(None)
            continue
        node = d.graph.add_node(type_, op, scope, end)
        node.is_computed = node.is_observed = True
        node.space = d.encoded_space(type_)
        if conversion not in (None, "infer-layout-map") or not returned:
            node.declared = converted(d.graph, node, conversion or "identity-layout-map")
        signature.exits.append(node)
    exits = {i: node for i, node in enumerate(signature.exits) if node}
    for sent in returned:
        d.connect([(node, exits[i]) for i, node in sent.items()], scope.start)
    after = d.tick()
    if signature.op in d.index.called:
        held = [*filter(None, signature.parameters), *signature.outs.values(), *exits.values()]
        d.graph.lasting += [(node, node.point, after) for node in held]
    d.graph.lasting += [(node, node.point, after) for node in signature.ambient.values()]


def _declare(d: Describer, signature: Signature) -> None:
    """An external function's nodes only carry its types, which must suit a public definition."""
    op, type_ = signature.op, function_type(signature.op)
    d.finish()
    for position, parameter in enumerate(type_.inputs):
        signature.parameters.append(_parameter(d, op, parameter, position, is_entry=True))
    outs = _out_positions(d, signature)
    for position, result in enumerate(type_.results):
        node = _parameter(d, op, result, None, is_entry=True)
        signature.exits.append(None if position in outs else node)
        if node and position in outs:
            signature.outs[position] = node
        elif node and d.options.function_boundary_type_conversion is None:
            node.declared = converted(d.graph, node, "fully-dynamic-layout-map")  # it may be a view


def _call(d: Describer, op: Op) -> None:
    callee = d.index.lookup(op, op.get("callee"))
    assert callee is not None
    signature = signature_of(d, callee)
    if signature.keeps_tensors:
        donated = [i for i, writable in enumerate(writable_marks(d, callee)) if writable]
        write_ambient(d, globals_too=False)
        describe_unknown(d, op, writes=donated)
        return
    has_body = bool(callee.regions[0])
    access = marks(callee, "bufferization.access")
    if not has_body:
        access = [declared or "read-write" for declared in access]
    lent = {
        i: d.pass_operand(i, inherits=has_body or access[i] in _READING)
        for i in d.tensors(op.operands)
    }
    outs = {i: _out_buffer(d, callee, i) for i in _out_positions(d, signature)}
    ambient = d.function.ambient if d.function else {}
    call = Call(op, d.tick(), signature, lent, outs, ambient)
    for position, node in lent.items():
        if access[position] in _WRITING:
            d.write(node)
    if not has_body:
        for node in outs.values():
            d.write(node)
        write_ambient(d, globals_too=True)
    d.tick()
    for position, node in lent.items():
        if access[position] in _READING:
            d.read(node)
        elif has_body:  # it gets what it reads, whatever it declares
            call.reads[position] = d.read(node)
    for position in d.tensors(op.results):
        if position not in outs:
            node = call.results[position] = d.new(op.results[position].type)
            node.is_computed = True
    if has_body:
        d.hold([*lent.values(), *outs.values(), *call.results.values()])
    else:
        _external_results(d, call)
    d.graph.calls[op] = call
    for position, node in (call.results | outs).items():
        d.bind(op.results[position], node)


def _external_results(d: Describer, call: Call) -> None:
    """What a function without a body returns is what a public definition may return."""
    results = list(call.results.values())
    if not d.options.results_owned:
        may_alias(d, results, list(call.lent.values()))
        paired = paired_arguments(d, call.callee.op)
        for position, node in call.results.items():
            if position not in paired and node.sizes is not None:  # nothing unranked is copied
                node.guard = Guard.READ_ONLY  # it may be a constant
    elif results:
        d.hold([*call.lent.values(), *results])
        returns_memrefs = any(isinstance(value.type, MemRefType) for value in call.op.results)
        if d.options.dealloc and returns_memrefs:
            raise d.fail("cannot tell who frees the memrefs that are returned beside tensors")
    d.hold(list(call.outs.values()))


def _out_buffer(d: Describer, callee: Op, position: int) -> Node:
    sizes = d.result_sizes.get(callee, {}).get(position)
    node = d.new(d.op.results[position].type, sizes_at_call(d, sizes) if sizes else None)
    node.may_move = node.is_placeable = node.is_destination = node.is_computed = True
    return node


def link_calls(graph: Graph) -> None:
    """Once every function is described, tie what each call passes to what its callee takes."""
    if graph.calls:
        calls = CallGraph(graph.program)
        recursive = {f for group in calls.groups if calls.is_recursive(group) for f in group}
        for call in graph.calls.values():
            call.may_recurse = call.callee.op in recursive
            _link(call)


def _link(call: Call) -> None:
    callee = call.callee
    pairs = [(node, callee.parameters[i]) for i, node in call.lent.items()]
    pairs += [(node, callee.outs[i]) for i, node in call.outs.items()]
    for node, parameter in pairs:
        assert parameter
        parameter.incoming.append(node)
    for position, result in call.results.items():
        result.incoming += filter(None, [callee.exits[position]])
    if callee.op.regions[0]:
        held = (key for key in callee.ambient if key in call.ambient)
        pairs += [(call.ambient[key], callee.ambient[key]) for key in held]
        call.lends += [(node, parameter) for node, parameter in pairs if parameter]
        call.returns += [(result, result.incoming[0]) for result in call.results.values()]
        for position, use in call.reads.items():
            use.feeds = callee.parameters[position]


MODELS: dict[str, Model] = {"func.call": _call}
