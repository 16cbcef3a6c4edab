"""The API, its exports and `rb.plan` give the same rows, whatever is asked for."""

import random

import pytest

from broker_module.packets.files import read_packets
from broker_module.targets import dates
from broker_module.targets.exports import FORMATS
from broker_module.targets.planning import plan
from tests.targets.packets import JULY_4, made
from tests.web.chance import DAYS, random_choices, random_sky


def compare(client, packets, choices):
    """Returns the number of rows."""
    expected = plan(packets, **choices).to_pylist()
    rows = client.get("/api/targets", params=choices).raise_for_status().json()["targets"]
    assert [row["id"] for row in rows] == [row["id"] for row in expected], choices
    for row, same in zip(rows, expected):
        assert {name: row[name] for name in same} == {**same, "alert_id": str(same["alert_id"])}
    exported = client.get("/api/export", params={**choices, "format": "starlist"})
    assert exported.text == FORMATS["starlist"](expected)
    return len(rows)


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    now = dates.now()
    monkeypatch.setattr(dates, "now", lambda: now)


@pytest.mark.parametrize("seed", range(4))
def test_on_a_random_sky_as_it_arrives(opened, seed):
    rng = random.Random(seed)
    packets = made(*random_sky(rng))
    store, client = opened()
    counts = []
    # The same nights are asked for again, once more packets from before and after them have come.
    asked = [random_choices(rng, JULY_4 - rng.uniform(0, DAYS)) for _ in range(12)]
    half = len(packets) // 2
    for start, stop, order in ((0, half, asked), (half, len(packets), asked[::-1])):
        store.add(packets[start:stop])
        counts += [compare(client, packets[:stop], choices) for choices in order]
    assert sum(count > 1 for count in counts) >= len(counts) / 2


def test_on_real_packets(opened, real_packets):
    rng = random.Random(0)
    batches = list(read_packets(real_packets))
    store, client = opened()
    for batch in batches:
        store.add(batch)
    times = [mjd for batch in batches for mjd in batch["mjd"].to_pylist()]
    counts = [compare(client, batches, random_choices(rng, rng.choice(times))) for _ in range(20)]
    assert sum(map(bool, counts)) >= 3

    night = {"site": "lick", "night": "2021-07-05"}
    assert compare(client, batches, {**night, "filter": "all"}) == 1
    source = client.get("/api/source", params={**night, "id": "ZTF21abiuvdk"}).json()
    assert source["target"]["mag"] == pytest.approx(13.8, abs=0.05)
    assert source["later_mjd"] > source["night_mjd"] + 50

    busiest = client.get("/api/status?site=lick").json()["busiest_nights"]
    assert len(busiest) > 1
    for evening in busiest:
        assert compare(client, batches, {"site": "lick", "night": evening}) > 0
