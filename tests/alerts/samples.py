"""Hand-made alerts, written by fastavro under schemas shaped as the surveys' are."""

import io
import json
import sys
from functools import cache

import fastavro
import numpy as np
import pytest

from broker_module.alerts.decoder import Decoder
from broker_module.avro.limits import BadMessageError
from broker_module.avro.registry import SchemaFinder
from tests.needs import missing

JD = 2_461_000.5
MJD = 61_000.0


def ztf_schema(null_first=True):
    """Version 4 put null first in its unions; before, it came last, yet was the default."""

    def optional(name, kind):
        return {"name": name, "type": ["null", kind] if null_first else [kind, "null"]}

    def record(name, **fields):
        fields = [optional(*field) | {"default": None} for field in fields.items()]
        return {
            "type": "record",
            "name": name,
            "fields": [{"name": "jd", "type": "double"}, *fields],
        }

    exposure = {
        "fid": "int",
        "programid": "int",
        "pid": "long",
        "diffmaglim": "float",
        "seeratio": "float",
    }
    detection = {"candid": "long", "isdiffpos": "string", "magpsf": "float", "sigmapsf": "float"}
    detection |= {"ssdistnr": "float"}
    scores = ["rb", "drb", "sgscore1", "distpsnr1", "magnr", "distnr", "ssmagnr", "exptime"]
    candidate = record(
        "candidate",
        **exposure,
        **detection,
        **dict.fromkeys(["ra", "dec", "jdstarthist"], "double"),
        **dict.fromkeys(scores, "float"),
        nbad="int",
        ndethist="int",
        ssnamenr="string",
    )
    counts = dict.fromkeys(
        ["forcediffimflux", "forcediffimfluxunc", "magzpsci", "exptime"], "float"
    )
    forced = record("fp_hist", **exposure, **counts, procstatus="string")
    previous = record("prv_candidate", **exposure, **detection)
    fields = [
        {"name": "objectId", "type": "string"},
        {"name": "candid", "type": "long"},
        {"name": "candidate", "type": candidate},
        optional("prv_candidates", {"type": "array", "items": previous}),
        optional("fp_hists", {"type": "array", "items": forced}),
        optional("cutoutScience", "bytes"),
    ]
    return {"type": "record", "name": "alert", "namespace": "ztf", "fields": fields}


def detection(day=0.0, mag=19.0, **fields):
    row = {"jd": JD + day, "fid": 1, "candid": 10**18 + round(1000 * day), "isdiffpos": "t"}
    return row | {"magpsf": mag, "sigmapsf": 0.1, "diffmaglim": 20.5} | fields


def limit(day, **fields):
    return {"jd": JD + day, "fid": 1, "diffmaglim": 20.5} | fields


def forced(day, counts=1000.0, **fields):
    row = {"jd": JD + day, "fid": 1, "forcediffimflux": counts, "forcediffimfluxunc": 50.0}
    return row | {"magzpsci": 26.0, "procstatus": "0", "exptime": 30.0} | fields


def ztf_alert(trigger=None, previous=None, forced=None, name="ZTF25aaaaaaa", **candidate):
    candidate = {"ra": 150.0, "dec": 2.0, "exptime": 30.0} | (trigger or detection()) | candidate
    return {
        "objectId": name,
        "candid": candidate["candid"],
        "candidate": candidate,
        "prv_candidates": previous,
        "fp_hists": forced,
        "cutoutScience": b"stamp",
    }


def container(records, schema=None, **options):
    stream = io.BytesIO()
    fastavro.writer(stream, schema or ztf_schema(), records, **options)
    return stream.getvalue()


def ztf(*args, **fields):
    """A ZTF message."""
    return container([ztf_alert(*args, **fields)])


def schemaless(schema, record):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, record)
    return stream.getvalue()


@cache
def rubin_schema(schema_id):
    """One of Rubin's own schemas."""
    try:
        return json.loads(SchemaFinder(None, None).find(schema_id))
    except BadMessageError:
        if schema_id > 1100 and sys.version_info < (3, 11):
            pytest.skip(f"the lsst-alert-packet for this Python is older than schema {schema_id}")
        missing(f"lsst-alert-packet is not installed, or has no schema {schema_id}")


def source(day=0.0, flux=5000.0, **fields):
    row = {
        "diaSourceId": 2**57 + 1 + round(1000 * day),
        "visit": 2_025_000_000_000 + round(10 * day),
    }
    row |= {"diaObjectId": 2**58 + 1, "ssObjectId": 0, "midpointMjdTai": MJD + day, "band": "r"}
    return row | {"ra": 150.0, "dec": 2.0, "psfFlux": flux, "psfFluxErr": 200.0} | fields


def rubin(trigger=None, previous=None, forced=None, schema_id=1000, label=None, **parts):
    """A Rubin message. Fields that are not given are null, or zero where they cannot be."""
    schema = rubin_schema(schema_id)
    alert = {"diaSource": trigger or source(), "prvDiaSources": previous}
    record = _filled(schema, alert | {"prvDiaForcedSources": forced} | parts, {})
    return b"\0" + (label or schema_id).to_bytes(4, "big") + schemaless(schema, record)


def _filled(schema, value, named):
    if isinstance(schema, list):
        other = next(branch for branch in schema if branch != "null")
        return None if value is None else _filled(other, value, named)
    if isinstance(schema, str) and schema in named:
        schema = named[schema]
    kind = schema if isinstance(schema, str) else schema["type"]
    if kind == "record":
        named[schema["name"]] = schema
        return {
            f["name"]: _filled(f["type"], value.get(f["name"]), named) for f in schema["fields"]
        }
    if kind == "array":
        return [_filled(schema["items"], item, named) for item in value]
    return {"string": "", "boolean": False}.get(kind, 0) if value is None else value


def decode(*messages):
    """The alerts of messages that must all be accepted."""
    decoded = Decoder().decode(messages)
    assert decoded.rejections == []
    return decoded.alerts


def reason(message):
    """Why a message is rejected; its neighbours in the batch must come through untouched."""
    good = ztf(previous=[limit(-2), detection(-1)])
    decoded = Decoder().decode([good, message, good])
    assert_same(decoded.alerts, decode(good, good))
    assert decoded.origins.tolist() == [0, 2]
    [(index, text)] = decoded.rejections
    assert index == 1
    return text


def assert_same(ours, theirs):
    """Equal in every field, NaN included."""
    for first, second in zip(ours, theirs):
        for name in first.dtype.names or [Ellipsis]:
            np.testing.assert_array_equal(first[name], second[name], err_msg=str(name))
