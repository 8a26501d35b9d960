"""The scripts in `examples/` run as written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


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
