"""Histories that release 0.1.0 itself wrote open with every point."""

import pickle
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Barrier
from typing import Callable, NamedTuple

import pytest

from broker_module.alerts.decoder import Decoder
from broker_module.history import migration, sqlite
from broker_module.history.merge import DETECTED, WITHDRAWN
from broker_module.history.reading import read_history
from broker_module.history.store import StoreUnavailable, connect, open_store
from tests import releases
from tests.history.helpers import days, listed, stored_reports

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


class Old(NamedTuple):
    copy: Callable  # gives the location of a fresh copy of the history
    messages: list  # of which it holds the first 500
    points: dict  # by name


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def old(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("release")
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    location = server.new_database() if server else str(home / "history.db")
    releases.python("0.1.0", HERE / "write_format_1.py", location, "described", cwd=home)

    def copy():
        folder = tmp_path_factory.mktemp("copy")
        if server is None:
            return shutil.copy(location, folder)
        import psycopg

        with psycopg.connect(server.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {folder.name} TEMPLATE {location.split('/')[-1]}")
        return server.url(folder.name)

    return Old(copy, *pickle.loads((home / "described").read_bytes()))


def points_in(store, names):
    def points(name):
        reports = stored_reports(store, name)[["mjd", "band", "flux", "flux_err", "kind", "marks"]]
        return sorted(
            (*values, bool(marks & DETECTED), bool(marks & WITHDRAWN))
            for *values, marks in reports.tolist()
        )

    return {name: points(name) for name in names}


def assert_whole(location, old):
    with open_store(location) as store:
        assert points_in(store, old.points) == {k: sorted(v) for k, v in old.points.items()}
        with store.database.transaction():
            assert not store.database.has_table(migration.WAITING.name)


def test_every_point_is_kept_and_progress_is_shown(old, monkeypatch, caplog):
    monkeypatch.setattr(migration, "STEP_OBJECTS", 3)
    location, steps, total = old.copy(), [], len(old.points)
    open_store(location, progress=lambda *step: steps.append(step)).close()
    assert total > 6
    assert steps == [(done, total) for done in (*range(3, total, 3), total)]
    assert f"{total} objects to do" in caplog.text
    assert_whole(location, old)


def test_later_alerts_get_what_a_history_of_todays_format_gives(old):
    earlier, later = (
        Decoder().decode(part).alerts for part in (old.messages[:500], old.messages[500:])
    )
    with open_store(old.copy()) as upgraded, open_store() as native:
        native.join(earlier)
        ours, theirs = listed(upgraded.join(later)), listed(native.join(later))
    assert [(days(each), each[1]) for each in ours] == [(days(each), each[1]) for each in theirs]
    assert any(len(ids) > 1 for _, ids in ours)


KILLED = """
import os, signal, sys
from broker_module.history import migration, store

owner, name, calls = {target}
original = getattr(owner, name)

def doomed(*arguments, left=iter(range(calls))):
    original(*arguments)
    if next(left, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, doomed)
migration.STEP_OBJECTS = 2
store.open_store(sys.argv[1])
"""


def test_an_upgrade_goes_on_after_kills_inside_its_transactions(old):
    location = old.copy()
    for target in ('migration, "_create_tables", 0', 'migration, "copy_objects", 2'):
        done = subprocess.run([sys.executable, "-c", KILLED.format(target=target), location])
        assert done.returncode == -signal.SIGKILL
    with pytest.raises(StoreUnavailable, match="partly upgraded"):
        read_history(location, next(iter(old.points)))
    assert_whole(location, old)


def test_workers_that_start_together_each_wait_for_the_whole_upgrade(old, monkeypatch):
    monkeypatch.setattr(migration, "STEP_OBJECTS", 2)
    location, barrier = old.copy(), Barrier(3, timeout=60)

    def start(_):
        barrier.wait()
        assert_whole(location, old)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(start, range(3)))


def test_a_worker_waits_for_as_long_as_another_holds_the_lock(old, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    monkeypatch.setattr("broker_module.history.postgres._BEGIN", "SET LOCAL lock_timeout = '50ms'")
    location = old.copy()
    with closing(connect(location)) as other, ExitStack() as held:
        held.enter_context(other.transaction())
        other.lock_format()
        open_store(location, progress=lambda *_: held.close()).close()
    assert_whole(location, old)


def test_reading_leaves_format_1_as_it_is(old):
    location = old.copy()
    before = {name: read_history(location, name) for name in old.points}
    table = next(iter(before.values()))
    assert read_history(location, ra=table["ra"][0].as_py(), dec=table["dec"][0].as_py()).num_rows
    with closing(connect(location)) as database, database.transaction():
        assert migration.format_of(database) == 1
    open_store(location).close()
    assert all(read_history(location, name).equals(table) for name, table in before.items())


def test_garbled_points_are_left_out_with_a_warning(old, caplog):
    location, (first, second, *others) = old.copy(), old.points
    with closing(connect(location)) as database, database.transaction():
        change = "UPDATE rainbow_objects SET points = {} WHERE name = ?"
        database.execute(change.format("?"), [b"\xff" * 640, first])
        database.execute(change.format("substr(points, 1, 100)"), [second])
    with open_store(location) as store:
        found = points_in(store, old.points)
    assert (found[first], found[second]) == ([], old.points[second][:1])
    assert all(found[name] == sorted(old.points[name]) for name in others)
    assert caplog.text.count("are damaged") == 2
