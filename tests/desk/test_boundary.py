"""However a light curve is handed over, and to whichever function, it gives one fit."""

import astropy.units as u
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import QTable, Table
from astropy.time import Time
from astropy.utils.masked import Masked
from hypothesis import given, settings
from hypothesis import strategies as st

import broker_module as rb
from broker_module.model.dust import coarse_ebv
from broker_module.photometry import FLUX_PER_MAG, flux_of, mag_of
from tests.desk.photometry import supernova

MJD, FLUX, ERROR, BAND = supernova()
CLEAN = {"mjd": MJD, "flux": FLUX, "flux_err": ERROR, "band": BAND}
UTC = Time(MJD, format="mjd", scale="tai").utc
MAGS = {"flux": None, "flux_err": None, "mag_err": ERROR / FLUX / FLUX_PER_MAG, "kind": "forced"}
FORMS = {
    "Quantities": {"flux": FLUX / 1e3 * u.uJy, "flux_err": ERROR / 1e6 * u.mJy},
    "a unit on the flux alone": {"flux": FLUX / 1e9 * u.Jy, "flux_err": ERROR / 1e9},
    "cgs": {"flux": (FLUX * u.nJy).to("erg / (s cm2 Hz)"), "flux_err": ERROR * u.nJy},
    "a list of Quantities": {"flux": list(FLUX / 1e3 * u.uJy), "flux_err": ERROR * u.nJy},
    "zero points": {"flux": FLUX / flux_of(25), "flux_err": ERROR / flux_of(25), "zp": 25},
    "magnitudes": {**MAGS, "mag": mag_of(FLUX)},
    "AB Quantities": {
        "flux": mag_of(FLUX) * u.ABmag,
        "flux_err": MAGS["mag_err"] * u.mag,
        "kind": "forced",
    },
    "Time": {"mjd": UTC},
    "days": {"mjd": MJD * u.day},
    "datetimes": {"mjd": UTC.datetime64},
    "big-endian": {
        "mjd": MJD.astype(">f8"),
        "flux": FLUX.astype(">f8"),
        "band": BAND.astype(">U5"),
    },
    "bytes": {"band": np.char.ljust(BAND.astype("S8"), 8), "kind": [b"forced"] * len(MJD)},
    "other spellings": {"band": [f" ZTF{name[-1]} " for name in BAND], "kind": "Forced"},
    "unknown detections": {"detected": np.full(len(MJD), np.nan)},
    "nothing masked": {"flux": np.ma.array(FLUX)},
}


def outcome(result):
    get = result.get if isinstance(result, dict) else lambda name: getattr(result, name)
    names = ("n_points", "n_detections", "n_rejected", "t0", "flux_norm", "t_fall")
    return pytest.approx([get(name) for name in names], abs=2e-5, rel=1e-9)


def of_table(table, **options):
    [row] = rb.fit_table(table, **options).to_pylist()
    return outcome(row).expected


@pytest.mark.parametrize("form", FORMS)
def test_whatever_states_its_unit_is_converted(form):
    expected = outcome(rb.fit(**CLEAN))
    columns = {
        name: values for name, values in {**CLEAN, **FORMS[form]}.items() if values is not None
    }
    assert outcome(rb.fit(**columns)).expected == expected
    assert outcome(rb.fit(columns)).expected == expected
    assert of_table({"object_id": "a", **columns}) == expected
    assert of_table(rb.read_table(columns, **_unit_for(columns))) == expected


def _unit_for(columns):
    is_bare = "flux" in columns and "zp" not in columns and not hasattr(columns["flux"][0], "unit")
    return {"flux_unit": "nJy"} if is_bare else {}


@pytest.mark.parametrize("suffix", [".ecsv", ".fits", ".parquet"])
def test_an_astropy_table_means_the_same_in_memory_and_in_a_file(tmp_path, suffix):
    table = QTable(
        {"time": UTC, "band": BAND, "flux": FLUX / 1e3 * u.uJy, "flux_err": ERROR * u.nJy}
    )
    table["place"] = SkyCoord(np.full(len(MJD), 60), 20, unit="deg")
    table.meta["REDSHIFT"] = 0.05
    table.write(tmp_path / f"sn{suffix}")
    expected = outcome(rb.fit(**CLEAN, ra=60, dec=20))
    for source in (table, Table(table), rb.read_table(tmp_path / f"sn{suffix}")):
        assert of_table(source) == expected
        assert rb.fit(source).redshift == 0.05


def test_masked_rows_are_rejected_by_every_function():
    hidden = np.arange(len(MJD)) == 20
    expected = outcome(rb.fit(**{**CLEAN, "flux": np.where(hidden, np.nan, FLUX)}))
    assert expected.expected[2] == 1
    for change in (
        {"flux": np.ma.array(FLUX * (1 + hidden), mask=hidden)},
        {"flux": Masked(FLUX * (1 + hidden) * u.nJy, hidden)},
        {"flux": pd.Series(FLUX, dtype="Float64").mask(hidden)},
        {"flux": np.where(hidden, -99999, FLUX)},
        {"flux": np.where(hidden, -99999, FLUX) * u.nJy},
        {"band": np.ma.array(BAND, mask=hidden)},
        {"band": np.where(hidden, None, BAND)},
        {"mjd": Time(np.ma.array(MJD, mask=hidden), format="mjd", scale="tai")},
    ):
        assert outcome(rb.fit(**{**CLEAN, **change})).expected == expected
        assert of_table({"object_id": 1, **CLEAN, **change}) == expected


def test_data_frames_and_record_arrays():
    expected, frame = outcome(rb.fit(**CLEAN)), pd.DataFrame({"object_id": 7, **CLEAN})
    renamed = frame.rename(columns={"mjd": "MJD", "band": "filter"}).assign(other=[{}, 1] * 23)
    for table in (frame.set_index("object_id"), renamed, frame.to_records()):
        assert of_table(table) == outcome(rb.fit(table)).expected == expected
        assert rb.fit_table(table)["object_id"].to_pylist() == [7]
    assert of_table(frame.assign(band=[name[-1] for name in BAND]), survey="ztf") == expected
    assert of_table(frame.assign(flux=FLUX / 1e3, flux_err=ERROR / 1e3, zp=23.9)) == expected
    scaled = frame.assign(flux=FLUX / 1e3, flux_err=ERROR / 1e3)
    assert of_table(pa.table(scaled).replace_schema_metadata({"ZP": "23.9"})) == expected
    scaled.attrs["flux_unit"] = "uJy"
    assert of_table(scaled) == expected
    with pytest.raises(rb.InputError, match="2 objects"):
        rb.fit(frame.assign(object_id=[1, 2] * 23))


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1))
def test_the_short_way_in_agrees_with_the_long_one(seed):
    rng, size = np.random.default_rng(seed), len(MJD)
    columns = {
        **CLEAN,
        "flux": np.where(rng.random(size) < 0.1, np.nan, FLUX),
        "flux_err": ERROR * rng.choice([1, 1, 1, 30, 0], size),
        "kind": rng.choice(["forced", "detection", "limit"], size, p=[0.6, 0.3, 0.1]),
        "distrusted": rng.random(size) < 0.1,
        "template": rng.integers(0, 2, size),
    }
    if seed % 2:
        columns["detected"] = rng.random(size) < 0.9
    table = pa.table({"object_id": rng.integers(0, 2, size), **columns})
    short, long = rb.fit_table(table).to_pylist(), rb.fit_table(table, survey="ztf").to_pylist()
    assert short == long
    assert rb.fit(**columns).to_dict() == rb.fit(**columns, survey="ztf").to_dict()


def test_a_position_dereddens_unless_ebv_is_given():
    placed = rb.fit(**CLEAN, ra=4 * u.hourangle, dec=20, redshift=0.05, known_class="SN Ia")
    assert placed.ebv == pytest.approx(coarse_ebv(60, 20))
    assert (placed.dereddened, placed.redshift, placed.known_class) == (True, 0.05, "SN Ia")
    assert placed.fits.context["galactic_latitude"] == pytest.approx([-24.4], abs=0.3)
    assert rb.fit(**CLEAN, ra=60, dec=20, ebv=0.01).ebv == 0.01
    for none in ({"ebv": 0}, {"dust_map": "none"}):
        assert rb.fit(**CLEAN, ra=60, dec=20, **none).temp_min == rb.fit(**CLEAN).temp_min


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"flux": FLUX * u.erg / u.s / u.cm**2 / u.AA}, "per frequency"),
        ({"flux": FLUX * u.ct}, "unit of 'flux' is not known"),
        ({"flux": mag_of(FLUX) * u.STmag}, "ST"),
        ({"mag_system": "vega"}, "unit of 'flux' is not known"),
        ({"flux_err": ERROR * u.mag}, "the unit of 'flux'"),
        ({"mjd": MJD * u.Jy}, "no unit of time"),
        ({"mjd": Time(MJD, format="mjd", scale="local")}, "local times"),
        ({"flux": FLUX * u.uJy, "zp": 27.5}, "other zero points"),
        ({"detected": ["maybe"] * len(MJD)}, "not true or false"),
        ({"ra": 10}, "both ra and dec"),
        ({"ra": 10, "dec": 100}, "dec is 100"),
    ],
)
def test_what_cannot_be_converted_is_refused(change, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.fit(**{**CLEAN, **change})
