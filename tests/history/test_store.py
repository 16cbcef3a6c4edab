"""The databases: sharing, expiry, formats and failures."""

import random
import sqlite3
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from broker_module.errors import InputError, RainbowError
from broker_module.history import sqlite
from broker_module.history.store import StoreError, StoreUnavailable, open_store
from tests.history.helpers import ARCSEC, alert, contents, days, join, row
from tests.postgres import PASSWORD

WORKERS = 4


def in_parallel(location, work):
    """Run `work(store, number, barrier)` in workers that also race to create the tables."""
    barrier = Barrier(WORKERS, timeout=300)

    def run(number):
        try:
            barrier.wait()
            with open_store(location) as store:
                return work(store, number, barrier)
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(run, range(WORKERS)))


def test_workers_updating_the_same_objects_lose_no_point_and_never_deadlock(location):
    names = [f"lsst:{k}" for k in range(60)]
    rounds = [
        [
            [
                alert(name, turn * WORKERS + number, dec=k)
                for k, name in enumerate(names[: 5 * turn])
            ]
            for turn in range(1, 13)
        ]
        for number in range(WORKERS)
    ]
    with open_store() as alone:
        join(alone, [one for batches in rounds for alerts in batches for one in alerts])
        expected = contents(alone, names)

    def work(store, number, barrier):
        for alerts in rounds[number]:
            random.Random(number).shuffle(alerts)
            barrier.wait()
            join(store, alerts)

    in_parallel(location, work)
    with open_store(location) as store:
        assert contents(store, names) == expected


def test_new_ids_that_appear_together_at_one_position_lose_no_point(location):
    def at(place, name, day):
        return alert(f"ztf:{place}{name}", day, dec=place + 0.1 * day * ARCSEC)

    def work(store, number, barrier):
        for place in range(10):
            barrier.wait()
            join(store, [at(place, "abcd"[number], number)])

    in_parallel(location, work)
    with open_store(location) as store:
        results = join(store, [at(place, "a", 5) for place in range(10)])
    assert [days(result) for result in results] == [[0, 1, 2, 3, 5]] * 10


def test_a_history_is_there_after_reopening(location):
    for day in (1, 2):
        with open_store(location) as store:
            [result] = join(store, [alert("ztf:a", day)])
    assert days(result) == [1, 2]


def test_objects_expire_a_year_after_their_last_write_by_the_clock(store, monkeypatch):
    start = time.time()

    def wait(count):
        monkeypatch.setattr(time, "time", lambda: start + count * 86400)

    wait(0)
    join(store, [alert(f"ztf:{k}", 1, dec=k / 100) for k in range(2100)])
    wait(200)
    join(store, [alert("ztf:0", -5000, dec=0)])
    wait(365)
    assert store.expire() == 0
    wait(366)
    assert [store.expire(at_most=9), store.expire(), store.expire()] == [9, 2090, 0]
    results = join(store, [alert("ztf:0", 2, dec=0), alert("ztf:1", 2, dec=0.01)])
    assert [days(result) for result in results] == [[-5000, 1, 2], [2]]


def test_a_batch_that_fails_leaves_nothing_behind(store, monkeypatch):
    write = store.database.write

    def interrupted(*rows):
        write(*rows)
        raise KeyboardInterrupt

    monkeypatch.setattr(store.database, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        join(store, [alert("ztf:a", 1)])
    assert contents(store, ["ztf:a"]) == {}


def test_another_format_is_refused(location):
    with open_store(location) as store, store.database.transaction():
        store.database._connection.execute("UPDATE rainbow_format SET version = 2")
    with pytest.raises(StoreError, match="has format 2"):
        open_store(location)


def test_files_that_are_no_history_are_refused_and_left_alone(tmp_path):
    text, foreign = tmp_path / "notes.txt", tmp_path / "other.db"
    text.write_text("a night's notes " * 100)
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE theirs (x)")
    for path in (text, foreign):
        before = path.read_bytes()
        with pytest.raises(StoreError, match=path.name):
            open_store(path)
        assert path.read_bytes() == before
    with pytest.raises(StoreError, match="nowhere"):
        open_store(tmp_path / "nowhere" / "history.db")


def test_a_full_disk_is_no_outage_and_costs_nothing_stored(tmp_path):
    long = alert("ztf:a", 5000, [row(day) for day in range(2, 5001)])
    with open_store(tmp_path / "history.db") as store:
        join(store, [alert("ztf:a", 1)])
        store.database._connection.execute("PRAGMA max_page_count = 20")
        with pytest.raises(StoreError, match="full"):
            join(store, [long])
    with open_store(tmp_path / "history.db") as store:
        assert days(join(store, [long])[0]) == list(range(1, 5001))


def test_a_busy_file_is_an_outage(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    with open_store(tmp_path / "h.db") as first, open_store(tmp_path / "h.db") as second:
        with first.database.transaction(), pytest.raises(StoreUnavailable):
            join(second, [alert("ztf:a", 1)])
        assert days(join(second, [alert("ztf:a", 1)])[0]) == [1]


def test_a_crash_of_postgres_is_an_outage_and_the_store_reconnects(postgres, postgres_url):
    with open_store(postgres_url) as store:
        join(store, [alert("ztf:a", 1)])
        postgres.stop()
        try:
            for _ in range(2):  # the lost connection, then the refused one
                with pytest.raises(StoreUnavailable):
                    join(store, [alert("ztf:a", 2)])
        finally:
            postgres.start()
        assert days(join(store, [alert("ztf:a", 2)])[0]) == [1, 2]


def test_a_read_only_postgres_is_no_outage(postgres_url):
    open_store(postgres_url).close()
    read_only = f"{postgres_url}?options=-c%20default_transaction_read_only%3Don"
    with open_store(read_only) as store, pytest.raises(StoreError, match="read-only"):
        join(store, [alert("ztf:a", 1)])


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("postgresql://rainbow:wrong-{secret}@127.0.0.1:{port}/postgres", StoreError),
        ("postgresql://rainbow:{secret}@127.0.0.1:{port}/absent", StoreError),
        ("postgresql://rainbow@127.0.0.1:{port}/absent?password={secret}", StoreError),
        ("postgresql://rainbow:{secret}@127.0.0.1:{port}/postgres?sslmode=maybe", StoreError),
        ("postgresql://rainbow:a@{secret}@127.0.0.1:{port}/postgres", InputError),
        ("postgresql://rainbow:a/{secret}@127.0.0.1:{port}/postgres", InputError),
        ("postgresql://rainbow:a/{secret}=@127.0.0.1:{port}/postgres", InputError),
        ("postgresql://rainbow:%zz{secret}@127.0.0.1:{port}/postgres", InputError),
        ("mysql://rainbow:{secret}@127.0.0.1:{port}/postgres", InputError),
        ("host=127.0.0.1 port={port} password={secret}", InputError),
    ],
)
def test_a_password_is_in_no_error(postgres, url, kind):
    with pytest.raises(RainbowError) as raised:
        open_store(url.format(secret=PASSWORD, port=postgres.port))
    assert type(raised.value) is kind
    assert PASSWORD not in "".join(traceback.format_exception(kind, raised.value, None))
