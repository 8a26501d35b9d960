"""Every code block of the README and the manual runs, page by page, in a scratch checkout.

python    runs in one namespace for the page, and so does each `test_` function that it defines
sh        each command succeeds
console   each command after a `$` prints what follows it, where `...` stands for anything
others    are quoted from a file of the project, or else `mlir` parses and `prolog` is a rule file
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

import insitu

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.S | re.M)
SECONDS = re.compile(r"\d+\.\d\d +(?:\d+\.\d\d|-)(?= +(?:proved|verified|wrong|un\w+)$)", re.M)
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

# What would take minutes, or change the environment, runs small or dry.
SHORTENED = {
    r"(insitu fuzz)\b((?:(?!--examples).)*)(?:--examples \d+)?": r"\1 --examples 3 --seed 1\2",
    r"^make ": "make --dry-run ",
    r"^(python -m benchmarks\S*.*?)( *#.*)?$": r"\1 --help",
    r"^\S*(pip|uv pip) install .*|^source .*activate.*": "true",
}
OPTIONAL_TOOLS = ("mlir-opt-22", "mlir-translate-22", "llc-22", "souffle", "torch-mlir-opt")
DEPLOYING_TOOLS = ("cc", "mlir-opt-22", "mlir-translate-22", "opt-22", "llc-22")
OPTIONAL_MODULES = {"jax": r"\bimport jax|_from_jax", "torch_mlir": r"\bimport torch|_from_torch"}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """With the files that the manual takes the reader to have, and with tiny models."""
    for name in ("examples", "tests/programs", "rules/datalog"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks", ignore=lambda *_: ["models"])
    shutil.copy(ROOT / "Makefile", tmp_path)
    for folder in ("benchmarks/models", "corpus"):
        (tmp_path / folder).mkdir()
        for name in ("jax_heat", "vectorized_mlp"):
            tiny = ROOT / f"tests/programs/models/{name}_tiny.mlir"
            shutil.copy(tiny, tmp_path / folder / f"{name}.mlir")
    shutil.copy(ROOT / "examples/windows.mlir", tmp_path / "model.mlir")
    (tmp_path / "buffers.mlir").write_text(insitu.bufferize(tmp_path / "model.mlir").text)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def few_examples():
    before = settings.default
    settings.register_profile("manual", max_examples=3, database=None, derandomize=True)
    settings.register_profile("before", before)
    settings.load_profile("manual")
    yield
    settings.load_profile("before")


def run(command, missing):
    """What it prints, or None if it needs a tool that is not installed."""
    needed = [tool for tool in OPTIONAL_TOOLS if tool in command]
    needed += DEPLOYING_TOOLS if "./spotter" in command else ()
    lacking = [tool for tool in needed if not shutil.which(tool, path=PATH)]
    if lacking:
        missing.update(lacking)
        return None
    for pattern, shorter in SHORTENED.items():
        command = re.sub(pattern, shorter, command)
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PATH": PATH},
        check=False,
    )


def shows(printed, shown):
    """But for spacing, seconds and what is left out."""
    printed, shown = (" ".join(SECONDS.sub("", text).split()) for text in (printed, shown))
    pattern = ".*".join(re.escape(piece.strip()) for piece in shown.split("..."))
    return re.fullmatch(pattern, printed) is not None


def run_block(language, text, namespace, missing):
    if language == "python":
        known = set(namespace)
        exec(compile(text, "the manual", "exec"), namespace)
        for name in namespace.keys() - known:
            if name.startswith("test_"):
                namespace[name]()
    elif language == "sh":
        for command in filter(str.strip, text.replace("\\\n", " ").splitlines()):
            done = run(command.strip(), missing)
            assert not done or done.returncode == 0, f"{command}\n{done.stdout}"
    elif language == "console":
        before, *sessions = re.split(r"^\$ ", text.replace("\\\n", " "), flags=re.M)
        assert not before, "a console block starts with a command"
        for command, _, shown in (session.partition("\n") for session in sessions):
            if done := run(command, missing):
                assert shows(done.stdout, shown), f"{command}\n{done.stdout}"
                assert shown.strip(". \n") or done.returncode == 0, f"{command}\n{done.stdout}"
    elif not is_quoted(text):
        assert language in ("mlir", "prolog"), f"nothing can run this block:\n{text}"
        if language == "mlir":
            insitu.parse(text)
        else:
            Path("rules.lp").write_text(text)
            insitu.Experiment("model.mlir", insitu.Options(rules="rules.lp"))


def is_quoted(text):
    files = (
        p for d in ("examples", "rules/datalog", "tests/programs") for p in Path(d).rglob("*.*")
    )
    words = " ".join(text.split())
    return any(words in " ".join(file.read_text(errors="replace").split()) for file in files)


@pytest.mark.usefixtures("checkout", "few_examples")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name
)
def test_each_block_runs_and_prints_what_is_shown(page):
    namespace, missing = {}, set()
    for language, text in FENCE.findall(page.read_text()):
        for module, use in OPTIONAL_MODULES.items():
            if re.search(use, text) and not find_spec(module):
                pytest.skip(f"the rest of the page needs {module}")
        if language != "text":  # a diagram or a formula
            run_block(language, text, namespace, missing)
    if missing:
        pytest.skip(f"some commands need {', '.join(sorted(missing))}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_by_being_indented(page):
    assert not re.findall(r"\n\n {4,}\S.*", FENCE.sub("", page.read_text()))


def test_the_manual_shows_the_specification_as_its_file_has_it():
    specification = (ROOT / "rules/datalog/spec.lp").read_text()
    assert specification in (ROOT / "docs/internals/specification.md").read_text()


def test_the_readme_shows_the_command_that_make_example_runs():
    command = re.search(r"^example:.*\n\t\.venv/bin/(.*)", (ROOT / "Makefile").read_text(), re.M)
    assert f"$ {command[1]}\n" in (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "true\nfalse\n"),
        ("console", "$ echo 1 2\n1 3\n"),
        ("console", "$ false\n"),
        ("python", "def test_it():\n    assert False\n"),
        ("json", "{}\n{}\n"),
    ],
)
def test_a_block_that_is_wrong_fails(language, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError):
        run_block(language, text, {}, set())
