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

import numpy as np
import pytest

from broker_module.alerts.batch import take
from broker_module.alerts.decoder import Decoder
from broker_module.errors import InputError
from broker_module.history import migration, sqlite, upkeep
from broker_module.history.format_1 import OLD_OBJECTS
from broker_module.history.reading import read_history
from broker_module.history.reports import DETECTED, WITHDRAWN
from broker_module.history.store import StoreError, StoreUnavailable, connect, open_store
from tests import releases
from tests.history.helpers import command, days, listed, stored_reports
from tests.postgres import PASSWORD
from tests.worker.harness import Deployment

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


def upgrade(location, progress=None):
    with closing(connect(location)) as database:
        migration.prepare(database, progress, public=True)


def assert_whole(location, old):
    with open_store(location) as store:
        assert points_in(store, old.points) == {k: sorted(v) for k, v in old.points.items()}
        with store.database.transaction():
            assert not store.database.has_table(migration.WAITING.name)


def test_every_point_is_kept_and_progress_is_shown(old, monkeypatch, caplog):
    monkeypatch.setattr(migration, "STEP_OBJECTS", 3)
    location, steps, total = old.copy(), [], len(old.points)
    upgrade(location, lambda *step: steps.append(step))
    assert total > 6
    assert steps == [(done, total) for done in (*range(3, total, 3), total)]
    assert f"{total} objects to do" in caplog.text
    assert_whole(location, old)


def test_later_alerts_get_what_a_history_of_todays_format_gives(old):
    earlier, later = (
        Decoder().decode(part).alerts for part in (old.messages[:500], old.messages[500:])
    )
    location = old.copy()
    upgrade(location)
    with open_store(location) as upgraded, open_store() as native:
        native.join(earlier)
        ours, theirs = listed(upgraded.join(later)), listed(native.join(later))
    assert [(days(each), each[1]) for each in ours] == [(days(each), each[1]) for each in theirs]
    assert any(len(ids) > 1 for _, ids in ours)


KILLED = """
import os, signal, sys
from broker_module.history import migration, upkeep

owner, name, calls = {target}
original = getattr(owner, name)

def doomed(*arguments, left=iter(range(calls))):
    original(*arguments)
    if next(left, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, doomed)
migration.STEP_OBJECTS = 2
upkeep.upgrade(sys.argv[1], public=True)
"""


def test_an_upgrade_goes_on_after_kills_inside_its_transactions(old):
    location = old.copy()
    for target in ('migration, "_create_tables", 0', 'migration, "copy_objects", 2'):
        done = subprocess.run([sys.executable, "-c", KILLED.format(target=target), location])
        assert done.returncode == -signal.SIGKILL
    with pytest.raises(StoreUnavailable, match="partly upgraded"):
        read_history(location, next(iter(old.points)))
    with pytest.raises(StoreError, match="begun with --public"):
        upkeep.upgrade(location)
    assert_whole(location, old)  # a worker finishes it, as its owner chose
    assert all(read_history(location, name).num_rows for name in old.points)


def test_workers_that_start_together_each_wait_for_the_whole_upgrade(old, monkeypatch):
    monkeypatch.setattr(migration, "STEP_OBJECTS", 2)
    location, barrier = old.copy(), Barrier(3, timeout=60)

    def start(_):
        barrier.wait()
        upgrade(location)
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
        upgrade(location, lambda *_: held.close())
    assert_whole(location, old)


def of_survey(old, survey):
    return [name for name in old.points if name.startswith(survey)]


def assert_untouched(location):
    with closing(connect(location)) as database, database.transaction():
        assert migration.format_of(database) == 1
        assert not database.has_table(migration.WAITING.name)


def assert_ztf_is_private(location, old):
    for name in of_survey(old, "ztf"):
        with pytest.raises(InputError, match="no public object"):
            read_history(location, name)
    for name in of_survey(old, "lsst"):
        table = read_history(location, name)
        assert {band[:4] for band in table["band"].to_pylist()} == {"lsst"}
        assert b"ztf" not in table.schema.metadata[b"matched_ids"]


def test_reading_leaves_format_1_as_it_is(old):
    location = old.copy()
    before = {name: read_history(location, name, private=True) for name in old.points}
    table = next(iter(before.values()))
    position = {name: table[name][0].as_py() for name in ("ra", "dec")}
    assert read_history(location, **position, private=True).num_rows
    assert_ztf_is_private(location, old)
    assert_untouched(location)
    assert command("history", "upgrade", location, "--public").exit_code == 0
    assert all(read_history(location, name).equals(table) for name, table in before.items())


def test_ztf_points_are_refused_until_their_owner_says_what_they_are(old, tmp_path):
    location = old.copy()
    (tmp_path / "alert.avro").write_bytes(old.messages[-1])
    enrich = ("enrich", tmp_path / "alert.avro", "-o", tmp_path / "out.jsonl", "--history")
    for arguments in ((*enrich, location), ("history", "forget", location, "1")):
        refused = command(*arguments)
        assert refused.exit_code == 1
        assert "rainbow-broker history upgrade" in refused.output
        assert PASSWORD not in refused.output
    assert_untouched(location)


def test_an_upgrade_that_nobody_chose_is_not_finished_either(old):
    location = old.copy()
    with closing(connect(location)) as database, database.transaction():
        migration._create_tables(database, 1)  # as far as release 0.2.0 had got
    with pytest.raises(StoreError, match="history upgrade"):
        open_store(location)
    assert upkeep.upgrade(location)
    assert_whole(location, old)


def test_without_ztf_points_it_is_upgraded_on_opening(old):
    location = old.copy()
    with closing(connect(location)) as database, database.transaction():
        database.delete(OLD_OBJECTS, ["name"], [(name,) for name in of_survey(old, "ztf")])
    rubin = {name: old.points[name] for name in of_survey(old, "lsst")}
    assert_whole(location, old._replace(points=rubin))


def test_without_public_its_ztf_points_are_kept_whole_and_reach_no_packet(old):
    location = old.copy()
    before = {name: read_history(location, name, private=True) for name in old.points}
    assert "as private" in command("history", "upgrade", location).output
    assert "nothing was changed" in command("history", "upgrade", location, "--public").output
    assert_whole(location, old)
    assert_ztf_is_private(location, old)

    earlier = Decoder().decode(old.messages[:500]).alerts
    later = Decoder().decode(old.messages[500:]).alerts
    with open_store(location) as upgraded, open_store() as only_rubin:
        only_rubin.join(take(earlier, np.flatnonzero(earlier.heads["survey"] == 1)))
        ours = listed(upgraded.join(later))
        theirs = listed(only_rubin.join(later))
    assert [(days(each), each[1]) for each in ours] == [(days(each), each[1]) for each in theirs]
    # An exposure that public alerts have now reported again is still one point.
    for name, table in before.items():
        mjds = read_history(location, name, private=True)["mjd"].to_pylist()
        assert len(set(mjds)) == len(mjds)
        assert set(table["mjd"].to_pylist()) <= set(mjds)


def test_garbled_points_are_left_out_with_a_warning(old, caplog):
    location, (first, second, *others) = old.copy(), old.points
    with closing(connect(location)) as database, database.transaction():
        change = "UPDATE rainbow_objects SET points = {} WHERE name = ?"
        database.execute(change.format("?"), [b"\xff" * 640, first])
        database.execute(change.format("substr(points, 1, 100)"), [second])
    upgrade(location)
    with open_store(location) as store:
        found = points_in(store, old.points)
    assert (found[first], found[second]) == ([], old.points[second][:1])
    assert all(found[name] == sorted(old.points[name]) for name in others)
    assert caplog.text.count("are damaged") == 2


def test_a_worker_stops_at_ztf_points_and_names_the_command(old, kafka, tmp_path):
    location = old.copy()
    with Deployment(tmp_path, kafka) as deployment:
        deployment.settings["history"] = {"url" if "://" in location else "path": location}
        worker = deployment.start()
        assert worker.process.wait(300) == 1
        assert "rainbow-broker history upgrade" in worker.text()
        assert PASSWORD not in worker.text()
    assert_untouched(location)
