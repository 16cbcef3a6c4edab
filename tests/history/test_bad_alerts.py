"""No single alert does lasting harm."""

import numpy as np
import pytest

from broker_module.history.curves import MAX_POINTS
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
