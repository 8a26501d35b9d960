"""A ten-op file, beside the mere import of what it needs."""

from __future__ import annotations

import subprocess
import sys
from functools import partial

from benchmarks.figures import Figures, Row, Target, megabytes
from benchmarks.processes import INSITU, Bench, Command
from benchmarks.shapes import write_program

_MOST = 2.5
_RUNS_PER_REPEAT = 5
# Each dependency, and the module by which a user would import it.
_DEPENDENCIES = {"iree": "iree.compiler.ir"} | {
    name: name
    for name in (
        *("clingo", "cloudpickle", "hypothesis", "jinja2", "ml_dtypes", "numpy", "pyrsistent"),
        *("rich", "z3"),
    )
}


def measure(bench: Bench) -> Figures:
    program = write_program("shared_fill", 10, bench.scratch)
    needed = imported_by(("bufferize", program))
    for_help = imported_by(("--help",))
    importing = f"import {', '.join(needed)}"
    commands: dict[str, Command] = {
        "insitu bufferize, ten ops": (*INSITU, "bufferize", program),
        importing: without_numpy(importing),
        "insitu --help": (*INSITU, "--help"),
        "Python alone": (sys.executable, "-c", "pass"),
    }
    rivals = [partial(bench.run, command) for command in commands.values()]
    runs = bench.quickest(*rivals, repeats=_RUNS_PER_REPEAT * bench.repeats)
    rows: list[Row] = [
        {"Process": name, "Seconds": f"{run.seconds:.3f}", "MB": megabytes(run)}
        for name, run in zip(commands, runs, strict=True)
    ]
    ratio = runs[0].seconds / runs[1].seconds
    targets = [
        Target(f"Ten ops take at most {_MOST}× the imports", f"{ratio:.2f}×", ratio <= _MOST),
        Target("--help imports no dependency", ", ".join(for_help) or "none", not for_help),
    ]
    return Figures([rows], targets)


def without_numpy(imports: str) -> Command:
    """As insitu does, it keeps the bindings from loading NumPy."""
    return sys.executable, "-c", f"import sys; sys.modules['numpy'] = None; {imports}"


def imported_by(arguments: Command) -> list[str]:
    command = (sys.executable, "-X", "importtime", *INSITU[1:], *arguments)
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    # The log also lists imports that failed. Only one that worked goes on to a submodule.
    modules = [line.rpartition("|")[2].strip() for line in log.splitlines()]
    packages = {module.partition(".")[0] for module in modules if "." in module}
    return [module for name, module in _DEPENDENCIES.items() if name in packages]
