"""Real models, bufferized by both tools."""

from __future__ import annotations

from functools import partial

from benchmarks.figures import Figures, Row, Target, megabytes, phases, seconds
from benchmarks.processes import Bench

_LARGE = ("bert_base", "gpt2", "densenet121")
_MOST = 1


def measure(bench: Bench) -> Figures:
    rows: list[Row] = []
    times = {}
    for model in bench.models:
        ours, peer = bench.quickest(partial(bench.insitu, model), partial(bench.one_shot, model))
        times[model.stem] = ours.seconds, peer.seconds
        rows.append(
            {"Model": model.stem, "One-Shot s": seconds(peer), "One-Shot MB": megabytes(peer)}
            | {"insitu s": seconds(ours), "insitu MB": megabytes(ours), "status": ours.status}
            | phases(ours)
        )
    if not times.keys() >= set(_LARGE):
        return Figures([rows], [])
    ratio = sum(times[name][0] for name in _LARGE) / sum(times[name][1] for name in _LARGE)
    claim = f"{', '.join(_LARGE)} together take at most {_MOST}× One-Shot's time"
    return Figures([rows], [Target(claim, f"{ratio:.2f}×", ratio <= _MOST)])
