"""`rainbow-broker history forget`."""

from concurrent.futures import ThreadPoolExecutor

from broker_module.history import upkeep
from broker_module.history.store import open_store
from tests.history.helpers import alert, command, contents, days, join, series
from tests.postgres import PASSWORD


def test_one_object_goes_whole_and_starts_afresh(store, location):
    join(store, [alert("ztf:ZTF25a", 1, series(range(-500, 2))), alert("lsst:1", 2)])
    neighbour = contents(store, ["lsst:1"])
    done = command("history", "forget", location, "ztf25A")
    assert (done.exit_code, done.output) == (0, "Forgot ztf:ZTF25a.\n")
    with store.database.transaction():
        for table in ("journals", "parts", "places"):
            assert not store.database.execute(f"SELECT 1 FROM rainbow_{table} WHERE name > 'z'")
    assert contents(store, ["lsst:1"]) == neighbour
    assert days(join(store, [alert("ztf:ZTF25a", 3)])[0]) == [2, 3]


def test_an_unknown_or_ambiguous_id_deletes_nothing(store, location):
    join(store, [alert("lsst:1", 1), alert("elasticc:1", 1)])
    for object_id, reason in (("2", "has no object 2"), ("1", "give elasticc:1 or lsst:1")):
        done = command("history", "forget", location, object_id)
        assert done.exit_code == 1
        assert reason in done.output
        assert PASSWORD not in done.output
    assert len(contents(store, ["lsst:1", "elasticc:1"])) == 2


def test_no_command_creates_a_history(location, tmp_path):
    for arguments in (("forget", location, "1"), ("upgrade", location)):
        assert "there is no history" in command("history", *arguments).output
    assert not any(tmp_path.iterdir())


def test_beside_a_running_worker(store, location, caplog):
    join(store, [alert("ztf:a", 0)])

    def work():
        with open_store(location) as own:
            return join(own, [alert("ztf:a", day, series([day])) for day in range(1, 120)], 1)

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        upkeep.forget(location, "a")
        working.result()
    found = days(join(store, [alert("ztf:a", 120)])[0])
    assert found == list(range(int(found[0]), 121))
    assert found[0] > 0
    assert "damaged" not in caplog.text
