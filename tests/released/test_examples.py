"""Programs that follow the manual of release 0.1.0 still run."""

import re
from pathlib import Path

import pytest

from tests.manual import run_examples

MANUAL = Path(__file__).with_name("examples-0.1.0.md").read_text("utf-8")
PAGES = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", MANUAL, re.DOTALL | re.MULTILINE))
PAGES_WITHOUT_DATA_FILES = {"README", "api", "architecture", "cluster", "gpu", "hierarchies", "relations"}


@pytest.mark.parametrize("name", PAGES)
def test_examples_run_unchanged(name, request, tmp_path):
    if name not in PAGES_WITHOUT_DATA_FILES:
        for path in request.getfixturevalue("data_dir").iterdir():
            (tmp_path / path.name).symlink_to(path)
    assert run_examples(PAGES[name], tmp_path).strip()
