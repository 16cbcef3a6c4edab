"""Run by release 0.1.0, as `write_format_1.py LOCATION OUTPUT`: fill a history and describe it."""

import pickle
import sys
from pathlib import Path

import numpy as np

from broker_module.alerts.decoder import Decoder
from broker_module.history.merge import STORED
from broker_module.history.store import open_store
from broker_module.simulation.stream import simulate

if __name__ == "__main__":
    location, output = sys.argv[1:]
    messages = [message.value for message in simulate(600, nights=150, seed=3)]
    with open_store(location) as store:
        store.join(Decoder().decode(messages[:500]).alerts)
        with store.database.transaction():
            query = "SELECT name, points FROM rainbow_objects"
            rows = store.database._connection.execute(query).fetchall()
    fields = ["mjd", "band", "flux", "flux_err", "kind", "detected", "withdrawn"]
    points = {name: np.frombuffer(blob, STORED)[fields].tolist() for name, blob in rows}
    Path(output).write_bytes(pickle.dumps((messages, points)))
