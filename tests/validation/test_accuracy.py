"""The command that writes docs/accuracy.md."""

import re

import numpy as np
import pytest

from broker_module.training.datasets import load
from validation import forecast, forecast_cases, forecast_tables
from validation.markdown import publish

EACH_CLASS = 5


def test_a_table_replaces_only_what_lies_between_its_marks(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- a -->\nold\n<!-- end -->\nProse\n<!-- b -->\nold\n<!-- end -->\n")
    publish(page, {"b": "new"})
    assert page.read_text() == (
        "<!-- a -->\nold\n<!-- end -->\nProse\n<!-- b -->\nnew\n<!-- end -->\n"
    )


def few(data, name):
    sample = load(data, name)
    kinds = np.char.add(sample.objects["group"], sample.objects["split"])
    firsts = [np.flatnonzero(kinds == kind)[:EACH_CLASS] for kind in np.unique(kinds)]
    return sample.select(np.sort(np.concatenate(firsts)))


@pytest.mark.slow
def test_one_command_writes_the_figure_and_the_tables_that_name_no_other(
    data, tmp_path, monkeypatch
):
    marked = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)
    page = tmp_path / "accuracy.md"
    emptied = marked.sub(r"<!-- \1 -->\n<!-- end -->", forecast_tables.PAGE.read_text("utf-8"))
    page.write_text(emptied, "utf-8")
    (tmp_path / "images").mkdir()
    monkeypatch.setattr(forecast_tables, "PAGE", page)
    monkeypatch.setattr(forecast, "DOCS", tmp_path)
    monkeypatch.setattr(forecast_cases, "load", few)

    forecast.main([str(data)], standalone_mode=False)

    texts = dict(marked.findall(page.read_text("utf-8")))
    assert {name for name, text in texts.items() if not text} == {"salt", "folds", "years"}
    assert re.search(r"ZTF's supernovae\*\* (\| 0\.\d+ ± 0\.\d+ ){4}\| \d\d%", texts["magnitudes"])
    assert (tmp_path / "images" / "forecast.png").is_file()
