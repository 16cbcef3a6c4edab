"""The surveys' alerts, as dicts, rewritten as Babamul and Fink send them."""

import io
import json
import math

import erfa
import fastavro
import numpy as np

from tests.alerts.samples import container, rubin_schema, schemaless

BAND = {"type": "enum", "name": "Band", "symbols": list("grizyujhk")}
_TYPES = {bool: "boolean", int: "long", float: "double", str: "string", type(None): "double"}


def records_in(path):
    """The alerts of an Avro or Parquet file, as fastavro or pyarrow reads them."""
    if path.suffix == ".parquet":
        import pyarrow.parquet as pq

        names = [name for name in pq.read_schema(path).names if "cutout" not in name]
        return pq.read_table(path, columns=names).to_pylist()
    stream = io.BytesIO(path.read_bytes())
    if stream.getvalue().startswith(b"\0"):
        schema = rubin_schema(int.from_bytes(stream.read(5), "big"))
        return [fastavro.schemaless_reader(stream, schema)]
    return list(fastavro.reader(stream))


def fink_messages(path):
    """The (key, value) of each alert in an Avro file, as Fink's topics carry it."""
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        key, schema = reader.metadata["avro.schema"].encode(), reader.writer_schema
        return [(key, schemaless(schema, record)) for record in reader]


def babamul(alert, match=None, **properties):
    """A ZTF or Rubin alert as a Babamul message. `match` is an alert of the other survey."""
    return container(*babamul_record(alert, match, **properties))


def babamul_record(alert, match=None, **properties):
    """A list of the one record, and its schema."""
    candidate, own = _photometry(alert)
    matches = {"ztf": None, "lsst": None}
    if match:
        other, rows = _photometry(match)
        place = {"ra": other["ra"], "dec": other["dec"], "prv_nondetections": []}
        matches["ztf" if "fid" in other else "lsst"] = place | rows
    statistics = dict.fromkeys(["photstats", "multisurvey_photstats"], dict.fromkeys("grizyu"))
    marks = dict.fromkeys(["rock", "star", "near_brightstar", "stationary"], False) | properties
    record = {"candid": candidate.get("candid") or candidate["diaSourceId"], **own}
    record |= {"candidate": candidate, "properties": marks | statistics, "survey_matches": matches}
    return [record], _schema(candidate, marks)


def _photometry(alert):
    return _of_ztf(alert) if "candidate" in alert else _of_rubin(alert)


def _of_ztf(alert):
    def micro_janskys(mag):  # times 1e9, in single precision
        return float(np.float32(10 ** (-0.4 * (mag - 23.9)) * 1e9))

    def exposure(row):
        return {"jd": row["jd"], "band": " gri"[row["fid"]]}

    def detection(row):
        flux, sign = micro_janskys(row["magpsf"]), 1 if row["isdiffpos"] in "t1" else -1
        measured = {
            "psfFlux": sign * flux,
            "psfFluxErr": flux * row["sigmapsf"] * math.log(10) / 2.5,
        }
        return exposure(row) | measured | {"ra": row.get("ra") or 0.0, "dec": row.get("dec") or 0.0}

    def limit(row):
        return exposure(row) | {"psfFluxErr": micro_janskys(row["diffmaglim"]) / 5}

    def forced(row):
        per_count, counts = micro_janskys(row["magzpsci"]), row["forcediffimflux"]
        flux = None if counts in (None, -99999) else counts * per_count
        return exposure(row) | {
            "psfFlux": flux,
            "psfFluxErr": row["forcediffimfluxunc"] * per_count,
        }

    def public(rows):
        return [row for row in rows or [] if row.get("programid") in (1, None)]

    now, earlier = alert["candidate"], public(alert["prv_candidates"])
    candidate = now | detection(now) | {"isdiffpos": now["isdiffpos"] in "t1"}
    limits = [row for row in earlier if not row.get("magpsf") and (row["diffmaglim"] or 0) > 0]
    return candidate, {
        "objectId": alert["objectId"],
        "prv_candidates": [detection(row) for row in [*earlier, now] if row.get("magpsf")],
        "prv_nondetections": list(map(limit, limits)),
        "fp_hists": [
            forced(row) for row in public(alert.get("fp_hists")) if row["procstatus"] == "0"
        ],
    }


def _of_rubin(alert):
    def rows(sources):
        sources = [row for row in sources if row["band"] and row["psfFluxErr"] is not None]
        times = np.array([row["midpointMjdTai"] for row in sources], float)
        dates = np.add(*erfa.taiutc(2_400_000.5, times)).tolist()
        kept = "band", "psfFlux", "psfFluxErr", "ra", "dec"
        return [{"jd": jd} | {key: row.get(key) for key in kept} for jd, row in zip(dates, sources)]

    now, summary = alert["diaSource"], alert.get("diaObject") or {}
    detections = rows([*(alert.get("prvDiaSources") or []), now])
    name, flux = str(now["diaObjectId"]), abs(now["psfFlux"])
    candidate = now | {
        "objectId": name,
        "jd": detections[-1]["jd"],
        "magpsf": 31.4 - 2.5 * math.log10(flux),
        "sigmapsf": 1.0857 * now["psfFluxErr"] / flux,
        "diffmaglim": 31.4 - 2.5 * math.log10(5 * now["psfFluxErr"]),
        "isdiffpos": now["psfFlux"] > 0,
        "snr": flux / now["psfFluxErr"],
        "ndethist": summary.get("nDiaSources"),
    }
    return candidate, {
        "objectId": name,
        "prv_candidates": [row for row in detections if row["psfFlux"] is not None],
        "fp_hists": rows(alert.get("prvDiaForcedSources") or []),
    }


def _schema(candidate, marks):
    def record(name, fields):
        listed = [{"name": key, "type": kind} for key, kind in fields.items()]
        return {"type": "record", "name": name, "fields": listed}

    def array(items):
        return {"type": "array", "items": items}

    scalars = {key: ["null", _TYPES[type(value)]] for key, value in candidate.items()}
    limit = {"jd": "double", "psfFluxErr": "double", "band": "Band"}
    place = {"ra": "double", "dec": "double"}
    kinds = {
        "prv_candidates": record("AlertPhotometry", limit | {"psfFlux": "double"} | place),
        "prv_nondetections": record("NonDetectionPhotometry", limit),
        "fp_hists": record("ForcedPhotometry", limit | {"psfFlux": ["null", "double"]}),
    }
    own = [name for name in kinds if "fid" in candidate or name != "prv_nondetections"]
    again = {name: array(kind["name"] if name in own else kind) for name, kind in kinds.items()}
    match = record("BabamulSurveyMatch", {"objectId": "string", **place, **again})
    statistics = {
        "photstats": record("PerBandProperties", dict.fromkeys("grizyu", "null")),
        "multisurvey_photstats": "PerBandProperties",
    }
    fields = {
        "candid": "long",
        "objectId": "string",
        "candidate": record("Candidate", scalars | {"band": BAND}),
        **{name: array(kinds[name]) for name in own},
        "properties": record("Properties", dict.fromkeys(marks, "boolean") | statistics),
        "survey_matches": record(
            "Matches", {"ztf": ["null", match], "lsst": ["null", match["name"]]}
        ),
    }
    return json.loads(json.dumps(record("BabamulAlert", fields)))
