"""Real models, bufferized by both tools."""

from __future__ import annotations

from functools import partial

from benchmarks.figures import Figures, Row, Target, megabytes, seconds
from benchmarks.processes import INSITU, Bench
from benchmarks.suites.startup import without_numpy

_LARGE = ("bert_base", "gpt2", "densenet121")
_MOST, _MOST_LAG = 1, 4


def measure(bench: Bench) -> Figures:
    (imports,) = bench.quickest(
        partial(bench.run, without_numpy("import iree.compiler.ir, clingo"))
    )
    rows: list[Row] = []
    times = {}
    for model in bench.models:
        status = bench.insitu(model).status  # from a report, which One-Shot has no need to write
        plain = partial(bench.run, (*INSITU, "bufferize", model))
        ours, peer = bench.quickest(plain, partial(bench.one_shot, model))
        times[model.stem] = ours.seconds, peer.seconds
        rows.append(
            {"Model": model.stem, "One-Shot s": seconds(peer), "One-Shot MB": megabytes(peer)}
            | {"insitu s": seconds(ours), "insitu MB": megabytes(ours), "status": status}
        )
    lag = max(ours - peer for ours, peer in times.values()) / imports.seconds
    claim = f"No model takes longer than One-Shot by over {_MOST_LAG}× the imports"
    each = Target(claim, f"{lag:.1f}×", lag <= _MOST_LAG)
    if not times.keys() >= set(_LARGE):
        return Figures([rows], [each])
    ratio = sum(times[name][0] for name in _LARGE) / sum(times[name][1] for name in _LARGE)
    claim = f"{', '.join(_LARGE)} together take at most {_MOST}× One-Shot's time"
    return Figures([rows], [Target(claim, f"{ratio:.2f}×", ratio <= _MOST), each])
