"""Histories that release 0.2.0 itself wrote open whole, and later alerts mend them."""

import pickle

import pytest

from broker_module.history.reading import read_history
from broker_module.history.store import open_store
from broker_module.simulation.stream import simulate
from tests import releases
from tests.alerts.samples import detection, ztf
from tests.history.test_evidence import SPOILED_DAY, SPOILINGS, curves, good, message

pytestmark = pytest.mark.slow

WRITE = """
import pickle, sys
from pathlib import Path
from broker_module.alerts.decoder import Decoder
from broker_module.history.reading import read_history
from broker_module.history.store import open_store

with open_store(sys.argv[1]) as store:
    names = set(store.join(Decoder().decode(pickle.loads(Path("in").read_bytes())).alerts).ids)
    store.write_notes({"bookmark": "7"})
    with store.database.transaction():
        names &= {name for (name,) in store.database.execute("SELECT name FROM rainbow_journals")}
tables = {name: read_history(sys.argv[1], name).to_pydict() for name in names}
Path("out").write_bytes(pickle.dumps(tables))
"""


def written(location, messages, folder):
    """Have that release store the messages. Returns each object's table, as it reads them."""
    (folder / "in").write_bytes(pickle.dumps(messages))
    releases.python("0.2.0", "-c", WRITE, location, cwd=folder)
    return pickle.loads((folder / "out").read_bytes())


def test_every_point_and_note_is_there(location, tmp_path):
    tables = written(location, [each.value for each in simulate(600, nights=150, seed=3)], tmp_path)
    assert len(tables) > 6
    with open_store(location) as store:
        assert store.read_notes("") == {"bookmark": "7"}
    assert {name: read_history(location, name).to_pydict() for name in tables} == tables


@pytest.mark.parametrize("name", ["dipoles", "withdrawn at 0", "bright forced rows"])
def test_the_harm_that_it_kept_is_mended(location, tmp_path, name):
    messages = [message(day) for day in range(10)]
    messages[SPOILED_DAY] = message(SPOILED_DAY, **SPOILINGS[name])
    written(location, messages, tmp_path)
    with open_store(location) as store:
        found = curves(store, [message(10), message(11), message(12, carried=[])])
    assert found[-1] == good(range(13))


def test_the_position_of_a_private_alert_that_it_kept_is_not_given(location, tmp_path):
    public = detection(0, programid=1)
    private = ztf(detection(1, programid=2), [public], dec=2.0001)
    [(name, table)] = written(location, [ztf(public), private], tmp_path).items()
    assert table["dec"] == [2.0001]
    assert read_history(location, name)["dec"].to_pylist() == [2.0]
