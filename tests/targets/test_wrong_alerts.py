"""One wrong alert, from the survey's message through the history to the list."""

import pytest

from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from broker_module.targets.planning import plan
from tests.alerts.samples import JD, MJD, decode, detection, ztf

DECS = {"ZTF25aaaaaaa": 2.0, "ZTF25bbbbbbb": 12.0}


def listed(wrong=None, **spoiled):
    """The list after twelve alerts of each source, of which the second's `wrong` one is spoiled."""
    messages = []
    for day in range(12):
        for number, (name, dec) in enumerate(DECS.items()):
            rows = [detection(k + number / 10, 19.5 - k / 8, fid=1 + k % 2) for k in range(day + 1)]
            fields = {"dec": dec, **(spoiled if (number, day) == (1, wrong) else {})}
            messages.append(ztf(rows[-1], rows[:-1], name=name, **fields))
    with open_store() as history:
        packets = Pipeline(history).process(decode(*messages))
    return {row["object_id"]: row for row in plan(packets, filter="all").to_pylist()}


@pytest.mark.parametrize("wrong", [0, 1, 6, 10, 11])
@pytest.mark.parametrize("spoiled", [{"dec": 2.0}, {"jd": JD + 370}, {"jd": JD + 9000}])
def test_both_sources_stay_listed_where_they_are(wrong, spoiled):
    rows = listed(wrong, **spoiled)
    assert {name: row["dec"] for name, row in rows.items()} == DECS
    assert [rows[name]["matched_ids"] for name in DECS] == [[f"ztf:{name}"] for name in DECS]
    last_days = [rows[name]["mjd"] - MJD for name in DECS]
    assert last_days == pytest.approx([11, 10.1 if wrong == 11 else 11.1], abs=0.01)
