import base64
import csv
import html
import io
import json
import re
import shutil
import subprocess
from dataclasses import fields, replace
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

import insitu
from insitu._compare.comparison import Comparison
from insitu._compare.details import Detail
from insitu._compare.page.drawing import labelled_bars
from insitu._compare.page.excerpts import marked_lines
from insitu._compare.rows import Row
from insitu.cli import main
from insitu.rules.cost import Cost
from support import PROGRAMS

NAME = "=<script>alert('x')<\\script> \"$^$\" {{7}}"
SOURCE = (
    (PROGRAMS / "cases/greedy_no_single_order_wins.mlir")
    .read_text()
    .replace("@entry", '@"=</title><script>f(\'$^$\\22)</script>"')
    .replace(
        "%a[%i] : tensor<64xi32>", '%a[%i] : tensor<64xi32> loc("=\\22><script>g()</script>":3:4)'
    )
)

# The page itself allows no script, so a second one looks at it through a frame.
PROBE = """<iframe src="page.html" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const shown = selector => all(selector).filter(e => e.checkVisibility()).map(e => e.textContent);
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.querySelector("h1").textContent,
    text: page.body.textContent,
    scripts: all("script").length,
    widths: all("img").map(image => image.naturalWidth),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    dangling: all("a[href^='#']").filter(a => !page.getElementById(a.hash.slice(1))).length,
    tabs: Object.fromEntries(all("label").map(label => {
      label.click();
      return [label.textContent, [shown(".copied"), shown(".copy"), shown(".mistake"), shown(".audited")]];
    })),
  });
};</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    (program := folder / f"{NAME}.mlir").write_text(SOURCE)
    flags = ["--strategies", "bottom-up,one-shot", "--html", str(folder / "page.html")]
    assert main(["compare", str(program), *flags, "--figures", str(folder / "figures")]) == 0
    return folder / "page.html"


def figure_texts(text):
    images = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]*)"', text)
    roots = [ElementTree.fromstring(base64.b64decode(html.unescape(image))) for image in images]
    assert not any(node.tag.endswith("script") for root in roots for node in root.iter())
    return [[node.text for node in root.iter("{http://www.w3.org/2000/svg}text")] for root in roots]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_works_in_a_browser(page):
    (probe := page.with_name("probe.html")).write_text(PROBE)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={page.parent / 'profile'}"]
    dom = subprocess.check_output(
        ["chromium", *flags, "--dump-dom", probe.as_uri()], text=True, timeout=300
    )
    seen = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.S)[1]))

    assert seen["title"].endswith(f"{NAME}.mlir")
    assert "=</title><script>f('$^$\")</script>" in seen["text"]
    assert '="><script>g()</script>:3:4' in seen["text"]
    assert (seen["scripts"], seen["overflows"], seen["dangling"]) == (0, False, 0)
    assert len(seen["widths"]) == 6 and all(seen["widths"])
    counts = {name: [len(each) for each in tab] for name, tab in seen["tabs"].items()}
    assert counts == {"optimal": [2, 2, 0, 0], "bottom-up": [5, 5, 1, 0], "one-shot": [5, 0, 0, 5]}
    lines, notes, *_ = seen["tabs"]["optimal"]
    assert "%ua = tensor.insert" in lines[1]
    assert "Copy of %a, 256 bytes" in notes[1] and "read_after_write" in notes[1]


def test_the_page_needs_nothing_else_and_names_stay_text(page):
    text = page.read_text()
    assert "<script" not in text
    assert all(
        address.startswith(("data:", "#"))
        for address in re.findall(r'(?:src|href)="([^"]*)"', text)
    )
    parts, bars, live, *lifetimes = figure_texts(text)
    assert {"optimal-in-place", "1.95 kB", "544 B"} <= set(parts)
    assert {"optimal", "one-shot", "272 B", "976 B"} <= set(bars)
    assert all(any("<script>" in words for words in figure) for figure in (live, *lifetimes))


def test_live_memory_stands_on_the_ops_of_the_source_and_reaches_each_rows_peak():
    path = PROGRAMS / "models/resnet18_tiny.mlir"
    found = insitu.compare(
        path, insitu.Options(dealloc=True), strategies=["one-shot"], details=True, check=False
    )
    lines, axes = path.read_text().splitlines(), set()
    for row in found.rows:
        steps = found._details[row.strategy].steps["main"]
        # Both hold the padded image and the first convolution's result.
        convolution = next(step for step in steps if "linalg.conv" in lines[step.line - 1])
        assert convolution.live == max(step.live for step in steps) == row.cost.peak
        axes.add(tuple(step.line for step in steps))
    assert len(axes) == 1


def test_a_long_source_is_cut_to_its_marks():
    explanation = insitu.explain(insitu.parse("// above\n" * 100 + SOURCE + "// below\n" * 100))
    lines = marked_lines(explanation, most=1)
    assert len(lines) < 20 and lines[0].skipped > 100
    assert sum(line.skipped + 1 for line in lines) == lines[-1].number
    assert [line.text.split()[0] for line in lines if line.copies] == ["%ua"]


def rows_of(program, optimum, other):
    best = Row(
        program=program,
        strategy="optimal",
        status="optimal",
        cost=Cost(copied=optimum),
        optimum=optimum,
        ratio=1,
    )
    ratio = other / optimum if optimum else float("inf")
    return [best, replace(best, strategy=f"_{NAME[:24]}", cost=Cost(copied=other), ratio=ratio)]


def test_a_folder_shows_the_distribution_of_gaps():
    failed = Row(program="bad", strategy="optimal", status="failed", message=NAME)
    rows = [*rows_of(NAME, 1, 10**12), *rows_of("b", 0, 4), *rows_of("c\x00", 8, 8), failed]
    text = Comparison(("copied",), tuple(rows)).to_html()
    (figure,) = figure_texts(text)
    assert "2 of 3" in figure and figure.count(f"_{NAME[:24]}") == 2
    assert "<script" not in text and "\x00" not in text
    assert html.unescape(text).count(NAME) == 4  # its two rows, its miss, and the failure


def test_a_page_says_what_is_missing():
    rows = tuple(rows_of("a", 1, 2))
    text = Comparison(
        ("copied",), rows, {"optimal": Detail(strategy="optimal", trouble="no answer in 3 s")}
    ).to_html()
    assert "could not be explained: no answer in 3 s" in text
    assert len(figure_texts(text)) == 1


def test_a_contender_that_fails_stays_in_the_denominator():
    best, tie = rows_of("a", 8, 8)
    failed = replace(tie, program="b", status="failed", cost=None, optimum=None, ratio=None)
    wrong = replace(tie, program="c", verdict="wrong", optimum=None, ratio=None)
    unsolved = [replace(failed, program="d", strategy=name) for name in ("optimal", tie.strategy)]
    rows = [*(replace(best, program=name) for name in "abc"), tie, failed, wrong, *unsolved]
    found = Comparison(("copied",), (*rows, replace(failed, strategy="never")))
    assert {"2 of 3", "1 of 1", "failed or wrong"} <= set(figure_texts(found.to_html())[0])
    assert found.gaps[0].overall_mean_waste == pytest.approx(2 / 3)
    assert found.gaps[0].overall_median_ratio == float("inf")


def test_an_outlier_does_not_flatten_the_other_bars():
    axes = Figure().subplots()
    labelled_bars(axes, [0, 100, 200, 1e9], list("abcd"), ["red"] * 4, room=0.2)
    none, small, large, outlier = (bar.get_width() / axes.get_xlim()[1] for bar in axes.patches)
    assert none == 0 and 0.3 < small == large / 2 and large < outlier < 1
    assert len(axes.lines) == 2  # the break


def test_each_figure_of_the_page_is_a_file_with_a_plain_name(page):
    files = sorted(page.with_name("figures").iterdir())
    images = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]*)"', page.read_text())
    assert sorted(file.read_bytes() for file in files) == sorted(map(base64.b64decode, images))
    assert all(re.fullmatch(r"[\w-]+\.svg", file.name) for file in files)


def test_every_form_records_the_version_and_all_the_options():
    options = insitu.Options(assume_trips=77, time_limit=float("inf"))
    found = insitu.compare(insitu.parse(SOURCE), options, strategies=[], check=False)
    stored = Comparison.from_json(found.to_json())
    assert stored == found and stored.insitu_version == insitu.__version__
    assert set(stored.options) == {each.name for each in fields(options)}
    assert insitu.Options(**stored.options).assume_trips == 77 and stored.request["check"] is False
    (row,) = csv.DictReader(io.StringIO(stored.to_csv()))
    assert row["insitu_version"] == insitu.__version__
    assert json.loads(row["options"])["assume_trips"] == 77
    text = stored.to_html()
    assert f"insitu {insitu.__version__}" in text and re.search("assume_trips</td>.*>77<", text)
