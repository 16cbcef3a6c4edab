"""A packet holds public rows and those of its own alert's programme, and no others."""

import pytest

from broker_module.alerts.batch import concatenate
from broker_module.history.store import without_history
from broker_module.photometry import FORCED, LIMIT
from tests.history.helpers import alert, days, join, listed, row

MIXED = [row(1), row(2, programme=2), row(3, programme=3)]


@pytest.mark.parametrize("size", [1, 5])
def test_stored_private_rows_reach_only_their_programme(store, size):
    alerts = [
        alert("ztf:a", 3, MIXED, programme=3),
        alert("ztf:a", 4),
        alert("lsst:1", 5),
        alert("ztf:a", 6, programme=2),
        alert("ztf:a", 7, programme=3),
    ]
    expected = [[1, 3], [4], [4, 5], [2, 4, 5, 6], [1, 3, 4, 5, 7]]
    assert [days(result) for result in join(store, alerts, size)] == expected
    assert store.join(concatenate(alerts)).public.tolist() == [False, True, True, False, False]


def test_the_rule_holds_without_a_history():
    alerts = [alert("ztf:a", 4, MIXED, programme=programme) for programme in (0, 2, 3)]
    joined = without_history(concatenate(alerts))
    assert [days(result) for result in listed(joined)] == [[1], [1, 2], [1, 3]]
    assert joined.public.tolist() == [True, False, False]


@pytest.mark.parametrize("size", [1, 4])
def test_an_object_that_only_a_private_programme_detected_is_not_named(store, size):
    secret = alert("ztf:secret", 2, [row(1, kind=LIMIT), row(2, programme=2)], programme=2)
    others = [alert("lsst:1", 3), alert("ztf:b", 3, programme=3), alert("ztf:c", 3, programme=2)]
    results = join(store, [secret, *others], size)
    assert [ids for _, ids in results[1:]] == [["lsst:1"], ["ztf:b"], ["ztf:c", "ztf:secret"]]


def test_a_private_report_does_not_colour_a_public_one_of_the_same_exposure(store):
    private = alert("ztf:a", 2, [row(1, 777, FORCED, programme=2)], programme=2)
    results = join(store, [alert("ztf:a", 1, [row(1, 50, LIMIT)]), private, alert("ztf:a", 3, [])])
    assert results[1][0] == [(1, 777, FORCED, False)]
    assert results[2][0] == [(1, 50, LIMIT, False)]


def test_the_warning_of_damage_names_no_private_object(store, caplog):
    join(store, [alert("ztf:secret", 1, programme=2)])
    with store.database.transaction():
        store.database.execute("UPDATE rainbow_journals SET reports = ?", [b"short"])
    join(store, [alert("ztf:secret", 2, programme=2)])
    assert "are damaged" in caplog.text
    assert "ztf:secret" not in caplog.text
