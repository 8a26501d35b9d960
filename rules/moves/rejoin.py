"""The move `rejoin`: parts that are cut from a tensor, updated and joined again stay in it.

The joined tensor is offered the storage that its parts came from. This file only guesses where
that pays. The rules decide whether it is legal, and which parts are then in their places.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod

from insitu.ir import TensorType, layouts
from insitu.rules.model.graph import Graph, Node, Offer, Step, Views
from insitu.rules.model.views import Cast, Collapse, Expand, Opaque, Slice
from insitu.rules.moves.survey import Survey

_MOST_STEPS = 64  # back from each part, which keeps the offers linear

Box = tuple[tuple[int, int], ...]  # for each dimension, an offset and a size
Place = tuple[Node, Box]


def rejoin(survey: Survey) -> Iterator[Offer]:
    graph = survey.graph
    if "rejoin" not in survey.options.moves:
        return
    places: dict[Node, Place] = {}  # of the tensors that are joined from parts
    for site, pieces in _pieces(graph).items():
        found: defaultdict[Node, list[tuple[Box, Box]]] = defaultdict(list)
        for source, window in pieces:
            for place in _cuts(survey, source, places):
                for whole, box in _around(graph, place):
                    found[whole].append((window, box))
        homes = [
            (whole, home)
            for whole, pairs in sorted(found.items(), key=lambda item: -len(item[1]))
            if _may_hold(survey, whole, site) and (home := _home(site, whole, pairs))
        ]
        if not homes or not survey.is_open(site):
            continue
        places[site] = homes[0]
        graph.rejoined += [(site, whole) for whole, _ in homes]
        # The site may have been made early, for parts to be built in it.
        for whole, box in [each for each in homes if each[0].point < site.point][:1]:
            views = Views(_steps(whole, box, site))
            yield Offer("rejoin", site, whole, through=views, borrows=True)


def _pieces(graph: Graph) -> dict[Node, list[tuple[Node, Box]]]:
    """For each tensor that starts with nothing in it, what is copied into it, and where."""
    found: defaultdict[Node, list[tuple[Node, Box]]] = defaultdict(list)
    starts: dict[Node, Node] = {}
    for wish in graph.wishes:
        piece = wish.target
        if not (piece.source and piece.base and piece.base.is_static):
            continue
        node = piece.base
        while node not in starts and node.base and not (node.view or node.is_computed):
            node = node.base
        start = starts[piece.base] = starts.get(node, node)
        is_blank = start.base is None and start.may_move and not start.is_computed
        if is_blank and start.is_static and (window := _box(graph, piece)):
            found[start].append((wish.source, window))
    return found


def _box(graph: Graph, node: Node) -> Box | None:
    """Where a slice lies in its base, if that is a constant box."""
    if not isinstance(view := node.view, Slice):
        return None
    box = []
    for axis in zip(view.offsets, view.sizes, view.strides, strict=True):
        match [graph.indices.expand(term) for term in axis]:
            case [int(offset), int(size), 1] if offset >= 0 and size > 0:
                box.append((offset, size))
            case _:
                return None
    return tuple(box)


def _cuts(survey: Survey, part: Node, places: dict[Node, Place]) -> Iterator[Place]:
    """The slices in whose storage a part could be computed."""
    pending, seen = [part], {part}
    while pending and len(seen) < _MOST_STEPS:
        node = pending.pop()
        if node in places:
            yield places[node]
        elif node.base and isinstance(node.view, Slice):
            if box := _box(survey.graph, node):
                yield node.base, box
        elif not isinstance(node.view, Opaque):
            earlier = [*node.in_step, *node.incoming, *filter(None, [node.base])]
            if elision := survey.elisions.get(node):
                earlier.append(elision.source)
            pending += [each for each in dict.fromkeys(earlier) if each not in seen]
            seen.update(earlier)


def _around(graph: Graph, place: Place) -> Iterator[Place]:
    """The same elements in each tensor that this one is a view of, the nearest first."""
    node, box = place
    for _ in range(_MOST_STEPS):
        if not node.is_static:
            return
        yield node, box
        base = node.base
        if base is None or node.is_destination or not (node.inherits and base.is_static):
            return
        outer = _box(graph, node) if isinstance(node.view, Slice) else _whole(base)
        if outer is None or not isinstance(node.view, Slice | Collapse | Expand | Cast | None):
            return
        if _long(outer, outer, 1) != _long(_whole(node), _whole(node), 1):
            return
        inner = iter(axis for axis, extent in zip(box, _shape(node), strict=True) if extent != 1)
        rows = ((start, (0, 1) if size == 1 else next(inner)) for start, size in outer)
        node, box = base, tuple((start + offset, size) for start, (offset, size) in rows)


def _home(site: Node, whole: Node, pairs: Sequence[tuple[Box, Box]]) -> Box | None:
    """A box of the whole that is like the site, and in which some part is in its place."""
    axes = zip(*(box for _, box in pairs), strict=True)
    ends = [(min(at for at, _ in axis), max(map(sum, axis))) for axis in axes]
    hull = tuple((low, high - low) for low, high in ends)
    own = _whole(site)
    for home in (hull, _whole(whole)):
        is_within = all(sum(axis) <= n for axis, n in zip(home, _shape(whole), strict=True))
        if not is_within or _long(home, home, 1) != _long(own, own, 1):
            continue
        for window, box in pairs:
            offsets = [
                a - b for a, b in zip(_long(box, home, 0), _long(home, home, 0), strict=True)
            ]
            if offsets == _long(window, own, 0) and _long(box, home, 1) == _long(window, own, 1):
                return home
    return None


def _long(box: Box, within: Box, field: int) -> list[int]:
    """A box's offsets (field 0) or sizes (field 1), but for the unit dimensions of another."""
    return [axis[field] for axis, (_, size) in zip(box, within, strict=True) if size != 1]


def _may_hold(survey: Survey, whole: Node, site: Node) -> bool:
    assert isinstance(whole.type, TensorType) and isinstance(site.type, TensorType)
    is_alike = (whole.type.element, whole.space) == (site.type.element, site.space)
    is_plain = not (whole.type.encoding or site.type.encoding)
    return is_alike and is_plain and whole not in survey.guarded and site.scope.sees(whole.scope)


def _steps(whole: Node, box: Box, site: Node) -> tuple[Step, ...]:
    """The views that lead from a tensor to a box of it, in the site's shape."""
    assert isinstance(site.type, TensorType)
    if whole.type == site.type:
        return ()
    offsets, sizes = (tuple(axis[field] for axis in box) for field in range(2))
    shape = _shape(site)
    narrow = shape if shape == sizes else tuple(size for size in sizes if size != 1)
    part = Slice(offsets, sizes, (1,) * len(box), narrow), TensorType(narrow, site.type.element)
    if narrow == shape:
        return (part,)
    groups = layouts.unit_groups(shape, narrow) if prod(shape) > 1 else ()
    return part, (Expand(groups or (), shape, shape), site.type)


def _shape(node: Node) -> tuple[int, ...]:
    return tuple(size or 0 for size in node.shape or ())


def _whole(node: Node) -> Box:
    return tuple((0, size) for size in _shape(node))
