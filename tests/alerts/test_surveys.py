"""Units, signs, sentinels and identities. Several are faults that other brokers have reported."""

import math

import fastavro
import numpy as np
import pyarrow as pa
import pytest

from broker_module.alerts.batch import NO_BAND
from broker_module.alerts.columns import from_arrow
from broker_module.photometry import BANDS, DETECTION, FORCED, LIMIT
from broker_module.schema.surveys import ALERT_SURVEYS
from tests.alerts.samples import (
    JD,
    MJD,
    container,
    decode,
    detection,
    forced,
    limit,
    reason,
    rubin,
    source,
    ztf,
    ztf_alert,
    ztf_schema,
)


@pytest.mark.parametrize(
    ("isdiffpos", "sign"), [("t", 1), ("1", 1), ("f", -1), ("0", -1), ("TRUE", 1), ("False", -1)]
)
def test_ztf_magnitudes_become_signed_fluxes(isdiffpos, sign):
    rows = decode(ztf(isdiffpos=isdiffpos, previous=[detection(-1, isdiffpos=isdiffpos)])).rows
    assert rows["flux"] == pytest.approx([sign * 91201.08] * 2, rel=1e-5)
    assert rows["flux_err"] == pytest.approx([8399.93] * 2, rel=1e-5)
    assert rows["kind"].tolist() == [DETECTION] * 2


@pytest.mark.parametrize(("kind", "yes", "no"), [("boolean", True, False), ("int", 1, 0)])
def test_ztf_sign_may_be_a_boolean_or_a_number(kind, yes, no):
    schema = ztf_schema()
    [field] = [f for f in schema["fields"][2]["type"]["fields"] if f["name"] == "isdiffpos"]
    field["type"] = ["null", kind]
    rows = decode(container([ztf_alert(isdiffpos=yes), ztf_alert(isdiffpos=no)], schema)).rows
    assert np.sign(rows["flux"]).tolist() == [1, -1]


def test_ztf_limit_is_five_sigma():
    row = decode(ztf(previous=[limit(-1, diffmaglim=19.0)])).rows[1]
    assert (row["kind"], row["source_id"]) == (LIMIT, 0)
    assert (row["flux"], row["flux_err"]) == pytest.approx((91201.08, 91201.08 / 5), rel=1e-5)


def test_ztf_forced_rows_use_their_own_zero_points():
    rows = decode(ztf(forced=[forced(-2), forced(-1, magzpsci=25.0), forced(-3, -1000.0)])).rows[1:]
    assert rows["flux"] == pytest.approx([144543.98, 363078.05, -144543.98], rel=1e-5)
    assert rows["flux_err"] == pytest.approx(abs(rows["flux"]) / 20)
    assert set(rows["kind"]) == {FORCED}


def test_ztf_forced_rows_with_warnings_or_placeholders_are_counted_out():
    cases = [("0", 500.0), ("56", 3.0), ("61", -99999.0), ("0", None)]
    rows = [forced(-i, flux, procstatus=status) for i, (status, flux) in enumerate(cases, 1)]
    alerts = decode(ztf(forced=rows))
    assert alerts.rows["flux"][1:] == pytest.approx([72271.99], rel=1e-5)
    assert alerts.heads["n_bad_rows"].tolist() == [3]


@pytest.mark.parametrize(
    "row",
    [
        *(detection(-1, fid=fid) for fid in (4, 0, -1, 257, None)),
        *(detection(-1, mag) for mag in (math.nan, math.inf, -999.0, 0.0, 99.0, None)),
        *(detection(-1, sigmapsf=error) for error in (0.0, -1.0, math.nan, None)),
        *(detection(-1, isdiffpos=sign) for sign in ("maybe", "", None)),
        *(detection(-1, jd=jd) for jd in (math.nan, math.inf, 0.0, MJD)),
        *(limit(-1, diffmaglim=depth) for depth in (-999.0, 0.0, math.nan, None)),
        *(forced(-1, magzpsci=zero) for zero in (-99999.0, math.nan, None)),
        *(forced(-1, forcediffimfluxunc=error) for error in (-99999.0, 0.0, None)),
        forced(-1, -99999.0),
        forced(-1, procstatus=None),
    ],
)
def test_a_bad_ztf_row_drops_only_itself(row):
    is_forced = "procstatus" in row
    message = ztf(
        previous=[detection(-2)] + [row] * (not is_forced), forced=[row] * is_forced + [forced(-3)]
    )
    alerts = decode(message, ztf())
    assert np.round(alerts.rows["mjd"] - MJD).tolist() == [0, -2, -3, 0]
    assert alerts.heads["n_bad_rows"].tolist() == [1, 0]
    assert alerts.offsets.tolist() == [0, 3, 4]


def test_both_surveys_times_are_mid_exposure_tai():
    alerts = decode(ztf(), rubin(source(midpointMjdTai=61000.00060185)), ztf(exptime=300.0))
    seconds = (alerts.heads["mjd"] - MJD) * 86400
    assert seconds == pytest.approx([52, 52, 187], abs=0.01)
    assert [ALERT_SURVEYS[i] for i in alerts.heads["survey"]] == ["ztf", "lsst", "ztf"]


def test_a_ztf_exposure_keeps_its_name_when_its_length_is_forgotten():
    rows = decode(ztf(exptime=300.0), ztf(detection(1), [detection(0, pid=7)], [forced(0)])).rows
    assert rows["mjd"][0] != rows["mjd"][2]
    assert rows["exposure"][0] == rows["exposure"][2] == rows["exposure"][3] != rows["exposure"][1]


def test_a_trigger_without_a_usable_row_is_still_an_alert():
    alerts = decode(ztf(fid=4), rubin(source(band=None)), rubin(source(psfFlux=None)))
    assert alerts.heads["band"].tolist() == [NO_BAND, NO_BAND, BANDS.index("lsst_r")]
    assert alerts.heads["n_bad_rows"].tolist() == [1, 1, 1]
    assert len(alerts.rows) == 0


@pytest.mark.parametrize(
    ("fields", "lacks"),
    [
        ({"ra": math.nan}, "position"),
        ({"ra": None}, "position"),
        ({"dec": 91.0}, "position"),
        ({"jd": 1e300}, "time"),
        ({"candid": 0}, "alert id"),
        *(({"name": name}, "object id") for name in ("", "Z" * 33, "ZTF\0x", "ZTFé", "=A1", "a b")),
    ],
)
def test_an_alert_that_cannot_be_placed_is_rejected(fields, lacks):
    assert reason(ztf(**fields)) == f"the alert has no valid {lacks}"


def test_ztf_context():
    told = {
        "rb": 0.25,
        "drb": 0.75,
        "sgscore1": 0.5,
        "distpsnr1": 1.5,
        "magnr": 17.0,
        "distnr": 2.0,
    }
    placeholders = dict.fromkeys(told, -999.0) | {"rb": 0.25}
    known, unknown = decode(
        ztf(**told, jdstarthist=JD - 9, ndethist=12, nbad=2), ztf(**placeholders, nbad=0)
    ).context
    assert known.tolist()[:7] == (0.75, 0.5, 1.5, 17.0, 2.0, MJD - 9, 12)
    assert known["artefact"]
    assert unknown["real_bogus"] == 0.25
    assert np.isnan(unknown.tolist()[1:7]).all()
    assert not unknown["artefact"]


@pytest.mark.parametrize("schema_id", [700, 701, 702, 703, 704, 800, 900, 1000, 1100, 1101])
def test_every_rubin_schema(schema_id):
    previous = [source(-2, -300.0, band="u"), source(-1, band=None)]
    alerts = decode(rubin(source(), previous, [source(-2, -250.0, band="u")], schema_id))
    [head] = alerts.heads
    assert (head["alert_id"], head["object_id"]) == (2**57 + 1, str(2**58 + 1).encode())
    assert (head["ra"], head["dec"], head["mjd"], head["n_bad_rows"]) == (150, 2, MJD, 1)
    assert alerts.rows["flux"].tolist() == [5000, -300, -250]
    assert alerts.rows["kind"].tolist() == [DETECTION, DETECTION, FORCED]
    assert [BANDS[band] for band in alerts.rows["band"]] == ["lsst_r", "lsst_u", "lsst_u"]
    first, second, third = alerts.rows["exposure"]
    assert head["exposure"] == first != second == third


def test_rubin_limits_of_schema_7():
    noise = [{"midpointMjdTai": MJD - 1, "band": "g", "diaNoise": 100.0}]
    row = decode(rubin(schema_id=704, prvDiaNondetectionLimits=noise)).rows[1]
    assert (row["kind"], row["flux"], row["flux_err"]) == (LIMIT, 500, 100)


def test_rubin_withdrawn_rows_are_marked():
    gone = source(-1, timeWithdrawnMjdTai=MJD)
    rows = decode(rubin(source(), [gone, source(-2)], [gone])).rows
    assert rows["withdrawn"].tolist() == [False, True, False, True]


@pytest.mark.parametrize("absent", [0, None])
def test_rubin_identities(absent):
    alerts = decode(
        rubin(source(diaObjectId=absent, ssObjectId=2**54 + 1), ssSource={"ssObjectId": 2**54 + 1}),
        rubin(source(ssObjectId=absent)),
        rubin(source(diaObjectId=absent, ssObjectId=absent)),
    )
    assert [int(name) for name in alerts.heads["object_id"]] == [2**54 + 1, 2**58 + 1, 2**57 + 1]
    assert alerts.context["solar_system"].tolist() == [True, False, False]


def test_rubin_context():
    on_host, alone, older = decode(
        rubin(source(templateFlux=91201.08, reliability=0.5), diaObject={"nDiaSources": 40}),
        rubin(source(templateFlux=150.0, templateFluxErr=9.0, isDipole=True)),
        rubin(source(templateFlux=91201.08, pixelFlags_cr=True), schema_id=800),
    ).context
    assert (on_host["real_bogus"], on_host["n_earlier"], on_host["reference_arcsec"]) == (
        0.5,
        40,
        0,
    )
    assert [on_host["reference_mag"], older["reference_mag"]] == pytest.approx([19, 19])
    assert np.isnan([alone["reference_mag"], alone["reference_arcsec"], alone["n_earlier"]]).all()
    assert [c["artefact"] for c in (on_host, alone, older)] == [False, True, False]


def test_elasticc_rows_are_told_apart_though_they_share_a_visit_number(data):
    [path] = (data / "elasticc").glob("*.avro")
    with path.open("rb") as stream:
        [alert] = fastavro.reader(stream)
    sources = [alert["diaSource"], *alert["prvDiaSources"]]
    alerts = decode(path.read_bytes())
    assert alerts.heads["object_id"].tolist() == [b"1198"]
    assert alerts.rows["flux"].tolist() == [row["psFlux"] for row in sources]
    bands = [f"lsst_{row['filterName'].lower()}" for row in sources]
    assert [BANDS[band] for band in alerts.rows["band"]] == bands
    assert len(set(alerts.rows["exposure"])) == len(sources)


def test_each_ztf_row_has_its_own_programme():
    previous = [detection(-1, programid=2), limit(-2, programid=3), limit(-3, programid=1)]
    public = ztf(previous=previous, forced=[forced(-1, programid=2)], programid=1)
    private = ztf(previous=[limit(-1, programid=1), limit(-2)], programid=3)
    alerts = decode(public, private, ztf(), rubin())
    assert alerts.heads["programme"].tolist() == [0, 3, 0, 0]
    assert alerts.rows["programme"].tolist() == [0, 2, 3, 0, 2, 3, 0, 3, 0, 0]


def test_every_rubin_detection_has_its_own_flags():
    flags = [{}, {"isDipole": True}, {"pixelFlags_cr": True}, {"glint_trail": True}] * 3
    previous = [source(-day, isDipole=False) | flag for day, flag in enumerate(flags, 1)]
    alerts = decode(rubin(source(), previous, [source(-1)]), rubin(source(centroid_flag=True)))
    assert alerts.rows["distrusted"].tolist() == [0, *[0, 1, 0, 1] * 3, 0, 1]
    assert alerts.context["artefact"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("kind", "versions"),
    [
        ("int", [1, 2, 0]),
        ("string", ["1", "2", "0"]),
        ("string", [f"templates/v{n}" for n in "123"]),
    ],
)
def test_rubin_template_versions_become_small_numbers(kind, versions):
    row = {"type": "record", "name": "row", "fields": []}
    for name, value in (source() | {"templateVersion": None}).items():
        types = {int: "long", float: "double", str: "string"}
        row["fields"].append({"name": name, "type": ["null", types.get(type(value), kind)]})
    parts = {"diaSource": row, "prvDiaSources": {"type": "array", "items": "row"}}
    schema = row | {"name": "alert", "fields": [{"name": k, "type": v} for k, v in parts.items()]}
    now, *earlier = (source(templateVersion=each) for each in [*versions, versions[0], None])
    alert = {"diaSource": now, "prvDiaSources": earlier}
    templates = decode(container([alert], schema)).rows["template"].tolist()
    assert templates == from_arrow(pa.Table.from_pylist([alert])).rows["template"].tolist()
    assert (len(set(templates)), templates[3:]) == (4, [templates[0], 0])
    assert all(0 < number < 8192 for number in templates[:4])


def test_private_rows_show_neither_in_the_count_of_bad_rows_nor_in_the_status():
    previous = [detection(-2, programid=2), detection(-1, fid=4, programid=2)]
    alerts = decode(*(ztf(previous=previous, programid=own, ssdistnr=1.0) for own in (1, 2, 3)))
    assert alerts.heads["n_bad_rows"].tolist() == [0, 1, 0]
    assert alerts.context["solar_system"].tolist() == [True, False, True]
