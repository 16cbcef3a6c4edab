"""Which damaged messages may be passed on, and what is left of an alert with others' rows."""

import base64
import gzip
import io
import json
import random

import fastavro
import pytest

from broker_module.alerts.privacy import is_surely_public, without_others_rows
from broker_module.avro.schema import writer_schema
from tests.alerts.brokers import babamul
from tests.alerts.samples import (
    JD,
    container,
    detection,
    forced,
    rubin,
    schemaless,
    source,
    ztf_alert,
    ztf_schema,
)

KEY = json.dumps(ztf_schema()).encode()
SECRET_DATE = schemaless("double", JD - 2.25)


def alert(trigger=1, earlier=1, measured=1):
    """With these programids. SECRET_DATE is that of the row whose programid is greatest."""
    programids = [trigger, earlier, measured]
    days = [0.0, -1.0, -3.0]
    days[programids.index(max(programids))] = -2.25
    return ztf_alert(
        detection(days[0], programid=trigger),
        [detection(-5, programid=1), detection(days[1], programid=earlier)],
        [forced(days[2], programid=measured), forced(-6, programid=1)],
    )


def framings(record):
    bare = schemaless(ztf_schema(), record)
    yield container([record]), None
    yield container([alert(), record]), None
    yield container([record], codec="deflate"), None
    yield bare, KEY


PRIVATE = [alert(trigger=2), alert(earlier=3), alert(measured=2)]


def test_whole_messages_are_public_only_without_a_private_row():
    assert all(is_surely_public(*message) for message in framings(alert()))
    assert not any(is_surely_public(*each) for record in PRIVATE for each in framings(record))


@pytest.mark.parametrize("record", PRIVATE)
def test_no_cut_lets_a_private_row_through(record):
    for value, key in framings(record):
        for stop in range(max(len(value) - 400, 0), len(value)):
            if SECRET_DATE in value[:stop][-400:] and value.count(SECRET_DATE) == 1:
                assert not is_surely_public(value[:stop], key), stop


def test_a_real_alert_that_has_lost_its_beginning_is_not_public(data):
    message = max((data / "ztf_alerts/as_issued").rglob("*.avro")).read_bytes()
    starts = range(1, message.rindex(b"ztf_20"))
    # Those that begin with zeros look like Confluent's framing.
    chosen = [start for start in starts if start % 97 == 0 or message[start] == 0]
    assert not any(is_surely_public(message[start:]) for start in chosen)


@pytest.mark.parametrize("record", PRIVATE)
def test_a_damaged_byte_lets_a_private_row_through_only_by_changing_its_programid(record):
    rng = random.Random(0)
    for value, key in framings(record):
        passed = set()
        for at in range(max(len(value) - 300, 0), len(value)):
            for byte in (0, rng.randrange(256)):
                if is_surely_public(value[:at] + bytes([byte]) + value[at + 1 :], key):
                    passed.add(at)
        assert len(passed) <= 1


def test_what_could_hide_a_private_alert_is_not_public():
    message = container([PRIVATE[0]])
    bare = schemaless(ztf_schema(), PRIVATE[0])
    hiding = [
        gzip.compress(message),
        base64.b64encode(message),
        json.dumps(PRIVATE[0], default=str).encode(),
        bare,
        b"\0\0\0\0\7" + bare,
        container([alert()]) + message,
        container([alert()]) + container([PRIVATE[0]], codec="deflate"),
        babamul({"diaSource": source()}) + message,
        b"Xbj" + container([PRIVATE[0]], codec="deflate")[3:],
        babamul(PRIVATE[0]),
    ]
    assert [is_surely_public(value) for value in hiding] == [False] * len(hiding)
    assert not is_surely_public(b"", b"ztf:ZTF25aaaaaaa")


def test_damaged_public_messages_and_plain_junk_are_public():
    message = container([alert()])
    public = [
        *(None, b"", b"junk", b'{"not": "avro"}'),
        *(message[:200], message[:-5], message[:-20], message + random.Random(0).randbytes(9000)),
        *(rubin()[:-300], rubin(label=77), babamul({"diaSource": source()}, alert())[:-90]),
    ]
    assert [is_surely_public(value) for value in public] == [True] * len(public)
    assert is_surely_public(schemaless(ztf_schema(), alert() | {"objectId": ""}), KEY)


def test_an_endless_array_is_given_up():
    endless = {"name": "nothing", "type": {"type": "array", "items": "null"}}
    schema = {**ztf_schema(), "fields": [endless, *ztf_schema()["fields"]]}
    assert not is_surely_public(schemaless("long", 2**60), json.dumps(schema).encode())


def test_others_rows_are_left_out_of_the_histories_that_brokers_add():
    schema = ztf_schema()
    rows = {"type": "array", "items": "prv_candidate"}
    match = {"type": "record", "name": "match", "fields": [{"name": "rows", "type": rows}]}
    schema["fields"] += [
        {"name": "survey_matches", "type": match},
        {"name": "cjd", "type": {"type": "array", "items": "double"}},
    ]
    record = alert(earlier=3)
    record["survey_matches"] = {"rows": record["prv_candidates"]}
    record["cjd"] = [row["jd"] for row in record["prv_candidates"]]
    written = writer_schema(json.dumps(schema).encode())
    left = without_others_rows(written, schemaless(schema, record), 0)
    assert SECRET_DATE not in left
    found = fastavro.schemaless_reader(io.BytesIO(left), schema)
    assert (len(found["survey_matches"]["rows"]), len(found["fp_hists"])) == (1, 2)
    assert SECRET_DATE in without_others_rows(written, schemaless(schema, record), 3)
