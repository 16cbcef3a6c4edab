"""The history's rules by example, on both databases."""

import numpy as np
import pytest

from broker_module.history.compaction import MAX_RECORDS
from broker_module.history.curves import MAX_POINTS
from broker_module.history.sky import MAX_JOINED
from broker_module.history.store import without_history
from broker_module.photometry import DETECTION, FORCED, LIMIT
from tests.history.helpers import (
    ARCSEC,
    SECOND,
    alert,
    contents,
    days,
    join,
    listed,
    row,
    series,
    stored_reports,
)


@pytest.mark.parametrize("size", [1, 3])
def test_points_outlive_the_alerts_that_carried_them(store, size):
    results = join(store, [alert("ztf:a", day) for day in (1, 40, 80)], size)
    assert [days(result) for result in results] == [[1], [1, 40], [1, 40, 80]]


def test_two_candidates_and_a_forced_row_of_one_exposure_are_one_point(store):
    candidates = [row(1, 3.98e6, source_id=11), row(1, 3.70e6, source_id=12)]
    later = alert("ztf:a", 2, [*candidates, row(1, 3.8e6, FORCED), row(2)])
    first, second = join(store, [alert("ztf:a", 1, candidates), later])
    assert first[0] == [(1, 3.70e6, DETECTION, True)]
    assert second[0][0] == (1, 3.8e6, FORCED, True)
    assert days(second) == [1, 2]


def test_an_exposure_is_one_point_though_its_middle_shifts(store):
    alerts = [alert("ztf:a", 1), alert("ztf:a", 2, [row(1, late=-0.0015), row(2)])]
    assert days(join(store, alerts)[1]) == [0.9985, 2]


def test_the_triggering_exposure_is_kept_though_its_forced_row_is_dated_later(store):
    [result] = join(store, [alert("ztf:a", 1, [row(1), row(1, 990, FORCED, late=0.0001)])])
    assert result[0] == [(1.0001, 990, FORCED, True)]


def test_a_later_limit_does_not_undo_a_detection(store):
    later = alert("ztf:a", 2, [row(1, 5000, LIMIT), row(2)])
    assert join(store, [alert("ztf:a", 1), later])[1][0][0] == (1, 1000, DETECTION, True)


def test_a_withdrawn_point_stays_withdrawn(store):
    alerts = [
        alert("lsst:1", 1),
        alert("lsst:1", 2, [row(1, withdrawn=True), row(2)]),
        alert("lsst:1", 3, [row(1, kind=FORCED), row(3)]),
    ]
    assert [days(result) for result in join(store, alerts)] == [[1], [2], [2, 3]]


@pytest.mark.parametrize("size", [1, 3])
def test_alerts_out_of_order_see_nothing_later_and_the_latest_stands(store, size):
    def on(day):  # forced photometry changes from alert to alert, with the position
        rows = [row(before, 100 * day + before, FORCED) for before in range(day + 1)]
        return alert("ztf:a", day, rows, ra=150 + day * 0.1 * ARCSEC)

    _, first, second = join(store, [on(3), on(1), on(2)], size)
    assert [point[:2] for point in first[0]] == [(0, 100), (1, 101)]
    assert [point[:2] for point in second[0]] == [(0, 200), (1, 201), (2, 202)]
    [last] = join(store, [alert("ztf:a", 4, [])])
    assert [point[:2] for point in last[0]] == [(0, 300), (1, 301), (2, 302), (3, 303)]


def test_an_old_exposure_that_only_a_later_alert_reported_is_not_used(store):
    results = join(store, [alert("ztf:a", 5, [row(1, kind=FORCED), row(5)]), alert("ztf:a", 3)])
    assert days(results[1]) == [3]


def test_rows_observed_after_their_alert_count_only_once_a_later_alert_has_them(store):
    early = alert("lsst:1", 1, [row(1), row(2), row(2.5)])
    results = join(store, [early, alert("lsst:1", 3, [row(2), row(3)])])
    assert [days(result) for result in results] == [[1], [1, 2, 3]]


def test_a_repeated_row_is_not_stored_again(store):
    join(store, [alert("lsst:1", day, series(range(day + 1))) for day in range(100)], 7)
    assert len(stored_reports(store, "lsst:1")) == 100


def test_a_survey_can_go_back_to_an_earlier_value(store):
    alerts = [alert("ztf:a", day, [row(0, flux)]) for day, flux in enumerate([100, 9e9, 100])]
    assert join(store, [*alerts, alert("ztf:a", 50, [])])[-1][0] == [(0, 100, DETECTION, True)]


def test_a_brokers_copy_of_an_exposure_is_the_same_point_and_keeps_its_flags(store):
    direct = alert("lsst:1", 1, [row(1, source_id=7, template=3, distrusted=True)])
    copy = alert("lsst:1", 2, [row(1 + SECOND, 1000.001), row(2)])
    store.join(direct)
    points = store.join(copy).curves.points
    assert points[["template", "distrusted"]].tolist() == [(3, True), (0, False)]
    assert len(stored_reports(store, "lsst:1")) == 2


def test_the_other_surveys_rows_in_an_alert_belong_to_its_object(store):
    both = alert("lsst:1", 2, [row(1), row(2, band="lsst_r")], matched_id="ztf:a")
    assert join(store, [both]) == listed(without_history(both))
    assert without_history(both).ids == ["lsst:1", "ztf:a"]
    assert stored_reports(store, "ztf:a")["band"].tolist() == [0]
    [later] = join(store, [alert("ztf:a", 3, [row(1), row(3)])])
    assert (days(later), later[1]) == ([1, 2, 3], ["lsst:1", "ztf:a"])


@pytest.mark.parametrize(
    ("other", "arcsec", "joined"),
    [
        ("ztf:b", 0.99, True),
        ("ztf:b", 1.01, False),
        ("lsst:1", 1.99, True),
        ("lsst:1", 2.01, False),
    ],
)
@pytest.mark.parametrize("size", [1, 2])
def test_both_sides_of_each_match_radius(store, other, arcsec, joined, size):
    _, result = join(store, [alert(other, 1, dec=2 + arcsec * ARCSEC), alert("ztf:a", 2)], size)
    assert days(result) == ([1, 2] if joined else [2])
    assert result[1] == (sorted([other, "ztf:a"]) if joined else ["ztf:a"])


def test_only_the_nearest_object_of_another_survey_is_joined(store):
    far, near = alert("lsst:1", 1, dec=2 + ARCSEC), alert("lsst:2", 2, dec=2 - 0.5 * ARCSEC)
    assert join(store, [far, near, alert("ztf:a", 3)], 1)[2][1] == ["lsst:2", "ztf:a"]


@pytest.mark.parametrize("size", [1, 4])
def test_all_the_ids_of_another_surveys_source_are_joined(store, size):
    ztf = {"ztf:a": 1.5, "ztf:b": 2.3, "ztf:other": -1.8}
    alerts = [alert(name, k, dec=2 + ztf[name] * ARCSEC) for k, name in enumerate(ztf)]
    result = join(store, [*alerts, alert("lsst:1", 5)], size)[-1]
    assert (days(result), result[1]) == ([0, 1, 5], ["lsst:1", "ztf:a", "ztf:b"])


def test_an_object_not_yet_discovered_is_not_joined(store):
    assert join(store, [alert("lsst:1", 5), alert("ztf:a", 3)], 1)[1][1] == ["ztf:a"]


def test_joined_ids_share_an_exposure_but_surveys_do_not(store):
    rubin = alert("lsst:1", 1, [row(1, band="lsst_g")])
    alerts = [alert("ztf:a", 1), alert("ztf:b", 1), rubin, alert("ztf:a", 2)]
    assert days(join(store, alerts)[3]) == [1, 1, 2]


def test_solar_system_alerts_are_neither_stored_nor_joined(store):
    alerts = [alert("ztf:a", 1), alert("ztf:b", 2, solar_system=True), alert("ztf:a", 3)]
    alerts.append(alert("ztf:a", 4, solar_system=True))
    for size in (4, 1):
        results = join(store, alerts, size)
        assert [days(result) for result in results] == [[1], [2], [1, 3], [4]]
        assert [result[1] for result in results] == [["ztf:a"], ["ztf:b"], ["ztf:a"], ["ztf:a"]]
    assert list(contents(store, ["ztf:a", "ztf:b"])) == ["ztf:a"]


def test_an_id_is_only_ever_text(store):
    name = "ztf:'); DROP TABLE x;--\"\\%s{}"
    assert join(store, [alert(name, 1), alert(name, 2)], 1)[1] == (
        [(1, 1000, DETECTION, True), (2, 1000, DETECTION, True)],
        [name],
    )


def test_past_the_size_limit_the_oldest_points_go(store):
    alerts = [
        alert("ztf:a", stop, series(range(stop - 4000, stop))) for stop in range(4000, 60_001, 4000)
    ]
    join(store, alerts, 2)
    [result] = join(store, [alert("lsst:1", 60_000.5)])
    assert days(result) == [*range(60_001 - MAX_POINTS, 60_000), 60_000.5]
    assert len(stored_reports(store, "ztf:a")) <= MAX_RECORDS


def test_short_alerts_of_a_long_history_each_get_all_of_it(store):
    long = alert("lsst:1", 3000, series(range(3000, 0, -1)))
    results = join(store, [long] + [alert("lsst:1", 3000 + day) for day in range(1, 20)])
    assert [days(result) for result in results] == [list(range(1, 3001 + k)) for k in range(20)]


def test_a_crowd_at_one_position_is_joined_only_so_far(store):
    ids = join(store, [alert(f"ztf:{k:03}", k) for k in range(100)], 30)[-1][1]
    assert "ztf:099" in ids
    assert 10 < len(ids) <= MAX_JOINED


def test_without_a_history_an_alert_gets_what_an_empty_one_gives(store):
    rows = [row(3), row(1, 70, LIMIT), row(3, 900, FORCED), row(4), row(2, withdrawn=True)]
    alone, stored = without_history(alert("ztf:a", 3, rows)), store.join(alert("ztf:a", 3, rows))
    assert len(alone.curves.points) == 2
    np.testing.assert_array_equal(alone.curves.points, stored.curves.points)
    assert alone.ids == stored.ids


def test_an_alert_with_no_usable_row_has_an_empty_light_curve(store):
    assert join(store, [alert("ztf:a", 1, [])]) == [([], ["ztf:a"])]


def test_exposures_that_the_caller_numbers_stay_apart():
    alerts = alert("ztf:a", 600, series(np.arange(600)))
    alerts.rows["exposure"] = np.arange(600)
    assert len(without_history(alerts).curves.points) == 600
