"""The tutorial's commands as written, on the real alerts, and what it says of their output."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from broker_module.cli import main
from tests.pages import run_examples
from tests.web.servers import listed, running

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(data)  # in place of fetching it
    lines = re.findall(r"^rainbow-broker (?!data)(.*)", PAGE.read_text(), re.MULTILINE)
    enrich, targets, serve, starlist = map(shlex.split, lines)
    for command in (enrich, starlist, targets):
        done = CliRunner().invoke(main, command)
        assert done.exit_code == 0, done.output
    assert "1 target passed" in done.output
    assert "night of 2021-07-01" in " ".join(done.output.split())
    assert Path("starlist.txt").read_text().startswith("ZTF21abiuvdk    00 03 15.4")

    with running(*serve) as client:
        assert listed(client, filter=["rising:100", "young"]) == ["ZTF21abiuvdk"]
        source = client.get("/api/source?id=ZTF21abiuvdk&site=lick").json()
    row = source["target"]
    assert (source["evening"], row["likeliest_class"], round(row["age"])) == ("2021-07-05", "ia", 5)
    assert row["night_mag"] < row["mag"] == pytest.approx(13.8, abs=0.05)
    assert 3 < row["days_to_peak"] < 12
    assert row["peak_mag"] == pytest.approx(12.4, abs=0.4)  # as it came to be
    assert row["hours"] == pytest.approx(2, abs=0.3)
    assert run_examples("targets.md")["table"]["object_id"].to_pylist() == ["ZTF21abiuvdk"]
