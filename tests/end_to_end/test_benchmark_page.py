"""Benchmarks write their tables into the manual."""

import pytest

from benchmarks.common import write_table

PAGE = """## Text and more

| old |

## No table

## Text

Before.

| old |
|---|
| 1 |

After.
"""


@pytest.fixture
def page(tmp_path):
    (tmp_path / "page.md").write_text(PAGE)
    return tmp_path / "page.md"


def test_only_the_table_under_the_heading_changes(page):
    write_table("Text", [{"new": 2}], page)

    assert page.read_text() == PAGE.replace("| old |\n|---|\n| 1 |", "| new |\n|---|\n| 2 |")


@pytest.mark.parametrize("heading", ["No table", "No such heading"])
def test_another_heading_s_table_is_never_taken(page, heading):
    with pytest.raises(LookupError, match=heading):
        write_table(heading, [{"new": 2}], page)

    assert page.read_text() == PAGE
