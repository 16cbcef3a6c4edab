"""Babamul's alerts give what the surveys' own give."""

import io
import sys

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from broker_module.alerts.batch import take
from broker_module.alerts.files import read_batches, read_messages
from broker_module.history.store import open_store
from broker_module.photometry import BANDS, DETECTION, FORCED, LIMIT
from broker_module.pipeline import Pipeline
from broker_module.schema.fields import KINDS
from broker_module.schema.surveys import ALERT_SURVEYS
from tests.alerts.brokers import babamul, babamul_record, records_in
from tests.alerts.samples import (
    MJD,
    assert_same,
    container,
    decode,
    detection,
    forced,
    limit,
    rubin,
    source,
    ztf_alert,
)
from tests.needs import missing

ZTF = ztf_alert(
    detection(), [limit(-4), detection(-2, fid=2, isdiffpos="f")], [forced(-3, fid=3)], drb=0.75
)
RUBIN = {
    "diaSource": source(1.23456789),
    "prvDiaSources": [source(-1.1111111, -300.0, band="u")],
    "prvDiaForcedSources": [source(-5.4321, 20.0, band="y")],
}


def points(alerts):
    """The measurements of one alert, without repeats: (band, kind, mjd, flux, error), in order."""
    rows = alerts.rows[np.lexsort([alerts.rows[key] for key in ("flux", "kind", "exposure")])]
    table = np.array(rows[["band", "kind", "mjd", "flux", "flux_err"]].tolist())
    same = np.isclose(table[1:], table[:-1], rtol=1e-6, atol=0).all(axis=1)
    return table[np.append(True, ~same | (np.diff(rows["exposure"]) > 256))]


def test_ztf_units_and_time():
    alerts = decode(babamul(ZTF))
    [head], rows = alerts.heads, alerts.rows
    assert (ALERT_SURVEYS[head["survey"]], head["object_id"]) == ("ztf", b"ZTF25aaaaaaa")
    assert (head["alert_id"], head["n_bad_rows"], head["matched_id"]) == (10**18, 0, b"")
    assert rows["kind"].tolist() == [DETECTION] * 3 + [LIMIT, FORCED]
    assert [BANDS[band][-1] for band in rows["band"]] == list("grggi")
    expected = [91201.08, -91201.08, 91201.08, 22908.68, 144543.98]
    assert rows["flux"] == pytest.approx(expected, rel=1e-5)
    assert rows["flux_err"][2:4] == pytest.approx([8399.93, 22908.68 / 5], rel=1e-5)
    assert (rows["mjd"] - MJD - [0, -2, 0, -4, -3]) * 86400 == pytest.approx([52] * 5, abs=0.01)
    assert alerts.context["real_bogus"].tolist() == [0.75]


def test_rubin_units_and_time():
    alerts = decode(babamul(RUBIN))
    [head], rows = alerts.heads, alerts.rows
    assert (ALERT_SURVEYS[head["survey"]], int(head["object_id"])) == ("lsst", 2**58 + 1)
    assert head["alert_id"] == RUBIN["diaSource"]["diaSourceId"]
    assert rows["flux"].tolist() == [5000, -300, 5000, 20]
    assert [BANDS[band] for band in rows["band"]] == ["lsst_r", "lsst_u", "lsst_r", "lsst_y"]
    days = [1.23456789, -1.1111111, 1.23456789, -5.4321]
    assert rows["mjd"] - MJD == pytest.approx(days, abs=0.001 / 86400)


def test_a_match_brings_the_other_surveys_rows_and_id():
    [packet] = Pipeline(None).process(decode(babamul(RUBIN, match=ZTF))).to_pylist()
    assert packet["matched_ids"] == [f"lsst:{2**58 + 1}", "ztf:ZTF25aaaaaaa"]
    assert packet["photometry"]["band"] == [
        *("lsst_y", "ztf_g", "ztf_i", "ztf_r", "lsst_u", "ztf_g", "lsst_r")
    ]
    assert packet["photometry"]["flux"][-2] == pytest.approx(91201.08, rel=1e-5)
    alerts = decode(babamul(ZTF, match=RUBIN))
    assert alerts.heads["matched_id"].tolist() == [f"lsst:{2**58 + 1}".encode()]
    assert alerts.rows["flux"][-3:].tolist() == [-300, 5000, 20]


def test_an_exposure_heard_twice_is_one_point():
    # On the half second, where the two statements of a time can round differently.
    earlier = [source(-day - 0.5 / 86400) for day in range(1, 40)]
    first = RUBIN | {"diaSource": source(0.5), "prvDiaSources": earlier, "prvDiaForcedSources": []}
    later = rubin(source(2), [*earlier, source(0.5)])
    with open_store(None) as store:
        alerts = decode(container([ZTF]), babamul(first, match=ZTF), later)
        packet = Pipeline(store).process(alerts).to_pylist()[-1]
    assert packet["n_points"] == 41 + 4


def test_its_asteroid_mark_is_read_and_its_point_source_mark_is_no_catalogued_star():
    new = ztf_alert()
    context = decode(babamul(new), babamul(new, star=True), babamul(new, rock=True)).context
    assert context["solar_system"].tolist() == [False, False, True]
    assert not context["known_star"].any()
    assert not decode(babamul(RUBIN, star=True)).context["known_star"].any()


def test_a_real_message_with_a_rubin_match(fetched):
    message = fetched("babamul/ZTF26aauybpk.avro").read_bytes()
    [record] = fastavro.reader(io.BytesIO(message))
    [packet] = Pipeline(None).process(decode(message)).to_pylist()
    match = record["survey_matches"]["lsst"]
    assert packet["matched_ids"] == [f"lsst:{match['objectId']}", "ztf:ZTF26aauybpk"]
    assert packet["mag"] == pytest.approx(record["candidate"]["magpsf"], abs=0.3)
    photometry = packet["photometry"]
    rubin_fluxes = {
        flux for band, flux in zip(photometry["band"], photometry["flux"]) if band[:4] == "lsst"
    }
    reported = {row["psfFlux"] for row in match["prv_candidates"] + match["fp_hists"]}
    assert rubin_fluxes
    assert rubin_fluxes <= reported
    assert packet["n_bad_rows"] == 0


def test_a_forced_row_without_a_flux_is_counted():
    assert decode(babamul(ztf_alert(forced=[forced(-1, None)]))).heads["n_bad_rows"].tolist() == [1]


@pytest.mark.parametrize(("alert", "match"), [(ZTF, RUBIN), (RUBIN, ZTF), (ZTF, None)])
def test_saved_as_parquet_and_replayed(tmp_path, alert, match):
    pq.write_table(pa.Table.from_pylist(babamul_record(alert, match)[0]), tmp_path / "a.parquet")
    [batch], [(_, message)] = read_batches(tmp_path), read_messages(tmp_path)
    assert_same(batch.alerts, decode(babamul(alert, match)))
    assert_same(batch.alerts, decode(message))


@pytest.mark.parametrize(("folder", "count"), [("ztf_alerts", 551), ("rubin_alerts", 199)])
def test_every_shared_alert_through_babamul(data, folder, count):
    if sys.version_info < (3, 10):
        pytest.skip("Babamul's client needs a newer Python")
    try:
        from babamul.avro import deserialize_alert
        from babamul.models import LsstAlert, ZtfAlert
    except ImportError:
        missing("the babamul client is not installed")
    model = ZtfAlert if folder == "ztf_alerts" else LsstAlert
    # Before Rubin's schema 9, some fields that the client demands did not exist.
    fields = model.model_fields["candidate"].annotation.model_fields
    newer = {name: None for name, field in fields.items() if field.is_required()}
    paths = [path for path in (data / folder).rglob("*") if path.suffix in (".avro", ".parquet")]
    for path in paths:
        [batch] = read_batches(path)
        ids = batch.alerts.heads["alert_id"].tolist()
        for alert in records_in(path):
            count -= 1
            if "diaSource" in alert:
                alert["diaSource"] = newer | alert["diaSource"]
            message = babamul(alert)
            model.model_validate(deserialize_alert(message))
            ours = decode(message)
            theirs = take(batch.alerts, np.array([ids.index(ours.heads["alert_id"][0])]))
            assert_same_photometry(ours, theirs)
    assert count == 0


def assert_same_photometry(ours, theirs):
    for name in ("alert_id", "survey", "ra", "dec", "mjd", "exposure", "band"):
        assert ours.heads[name] == theirs.heads[name]
    if not theirs.context["solar_system"][0]:
        assert ours.heads["object_id"] == theirs.heads["object_id"]
    for name in ("real_bogus", "reference_mag", "star_score", "artefact"):
        np.testing.assert_array_equal(ours.context[name], theirs.context[name])
    ours, theirs = points(ours), points(theirs)
    np.testing.assert_array_equal(ours[:, :2], theirs[:, :2], str(KINDS))
    np.testing.assert_allclose(ours[:, 2], theirs[:, 2], rtol=0, atol=0.001 / 86400)
    np.testing.assert_allclose(ours[:, 3:], theirs[:, 3:], rtol=1e-5)


@pytest.mark.parametrize(("alert", "match"), [(ZTF, RUBIN), (RUBIN, ZTF)])
def test_a_match_that_says_it_lies_elsewhere_is_dropped_with_its_rows(alert, match):
    trigger = "candidate" if "candidate" in match else "diaSource"
    wrong = decode(babamul(alert, match | {trigger: match[trigger] | {"dec": 52.0}}))
    assert wrong.heads["matched_id"].tolist() == [b""]
    assert wrong.rows.tolist() == decode(babamul(alert)).rows.tolist()
