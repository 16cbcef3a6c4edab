"""Order, redelivery and batching, on generated alerts, and the rules against a plain rewrite."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from broker_module.history import sky
from broker_module.history.store import open_store
from broker_module.photometry import DETECTION
from tests.history.helpers import ARCSEC, alert, contents, days, join, row, stored_points

NAMES = ["ztf:a", "ztf:b", "ztf:c", "lsst:1", "lsst:2"]

# Few distinct values, so that exposures, times and distances tie often.
ROWS = st.builds(
    row,
    day=st.integers(0, 6),
    flux=st.sampled_from([-100.0, 100.0, 200.0]),
    kind=st.integers(0, 2),
    source_id=st.integers(0, 2),
    withdrawn=st.sampled_from([False] * 7 + [True]),
    late=st.sampled_from([0.0, 0.001]),
)
OFFSETS = st.integers(-3, 3).map(lambda step: 0.45 * ARCSEC * step)  # about a corner of four cells
ALERT = st.builds(
    alert,
    st.sampled_from(NAMES),
    st.integers(0, 6),
    st.lists(ROWS, max_size=8),
    ra=OFFSETS.map(lambda offset: offset % 360),
    dec=OFFSETS,
    solar_system=st.sampled_from([False] * 7 + [True]),
)
ALERTS = st.lists(ALERT, min_size=1, max_size=12)


def outcome(alerts, size=None):
    with open_store() as store:
        return join(store, alerts, size), contents(store, NAMES)


@settings(max_examples=150)
@given(ALERTS, st.integers(1, 5))
def test_nothing_depends_on_the_size_of_batches(alerts, size):
    assert outcome(alerts, size) == outcome(alerts)


@settings(max_examples=150)
@given(ALERTS, st.data())
def test_histories_do_not_depend_on_order_or_redelivery(alerts, data):
    again = data.draw(st.lists(st.sampled_from(alerts), max_size=5))
    shuffled = data.draw(st.permutations(alerts + again))
    assert outcome(shuffled, 3)[1] == outcome(alerts)[1]


@given(ALERTS)
def test_a_light_curve_is_in_time_order_and_ends_with_its_alert(alerts):
    for given_alert, result in zip(alerts, outcome(alerts)[0]):
        assert days(result) == sorted(days(result))
        assert all(day < given_alert.heads["exposure"][0] / 1e6 + 0.002 for day in days(result))


@given(st.lists(st.tuples(st.integers(0, 6), st.lists(ROWS, max_size=8)), min_size=1, max_size=6))
def test_the_merge_rule_against_its_definition(reports):
    with open_store() as store:
        join(store, [alert("ztf:a", day, rows) for day, rows in reports], 2)
        points = stored_points(store, "ztf:a")
    flat = [(*fields, day) for day, rows in reports for fields in rows]
    assert points["exposure"].tolist() == sorted({fields[3] for fields in flat})
    for point in points:
        _, flux, _, _, source, _, kind, withdrawn, day = zip(
            *(fields for fields in flat if fields[3] == point["exposure"])
        )
        stands = point["kind"], point["reported"] - 60000, point["source_id"], point["flux"]
        assert stands == max(zip(kind, day, source, flux))
        assert point["first_reported"] - 60000 == min(day)
        assert (point["detected"], point["withdrawn"]) == (DETECTION in kind, any(withdrawn))


def displaced(ra, dec, arcsec, bearing):
    """Exact, through vectors, so that it holds at the poles too."""
    ra, dec, angle = np.radians(ra), np.radians(dec), np.radians(arcsec * ARCSEC)
    centre = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    east = np.array([-np.sin(ra), np.cos(ra), 0 * ra])
    along = np.sin(bearing) * east + np.cos(bearing) * np.cross(centre, east, axis=0)
    x, y, z = np.cos(angle) * centre + np.sin(angle) * along
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def test_every_cell_that_the_radius_touches_is_searched():
    rng, count = np.random.default_rng(0), 100_000
    polar = 90 - 10 ** rng.uniform(-5, -1, count)
    for dec in (rng.uniform(-90, 90, count), polar, -polar):
        for ra in (rng.uniform(0, 360, count), rng.normal(0, ARCSEC, count) % 360):
            other = displaced(ra, dec, sky.OTHER_SURVEY_ARCSEC, rng.uniform(0, 7, count))
            corners = sky.cells_around(ra, dec)[:, 1:]
            assert (corners == sky.cell_of(*other)[:, None]).any(axis=1).all()


@given(st.floats(0, 360), st.floats(-90, 90), st.floats(0, math.tau), st.sampled_from([1.98, 2.02]))
def test_the_radius_holds_all_over_the_sky(ra, dec, bearing, arcsec):
    other_ra, other_dec = displaced(ra, dec, arcsec, bearing)
    alerts = [alert("lsst:1", 1, ra=other_ra, dec=other_dec), alert("ztf:a", 2, ra=ra, dec=dec)]
    assert ("lsst:1" in outcome(alerts, 1)[0][1][1]) == (arcsec < 2)


def test_the_cells_of_stored_histories_keep_their_numbers():
    ra, dec = np.array([0.0, 150.1234, 359.99999, 10.0]), np.array([-90.0, 2.2, -45.001, 90.0])
    assert sky.cell_of(ra, dec).tolist() == [0, 1075447802, 524861015, 2099455200]
