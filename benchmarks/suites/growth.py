"""Generated programs of 100 to 100,000 ops."""

from __future__ import annotations

from functools import partial

from benchmarks.figures import Curves, Figures, Row, Target, megabytes, phases, seconds
from benchmarks.processes import Bench, Run
from benchmarks.shapes import write_program

SIZES = (100, 300, 1_000, 10_000, 100_000)
_TABULATED = SIZES[2:]
_CHAINS = ("insert_chain", "linalg_chain", "unrolled_tiles", "shared_empty")
_LEAST_LEAD, _MOST_GROWTH, _MOST_MEGABYTES = 20, 13, 2_000


def measure(bench: Bench) -> Figures:
    curves: Curves = {shape: _curves(bench, shape) for shape in bench.shapes}
    rows: list[Row] = []
    leads, growths = [], []
    for shape, tools in curves.items():
        ours, peer = tools["insitu"], tools["One-Shot"]
        rows += [
            {"Shape": shape, "Ops": f"{ops:,}", "One-Shot s": seconds(peer.get(ops))}
            | {"insitu s": seconds(run), "insitu MB": megabytes(run), "status": run.status}
            | phases(run)
            for ops, run in ours.items()
            if ops in _TABULATED
        ]
        if shape in _CHAINS and 1_000 in ours:
            leads.append(_lead(shape, ours, peer))
        if bench.largest >= SIZES[-1]:
            growths.append(_growth(shape, ours))
    return Figures([rows], leads + growths, curves)


def _curves(bench: Bench, shape: str) -> dict[str, dict[int, Run]]:
    sizes = [size for size in SIZES if size <= bench.largest]
    programs = {ops: write_program(shape, ops, bench.scratch) for ops in sizes}
    # The sizes take turns and are run equally often, or their ratio would measure the noise.
    runs = bench.quickest(*(partial(bench.insitu, program) for program in programs.values()))
    ours = dict(zip(sizes, runs, strict=True))
    peer: dict[int, Run] = {}
    for ops, program in programs.items():
        # Beyond 1,000 ops, the peer is spared a run that linear growth would already cut off.
        hopes = (run.seconds * ops / size < bench.peer_limit for size, run in peer.items())
        if ops <= 1_000 or [*hopes][-1]:
            peer[ops] = bench.one_shot(program, bench.peer_limit)
        program.unlink()
    return {"insitu": ours, "One-Shot": peer}


def _lead(shape: str, ours: dict[int, Run], peer: dict[int, Run]) -> Target:
    lead = peer[1_000].seconds / ours[1_000].seconds
    return Target(
        f"{shape}: 1,000 ops at least {_LEAST_LEAD}× faster than One-Shot",
        f"{'> ' if peer[1_000].was_cut_off else ''}{lead:.0f}×",
        lead >= _LEAST_LEAD and not ours[1_000].was_cut_off,
    )


def _growth(shape: str, ours: dict[int, Run]) -> Target:
    claim = f"{shape}: 100,000 ops at most {_MOST_GROWTH}× 10,000, in 2 GB, optimal"
    large = ours.get(100_000)
    if large is None or large.was_cut_off:
        return Target(claim, "cut off", False)
    growth = large.seconds / ours[10_000].seconds
    fits = growth <= _MOST_GROWTH and large.megabytes <= _MOST_MEGABYTES
    measured = f"{growth:.1f}×, {megabytes(large)} MB, {large.status}"
    return Target(claim, measured, fits and large.status == "optimal")
