"""The code that each tool emits, compiled alike and timed."""

from __future__ import annotations

from pathlib import Path

from benchmarks.executables import alternate, build, noise, transform
from benchmarks.figures import Figures, Row, Target
from benchmarks.processes import CLEAN_UP, INSITU, MLIR_OPT, ONE_SHOT, Bench, output_of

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
_FUSED = ("--linalg-generalize-named-ops", "--linalg-fuse-elementwise-ops", *_TUNED)
_OURS = {"insitu": (), "--allow all": ("--allow", "all")}
_FASTER = {"jax_heat": "insitu", "jax_wave": "insitu", "llama_decode": "--allow all"}
_SLOWER = 1.1


def measure(bench: Bench) -> Figures:
    rows: list[Row] = []
    targets, slower = [], []
    for model in bench.models:
        times = _times(bench, model)
        least = {name: min(each) for name, each in times.items()}
        best = min(least.keys() - {*_OURS, "fused"}, key=least.__getitem__)
        ratios = {name: least[name] / least[best] for name in (*_OURS, "fused")}
        spread = noise(*(times[name] for name in (best, *_OURS)))
        rows.append(
            {"Model": model.stem, "One-Shot's best": best, "ms": f"{least[best] * 1e3:,.1f}"}
            | {name: f"{ratio:.2f}×" for name, ratio in ratios.items()}
            | {"Calls": str(len(times[best])), "Noise": f"{spread:.0%}"}
        )
        slower += [f"{model.stem} {ratios[name]:.2f}×" for name in _OURS if ratios[name] > _SLOWER]
        if ours := _FASTER.get(model.stem):
            claim = f"{model.stem} runs faster than One-Shot's best ({ours})"
            targets.append(Target(claim, f"{ratios[ours]:.2f}×", ratios[ours] * (1 + spread) < 1))
    claim = f"No model runs over {_SLOWER - 1:.0%} slower"
    return Figures([rows], [*targets, Target(claim, ", ".join(slower) or "none does", not slower)])


def _times(bench: Bench, model: Path) -> dict[str, list[float]]:
    source = model.read_text()
    pipelines = _PIPELINES | (_SPLIT if "tensor.pad" in source or "tensor.concat" in source else {})
    peers = {output_of((MLIR_OPT, model, *passes)): name for name, passes in pipelines.items()}
    texts = {
        name: output_of((*INSITU, "bufferize", model, *flags)) for name, flags in _OURS.items()
    }
    texts |= {name: text for text, name in peers.items()}
    texts["fused"] = output_of((MLIR_OPT, model, *_FUSED))
    programs = {name: build(texts[name], bench.scratch / str(n)) for n, name in enumerate(texts)}
    return alternate(programs, bench.repeats)
