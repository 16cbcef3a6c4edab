import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord

import broker_module as rb
from broker_module.model.dust import coarse_ebv, locate
from broker_module.model.extinction import band_extinction, extinction_per_ebv
from broker_module.model.passbands import built_in
from broker_module.photometry import unknown_context

# Schlafly & Finkbeiner (2011), table 6: magnitudes for a unit of the SFD map.
PUBLISHED = {"lsst_u": 4.145, "ps1_g": 3.172, "ps1_r": 2.271, "ps1_i": 1.682, "ps1_y": 1.087}


def test_the_law_and_the_maps_scale_give_the_published_coefficients():
    ours = {band: 0.86 * band_extinction(built_in()[band]) for band in PUBLISHED}
    assert ours == pytest.approx(PUBLISHED, rel=0.03)
    assert ours["ps1_g"] - ours["ps1_i"] == pytest.approx(3.172 - 1.682, rel=0.01)


def test_the_law_is_continuous_and_has_its_ultraviolet_bump():
    wavelength = np.arange(1500.0, 30_000)
    law = extinction_per_ebv(wavelength)
    assert abs(np.diff(law)).max() < 0.02
    assert wavelength[law.argmax()] == pytest.approx(2175, abs=25)


def test_galactic_coordinates_are_astropys():
    rng = np.random.default_rng(1)
    ra, dec = rng.uniform(0, 360, 500), np.append(rng.uniform(-90, 90, 498), [90, -90])
    context = unknown_context(500)
    locate(context, ra, dec)
    ours = context["galactic_longitude"], context["galactic_latitude"]
    apart = SkyCoord(*ours, unit="deg", frame="galactic").separation(SkyCoord(ra, dec, unit="deg"))
    assert apart.arcsec.max() < 0.2


def test_the_map_gives_the_extinction_of_the_bright_transient_survey(data):
    known = pq.read_table(data / "real_sne/ztf_bts/metadata.parquet").to_pydict()
    sky = SkyCoord(known["RA"], known["Dec"], unit=("hourangle", "deg"))
    misses = abs(3.1 * coarse_ebv(sky.ra.deg, sky.dec.deg) - np.array(known["A_V"], float))
    assert np.isnan(misses).mean() < 0.02
    assert (np.nanpercentile(misses, [50, 90]) < [0.01, 0.045]).all()


def test_the_plane_dark_clouds_and_impossible_positions_get_no_correction():
    centre, anticentre, ophiuchus = (266.417, -29.008), (86.405, 28.936), (246.8, -24.5)
    ra, dec = np.transpose([centre, anticentre, ophiuchus, (np.nan, 0), (np.inf, 0), (10, 91)])
    assert np.isnan(coarse_ebv(ra, dec)).all()


def test_a_nearby_galaxys_own_dust_is_not_the_milky_ways():
    assert coarse_ebv(84.68, -69.10) == pytest.approx(0.86 * 0.075)  # 30 Doradus


def test_a_given_reddening_is_kept_and_no_map_gives_none():
    context = unknown_context(3)
    context["ebv"][:2] = 0, 0.3
    locate(context, [150.0] * 3, [2.0] * 3, None)
    assert np.isnan(context["ebv"][2])
    locate(context, [150.0] * 3, [2.0] * 3)
    assert context["ebv"] == pytest.approx([0, 0.3, 0.016], abs=0.003)


def test_a_model_takes_a_plain_wavelength_for_a_passband():
    from astropy import units

    model = rb.Model(passbands={"plain": 5000, "unit": 0.5 * units.micron})
    assert model.bands["plain"].effective_wavelength == 5000
    assert model.bands["unit"].effective_wavelength == pytest.approx(5000)
    for wrong in ("green", 0.5, [5000, 6000]):
        with pytest.raises(rb.InputError):
            rb.Model(passbands={"wrong": wrong})
