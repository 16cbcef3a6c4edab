"""The databases: sharing, damage, formats and failures."""

import random
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from broker_module.errors import InputError, RainbowError
from broker_module.history import journal, sqlite
from broker_module.history.store import StoreError, StoreUnavailable, open_store
from tests.history.helpers import ARCSEC, alert, contents, days, join, series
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


def test_notes_are_shared_and_found_by_a_literal_prefix(location):
    with open_store(location) as one, open_store(location) as other:
        one.write_notes({"a_%/1": "old", "a_%/2": "?", "ab/1": "x"})
        other.write_notes({"a_%/1": "new"})
        assert one.read_notes("a_%") == {"a_%/1": "new", "a_%/2": "?"}


def test_a_batch_that_fails_leaves_nothing_behind(store, monkeypatch):
    write = journal.write

    def interrupted(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(journal, "write", interrupted)
    with pytest.raises(KeyboardInterrupt):
        join(store, [alert("ztf:a", 1)])
    assert contents(store, ["ztf:a"]) == {}


def test_another_format_is_refused(location):
    with open_store(location) as store, store.database.transaction():
        store.database.execute("UPDATE rainbow_format SET version = 3")
    with pytest.raises(StoreError, match="has format 3"):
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
    long = alert("ztf:a", 5000, series(range(2, 5001)))
    with open_store(tmp_path / "history.db") as store:
        join(store, [alert("ztf:a", 1)])
        store.database.execute("PRAGMA max_page_count = 20")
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


def test_a_read_only_postgres_is_an_outage_that_ends_with_the_failover(postgres, postgres_url):
    import psycopg

    def set_read_only(value):
        name = postgres_url.rpartition("/")[2]
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")

    open_store(postgres_url).close()
    set_read_only("on")
    with open_store(postgres_url) as store:
        with pytest.raises(StoreUnavailable, match="read-only"):
            join(store, [alert("ztf:a", 1)])
        set_read_only("off")
        assert days(join(store, [alert("ztf:a", 1)])[0]) == [1]


def test_sqlite_is_checkpointed_only_while_nobody_can_write(tmp_path, monkeypatch):
    path, refusals = tmp_path / "h.db", []
    monkeypatch.setattr(sqlite, "WAL_BYTES", 200_000)
    with open_store(path) as store, closing(sqlite3.connect(path, timeout=0)) as rival:
        assert store.database.execute("PRAGMA wal_autocheckpoint") == [(0,)]
        execute = store.database.execute

        def watched(statement, *parameters):
            if "wal_checkpoint" in statement:
                with pytest.raises(sqlite3.OperationalError, match="locked") as refusal:
                    rival.execute("BEGIN IMMEDIATE")
                refusals.append(refusal)
            return execute(statement, *parameters)

        monkeypatch.setattr(store.database, "execute", watched)
        for k in range(40):
            join(store, [alert(f"ztf:{k}", 1000, series(range(1000)), dec=k)])
            assert path.with_name("h.db-wal").stat().st_size < 400_000
    assert 5 < len(refusals) < 20


@pytest.mark.parametrize("table", ["rainbow_journals", "rainbow_parts"])
@pytest.mark.parametrize("garbage", [b"", b"\xff" * 56, b"short"])
def test_garbled_points_are_left_out_with_a_warning_and_come_back(store, caplog, table, garbage):
    def whole(day):
        return alert("ztf:a", day, series(range(day + 1)))

    join(store, [whole(100), whole(101), alert("ztf:b", 1, dec=3)], 1)
    with store.database.transaction():
        store.database.execute(f"UPDATE {table} SET reports = ? WHERE name = 'ztf:a'", [garbage])
    hurt, other = join(store, [alert("ztf:a", 102), alert("ztf:b", 2, dec=3)])
    assert days(hurt) == ([101, 102] if table == "rainbow_parts" else [*range(101), 102])
    assert days(other) == [1, 2]
    assert days(join(store, [whole(103), alert("ztf:a", 104)], 1)[1]) == list(range(105))
    assert caplog.text.count("points of ztf:a are damaged") == 1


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
