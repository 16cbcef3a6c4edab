"""Which galaxy is the host, and whose redshift wins."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from broker_module.galaxies import indexing
from broker_module.schema.fields import REDSHIFT_ORIGINS
from tests.galaxies.catalogues import DEC, RA, has_host, host, hosts, save
from validation.hosts import match_supernovae


@pytest.fixture
def path(tmp_path):
    return tmp_path / "galaxies.parquet"


@pytest.mark.parametrize("at_once", [100_000, 500])
def test_each_source_finds_its_own_galaxy_anywhere_on_the_sky(path, monkeypatch, at_once):
    monkeypatch.setattr(indexing, "AT_ONCE", at_once)
    random = np.random.default_rng(1)
    # Corners of cells, both sides of 0 h, and the poles.
    ra, dec = (grid.ravel() for grid in np.meshgrid(np.arange(0.0, 360, 9), np.arange(-87, 88, 3)))
    ra = np.append((ra + random.normal(0, 0.005, len(ra))) % 360, [0, 77])
    dec = np.append(dec + random.normal(0, 0.005, len(dec)), [90, -89.999])
    radius = random.uniform(5, 60, len(ra))
    names = [f"G{number}" for number in range(len(ra))]
    save(path, ra=ra, dec=dec, name=names, redshift=0.02 + 0 * ra, radius=radius)

    centres = SkyCoord(ra, dec, unit="deg")
    for radii in (0.0, 0.7, 1.45, 1.55):
        angles = np.radians(random.uniform(0, 360, len(ra)))
        moved = centres.directional_offset_by(angles, np.radians(radii * radius / 3600))
        found = hosts(path, moved.ra.deg, moved.dec.deg)
        if radii > 1.5:
            assert not has_host(found).any()
        else:
            assert found["host_name"].astype(str).tolist() == names
            assert found["host_offset_arcsec"] == pytest.approx(radii * radius, abs=0.02)


def test_a_galaxy_larger_than_a_cell_reaches_across_it(path):
    save(path, ra=[10.6847], dec=[41.269], distance=[0.78], r1=[89.0], name=["M31"])
    assert (
        hosts(path, [10.6847, 12.0, 9.4], [41.3, 41.9, 40.3])["host_name"].tolist() == [b"M31"] * 3
    )


def test_a_disc_reaches_farther_along_its_major_axis(path):
    save(path, redshift=[0.01], r1=[1.0], r2=[0.4], pa=[45.0])
    assert has_host(host(path, east=50, north=50))
    assert not has_host(host(path, east=-50, north=50))


def test_a_large_galaxy_beats_a_nearer_small_one_in_the_background(path):
    small = np.random.default_rng(2).uniform(1, 2, (2, 500))
    save(
        path,
        ra=[RA, RA + 24 / 3600, *small[0]],
        dec=[DEC, DEC, *small[1]],
        name=["large"] + ["small"] * 501,
        redshift=[0.01] + [0.2] * 501,
        radius=[60.0] + [4.0] * 501,
    )
    assert host(path, east=19)["host_name"] == b"large"


@pytest.mark.parametrize(("other", "found"), [(0.06, False), (None, False), (0.0305, True)])
def test_between_two_galaxies_there_is_a_host_only_if_they_are_as_far(path, other, found):
    save(path, ra=[RA - 8 / 3600, RA + 8 / 3600], zspec=[0.03, other], radius=[10.0, 10.0])
    assert has_host(host(path)) == found
    assert host(path, east=-9)["redshift"] == 0.03


def test_a_deep_catalogue_of_one_field_gives_few_hosts_by_chance(path):
    random = np.random.default_rng(3)
    ra, dec = random.uniform(0, 1, (2, 60_000))
    redshift = random.uniform(0.05, 0.6, len(ra))
    save(path, ra=RA + ra, dec=dec, redshift=redshift)
    assert has_host(hosts(path, RA + random.random(5000), random.random(5000))).mean() < 0.03


@pytest.mark.parametrize(
    ("origin", "given", "error", "east", "winner", "is_hosted"),
    [
        ("user", 0.1, 0.05, 5, "user", True),
        ("tns", 0.1, np.nan, 5, "tns", True),
        ("mangrove", 0.01, 0.002, 5, "host", True),
        ("photometric", 0.04, 0.007, 5, "host", True),
        ("photometric", 0.031, 0.0005, 5, "photometric", True),
        ("photometric", 0.2, 0.02, 1, "host", True),  # the same galaxy, measured worse
        ("photometric", 0.2, 0.02, 5, "photometric", False),  # another, right under the source
    ],
)
def test_the_better_redshift_wins(path, origin, given, error, east, winner, is_hosted):
    save(path, zspec=[0.03])
    code = REDSHIFT_ORIGINS.index(origin)
    found = host(path, east, redshift=given, redshift_err=error, redshift_origin=code)
    assert REDSHIFT_ORIGINS[found["redshift_origin"]] == winner
    assert found["redshift"] == (0.03 if winner == "host" else given)
    assert has_host(found) == is_hosted


def test_stars_asteroids_and_sources_with_no_position_get_no_host(path):
    save(path, redshift=[0.03])
    assert not has_host(host(path, known_star=True))
    assert not has_host(host(path, solar_system=True))
    found = hosts(path, [np.nan, np.inf, RA, RA], [DEC, DEC, 91, DEC])
    assert has_host(found).tolist() == [False, False, False, True]


def test_mangrove_hosts_a_fifth_of_real_supernovae_and_few_places_beside_them(data):
    matches = match_supernovae(data)
    assert matches.hosted >= 0.2
    assert matches.by_chance < 0.01
    assert matches.within_half_a_mag > 0.7
    assert 0.6 < matches.within_error < 0.9
