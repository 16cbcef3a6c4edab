"""An object is forgotten only when the clock and the stream agree that it is old."""

import logging
import time

import pytest

from broker_module.history.expiry import today
from broker_module.history.store import open_store
from tests.history.helpers import DAY_ZERO, alert, contents, days, join, series

NAMES = [f"ztf:{k}" for k in range(2100)]


@pytest.fixture
def set_clock(monkeypatch):
    start = time.time()
    monkeypatch.setattr(time, "time", lambda: start)
    return lambda day: monkeypatch.setattr(time, "time", lambda: start + day * 86400)


def stream(store, day):
    join(store, [alert(f"lsst:{k}", day, dec=-k - 1) for k in range(60)] * 2)


def test_old_objects_go_whole_and_are_logged(store, set_clock, caplog):
    caplog.set_level(logging.INFO)
    join(store, [alert(name, 1, dec=k / 100) for k, name in enumerate(NAMES)])
    join(store, [alert("ztf:1", 1, series(range(-500, 0)), dec=50)])
    set_clock(200)
    join(store, [alert("ztf:0", -5000, dec=0)])
    for day, counts in ((365, [0, 0, 0]), (366, [9, 2090, 0])):
        set_clock(day)
        stream(store, 1 + day)
        assert [store.expire(at_most=9), store.expire(), store.expire()] == counts
    assert "expiry forgot 9 objects with no alert since 2023-02-27: ztf:" in caplog.text
    with store.database.transaction():
        for table in ("journals", "parts", "places"):
            left = store.database.execute(f"SELECT name FROM rainbow_{table} WHERE name > 'z'")
            assert set(left) <= {("ztf:0",)}
    results = join(store, [alert("ztf:0", 2, dec=0), alert("ztf:1", 2, dec=0.01)])
    assert [days(result) for result in results] == [[-5000, 1, 2], [2]]


@pytest.mark.parametrize(
    ("writers_clock", "clock", "stream_day"),
    [(0, 800, 2), (0, 0, 800), (-800, 0, 2)],
    ids=["a fast clock", "an archive and the live stream", "a slow clock"],
)
def test_one_witness_is_not_enough(location, set_clock, writers_clock, clock, stream_day):
    set_clock(writers_clock)
    with open_store(location) as store:
        join(store, [alert("ztf:a", 1)])
    set_clock(clock)
    with open_store(location) as store:
        assert store.expire() == 0
        stream(store, stream_day)
        assert store.expire() == 0
        assert contents(store, ["ztf:a"])


def test_one_misdated_alert_does_not_second_a_fast_clock(location, set_clock):
    with open_store(location) as store:
        join(store, [alert("ztf:a", 1)])
    set_clock(800)
    with open_store(location) as store:
        for day in (31_000, 2):
            join(store, [alert("lsst:1", day)])
            assert store.expire() == 0


def test_an_alert_dated_ahead_does_not_keep_its_object(store, set_clock):
    tonight = today() - DAY_ZERO
    join(store, [alert("ztf:a", tonight - 1), alert("ztf:a", tonight + 365)])
    set_clock(367)
    stream(store, tonight + 367)
    assert store.expire() == 1


def test_the_log_does_not_name_a_private_object(store, set_clock, caplog):
    caplog.set_level(logging.DEBUG, "broker_module")
    join(store, [alert("ztf:known", 1), alert("ztf:secret", 1, programme=2, dec=5)])
    set_clock(400)
    stream(store, 400)
    assert store.expire() == 2
    assert "ztf:known" in caplog.text
    assert "secret" not in caplog.text
