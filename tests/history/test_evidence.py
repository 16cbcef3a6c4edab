"""Later and better evidence wins, on Rubin's own messages."""

import pytest

from broker_module.history.reading import read_history
from tests.alerts.brokers import babamul
from tests.alerts.samples import MJD, decode, rubin, source

DAYS = range(12)
SPOILED_DAY = 7


def flux_on(day):
    return 5000.0 + 300 * day


def message(day, carried=None, detections=None, forced=None):
    """The alert of a day, with the rows of the `carried` days. The last two change rows."""
    carried = range(day) if carried is None else carried

    def rows(change):
        plain = [source(each, flux_on(each)) for each in [*carried, day]]
        return [row | change(row) for row in plain] if change else plain

    *previous, trigger = rows(detections)
    return rubin(trigger, previous, rows(forced))


def changed(**fields):
    return lambda row: fields


def times(factor):
    return lambda row: {"psfFlux": factor * row["psfFlux"]}


def later_by(days):
    return lambda row: {"midpointMjdTai": row["midpointMjdTai"] + days}


WITHDRAWN_AT_0 = changed(timeWithdrawnMjdTai=0.0)
SPOILINGS = {
    "dipoles": {"detections": changed(isDipole=True)},
    "withdrawn at 0": {"detections": WITHDRAWN_AT_0, "forced": WITHDRAWN_AT_0},
    "bright forced rows": {"forced": times(30)},
    "bright detections": {"detections": times(30)},
    "all bright": {"detections": times(30), "forced": times(30)},
    "tiny errors": {"forced": changed(psfFluxErr=0.2)},
    "forced rows early": {"forced": later_by(-0.3)},
    "all early": {"detections": later_by(-0.3), "forced": later_by(-0.3)},
    "wrong band": {"detections": changed(band="z")},
}
WRONGLY_WITHDRAWN = {"detections": changed(timeWithdrawnMjdTai=MJD + SPOILED_DAY)}


def curves(store, messages, size=1):
    """Each alert's points, as (day, flux, error, distrusted)."""
    found = []
    for start in range(0, len(messages), size):
        points, offsets = store.join(decode(*messages[start : start + size])).curves
        points["mjd"] -= MJD
        listed = points[["mjd", "flux", "flux_err", "distrusted"]].tolist()
        found += [listed[first:last] for first, last in zip(offsets, offsets[1:])]
    return found


def good(days):
    return [(day, flux_on(day), 200, False) for day in days]


@pytest.mark.parametrize(
    "spoiling", [*SPOILINGS.values(), WRONGLY_WITHDRAWN], ids=[*SPOILINGS, "withdrawn"]
)
def test_the_next_alerts_mend_it_and_replays_repeat_them(store, spoiling):
    true = [message(day) for day in DAYS]
    messages = [*true[:SPOILED_DAY], message(SPOILED_DAY, **spoiling), *true[SPOILED_DAY + 1 :]]
    first = curves(store, messages)
    assert first[-2:] == [good(DAYS[:-1]), good(DAYS)]
    assert curves(store, messages, 5) == curves(store, messages, 12) == first
    assert curves(store, true)[-1] == good(DAYS)
    assert curves(store, [message(12, carried=[])]) == [good(range(13))]


@pytest.mark.parametrize("name", [name for name in SPOILINGS if name != "all bright"])
def test_the_last_alert_to_carry_the_rows_does_not_overturn_them(store, name):
    messages = [message(day) for day in range(SPOILED_DAY)]
    messages += [message(SPOILED_DAY, **SPOILINGS[name]), message(8, carried=[])]
    settled = SPOILED_DAY - 1  # the others were reported twice before
    assert curves(store, messages, 4)[-1][:settled] == good(range(settled))


@pytest.mark.parametrize("name", ["dipoles", "withdrawn at 0", "bright forced rows"])
def test_a_replay_of_the_good_alert_mends_even_the_point_that_no_other_has(store, location, name):
    true = [message(day) for day in range(SPOILED_DAY + 1)]
    curves(store, [*true[:-1], message(SPOILED_DAY, **SPOILINGS[name]), *true])
    table = read_history(location, source()["diaObjectId"])
    assert table["flux"].to_pylist() == [flux_on(day) for day in range(SPOILED_DAY + 1)]
    assert not any(table["distrusted"].to_pylist())


def on_day_2(**fields):
    return lambda row: fields if row["midpointMjdTai"] == MJD + 2 else {}


def test_a_true_withdrawal_holds_against_older_alerts_forced_rows_and_brokers_copies(store):
    older = [message(day) for day in range(5)]
    withdrawing = message(5, detections=on_day_2(timeWithdrawnMjdTai=MJD + 4.5))
    only_forced = rubin(source(6, flux_on(6)), forced=[source(2, flux_on(2))])
    copies = [
        babamul({"diaSource": source(day, flux_on(day)), "prvDiaSources": [source(2, flux_on(2))]})
        for day in (7, 8)
    ]
    found = curves(store, [*older, withdrawing, *older, only_forced, *copies, message(9, [])])
    assert found[6:11] == found[:5]
    assert not any(round(day) == 2 for curve in [found[5], *found[11:]] for day, *_ in curve)


def test_what_two_alerts_say_stands(store):
    revised = {"detections": on_day_2(isDipole=True, psfFlux=9e4), "forced": on_day_2(psfFlux=9e4)}
    messages = [*map(message, range(5)), message(5, **revised), message(6, **revised)]
    found = curves(store, [*messages, message(7, carried=[])])
    assert [curve[2] for curve in found[5:]] == [(2, 9e4, 200, True)] * 3


@pytest.mark.parametrize("arrives", ["in its turn", "by its date"])
def test_an_alert_dated_a_year_ahead_leaves_no_point_when_that_year_is_over(store, arrives):
    misdated = rubin(source(3, flux_on(3), midpointMjdTai=MJD + 368))
    messages = [message(day) for day in (0, 1, 2, 4, 5)]
    messages.insert(3 if arrives == "in its turn" else 5, misdated)
    found = curves(store, [*messages, message(400, carried=[]), message(401, carried=[])])
    assert found[-2:] == [good([*range(6), 400]), good([*range(6), 400, 401])]
