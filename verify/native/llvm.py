"""Compile a module with LLVM's tools and run one of its functions, in a process of its own."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from insitu.verify.faults import Fault, Undecided

MISSING = (
    "native runs need mlir-opt and mlir-runner of LLVM 22 on the PATH: "
    "on Debian or Ubuntu, run `apt-get install mlir-22-tools`"
)
_SECONDS = 120
# The runner would leave a folder for perf behind, and take long over a crash.
_NO_TRACES = {"JITDUMPDIR": os.devnull, "LLVM_DISABLE_SYMBOLIZATION": "1"}
_LOWERING = (
    "--remove-shape-constraints",
    "--cse",  # which drops the witnesses that nothing uses now
    "--convert-bufferization-to-memref",
    "--scf-forall-to-for",
    "--convert-linalg-to-loops",
    "--lower-vector-mask",
    "--lower-vector-multi-reduction",
    "--convert-vector-to-scf=full-unroll",
    "--expand-realloc",
    "--memref-expand",
    "--expand-strided-metadata",
    "--affine-expand-index-ops",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-complex-to-standard",
    "--arith-expand",
    "--convert-vector-to-llvm",
    "--convert-math-to-llvm",
    "--convert-math-to-funcs",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
_NOT_LOWERED = re.compile(r"^ *(?:%.* = )?((?!llvm\.)\w+\.[\w.]+ .*)", re.MULTILINE)


def is_installed() -> bool:
    return all(_find(name) for name in ("mlir-opt", "mlir-runner"))


def execute(text: str, entry: str, descriptor: int) -> None:
    """Raises Fault if the program crashes, and Undecided if it cannot be run."""
    opt, runner = _find("mlir-opt"), _find("mlir-runner")
    if opt is None or runner is None:
        raise Undecided(MISSING)
    only_reachable = (f"--symbol-privatize=exclude={entry}", "--symbol-dce")
    lowered = _run([opt, *only_reachable, *_LOWERING], text)
    if lowered.returncode:
        raise Undecided(f"LLVM cannot lower the program: {_complaint(lowered)}")
    folder = Path(runner).resolve().parents[1] / "lib"
    names = ("libmlir_c_runner_utils.*", "libmlir_runner_utils.*")
    libraries = [f"--shared-libs={min(folder.glob(name), default=folder / name)}" for name in names]
    command = [runner, "-e", entry, "--entry-point-result=void", *libraries]
    ran = _run(command, lowered.stdout, descriptor)
    # The entry writes before it does anything else, which tells its crash from the compiler's.
    if not os.fstat(descriptor).st_size:
        left = _NOT_LOWERED.search(lowered.stdout)
        cause = f"it has no lowering for `{left[1][:300]}`" if left else _complaint(ran)
        raise Undecided(f"LLVM cannot compile the program: {cause}")
    if ran.returncode:
        how = signal.strsignal(-ran.returncode) if ran.returncode < 0 else _complaint(ran)
        raise Fault(f"the program crashes ({how})")


def _find(name: str) -> str | None:
    return shutil.which(f"{name}-22") or shutil.which(name)


def _run(command: list[str], text: str, *descriptors: int) -> subprocess.CompletedProcess[str]:
    # glibc then fills fresh and freed memory, so that a missing copy does not read a lucky zero.
    settings = {"MALLOC_PERTURB_": "180", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    try:
        return subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            pass_fds=descriptors,
            env={**os.environ, **settings, **_NO_TRACES},
        )
    except subprocess.TimeoutExpired:
        raise Undecided(f"{Path(command[0]).name} gives no answer in {_SECONDS} s") from None


def _complaint(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode < 0:
        return f"{Path(done.args[0]).name} crashes"
    lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
    return next((line for line in lines if "error" in line), lines[0]).split("error: ")[-1][:300]
