"""Spoil any one field of any one alert. Three good alerts later, nothing shows it.

For a wider search, SPOILED_CASES sets how many cases each source gets, and SPOILED_SEED the sky.
"""

import copy
import io
import math
import os
import random
import re
from functools import cache
from typing import NamedTuple

import fastavro
import pytest

import broker_module as rb
from broker_module.alerts.decoder import Decoder
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from broker_module.schema.classes import PROBABILITIES
from broker_module.simulation.stream import simulate
from tests.alerts.samples import container

pytestmark = pytest.mark.slow

CASES = int(os.environ.get("SPOILED_CASES", 30))
SEED = int(os.environ.get("SPOILED_SEED", 1))
GOOD_ALERTS = 3
LONGEST_SERIES = 14
SOURCES = 4
WEIGHTY = "(?i)^(ra|dec|fid|band)$|jd|flux|mag|objectid"

NUMBERS = {
    "zero": lambda value: 0,
    "huge": lambda value: 2**62,
    "sign": lambda value: -value,
    "times 30": lambda value: value * 30,
    "doubled": lambda value: value * 2,
    "a thirtieth": lambda value: value / 30,
    "plus 1": lambda value: value + 1,
    "less 5": lambda value: value - 5,
    "plus 365": lambda value: value + 365,
}
BY_TYPE = {
    "double": {**NUMBERS, "NaN": lambda value: math.nan, "a date": lambda value: 61_120.0},
    "long": {name: NUMBERS[name] for name in ("zero", "huge", "sign", "plus 1", "less 5")},
    "boolean": {"flipped": lambda value: not value},
    "string": {text or "empty": lambda value, text=text: text for text in ("", "f", "i", "56")},
}


class Alert(NamedTuple):
    source: int
    record: dict
    schema: dict
    message: bytes


@cache
def sky(survey, seed):
    """The first alerts of a few transients, in time order."""
    series = {}
    for message in simulate(400, seed=seed, surveys=[survey], dirty=False):
        reader = fastavro.reader(io.BytesIO(message.value))
        [record] = reader
        name = record.get("objectId") or record["diaSource"]["diaObjectId"]
        series.setdefault(name, []).append(
            (message.mjd, record, reader.writer_schema, message.value)
        )
    chosen = [each[:LONGEST_SERIES] for each in series.values() if len(each) >= 10][:SOURCES]
    dated = [(mjd, Alert(k, *rest)) for k, each in enumerate(chosen) for mjd, *rest in each]
    return [alert for _, alert in sorted(dated, key=lambda pair: pair[0])]


def fields_of(schema, table=None):
    """Each field's record or array (None for the alert itself), name and type."""
    for field in schema["fields"]:
        kind = field["type"]
        if isinstance(kind, list):
            yield table, field["name"], kind[1]
        else:
            yield from fields_of(kind.get("items", kind), field["name"])


def rows_of(record, table):
    rows = record[table] if table else record
    return rows if isinstance(rows, list) else [rows]


def spoiled(alert, other, rng):
    """What was done, and the message. In an array, the field is spoiled in one row or in all."""
    record = copy.deepcopy(alert.record)
    fields = [field for field in fields_of(alert.schema) if rows_of(record, field[0])]
    if rng.random() < 0.5:  # most fields are flags and surroundings, which would get most cases
        fields = [field for field in fields if re.search(WEIGHTY, field[1])]
    table, name, kind = rng.choice(fields)
    others = (rows_of(other.record, table) or [{}])[0].get(name)
    ways = {**BY_TYPE[kind], "null": lambda value: None, "another source's": lambda value: others}
    way = rng.choice(sorted(ways))
    rows = rows_of(record, table)
    if rng.random() < 0.3:
        rows = [rng.choice(rows)]
    for row in rows:
        row[name] = ways[way](row[name] or 0)
    return f"{table}.{name} {way} in {len(rows)} rows", container([record], alert.schema)


def packets_of(messages):
    with open_store() as store:
        return Pipeline(store).process(Decoder().decode(messages).alerts)


def class_of(packet):
    odds = {name: packet[name] for name in PROBABILITIES if packet[name] is not None}
    return max(odds, key=odds.get, default=None)


def harm_to(packet, expected):
    """What differs without a flag that says why."""
    if set(packet["flags"]) - set(expected["flags"]):
        return None
    if class_of(packet) != class_of(expected):
        return f"{class_of(packet)} for {class_of(expected)}"
    peak, true_peak = packet["peak_mjd"], expected["peak_mjd"]
    if peak != true_peak and (None in (peak, true_peak) or abs(peak - true_peak) > 1):
        return f"a peak at {peak} for {true_peak}"
    return None


def listed(packets, at, names):
    """The rows of these sources, from a northern and a southern site."""
    choices = {"at": at, "filter": "all", "mag_limit": 30, "max_age": math.inf, "min_hours": 0}
    plans = [rb.plan(packets, site, **choices).to_pylist() for site in ("30,0", "-30,0")]
    return [[row | {"rank": None} for row in plan if row["object_id"] in names] for plan in plans]


@pytest.mark.parametrize("source", range(SOURCES))
@pytest.mark.parametrize("survey", ["ztf", "lsst"])
def test_one_spoiled_field_does_no_lasting_harm(survey, source):
    alerts = sky(survey, SEED)
    places = [k for k, alert in enumerate(alerts) if alert.source == source]
    good = packets_of([alert.message for alert in alerts])
    expected = good.to_pylist()
    others = {each["object_id"] for each in expected} - {expected[places[0]]["object_id"]}
    at = expected[-1]["mjd"] + 0.01
    expected_rows = listed(good, at, others)
    assert any(expected_rows)

    harms = []
    for case in range(CASES):
        rng = random.Random(f"{SEED} {survey} {source} {case}")
        number = rng.randrange(len(places) - GOOD_ALERTS)
        other = rng.choice([alert for alert in alerts if alert.source != source])
        messages = [alert.message for alert in alerts]
        what, messages[places[number]] = spoiled(alerts[places[number]], other, rng)
        packets = packets_of(messages)

        wanted = expected[places[number + GOOD_ALERTS]]
        by_id = {each["alert_id"]: each for each in packets.to_pylist()}
        harm = harm_to(by_id[wanted["alert_id"]], wanted)
        if listed(packets, at, others) != expected_rows:
            harm = "another source's row changed"
        if harm:
            harms.append(f"case {case}, alert {number}, {what}: {harm}")
    assert not harms, "\n".join(harms)
