"""Order, redelivery and batching, on generated alerts, and the rules against a plain rewrite."""

import math
from unittest.mock import patch

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from broker_module.alerts.batch import ROW, concatenate
from broker_module.history import journal, sky
from broker_module.history import store as store_module
from broker_module.history.store import open_store
from broker_module.photometry import DETECTION
from tests.history.helpers import (
    ARCSEC,
    DAY_ZERO,
    SECOND,
    alert,
    batches,
    contents,
    days,
    join,
    row,
)

NAMES = ["ztf:a", "ztf:b", "ztf:c", "lsst:1", "lsst:2"]

# Few distinct values, so that exposures, times and distances tie often.
ROWS = st.builds(
    row,
    day=st.sampled_from([0, 1, 1 + SECOND, 2, 3, 4, 5, 6]),
    flux=st.sampled_from([-100.0, 100.0, 200.0]),
    kind=st.integers(0, 2),
    source_id=st.integers(0, 2),
    withdrawn=st.sampled_from([False] * 7 + [True]),
    late=st.sampled_from([0.0, 0.001]),
    band=st.sampled_from(["ztf_g", "ztf_g", "lsst_r"]),
    programme=st.sampled_from([0, 0, 0, 2]),
    template=st.integers(0, 2),
    distrusted=st.sampled_from([False] * 3 + [True]),
)
OFFSETS = st.integers(-3, 3).map(lambda step: 0.45 * ARCSEC * step)  # about a corner of four cells
ALERT = st.builds(
    alert,
    st.sampled_from(NAMES),
    st.integers(0, 6),
    st.lists(ROWS, max_size=8),
    ra=OFFSETS.map(lambda offset: offset % 360),
    dec=OFFSETS,
    programme=st.sampled_from([0, 0, 0, 2]),
    matched_id=st.sampled_from([""] * 7 + ["elasticc:1"]),
    solar_system=st.sampled_from([False] * 7 + [True]),
)
ALERTS = st.lists(ALERT, min_size=1, max_size=12)


def everything(store, alerts, size=None):
    """Every field of each alert's points, and its ids."""
    results = []
    for batch in batches(alerts, size):
        (points, offsets), ids, at, _ = store.join(batch)
        for i in range(len(at) - 1):
            results.append((points[offsets[i] : offsets[i + 1]].tolist(), ids[at[i] : at[i + 1]]))
    return results


def in_time_order(alerts):
    return sorted(alerts, key=lambda one: one.heads["mjd"][0])


def with_tiny_parts():
    """Have a handful of reports go through sealing, merging and compaction."""
    return patch.multiple(journal, TAIL_BYTES=100, _COMPACTED_BYTES=100)


def outcome(alerts, size=None):
    with open_store() as store:
        return everything(store, alerts, size), contents(store, NAMES)


@settings(max_examples=150)
@given(ALERTS, st.integers(1, 5))
def test_nothing_depends_on_the_size_of_batches(alerts, size):
    assert outcome(alerts, size) == outcome(alerts)


@settings(max_examples=60)
@given(ALERTS, st.integers(1, 20))
def test_nothing_depends_on_pieces_or_compaction(alerts, points):
    expected = outcome(alerts)
    with with_tiny_parts(), patch.object(store_module, "PIECE_POINTS", points):
        assert outcome(alerts) == expected


@settings(max_examples=150)
@given(ALERTS.map(in_time_order), st.integers(1, 5), st.data())
def test_a_replay_in_any_order_repeats_the_first_run_and_stores_nothing(alerts, size, data):
    order = data.draw(st.permutations(range(len(alerts))))
    with with_tiny_parts(), open_store() as store:
        first, stored = everything(store, alerts, 2), contents(store, NAMES)
        assert everything(store, [alerts[k] for k in order], size) == [first[k] for k in order]
        assert contents(store, NAMES) == stored


@settings(max_examples=100)
@given(ALERTS, st.data())
def test_what_later_alerts_see_does_not_depend_on_order_or_redelivery(alerts, data):
    for k, one in enumerate(alerts):  # alerts revise, but do not disagree: see the manual
        rows = one.rows
        rows["flux"] += k
        rows["flux_err"] = 100
        rows["template"] = 0
        rows["exposure"] -= 256 * (rows["exposure"] // 256 % 2)
        rows["source_id"] = np.where(
            rows["kind"] == DETECTION, 3 * rows["exposure"] + rows["source_id"], 0
        )
        day = np.rint(rows["mjd"] - DAY_ZERO)
        rows["withdrawn"] = day == 2
        rows["distrusted"] = day == 3
    again = data.draw(st.lists(st.sampled_from(alerts), max_size=5))
    shuffled = data.draw(st.permutations(alerts + again))
    probes = [alert(name, 9, [], ra=0, dec=0, programme=2) for name in NAMES]
    assert outcome(shuffled + probes, 3)[0][-5:] == outcome(alerts + probes)[0][-5:]


@given(ALERTS)
def test_a_light_curve_is_in_time_order_and_ends_with_its_alert(alerts):
    with open_store() as store:
        results = join(store, alerts)
    for given_alert, result in zip(alerts, results):
        assert days(result) == sorted(days(result))
        assert all(DAY_ZERO + day < given_alert.heads["mjd"][0] + 0.002 for day in days(result))


@given(ALERTS)
def test_a_public_packet_is_the_same_without_the_private_rows(alerts):
    def censored(one):
        rows = one.rows[one.rows["programme"] == 0]
        return concatenate([one._replace(rows=rows, offsets=np.array([0, len(rows)]))])

    pairs = zip(alerts, outcome(alerts)[0], outcome(list(map(censored, alerts)))[0])
    assert all(ours == theirs for one, ours, theirs in pairs if one.heads["programme"][0] == 0)


@given(ALERTS)
def test_a_public_packet_is_the_same_without_the_private_alerts(alerts):
    public = [one for one in alerts if one.heads["programme"][0] == 0]
    pairs = zip(alerts, outcome(alerts)[0])
    ours = [result for one, result in pairs if one.heads["programme"][0] == 0]
    assert ours == (outcome(public)[0] if public else [])


def plain_row(day, flux, kind, number, withdrawn):
    """One that contradicts no other, equals none of another day, and lifts no withdrawal."""
    source_id = 10 * day + number if kind == DETECTION else 0
    fields = {"flux_err": 100, "source_id": source_id, "withdrawn": withdrawn, "abridged": True}
    return row(day, flux + day, kind, **fields)


PLAIN_ROWS = st.builds(
    plain_row,
    day=st.integers(0, 4),
    flux=st.sampled_from([-100.0, 100.0, 200.0]),
    kind=st.integers(0, 2),
    number=st.integers(1, 3),
    withdrawn=st.sampled_from([False] * 15 + [True]),
)


@given(st.lists(st.lists(PLAIN_ROWS, max_size=8), min_size=1, max_size=6))
def test_the_merge_rule_against_its_definition(reported):
    alerts = [alert("ztf:a", 10 + k, rows) for k, rows in enumerate([*reported, []])]
    with with_tiny_parts(), open_store() as store:
        points, _ = join(store, alerts, 2)[-1]
    flat = [(k, each) for k, rows in enumerate(reported) for each in np.array(rows, ROW)]
    expected = []
    for day in range(5):
        rivals = [(k, each) for k, each in flat if each["mjd"] == DAY_ZERO + day]
        if rivals and not any(each["withdrawn"] for _, each in rivals):
            kind, _, _, flux = max((r["kind"], k, r["source_id"], r["flux"]) for k, r in rivals)
            expected.append((day, flux, kind, any(r["kind"] == DETECTION for _, r in rivals)))
    assert points == expected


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
            other = displaced(ra, dec, sky.SEARCH_ARCSEC, rng.uniform(0, 7, count))
            corners = sky.cells_around(ra, dec)
            assert (corners == sky.cell_of(*other)[:, None]).any(axis=1).all()


@given(st.floats(0, 360), st.floats(-90, 90), st.floats(0, math.tau), st.sampled_from([1.98, 2.02]))
def test_the_radius_holds_all_over_the_sky(ra, dec, bearing, arcsec):
    other_ra, other_dec = displaced(ra, dec, arcsec, bearing)
    alerts = [alert("lsst:1", 1, ra=other_ra, dec=other_dec), alert("ztf:a", 2, ra=ra, dec=dec)]
    assert ("lsst:1" in outcome(alerts, 1)[0][1][1]) == (arcsec < 2)


def test_the_cells_of_stored_histories_keep_their_numbers():
    ra, dec = np.array([0.0, 150.1234, 359.99999, 10.0]), np.array([-90.0, 2.2, -45.001, 90.0])
    assert sky.cell_of(ra, dec).tolist() == [0, 1075447802, 524861015, 2099455200]
