import sqlite3
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker_module.targets.planning import plan
from broker_module.web import store as stores
from broker_module.web.board import Board, PageOptions
from broker_module.web.database import StoreError
from broker_module.web.queries import ListQuery
from broker_module.web.store import Store, StoreOptions
from tests.targets.packets import JULY_4, LONG_ID, made, odds, packet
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
    assert store.database.value("SELECT count(*) FROM sources") == 2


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
    assert client.get("/api/status").json()["n_private"] == 2
    store, client = opened(private=True)
    store.add(packets)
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


@pytest.mark.slow
@given(
    st.lists(st.sets(st.sampled_from("abcdef"), min_size=1, max_size=2), min_size=1, max_size=9),
    st.randoms(),
)
def test_in_any_order_the_page_lists_what_plan_does(tmp_path_factory, id_sets, random):
    packets = [
        packet(
            f"ztf:{min(ids)}",
            -k / 10,
            k,
            JULY_4,
            matched_ids=[f"ztf:{i}" for i in sorted(ids)],
            **odds(ia=k / 10),
        )
        for k, ids in enumerate(id_sets)
    ]
    request = {"filter": "all", "site": "palomar", "sort": "ia"}
    expected = plan(made(*packets), **request)["mjd"].to_pylist()
    random.shuffle(packets)
    options = StoreOptions(tmp_path_factory.mktemp("store") / "page.sqlite")
    with closing(Store(options)) as store, closing(Board(options, PageOptions())) as board:
        for start in range(0, len(packets), 2):
            store.add(made(*packets[start : start + 2]))
            board.catch_up()
        assert [row["mjd"] for row in board.targets(ListQuery(**request))["targets"]] == expected
