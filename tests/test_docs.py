"""Every example in the manual runs with nothing but the package, and prints what the page shows."""

import re
import runpy
from pathlib import Path

import pytest

from tests.manual import find_blocks, find_unprinted_values, run_examples

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


@pytest.mark.parametrize(
    "name", [name for name, path in PAGES.items() if find_blocks(path.read_text("utf-8"), "(?:python|bash)")]
)
def test_examples_print_what_the_page_shows(name, tmp_path):
    markdown = PAGES[name].read_text("utf-8")
    output = run_examples(markdown, tmp_path)
    assert find_unprinted_values(markdown, output) == [], output


def test_a_wrong_value_is_detected():
    markdown = "```python\nprint(1 + 1)  # 3\nprint('ab')  # a remark\n```\n```text\nab ... cd\n```\n"
    assert find_unprinted_values(markdown, "2\nab\n") == ["3", "cd"]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_headings(name):
    broken_links = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[name].read_text("utf-8")):
        path = PAGES[name].parent / (target or name)
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE) if anchor and path.is_file() else []
        anchors = ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]
        if not path.exists() or anchor not in anchors:
            broken_links.append(f"{target}#{anchor}")
    assert broken_links == []


def test_reference_matches_the_docstrings():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_reference.py"))
    assert generator["generate_reference"]() == PAGES["reference.md"].read_text("utf-8"), (
        "Run: python docs/generate_reference.py"
    )
