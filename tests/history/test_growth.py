"""What an alert costs does not follow the size of the history."""

import tracemalloc

import numpy as np

from broker_module.alerts.batch import concatenate
from broker_module.history import journal
from broker_module.history.curves import MAX_POINTS
from broker_module.history.store import PIECE_POINTS
from broker_module.photometry import FORCED
from tests.history.helpers import DAY_ZERO, alert, join, series, stored_reports


def test_a_batch_of_long_light_curves_comes_in_pieces_of_bounded_memory(store):
    star = alert("ztf:star", 0, series(np.arange(-MAX_POINTS, 0) / 100))
    join(store, [star] + [alert(f"lsst:{k}", 0, star.rows[:3000], dec=-k) for k in range(80)])
    alerts = [alert("ztf:star", 1 + k) for k in range(100)]
    alerts += [alert(f"lsst:{k % 80}", 1 + k, dec=-(k % 80)) for k in range(400)]
    batch, done = concatenate(alerts), 0
    tracemalloc.start()
    try:
        for piece, joined in store.pieces(batch):
            assert piece.start == done
            assert len(joined.curves.points) <= PIECE_POINTS + MAX_POINTS
            assert np.diff(joined.curves.offsets).min() > 3000
            done = piece.stop
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert done == 500
    assert peak < 80e6


def test_a_history_that_grows_within_the_batch_is_cut_into_pieces_too(store):
    alerts = [alert("ztf:star", 0, series(np.arange(-MAX_POINTS, 0) / 100))]
    batch = concatenate(alerts + [alert("ztf:star", 1 + k) for k in range(40)])
    sizes = [len(joined.curves.points) for _, joined in store.pieces(batch)]
    assert sum(sizes) == 41 * MAX_POINTS
    assert max(sizes) <= PIECE_POINTS + MAX_POINTS


def test_an_alert_writes_no_more_to_a_long_history_than_to_a_short_one(store, monkeypatch):
    sent = []

    def counted(method):
        def count(table, *arguments):
            cells = (cell for row in arguments[-1] for cell in row)
            sent.extend(len(cell) for cell in cells if isinstance(cell, (bytes, bytearray)))
            method(table, *arguments)

        return count

    for method in ("insert", "update"):
        monkeypatch.setattr(store.database, method, counted(getattr(store.database, method)))
    written = {}
    for size in (150, 15_000):
        place = {"dec": size / 1000}
        join(store, [alert(f"ztf:{size}", 0, series(np.arange(-size, 0) / 100), **place)])
        sent.clear()
        for day in range(1, 150):
            store.join(alert(f"ztf:{size}", day, **place))
        written[size] = sum(sent)
    assert written[15_000] < 1.5 * written[150] < 150 * journal.TAIL_BYTES


def revised(day, window=30):
    """An alert whose forced photometry is all measured anew, as ZTF's is."""
    return alert("ztf:a", day, series(range(day - window, day + 1), 1000 + day, FORCED))


def test_superseded_reports_are_read_only_by_a_replay(store):
    alerts = [revised(day) for day in range(300)]
    first = join(store, alerts, 5)
    assert len(stored_reports(store, "ztf:a")) == 300 * 31
    assert len(stored_reports(store, "ztf:a", DAY_ZERO + 300)) < 3 * 330
    assert join(store, alerts, 40) == first
    [midway] = join(store, [alert("lsst:1", 100.5, [])])
    assert midway[0] == first[100][0]


def test_superseded_reports_are_kept_only_so_far(store):
    for day in range(50):
        store.join(revised(day, 2000))
    assert len(stored_reports(store, "ztf:a")) < journal.MAX_SUPERSEDED + 4 * 2050
    [result] = join(store, [alert("ztf:a", 50, [])])
    assert [point[1] for point in result[0]] == [*range(1000, 1049), *[1049] * 2001]
