"""Fink's framing, and what its catalogues say of a source."""

import json

import numpy as np
import pyarrow as pa
import pytest

from broker_module.alerts.batch import concatenate, take
from broker_module.alerts.columns import from_arrow
from broker_module.alerts.decoder import Decoder
from broker_module.alerts.files import read_batches
from broker_module.model.cosmology import luminosity_distance
from broker_module.pipeline import Pipeline
from tests.alerts.brokers import fink_messages
from tests.alerts.samples import (
    assert_same,
    container,
    decode,
    detection,
    rubin,
    schemaless,
    source,
    ztf,
    ztf_alert,
    ztf_schema,
)


def of_ztf(alert=None, **added):
    """The context of a ZTF alert with these fields added. Avro and Arrow must agree on it."""
    kinds = {str: "string", float: "double", int: "int", dict: {"type": "map", "values": "string"}}
    schema, record = ztf_schema(), (alert or ztf_alert()) | added
    schema["fields"] += [{"name": k, "type": [kinds[type(v)], "null"]} for k, v in added.items()]
    alerts, table = decode(container([record], schema)), pa.Table.from_pylist([record])
    tables = [table]
    if "mangrove" in added:
        as_map = pa.array([list(added["mangrove"].items())], pa.map_(pa.string(), pa.string()))
        tables.append(table.drop(["mangrove"]).append_column("mangrove", as_map))
    for each in tables:
        assert_same([from_arrow(each).context], [alerts.context])
    return alerts.context[0]


def of_rubin(**xm):
    return from_arrow(pa.Table.from_pylist([{"diaSource": source(), "xm": xm}])).context[0]


def test_a_key_that_is_a_schema_frames_the_value():
    decoder, key = Decoder(), json.dumps(ztf_schema()).encode()
    value = schemaless(ztf_schema(), ztf_alert())
    pairs = [
        (value, key),
        (ztf(), key),
        (rubin(), b"lsst:1"),
        (rubin(), b'{"id": 1}'),
        (value, key),
    ]
    decoded = decoder.decode([decoder.unframe(*pair) for pair in pairs])
    assert_same(decoded.alerts, decode(ztf(), ztf(), rubin(), rubin(), ztf()))
    [(_, reason)] = decoder.decode([value]).rejections
    assert "no schema is its key" in reason


def test_finks_exports_in_its_framing_give_what_the_files_give(data):
    paths, decoder = sorted(data.glob("*_alerts/fink_avro/**/*.avro")), Decoder()
    blocks = [decoder.unframe(value, key) for path in paths for key, value in fink_messages(path)]
    alerts = decoder.decode(blocks).alerts
    assert len(alerts.heads) == 72
    in_order = take(alerts, np.lexsort((alerts.heads["alert_id"], alerts.heads["mjd"])))
    assert_same(in_order, concatenate([batch.alerts for batch in read_batches(paths)]))


@pytest.mark.parametrize(
    ("added", "known"),
    [
        ({"tns": "SN Ia-91T-like"}, "SN Ia-91T-like"),
        ({"tns": "", "tnsclass": "(TNS) SLSN-I"}, "SLSN-I"),
        ({"cdsxmatch": "(TNS) TDE"}, "TDE"),
        ({"tns": "nan", "tnsclass": "Unknown", "cdsxmatch": "Galaxy"}, ""),
        ({"tns": "Fail 503"}, ""),
    ],
)
def test_known_class(added, known):
    assert of_ztf(**added)["known_class"].decode() == known


@pytest.mark.parametrize(
    ("added", "star"),
    [
        *(({"cdsxmatch": kind}, True) for kind in ("RRLyrae", "CataclyV*", "Star", "EclBin")),
        *(({"cdsxmatch": kind}, False) for kind in ("Candidate_SN*", "Supernova", "Cluster*")),
        *(({"cdsxmatch": kind}, False) for kind in ("QSO", "Galaxy", "StarburstG", "Unknown")),
        *(({"cdsxmatch": kind}, True) for kind in ("RR?", "CV?", "EB?", "RR*")),
        *(({"cdsxmatch": kind}, False) for kind in ("As*", "St*", "Cl*", "SN?", "Q?", "AG?")),
        ({"vsx": "RRAB/BL"}, True),
        ({"gcvs": "M"}, True),
        *(({"vsx": kind}, False) for kind in ("BLLAC", "SN Ia", "VAR", "nan", "Fail 503")),
        ({"Plx": 0.88, "e_Plx": 0.03}, True),
        ({"Plx": 0.4, "e_Plx": 0.3}, False),
        ({"cdsxmatch": "Star", "tns": "SN II"}, False),
    ],
)
def test_known_star(added, star):
    assert of_ztf(**added)["known_star"] == star


def test_redshift_of_the_transient_or_else_its_host():
    host = {"HyperLEDA_name": "53559", "lum_dist": "170.02647119", "ang_dist": "157.727"}
    assert of_ztf(mangrove=host)["redshift"] == pytest.approx(0.0373, abs=1e-4)
    assert np.isnan(of_ztf(mangrove=dict.fromkeys(host, "None"))["redshift"])
    assert np.isnan(of_ztf(mangrove=host, vsx="EA")["redshift"])
    typed = of_rubin(tns_type="SN II", tns_redshift=0.05, mangrove_lum_dist=170.0)
    assert (typed["known_class"], typed["redshift"]) == (b"SN II", 0.05)
    galaxy = {"legacydr8_zphot": 0.088, "legacydr8_pstar": 0.002, "legacydr8_fqual": 1}
    assert of_rubin(**galaxy, legacydr8_e_zphot=0.01)["redshift"] == 0.088
    assert np.isnan(of_rubin(**galaxy, legacydr8_e_zphot=0.05)["redshift"])


GALAXY = {"legacydr8_zphot": 0.3, "legacydr8_pstar": 0.002, "legacydr8_fqual": 1}


@pytest.mark.parametrize(
    ("xm", "redshift", "error", "origin"),
    [
        ({"tns_redshift": 0.05, **GALAXY, "legacydr8_e_zphot": 0.02}, 0.05, None, "tns"),
        ({**GALAXY, "legacydr8_e_zphot": 0.02}, 0.3, 0.02, "photometric"),
        ({**GALAXY, "legacydr8_e_zphot": 0.1}, None, None, None),  # too rough, but far behind
        ({**GALAXY, "legacydr8_e_zphot": 0.2}, 0.00674, 0.00135, "mangrove"),
        ({}, 0.00674, 0.00135, "mangrove"),
    ],
)
def test_a_galaxy_nearby_never_overrides_what_is_known_at_the_source(xm, redshift, error, origin):
    alert = {"diaSource": source(), "xm": {**xm, "mangrove_lum_dist": 30.0}}
    [packet] = Pipeline(None).process(from_arrow(pa.Table.from_pylist([alert]))).to_pylist()
    given = packet["redshift"], packet["redshift_err"]
    assert given == pytest.approx((redshift, error), abs=2e-5)
    assert packet["redshift_origin"] == origin


@pytest.mark.parametrize("mpc", [0.8, 30.0, 170.0, 1500.0])
def test_a_galaxys_redshift_gives_its_distance_back(mpc):
    redshift = of_rubin(mangrove_lum_dist=mpc)["redshift"]
    assert luminosity_distance(redshift) == pytest.approx(mpc, rel=1e-4)


def test_asteroid_and_satellite_marks():
    assert [of_ztf(roid=mark)["solar_system"] for mark in range(4)] == [False, False, False, True]
    assert not of_ztf(ztf_alert(previous=[detection(-9)]), roid=3)["solar_system"]
    assert of_ztf(tracklet="TRCK_20240401_093100_00")["artefact"]
    assert not of_ztf(tracklet="None")["artefact"]


def test_a_class_in_the_shared_exports_reaches_the_packets(data):
    [batch] = read_batches(data / "ztf_alerts" / "fink_parquet" / "few_SLSN_alerts.parquet")
    packets = Pipeline(None).process(batch.alerts).to_pylist()
    assert {p["known_class"] for p in packets if p["object_id"] == "ZTF25abixhdc"} == {"SLSN-I"}
