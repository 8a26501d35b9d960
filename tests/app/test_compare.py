import csv
import io
import json
import math
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import pytest

import insitu
from insitu._compare.comparison import Comparison
from insitu._compare.rows import Row
from insitu._compare.tables import extra_tables
from insitu.cli import main
from insitu.rules.cost import Cost
from support import PROGRAMS

FOUR_WINDOWS = PROGRAMS / "cases/greedy_four_windows_one_write.mlir"
NO_ORDER_WINS = PROGRAMS / "cases/greedy_no_single_order_wins.mlir"
UNET = PROGRAMS / "models/unet_tiny.mlir"


def costs(comparison):
    return [(row.program, row.strategy, row.status, row.cost) for row in comparison.rows]


def by_strategy(comparison, program):
    return {row.strategy: row for row in comparison.rows if row.program.endswith(program)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    (folder / "inner").mkdir()
    shutil.copy(FOUR_WINDOWS, folder / "four.mlir")
    shutil.copy(NO_ORDER_WINS, folder / "inner/none.mlir")
    (folder / "cut.mlir").write_text(FOUR_WINDOWS.read_text()[:-40])
    (folder / "gone.mlir").symlink_to(folder / "nowhere")
    (folder / "notes.txt").write_text("no program")
    return folder


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return tmp_path_factory.mktemp("journal") / "run.jsonl"


@pytest.fixture(scope="module")
def corpus(folder, journal):
    return insitu.compare(folder, jobs=2, resume=journal)


def test_both_gaps_are_shown(corpus):
    four, none = by_strategy(corpus, "four.mlir"), by_strategy(corpus, "none.mlir")
    assert [four[name].cost.copied for name in ("optimal", "one-shot")] == [256, 960]
    assert [none[name].cost.copied for name in ("optimal", "top-down", "one-shot")] == [
        272,
        512,
        976,
    ]
    assert (none["optimal"].status, none["one-shot"].status) == ("optimal", "measured")
    assert none["one-shot"].ratio == 976 / 272


def test_a_bad_file_in_a_folder_becomes_rows(corpus, folder):
    assert len({row.program for row in corpus.rows}) == 4
    for name in ("cut.mlir", "gone.mlir"):
        rows = by_strategy(corpus, name).values()
        assert len(rows) == 8
        assert {(row.status, row.cost) for row in rows} == {("failed", None)}
        assert all(row.message.startswith(f"{folder / name}:") for row in rows)


def test_gaps_count_misses_apart_from_failures_and_zero_optima():
    def row(copied, optimum):
        cost = None if copied is None else Cost(copied=copied)
        return Row(program="p", strategy="s", status="", cost=cost, optimum=optimum)

    rows = [
        row(20, 10),
        row(80, 10),
        row(10, 10),
        row(5, 10),
        row(7, 0),
        row(None, None),
        row(3, None),
        replace(row(1, None), verdict="wrong"),
    ]
    (gap,) = Comparison(("copied",), tuple(rows)).gaps
    assert (gap.programs, gap.failed, gap.missed, gap.beaten, gap.unbounded) == (5, 1, 3, 1, 1)
    assert (gap.mean_ratio, gap.worst_ratio) == (pytest.approx(4), 8)
    assert (gap.total, gap.optimum, gap.total_ratio) == (122, 40, 122 / 40)
    assert (gap.tied, gap.wrong, gap.no_optimum, gap.unchecked) == (1, 1, 1, 5)
    assert gap.median_ratio == 2
    assert gap.mean_waste == pytest.approx((1 / 2 + 7 / 8 + 0 - 1 / 2 + 1) / 5)


def test_csv_and_json_hold_the_same_rows(corpus):
    document = json.loads(corpus.to_json())
    records = list(csv.DictReader(io.StringIO(corpus.to_csv())))
    assert document["version"] == 1
    assert [(r["program"], r["strategy"], r["traffic"]) for r in records] == [
        (r["program"], r["strategy"], str(r["cost"]["traffic"]) if r["cost"] else "")
        for r in document["rows"]
    ]
    assert [gap["missed"] for gap in document["gaps"] if gap["strategy"] == "one-shot"] == [2]


def test_json_has_no_infinity():
    row = Row(program="p", strategy="s", status="", cost=Cost(copied=1), optimum=0, ratio=math.inf)
    assert json.loads(Comparison(("copied",), (row,)).to_json())["rows"][0]["ratio"] is None


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1"])
def test_a_name_is_no_formula_in_the_csv(name):
    text = f'{name},"x"\n<script>'
    row = Row(program=text, strategy=text, status="failed", message=text)
    (record,) = csv.DictReader(io.StringIO(Comparison(("traffic",), (row,)).to_csv()))
    assert {record[key] for key in ("program", "strategy", "message")} == {f"'{text}"}


class Counting(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        return super().submit(*arguments)


def test_a_run_that_was_cut_off_resumes(corpus, folder, journal, tmp_path):
    cut = tmp_path / "cut.jsonl"
    cut.write_bytes(journal.read_bytes()[:-30])
    told = []
    for expected in (1, 0):
        with Counting(1) as executor:
            again = insitu.compare(
                folder, resume=cut, executor=executor, progress=lambda *n: told.append(n)
            )
        assert (costs(again), executor.submitted) == (costs(corpus), expected)
    assert told == [(3, 4), (4, 4), (4, 4)]


class Broken(Counting):
    def submit(self, *arguments):
        return super().submit(lambda: 1 / 0)


def test_other_options_are_not_answered_from_the_journal(corpus, folder, journal):
    before = journal.read_bytes()
    with Broken(1) as executor:
        found = insitu.compare(
            folder, insitu.Options(moves="inplace"), resume=journal, executor=executor
        )
    assert executor.submitted == 3
    assert "ZeroDivisionError" in by_strategy(found, "four.mlir")["optimal"].message
    assert journal.read_bytes() == before  # so a resumed run tries those programs again


def test_another_file_is_not_taken_for_a_journal(tmp_path):
    (tmp_path / "notes").write_text("mine\n")
    with pytest.raises(insitu.InputError, match="not a journal"):
        insitu.compare(FOUR_WINDOWS, resume=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine\n"


def test_a_dask_cluster_gives_the_same_costs(corpus, folder):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        Client(cluster) as client,
    ):
        assert costs(insitu.compare(folder, executor=client.get_executor())) == costs(corpus)


@pytest.mark.parametrize(
    ("fault", "timeout", "status", "words"),
    [
        ("os.kill(os.getpid(), 9)", 60, "crashed", "Killed"),
        ("time.sleep(600)", 3, "timeout", "no answer in 3 s"),
    ],
)
def test_a_crash_or_a_hang_costs_only_its_program(tmp_path, fault, timeout, status, words):
    plugin, mark = tmp_path / "once.py", str(tmp_path / "mark")
    plugin.write_text(
        f"import os, time\nif not os.path.exists({mark!r}):\n    os.mkdir({mark!r})\n    {fault}\n"
        "def register(plugin): pass\n"
    )
    options = insitu.Options(plugins=[plugin])
    first, second = insitu.compare(
        [FOUR_WINDOWS, NO_ORDER_WINS], options, strategies=[], timeout=timeout, check=False
    ).rows
    assert (first.status, first.cost) == (status, None)
    assert words in first.message
    assert second.cost.copied == 272


def test_tools_join_as_rows(tmp_path):
    (output := tmp_path / "out.mlir").write_text(
        insitu.bufferize(FOUR_WINDOWS, insitu.Options(strategy="bottom-up")).text
    )
    tools = [
        f"test -s {{}} && cat {output}",
        "cat {}",
        "echo 'error: no' >&2; false {}",
        "echo nonsense {}",
    ]
    _, right, *wrong = insitu.compare(FOUR_WINDOWS, strategies=[], tools=tools).rows
    assert (right.strategy, right.status, right.ratio) == (tools[0], "measured", 960 / 256)
    assert [row.status for row in wrong] == ["failed"] * 3
    assert "was left on tensors" in wrong[0].message
    assert wrong[1].message == "error: no"


def test_a_tool_that_hangs_is_stopped():
    *_, row = insitu.compare(
        FOUR_WINDOWS, strategies=[], tools=["sleep 600; cat {}"], timeout=0.5
    ).rows
    assert row.status == "timeout"


def test_each_move_shows_what_it_saves():
    moves = ("inplace", "refill", "place")
    found = insitu.compare(
        UNET, insitu.Options(moves=moves), strategies=["top-down"], each_move=True, check=False
    )
    traffic = {(r.strategy, r.moves): r.cost.traffic for r in found.rows if r.series == "moves"}
    plain, refill, place, both = (
        traffic["optimal", m] for m in (moves[:1], moves[:2], moves[::2], moves)
    )
    assert both < min(refill, place) and max(refill, place) < plain
    assert refill == insitu.bufferize(UNET, insitu.Options(moves="refill")).report.cost.traffic
    assert traffic["top-down", moves] < traffic["top-down", moves[:1]]
    savings, _ = extra_tables(found)
    assert [(row[0], row[1], row[3]) for row in savings.rows] == [
        ("refill", f"{plain - refill:,}", f"{place - both:,}"),
        ("place", f"{plain - place:,}", f"{refill - both:,}"),
    ]


def test_the_trade_off_runs_from_the_least_traffic_to_the_lowest_peak(tmp_path):
    # The fill is kept for the last op, which saves traffic, or made again, which saves memory.
    add = "linalg.add ins({0}, {0} : tensor<{1}xf32>, tensor<{1}xf32>) outs({2} : tensor<{1}xf32>) -> tensor<{1}xf32>"
    program = insitu.parse(f"""
        func.func @f(%a: tensor<64xf32>, %v: f32, %i: index, %j: index) -> (f32, f32, f32) {{
          %zero = tensor.splat %v : tensor<64xf32>
          %x = tensor.extract %zero[%i] : tensor<64xf32>
          %e = tensor.empty() : tensor<64xf32>
          %sum = {add.format("%a", 64, "%e")}
          %y = tensor.extract %sum[%i] : tensor<64xf32>
          %last = tensor.insert %y into %zero[%i] : tensor<64xf32>
          %z = tensor.extract %last[%j] : tensor<64xf32>
          return %x, %y, %z : f32, f32, f32
        }}""")
    found = insitu.compare(program, strategies=[], trade_off=True)
    points = [(r.cost.traffic, r.cost.peak) for r in found.rows if r.series == "trade-off"]
    assert (points[0], points[-1]) == ((0, 512), (256, 256))
    assert all(a[0] < b[0] and a[1] > b[1] for a, b in pairwise(points))


def test_the_command_prints_rows_and_a_summary(corpus, folder, journal, capsys):
    assert main(["compare", str(folder), "--resume", str(journal)]) == 0
    out, err = capsys.readouterr()
    lines = [line.split() for line in out.splitlines()]
    assert [str(folder / "four.mlir"), "one-shot", "measured", "1,920", "960"] in [
        line[:5] for line in lines
    ]
    assert ["one-shot", "2", "0", "2", "0", "0", "2"] in [line[:7] for line in lines]
    assert "4 of 4 programs" in err and f"{folder / 'cut.mlir'}:" in err


def test_a_single_bad_file_is_an_error_and_leaves_the_output(folder, tmp_path, capsys):
    (out := tmp_path / "out.csv").write_text("old")
    assert (
        main(["compare", str(folder / "cut.mlir"), "--strategies", "optimal", "-o", str(out)]) == 1
    )
    assert f"{folder / 'cut.mlir'}:" in capsys.readouterr().err
    assert out.read_text() == "old"


def test_standard_input_is_a_program():
    command = [
        sys.executable,
        "-m",
        "insitu",
        "compare",
        "-",
        "--format",
        "csv",
        "--strategies",
        "optimal",
    ]
    text = b"\xef\xbb\xbf" + FOUR_WINDOWS.read_bytes().replace(b"\n", b"\r\n")
    (record,) = csv.DictReader(io.StringIO(subprocess.check_output(command, input=text).decode()))
    assert record["copied"] == "256"


@pytest.mark.parametrize(
    "flags",
    [
        ["--jobs", "0"],
        ["--timeout", "0"],
        ["--strategies", "best"],
        ["--tool", "cat"],
        ["--tool", "optimal=cat {}"],
        ["--tool", "a=cat {}", "--tool", "a=tac {}"],
        ["--figure", "parts.svg", "--no-parts"],
        ["--html", str(FOUR_WINDOWS)],
        ["--html", "-"],
    ],
)
def test_wrong_usage(flags):
    with pytest.raises(SystemExit) as stop:
        main(["compare", str(FOUR_WINDOWS), *flags])
    assert stop.value.code == 2


def test_paths_that_lead_nowhere_are_errors(tmp_path, capsys):
    for arguments in (
        [tmp_path],
        [tmp_path / "no.mlir"],
        [FOUR_WINDOWS, "--html", tmp_path / "no/page.html"],
    ):
        assert main(["compare", *map(str, arguments)]) == 1
        assert f"{arguments[-1]}:1:1: error: " in capsys.readouterr().err
