"""The AMPEL unit and the same unit around light-curve, on usual states and on ten times the rows.

The host's time is that of decoding a state's datapoints and encoding the result, with no database.
"""

import sys
import time
from pathlib import Path

import bson
import numpy as np

from benchmarks.hosts import comparison
from broker_module.brokers.ampel.state import read_state
from tests.hosts.reference import messages_in, records_of
from tests.hosts.states import COMPOUND, datapoints_of, new_unit

PASSES = 5
MINUTE = 1 / 1440


def nothing(compound, datapoints):
    return {}


def peer(compound, datapoints):
    (values,), _ = comparison.peer_fits(read_state(str(compound["stock"]), datapoints))
    return {"values": values.tolist()}


def tenfold(datapoints):
    """Each point, and nine like it in the minutes before."""
    return [earlier(each, minutes) for each in datapoints for minutes in range(10)]


def earlier(datapoint, minutes):
    body = dict(datapoint["body"])
    for name in body.keys() & {"jd", "midpointMjdTai"}:
        body[name] -= minutes * MINUTE
    if "diaSourceId" in body:
        body["diaSourceId"] -= minutes
    return {**datapoint, "id": datapoint["id"] - minutes, "body": body}


def timed(process, states):
    """For each state, the seconds inside `process`, and with the host's work."""
    process(COMPOUND, bson.decode_all(states[0]))
    seconds = []
    for state in states:
        start = time.perf_counter()
        datapoints = bson.decode_all(state)
        decoded = time.perf_counter()
        result = process(COMPOUND, datapoints)
        own = time.perf_counter() - decoded
        bson.encode(result)
        seconds.append((own, time.perf_counter() - start))
    return np.array(seconds)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    usual = [datapoints_of(alert) for alert in records_of(messages_in(path))]
    for title, sized in (("", usual), (", ten times the rows", map(tenfold, usual[::4]))):
        states = [b"".join(map(bson.encode, datapoints)) for datapoints in sized]
        host = timed(nothing, states)[:, 1].mean()
        ours = timed(new_unit().process, states * PASSES).mean(axis=0)
        theirs = np.median(timed(peer, states)[:, 0])
        comparison.print_row(f"AMPEL, {path.stem}{title}", len(states), host, *ours, theirs)
