"""The code that each tool emits, compiled alike and timed."""

from __future__ import annotations

import math
from pathlib import Path
from statistics import median

from benchmarks.executables import build, call, transform
from benchmarks.figures import Figures, Row, Target
from benchmarks.processes import CLEAN_UP, INSITU, MLIR_OPT, ONE_SHOT, Bench, Failed, output_of

_STENCILS = ("jax_heat", "jax_wave")
_DENSE = f"{ONE_SHOT} function-boundary-type-conversion=identity-layout-map"
_TUNED = (
    "--eliminate-empty-tensors",
    _DENSE,
    *CLEAN_UP,
    "--buffer-hoisting",
    "--buffer-loop-hoisting",
)
_PIPELINES = {"default": (ONE_SHOT, *CLEAN_UP), "tuned": _TUNED}
_SPLIT = {"split": (*transform("split_pads"), *_TUNED)}
_SECONDS_PER_ROUND = 5  # quick models are called more often


def measure(bench: Bench) -> Figures:
    rows: list[Row] = []
    targets, slower = [], []
    for model in bench.models:
        times = _times(bench, model)
        ours = min(times["insitu"])
        name = min(set(times) - {"insitu"}, key=lambda name: min(times[name]))
        peer = min(times[name])
        noise = max(median(times[each]) / min(times[each]) - 1 for each in ("insitu", name))
        rows.append(
            {"Model": model.stem, "One-Shot's best": name, "One-Shot ms": f"{peer * 1e3:,.1f}"}
            | {"insitu ms": f"{ours * 1e3:,.1f}", "Ratio": f"{ours / peer:.2f}"}
            | {"Noise": f"{noise:.0%}"}
        )
        if ours > peer * (1 + noise):
            slower.append(f"{model.stem} {ours / peer:.2f}×")
        if model.stem in _STENCILS:
            claim = f"{model.stem} runs faster than One-Shot's best"
            targets.append(Target(claim, f"{ours / peer:.2f}×", ours * (1 + noise) < peer))
    claim = "No model runs slower beyond the noise"
    return Figures([rows], [*targets, Target(claim, ", ".join(slower) or "none does", not slower)])


def _times(bench: Bench, model: Path) -> dict[str, list[float]]:
    source = model.read_text()
    pipelines = _PIPELINES | (_SPLIT if "tensor.pad" in source or "tensor.concat" in source else {})
    texts = {output_of((MLIR_OPT, model, *passes)): name for name, passes in pipelines.items()}
    programs = {"insitu": build(output_of((*INSITU, "bufferize", model)), bench.scratch / "insitu")}
    programs |= {name: build(text, bench.scratch / name) for text, name in texts.items()}
    first = {name: call(program) for name, program in programs.items()}
    for name, (_, sums) in first.items():
        pairs = zip(sums, first["insitu"][1], strict=True)
        if not all(math.isclose(theirs, ours, rel_tol=1e-3) for theirs, ours in pairs):
            raise Failed(f"{model.stem}: the results of {name} are not insitu's")
    times = {name: [seconds] for name, (seconds, _) in first.items()}
    affordable = _SECONDS_PER_ROUND * bench.repeats / sum(each[0] for each in times.values())
    for _ in range(max(bench.repeats - 1, min(int(affordable), 30))):
        for name, program in programs.items():
            times[name].append(call(program)[0])
    return times
