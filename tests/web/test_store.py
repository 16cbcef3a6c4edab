import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from astropy.io import fits

from broker_module.targets import dates
from broker_module.web import store as stores
from broker_module.web.database import StoreError
from broker_module.web.reader import PageOptions
from broker_module.web.store import Store, StoreOptions
from tests import releases
from tests.targets.packets import LONG_ID, TODAY, made, odds, packet, written
from tests.web.servers import listed


def peaks(client, name):
    forecasts = client.get("/api/source", params={"id": name}).json()["forecasts"]
    return [round(each["peak_mjd"] - each["mjd"]) for each in forecasts]


def test_the_latest_packet_and_past_forecasts_survive_a_restart(opened):
    store, _ = opened()
    store.add(made(packet("ztf:a", 1, 3, mag=18.0, alert_id=2)))
    for _ in range(2):  # an earlier alert comes late, and then again
        store.add(made(packet("ztf:a", 3, 6, mag=19.0, alert_id=1)))
    again, client = opened()
    assert again.group == store.group
    assert listed(client, "mag") == [18.0]
    assert peaks(client, "a") == [9, 4]


def test_ids_that_are_joined_later_become_one_source(opened):
    store, client = opened()
    store.add(made(packet("ztf:a", 3, 2), packet(LONG_ID, 2, 2)))
    assert len(listed(client)) == 2
    store.add(made(packet(LONG_ID, 1, 2, matched_ids=[LONG_ID, "ztf:a"], alert_id=7)))
    assert listed(client, "id") == listed(client, "id", id="ztf:a") == [LONG_ID]
    assert peaks(client, "ztf:a") == [5, 4, 3]


def test_what_is_stale_is_forgotten_and_its_room_used_again(opened, monkeypatch):
    store, client = opened(keep_days=2)
    store.add(made(packet("ztf:gone", 1, 3), packet("ztf:kept", 1, 3)))
    assert (store.forget_stale(), len(listed(client))) == (0, 2)
    later = time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    store.add(made(packet("ztf:kept", 0, 3)))
    assert (store.forget_stale(), listed(client)) == (1, ["kept"])
    assert client.get("/api/source?id=gone").status_code == 404
    store.add(made(packet("ztf:new", 0, 1)))
    assert listed(client) == ["new", "kept"]
    assert peaks(client, "new") == [1]
    assert store.database.value("SELECT count(*) FROM objects") == 2


def test_past_forecasts_are_bounded(opened, monkeypatch):
    monkeypatch.setattr(stores, "MAX_FORECASTS", 3)
    store, client = opened()
    for ago in range(6, 0, -1):
        store.add(made(packet("ztf:a", ago, 0)))
    assert peaks(client, "a") == [3, 2, 1]


def test_private_packets_are_shown_only_when_the_operator_asks(opened):
    packets = made(
        packet("ztf:a", 2, 3, mag=19.0),
        packet("ztf:a", 1, 3, mag=18.0, public=False),
        packet("ztf:b", 1, 4, public=False),
    )
    store, client = opened()
    store.add(packets)
    assert listed(client, "mag") == [19.0]
    assert peaks(client, "a") == [5]
    assert client.get("/api/photometry?id=b").status_code == 404
    assert client.get("/api/status").json()["n_private"] == 0
    store, client = opened(private=True)
    store.add(packets)
    assert listed(client, "public") == [False, False]
    assert client.get("/api/status").json()["n_private"] == 2
    assert listed(client, "mag") == [18.0, None]
    with pytest.raises(StoreError, match="--private"):
        opened()


def test_a_new_or_changed_filter_is_applied_to_what_is_stored(opened, tmp_path):
    opened()[0].add(made(packet("ztf:a", 1, 3, mag=17.0), packet("ztf:b", 1, 4, mag=20.0)))
    spec = f"{tmp_path}/mine.py:bright"
    (tmp_path / "mine.py").write_text("def bright(packet): return packet['mag'] < 18")
    assert listed(opened(filters=[spec])[1], filter=spec) == ["a"]
    before = stores._fingerprint(spec)
    (tmp_path / "mine.py").write_text("def bright(packet): return packet['mag'] < 21")
    assert stores._fingerprint(spec) != before


def test_another_file_is_left_alone(tmp_path):
    (tmp_path / "text").write_text("not a database, but long enough to be mistaken for one")
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE theirs (x)")
    for name, cause in (("text", "not a database"), ("other", "another database")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=cause):
            Store(StoreOptions(tmp_path / name))
        assert (tmp_path / name).read_bytes() == before


def test_a_private_packet_changes_no_answer_of_a_public_page(opened, monkeypatch):
    store, client = opened(PageOptions(topic="rainbow"))
    store.add(made(packet("ztf:a", 2, 3)))
    clock = time.time() + 100
    monkeypatch.setattr(time, "time", lambda: clock)
    monkeypatch.setattr(dates, "now", lambda: TODAY)

    def answers():
        paths = ("status", "targets?filter=all", "source?id=a", "export", "photometry?id=a")
        return [client.get(f"/api/{path}").raise_for_status().text for path in paths]

    before = answers()
    store.add(made(packet("ztf:a", 1, 3, public=False, known_class="SN Ia", redshift=0.1)))
    assert answers() == before


def test_a_public_page_stops_answering_if_its_store_gets_private_packets(opened, tmp_path):
    store, client = opened()
    with closing(Store(StoreOptions(tmp_path / "page.sqlite", private=True))) as other:
        other.add(made(packet("ztf:secret", 1, 3, public=False)))
    answer = client.get("/api/targets?filter=all")
    assert (answer.status_code, "secret" in answer.text) == (503, False)
    with pytest.raises(StoreError, match="over"):
        store.add(made(packet("ztf:a", 1, 3)))


def test_forgetting_a_joined_source_leaves_nothing_of_it(opened, monkeypatch):
    store, client = opened(keep_days=2)
    store.add(made(packet("ztf:a", 2, 3), packet(LONG_ID, 1, 3, matched_ids=[LONG_ID, "ztf:a"])))
    later = time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert (store.forget_stale(), listed(client)) == (2, [])
    for table in ("matches", "packets", "superseded", "forecasts"):
        assert store.database.value(f"SELECT count(*) FROM {table}") == 0


def test_a_match_that_has_sent_no_packet_finds_its_source(opened):
    store, client = opened()
    store.add(made(packet(LONG_ID, 1, 3, matched_ids=[LONG_ID, "ztf:ZTF21abc"])))
    assert listed(client, "id", id="ZTF21abc") == listed(client, "id", search="21ab") == [LONG_ID]


def test_past_nights_are_kept_within_a_bound_and_the_page_says_how_far(opened, monkeypatch):
    store, client = opened(PageOptions(topic="rainbow"))
    for ago in (9, 5, 7, 0, 3, 0):
        store.add(made(packet("ztf:a", ago, 3, mag=10.0 + ago)))
    assert store.database.value("SELECT count(*) FROM packets") == 5

    def night(ago):
        return {"night": dates.date_of(TODAY - ago - 0.5).isoformat(), "filter": "all"}

    assert [listed(client, "mag", **night(ago)) for ago in (8, 4)] == [[19.0], [15.0]]
    assert client.get("/api/status").json()["earliest_mjd"] == TODAY - 9

    monkeypatch.setattr(stores, "MAX_SUPERSEDED", 2)
    assert store.forget_superseded() == 2
    assert client.get("/api/status").json()["earliest_mjd"] == TODAY - 5
    assert listed(client, "mag", **night(4)) == [15.0]
    assert "can look back only to" in client.get("/api/targets", params=night(8)).json()["detail"]


WRITE_FORMAT_1 = """
import sys
from pathlib import Path
from broker_module.packets.files import read_packets
from broker_module.web.cutouts import Cutouts
from broker_module.web.store import Store, StoreOptions

store = Store(StoreOptions(Path("page.sqlite")))
for packets in read_packets(Path("packets.jsonl")):
    store.add(packets, {3: Cutouts(Path("image.fits").read_bytes(), None, None)})
print(store.group)
store.close()
"""


@pytest.mark.slow
def test_a_store_of_the_second_release_opens_whole(opened, tmp_path):
    both = {"matched_ids": [LONG_ID, "ztf:a"], **odds(ia=0.7, ii=0.3)}
    written(
        tmp_path / "packets.jsonl",
        packet("ztf:b", 1, 5, ra=10.0, known_class="SN II", redshift=0.02),
        packet("ztf:a", 3, 2, mag=19.0),
        packet(LONG_ID, 2, 2, mag=18.5, **both),
        packet(LONG_ID, 1, 2, mag=18.0, **both),
        packet("ztf:private", 1, 2, public=False),
    )
    fits.writeto(tmp_path / "image.fits", np.arange(9.0).reshape(3, 3))
    done = releases.python("0.2.0", "-c", WRITE_FORMAT_1, cwd=tmp_path, capture_output=True)

    for _ in ("upgrade", "open again"):
        store, client = opened()
        assert store.group == done.stdout.decode().strip()
        assert listed(client, "matched_ids") == [[LONG_ID, "ztf:a"], ["ztf:b"]]
        assert listed(client, "known_class") == [None, "SN II"]
        assert peaks(client, "ztf:a") == [5, 4, 3]
        source = client.get("/api/source?id=a").json()
        assert (source["target"]["mag"], source["forecasts"][-1]["p_ia"]) == (18.0, 0.7)
        assert np.shape(source["cutouts"]["science"]) == (3, 3)
        assert client.get("/api/status").json()["n_private"] == 0
    store.add(made(packet("ztf:b", 0, 5, ra=10.0), packet("ztf:a", 0, 2, **both)))
    assert listed(client, "known_class") == [None, "SN II"]
    assert peaks(client, "a") == [5, 4, 3, 2]
