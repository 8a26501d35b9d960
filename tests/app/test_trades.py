"""What `explain` and `compare --trade-off` say of ops that run again or in slices."""

import json
from itertools import pairwise
from pathlib import Path

import insitu
from insitu._compare.tables import extra_tables

BACKWARD = Path(__file__).parents[2] / "examples" / "backward.mlir"


def explained(liberty):
    options = insitu.Options(dealloc=True, allow=liberty, memory_limit=4 * 4096)
    return insitu.explain(BACKWARD, options, liberties=False)


def test_explain_names_what_runs_again():
    found = explained("recompute")
    assert [(each.saved, each.work, each.ops) for each in found.trades] == [
        (4096, 1024, ("linalg.mul",))
    ] * 2
    assert [each.at.name for each in found.trades] == ["%x1", "%x3"]
    assert [each.reason for each in found.peak.live].count("read_later") == 3
    assert [each.at.name for each in found.peak.live] == ["%x6", "%x5", "%x4", "%x2"]
    assert "is made again, which saves about 4,096 bytes" in found.to_text()
    assert [each["liberty"] for each in json.loads(found.to_json())["trades"]] == ["recompute"] * 2


def test_explain_names_what_is_split():
    found = explained("split")
    assert all(each.slices > 1 and each.saved > 0 and not each.work for each in found.trades)
    first = found.trades[0]
    assert f"{first.at.name} is made in {first.slices} slices" in found.to_text()


def test_the_trade_off_lists_and_plots_work_against_peak():
    options = insitu.Options(allow="recompute", extra_work=0.3)
    found = insitu.compare(BACKWARD, options, strategies=[], trade_off=True, check=False)
    rows = [row for row in found.rows if row.series == "work-trade-off"]
    best = [(row.cost.peak, row.cost.work) for row in rows if row.strategy == "optimal"]
    assert (best[0], best[-1]) == ((6 * 4096, 11 * 1024), (3 * 4096, 14 * 1024))
    assert all(a[0] >= b[0] and a[1] <= b[1] for a, b in pairwise(best))
    *_, table = extra_tables(insitu.Comparison.from_json(found.to_json()))
    assert [(row[0], *row[-2:]) for row in table.rows[-2:]] == [
        ("optimal", "27.3%", "unchecked"),
        ("bottom-up", "-", "no fit"),
    ]
    assert "extra work" in found.figures()["work-trade-off"]
