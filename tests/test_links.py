"""Each link of the README, the changelog and the manual leads to a file, and to a heading of it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
FENCE = re.compile(r"^ *```.*?^ *```$", re.S | re.M)


def prose(page):
    return FENCE.sub("", page.read_text())


def links(page):
    """The file and the anchor of each link that stays within the project."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub spells them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name
)
def test_each_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL) <= {file for file, _ in links(ROOT / "README.md")}


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What's `moved`\n```sh\n# comment\n```\n"
        "[a](#whats-moved) [b](page.md#comment) [c](gone.md) [d](https://example.org)\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.md#"]
