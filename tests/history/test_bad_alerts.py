"""No single alert does lasting harm."""

import numpy as np
import pytest

from broker_module.history.curves import MAX_POINTS
from broker_module.photometry import FORCED, LIMIT
from tests.history.helpers import alert, days, join, row, series

YEAR_2108 = 31_000


@pytest.mark.parametrize("bad_day", [YEAR_2108, 2.5, -9000])
@pytest.mark.parametrize("size", [1, 9])
def test_a_wrong_position_does_not_move_its_object(store, bad_day, size):
    good = [alert("ztf:a", 1), alert("ztf:a", 2)]
    here, there = alert("lsst:here", 3), alert("lsst:there", 3, dec=40)
    results = join(store, [*good, alert("ztf:a", bad_day, [], dec=40), here, there], size)
    assert [ids for _, ids in results[3:]] == [["lsst:here", "ztf:a"], ["lsst:there"]]


def test_a_wrong_first_position_gives_way_to_the_next_alert(store):
    alerts = [alert("ztf:a", 1, dec=40), alert("ztf:a", 2), alert("lsst:here", 3)]
    results = join(store, [*alerts, alert("lsst:there", 3, dec=40)], 1)
    assert [ids for _, ids in results[2:]] == [["lsst:here", "ztf:a"], ["lsst:there"]]


def test_a_misdated_alert_does_not_overrule_real_reports(store):
    bad = alert("ztf:a", YEAR_2108, [row(1, 9e9, withdrawn=True)])
    assert join(store, [alert("ztf:a", 1), bad, alert("ztf:a", 2)], 1)[2][0][0][:2] == (1, 1000)


@pytest.mark.parametrize("bad_day", [YEAR_2108, 11])
def test_future_rows_neither_evict_real_points_nor_turn_up_later(store, bad_day):
    bad = alert("ztf:a", bad_day, series(np.linspace(12, 3000, 100_000)))
    join(store, [alert("ztf:a", 10, series(range(11))), bad], 1)
    assert days(join(store, [alert("ztf:a", 20)])[0]) == [*range(11), 20]


def test_a_flood_of_past_rows_is_what_goes_at_the_limits(store):
    join(store, [alert("ztf:a", 10, series(range(11)))])
    for day in (20, 30, 40):
        join(store, [alert("ztf:a", day, series(np.linspace(day - 9, day, 30_000)))])
    [result] = join(store, [alert("ztf:a", 50)])
    assert len(days(result)) == MAX_POINTS
    assert days(result)[:11] == list(range(11))


def ids_of(results):
    return [ids for _, ids in results]


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize("wrong_day", [2, 4])
def test_an_alert_that_lies_on_another_source_joins_neither_to_the_other(store, wrong_day, size):
    alerts = []
    for day in range(1, 7):
        alerts.append(alert("ztf:b", day, dec=2 if day == wrong_day else 12))
        alerts.append(alert("ztf:a", day + 0.5))
    results = join(store, alerts, size)
    assert ids_of(results) == [["ztf:b"], ["ztf:a"]] * 6
    assert days(results[-1]) == [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]


@pytest.mark.parametrize("wrong_day", [0.5, 2.5])
def test_another_sources_alert_under_this_id_leaves_no_points(store, wrong_day):
    alerts = [alert("ztf:a", wrong_day, series([-3, -2, wrong_day]), dec=12)]
    alerts += [alert("ztf:a", day) for day in (1, 2, 3)]
    assert days(join(store, alerts, 1)[-1]) == [1, 2, 3]


@pytest.mark.parametrize("size", [1, 9])
@pytest.mark.parametrize("known_alerts", [1, 3])
def test_a_brokers_match_to_an_object_that_lies_elsewhere_is_refused(store, known_alerts, size):
    far = [alert("ztf:far", day, dec=52) for day in range(known_alerts)]
    wrong = [
        alert("lsst:1", day, [row(0), row(day, band="lsst_r")], matched_id="ztf:far")
        for day in (5, 6)
    ]
    plain = [alert("lsst:1", 7, [row(7, band="lsst_r")]), alert("ztf:far", 8, dec=52)]
    results = join(store, [*far, *wrong, *plain], size)[known_alerts:]
    assert ids_of(results) == [["lsst:1"]] * 3 + [["ztf:far"]]
    assert list(map(days, results)) == [[5], [5, 6], [5, 6, 7], [*range(known_alerts), 8]]


@pytest.mark.parametrize(("first_flux", "kept"), [(30_000.0, range(3, 12)), (1010.0, range(12))])
def test_rows_that_only_a_discredited_alert_carried_go_with_it(store, first_flux, kept):
    alerts = [
        alert("ztf:a", 9, series(range(10), first_flux, FORCED)),
        alert("ztf:a", 10, series(range(3, 11), 1000.0, FORCED)),
        alert("ztf:a", 11, series(range(4, 12), 1000.0, FORCED)),
    ]
    for _ in ("first run", "replay"):
        assert days(join(store, alerts, 1)[-1]) == list(kept)


def test_limits_that_moved_with_a_known_detection_are_not_believed(store):
    def rows(shift):
        return [row(1 + shift, kind=LIMIT), row(3 + shift, source_id=7)]

    alerts = [
        alert("ztf:a", 3, rows(0)),
        alert("ztf:a", 5, [*rows(0.5), row(5, source_id=8)]),
        alert("ztf:a", 6, [*rows(0), row(5, source_id=8), row(6, source_id=9)]),
    ]
    assert days(join(store, alerts, 1)[-1]) == [1, 3, 5, 6]
