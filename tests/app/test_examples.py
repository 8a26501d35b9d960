"""The scripts in `examples/`, and the Python in the manual, run as written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("rank_a_heuristic", r"dearest first: misses \d+ of 38 optima"),
        ("local_search", r"bottom-up: 1,952\nlocal search: 544\noptimal: 544"),
        ("what_each_saves", r"move place saves [1-9]"),
        ("two_memory_spaces", r"fewest bytes: 256 bytes[\s\S]*fewest cycles: 960 bytes"),
    ],
)
def test_a_script_is_short_and_prints_its_result(script, shown):
    text = (ROOT / "examples" / f"{script}.py").read_text()
    assert len(text.splitlines()) < 60 and not re.search(r"from insitu|insitu\._|\._\w", text)
    arguments = re.search(r"^python (.*)", text, re.M)[1].split()
    assert re.search(
        shown, subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)
    )


def blocks(page):
    """Those that import nothing but insitu."""
    found = re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    return [block for block in found if not re.search(r"^(import|from) (?!insitu)", block, re.M)]


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_the_python_of_a_page_runs_and_its_assertions_hold(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(compile("\n".join(blocks(page)), page.name, "exec"), {})


def test_the_manual_shows_the_specification_as_its_file_has_it():
    specification = (ROOT / "rules" / "datalog" / "spec.lp").read_text()
    assert specification in (ROOT / "docs/reference/rules.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
