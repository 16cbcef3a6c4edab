"""`read_history`."""

import numpy as np
import pytest

import broker_module as rb
from broker_module.errors import InputError
from broker_module.history.expiry import today
from broker_module.history.reading import is_history, read_history
from broker_module.history.store import open_store
from broker_module.photometry import LIMIT
from tests.history.helpers import ARCSEC, DAY_ZERO, alert, contents, join, row, series

NAME = "ztf:ZTF25abc"


@pytest.fixture
def filled(store, location):
    alerts = [
        alert(NAME, 1, [row(0, 300, LIMIT), row(1)]),
        alert("lsst:12", 2, [row(2, band="lsst_r")], dec=2 + ARCSEC),
        alert(NAME, 3, programme=2),
        alert("ztf:secret", 3, programme=2, dec=3),
        alert(NAME, 4),
        alert(NAME, 31_000, dec=40),
    ]
    join(store, alerts)
    return location


def days_in(table):
    return [mjd - DAY_ZERO for mjd in table["mjd"].to_pylist()]


@pytest.mark.parametrize("object_id", [NAME, "ZTF25abc", " ztf25ABC ", 12, "LSST:12"])
def test_any_id_gives_the_joined_public_light_curve(filled, object_id):
    table = read_history(filled, object_id)
    assert days_in(table) == [0, 1, 2, 4]
    assert table["kind"].to_pylist() == ["limit", *["detection"] * 3]
    assert table["band"].to_pylist() == ["ztf_g", "ztf_g", "lsst_r", "ztf_g"]
    assert table["dec"][0].as_py() == pytest.approx(2, abs=1e-3)
    assert table.schema.metadata[b"matched_ids"] == b"lsst:12 ztf:ZTF25abc"


def test_a_position_gives_the_nearest_source(filled):
    assert read_history(filled, ra=150, dec=2 + 0.9 * ARCSEC)["object_id"][0].as_py() == "12"
    far = {"ra": 150, "dec": 2 - 50 * ARCSEC}
    assert read_history(filled, **far, radius_arcsec=51)["object_id"][0].as_py() == "ZTF25abc"
    for nowhere in (far, {"ra": 150, "dec": 40}):
        with pytest.raises(InputError, match="has no public object within"):
            read_history(filled, **nowhere)


def test_a_date_gives_what_was_known_then(filled):
    assert days_in(read_history(filled, NAME, mjd=DAY_ZERO + 2)) == [0, 1, 2]


def test_private_points_and_objects_come_only_when_asked_for(filled):
    assert days_in(read_history(filled, NAME, private=True)) == [0, 1, 2, 3, 4]
    assert days_in(read_history(filled, "secret", private=True)) == [3]
    with pytest.raises(InputError, match="has no public object secret"):
        read_history(filled, "secret")


def test_a_private_alert_gives_away_neither_its_position_nor_its_object(store, location):
    secret = {"programme": 2, "dec": 2 + 0.5 * ARCSEC}
    rows = [row(1, distrusted=True), row(2, programme=2)]
    join(store, [alert(NAME, 1), alert(NAME, 2, rows, **secret), alert("ztf:b", 2, rows, **secret)])
    table = read_history(location, NAME)
    assert table.select(["dec", "distrusted"]).to_pylist() == [{"dec": 2, "distrusted": False}]
    assert table.schema.metadata[b"matched_ids"].decode() == NAME
    with pytest.raises(InputError, match="no public object"):
        read_history(location, "b")
    assert read_history(location, NAME, private=True)["dec"][0].as_py() == secret["dec"]


def test_an_alert_dated_a_year_after_tonight_is_not_read(store, location):
    tonight = today() - DAY_ZERO
    join(store, [alert(NAME, tonight - 9), alert(NAME, tonight + 360, dec=2.001)])
    table = read_history(location, NAME)
    assert (days_in(table), table["dec"][0].as_py()) == ([tonight - 9], 2)


def test_reading_changes_nothing(filled, store):
    before = contents(store, [NAME, "lsst:12"])
    read_history(filled, NAME)
    assert contents(store, [NAME, "lsst:12"]) == before
    assert is_history(filled)


def test_reading_creates_no_history(location, tmp_path):
    for _ in range(2):
        with pytest.raises(InputError, match="there is no history"):
            read_history(location, NAME)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"ra": 1},
        {"object_id": "a", "ra": 1, "dec": 1},
        {"ra": 1, "dec": 91},
        {"ra": np.nan, "dec": 1},
    ],
)
def test_the_source_must_be_named_in_one_way(arguments):
    with pytest.raises(InputError, match="ra"):
        read_history("unused.db", **arguments)


@pytest.mark.slow
def test_fit_table_takes_the_table_as_it_is(tmp_path):
    days = np.arange(60.0)
    rows = series(days, 5e4 * np.exp(-(days - 20) / 25) / (1 + np.exp(-(days - 20) / 4)))
    rows["band"] = days % 2
    rows["flux_err"] = 500
    with open_store(tmp_path / "h.db") as store:
        store.join(alert(NAME, 59, rows))
    [result] = rb.fit_table(read_history(tmp_path / "h.db", NAME)).to_pylist()
    assert (result["object_id"], result["status"]) == ("ZTF25abc", "ok")
    assert result["peak_mjd"] == pytest.approx(DAY_ZERO + 26.6, abs=2)
    assert [path.name for path in tmp_path.iterdir()] == ["h.db"]
