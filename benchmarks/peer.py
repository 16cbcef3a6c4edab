"""The reference stack: fastavro decodes, light-curve's Rainbow fits, and fastavro encodes.

It does less than we do: no limits, sky match, stored history, cleaning, flags or forecast.
"""

from __future__ import annotations

import io
import json
import warnings
from functools import cache
from typing import Any, NamedTuple

import fastavro
import numpy as np
from light_curve import RainbowFit

from broker_module.alerts import ztf
from broker_module.avro.registry import SchemaFinder
from broker_module.model.passbands import built_in
from broker_module.packets.schema import AVRO_TEXT
from broker_module.photometry import AB_ZERO_POINT
from broker_module.schema.epochs import JD_OF_MJD_ZERO

MIN_POINTS = 8  # one more than the parameters

Record = dict[str, Any]


class Curve(NamedTuple):
    mjd: np.ndarray
    flux: np.ndarray
    flux_err: np.ndarray
    band: np.ndarray


def process(message: bytes, histories: dict[str, dict] | None = None) -> bytes:
    """One alert in, one packet out. `histories` keeps each object's points from call to call."""
    alert = decode(message)
    curve = photometry(
        alert, {} if histories is None else histories.setdefault(_names(alert)[1], {})
    )
    return encode(packet(alert, curve, fit(*curve)))


def decode(message: bytes) -> Record:
    stream = io.BytesIO(message)
    if message.startswith(b"Obj"):
        return next(fastavro.reader(stream))
    return fastavro.schemaless_reader(stream, _schema(int.from_bytes(stream.read(5), "big")))


@cache
def _schema(schema_id: int) -> Any:
    return fastavro.parse_schema(json.loads(SchemaFinder(None, None).find(schema_id)))


def _names(alert: Record) -> tuple[str, str, int]:
    """The survey, object id and alert id."""
    if "candidate" in alert:
        return "ztf", alert["objectId"], alert["candid"]
    source = alert["diaSource"]
    return "lsst", str(source["diaObjectId"] or source["ssObjectId"]), source["diaSourceId"]


def photometry(alert: Record, points: dict) -> Curve:
    """Add the alert's to `points`, one for each exposure: its forced flux, else its detection."""
    if "candidate" in alert:
        for row in [*(alert["prv_candidates"] or ()), alert["candidate"]]:
            if row["magpsf"]:
                flux = 10 ** (0.4 * (AB_ZERO_POINT - row["magpsf"]))
                sign = 1 if row["isdiffpos"] in ("t", "1") else -1
                points[row["jd"]] = (
                    sign * flux,
                    flux * row["sigmapsf"] * ztf.FLUX_PER_MAG,
                    row["fid"],
                )
        for row in alert.get("fp_hists") or ():
            if row["procstatus"] == "0" and row["forcediffimflux"] is not None:
                unit = 10 ** (0.4 * (AB_ZERO_POINT - row["magzpsci"]))
                flux, error = row["forcediffimflux"], row["forcediffimfluxunc"]
                points[row["jd"]] = unit * flux, unit * error, row["fid"]
        rows = [
            (jd - JD_OF_MJD_ZERO, flux, error, "ztf_" + " gri"[fid])
            for jd, (flux, error, fid) in points.items()
        ]
    else:
        earlier, forced = alert["prvDiaSources"] or (), alert["prvDiaForcedSources"] or ()
        for row in [*earlier, alert["diaSource"], *forced]:
            if row["psfFlux"] is not None and row["psfFluxErr"]:
                points[row["visit"]] = row
        rows = [
            (row["midpointMjdTai"], row["psfFlux"], row["psfFluxErr"], "lsst_" + row["band"])
            for row in points.values()
        ]
    return Curve(*map(np.array, zip(*sorted(rows))))


@cache
def rainbow(bands: tuple[str, ...]) -> RainbowFit:
    """light-curve's form of the paper's model, with its quicker optimiser."""
    wavelengths = {name: built_in()[name].effective_wavelength for name in bands}
    return RainbowFit.from_angstrom(
        wavelengths,
        with_baseline=False,
        bolometric="bazin",
        temperature="sigmoid",
        optimizer="least_squares",
    )


def fit(mjd: np.ndarray, flux: np.ndarray, flux_err: np.ndarray, band: np.ndarray) -> Record | None:
    """The parameters and their errors by name; None for too few points, or if the fit fails."""
    if len(mjd) < MIN_POINTS:
        return None
    model = rainbow(tuple(sorted(set(band.tolist()))))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            values, errors = model.fit_and_get_errors(mjd, flux, flux_err, band)
    except (RuntimeError, ValueError):
        return None
    return dict(zip(model.names, zip(values.tolist(), errors.tolist())))


def packet(alert: Record, curve: Curve, fitted: Record | None) -> Record:
    """A record under our packet's schema, of about the size of ours."""
    source, names = alert.get("candidate") or alert["diaSource"], _names(alert)
    record = _blank() | dict(zip(("survey", "object_id", "alert_id"), names))
    record |= {"ra": source["ra"], "dec": source["dec"], "mjd": float(curve.mjd[-1])}
    record |= {"n_points": len(curve.mjd), "matched_ids": [":".join(names[:2])]}
    record["status"] = (
        "ok" if fitted else "failed" if len(curve.mjd) >= MIN_POINTS else "too_few_points"
    )
    record["parameters"] = [
        {"name": name, "value": value, "error": error}
        for name, (value, error) in (fitted or {}).items()
    ]
    record["photometry"] = {name: values.tolist() for name, values in curve._asdict().items()}
    record["photometry"]["kind"] = ["detection"] * len(curve.mjd)
    record["photometry"]["detected"] = [True] * len(curve.mjd)
    return record


def encode(record: Record) -> bytes:
    """A container of one record, as ours is."""
    stream = io.BytesIO()
    fastavro.writer(stream, _packet_schema(), [record])
    return stream.getvalue()


@cache
def _packet_schema() -> Any:
    return fastavro.parse_schema(json.loads(AVRO_TEXT))


@cache
def _blank() -> Record:
    def empty(kind: Any) -> Any:
        if isinstance(kind, list):
            return None
        kind = kind["type"] if isinstance(kind, dict) else kind
        return {"string": "", "boolean": False, "array": [], "record": {}}.get(kind, 0)

    return {field["name"]: empty(field["type"]) for field in json.loads(AVRO_TEXT)["fields"]}
