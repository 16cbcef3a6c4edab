"""Nights beside PyEphem, which shares no code or ephemeris with ERFA."""

import math
import subprocess
import sys
from datetime import date

import ephem
import numpy as np
import pytest

from broker_module.errors import InputError
from broker_module.tables.angles import position_in
from broker_module.targets import dates
from broker_module.targets.nights import Night, tonight
from broker_module.targets.positions import directions
from broker_module.targets.sites import site_of

DUBLIN_ZERO = 15019.5  # PyEphem's days, as an MJD
NIGHTS = [
    ("palomar", date(2021, 7, 4)),
    ("paranal", date(2026, 3, 1)),
    ("siding-spring", date(2018, 12, 31)),
    ("-17,179.9", date(2025, 5, 12)),  # either side of the date line
    ("-17,-179.9", date(2025, 5, 12)),
    ("69.6,18.9", date(2024, 6, 21)),  # the midnight Sun
    ("55,-3", date(2024, 6, 21)),  # sunset, but no dark
    ("-80.4,77.1,4090", date(2024, 6, 21)),  # so long a night that sources set and rise again
    ("-90,0", date(2024, 6, 21)),
    ("maunakea", date(2061, 7, 28)),  # beyond any table of the Earth's rotation
]


def observer(site, mjd):
    place = ephem.Observer()
    place.lat, place.lon = math.radians(site.latitude), math.radians(site.longitude)
    place.elevation, place.pressure, place.date = site.height, 0, mjd - DUBLIN_ZERO
    return place


def seen(body, site, mjd):
    body.compute(observer(site, mjd))
    return body


def star(ra, dec):
    body = ephem.FixedBody()
    body._ra, body._dec = math.radians(ra), math.radians(dec)
    return body


def scattered(count):
    rng = np.random.default_rng(3)
    return rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))


@pytest.mark.parametrize(("name", "evening"), NIGHTS)
def test_airmass_and_moon_agree_with_pyephem(name, evening):
    night, (ra, dec) = Night(site_of(name), evening), scattered(300)
    mjd = night.mjd[0] + np.random.default_rng(4).uniform(0, 1, len(ra))
    theirs, distances = [], []
    for k, time in enumerate(mjd):
        source, moon = (
            seen(star(ra[k], dec[k]), night.site, time),
            seen(ephem.Moon(), night.site, time),
        )
        theirs.append(1 / math.sin(source.alt))
        distances.append(math.degrees(ephem.separation(source, moon)))
    theirs, ours = np.array(theirs), night.airmass(directions(ra, dec), mjd)
    usable = (theirs > 0) & (theirs < 5)
    assert usable.sum() > 80
    assert ours[usable] == pytest.approx(theirs[usable], abs=0.01)
    assert np.isnan(ours[(theirs < 0) & (theirs > -100)]).all()
    assert night.moon_distance(directions(ra, dec), mjd) == pytest.approx(distances, abs=0.2)
    assert night.moon_lit == pytest.approx(
        seen(ephem.Moon(), night.site, night.middle).moon_phase, abs=0.005
    )


@pytest.mark.parametrize(("name", "evening"), NIGHTS)
def test_hours_and_best_time_agree_with_stepping_through_the_night(name, evening):
    night, (ra, dec) = Night(site_of(name), evening), scattered(15)
    steps = night.mjd[0] + (np.arange(720) + 0.5) / 720
    dark = [t for t in steps if math.degrees(seen(ephem.Sun(), night.site, t).alt) < -18]
    hours, best = night.placing(directions(ra, dec), 2.0)
    if not dark:
        assert night.dark is None
        assert not hours.any()
        assert np.isnan(best).all()
        return
    assert night.dark == pytest.approx((dark[0], dark[-1]), abs=1.5 / 720)
    for k in range(len(ra)):
        altitudes = np.array([seen(star(ra[k], dec[k]), night.site, t).alt for t in dark])
        assert hours[k] == pytest.approx((altitudes > math.radians(30)).sum() / 30, abs=0.07)
        assert seen(star(ra[k], dec[k]), night.site, best[k]).alt > altitudes.max() - 1e-4


def test_a_date_is_the_local_evenings_on_both_sides_of_the_date_line():
    east, west = (Night(site_of(f"-17,{lon}"), date(2025, 5, 12)) for lon in (179.9, -179.9))
    assert dates.utc(east.middle).startswith("2025-05-12 11:5")
    assert west.middle - east.middle == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("site", "moment", "evening"),
    [
        ("palomar", "2021-07-05T01:00", 4),  # before sunset
        ("palomar", "2021-07-05T11:00", 4),  # before dawn
        ("palomar", "2021-07-05T15:00", 5),  # over breakfast
        ("siding-spring", "2021-07-04T18:00", 4),
        ("siding-spring", "2021-07-04T23:00", 5),
    ],
)
def test_tonight_lasts_until_sunrise(site, moment, evening):
    assert tonight(site_of(site), dates.cutoff(moment), 18).evening == date(2021, 7, evening)


def test_no_table_is_read_and_no_connection_made():
    program = """
import datetime, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and sys.exit(event))
from broker_module.targets import nights, sites
assert nights.Night(sites.site_of("keck"), datetime.date(2090, 1, 1)).dark
assert "astropy.utils.iers" not in sys.modules
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


@pytest.mark.parametrize(
    "text", ["-31.273,149.062", "31.273S 149.062E", " -31.273, 149.062, 1165 m", "Siding Spring"]
)
def test_sites_as_typed(text):
    assert site_of(text)[1:3] == (-31.273, 149.062)


def test_longitudes_west_and_beyond_180():
    assert site_of("19.8N,155.5W").longitude == site_of("19.8,204.5").longitude == -155.5
    with pytest.raises(InputError, match="palomar"):
        site_of("19.8")


@pytest.mark.parametrize(
    "text",
    [
        "150.25 -0.5",
        "150.25,-0.5",
        "10:01:00 -00:30:00",
        "10 01 00.0 -00 30 00",
        "10h01m00s-00d30m00s",
    ],
)
def test_positions_as_typed(text):
    assert position_in(text) == pytest.approx((150.25, -0.5))


@pytest.mark.parametrize("text", ["ZTF21abiuvdk", "313853517460144141", "SN 2021rhu", "400 10", ""])
def test_names_are_not_positions(text):
    assert position_in(text) is None
