import json
from xml.etree import ElementTree

import pytest

from benchmark.report import ReportError, merge
from benchmark.results import Section

PAGE = """Before
<!-- table ceilings -->
<!-- end -->
<!-- table peers -->
<!-- end -->
<!-- table decode -->
outdated
<!-- end -->
<!-- table other -->
untouched
<!-- end -->
"""


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "benchmarks.md"
    path.write_text(PAGE)
    return path


@pytest.fixture
def section(tmp_path, monkeypatch):
    def start(name, run="new"):
        monkeypatch.setenv("TF_RESULTS", str(tmp_path / run))
        return Section(name, tmp_path, "cpu")

    return start


def test_sections_of_different_runs_share_a_table_and_a_newer_run_wins(page, section, tmp_path):
    section("super", "first").cell("decode", "rate", "Super", "2")
    section("bolt", "first").cell("decode", "rate", "Bolt", "1")
    merge(tmp_path / "first", page)
    bolt = section("bolt", "second")
    bolt.cell("decode", "rate", "Bolt", "3")
    bolt.cell("decode", "only", "Bolt", "4")
    assert merge(tmp_path / "second", page) == ["bolt"]
    text = page.read_text()
    assert "-->\n| | Bolt | Super |\n|---|---:|---:|\n| rate | 3 | 2 |\n| only | 4 |  |\n\n<!-- end -->" in text
    assert "outdated" not in text
    assert "untouched" in text
    assert merge(tmp_path / "nothing", page) == []
    assert page.read_text() == text


def test_a_rate_and_a_time_both_give_a_speed(page, section, tmp_path):
    both = section("both")
    both.compare("A rate", 3000, 1000, "tokens/s", "R&D")
    both.compare("A time", 8, 4, "ms", "PyTorch")
    merge(tmp_path / "new", page)
    assert "| A rate, tokens/s | 3,000 | 1,000 | 3.00x | R&D |" in page.read_text()
    assert "| A time, ms | 8.00 | 4.00 | 0.50x | PyTorch |" in page.read_text()
    chart = ElementTree.parse(tmp_path / "benchmarks/chart.svg")
    assert {"A rate: R&D", "3.00x", "0.50x"} <= {element.text for element in chart.iter()}


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "no section's results"), (json.dumps({"version": 9}), "version 9"), (None, "<!-- table homeless -->")],
)
def test_bad_results_are_named_and_change_nothing(page, section, tmp_path, content, cause):
    section("odd").cell("homeless", "row", "column", "1")
    if content:
        (tmp_path / "new/odd.json").write_text(content)
    with pytest.raises(ReportError, match=cause):
        merge(tmp_path / "new", page)
    assert page.read_text() == PAGE
    assert not (tmp_path / "benchmarks").exists()
