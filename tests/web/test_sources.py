"""Which packets make which rows: the same for `rb.plan` and the page, in any order of arrival."""

import itertools
import random
from contextlib import closing

import pytest

from broker_module.schema.epochs import MJD_OF_UNIX_EPOCH, SECONDS_A_DAY
from broker_module.targets import dates, latest
from broker_module.targets.facts import KNOWN_FIELDS
from broker_module.targets.planning import plan
from broker_module.targets.rows import COLUMNS
from broker_module.web.queries import ListQuery
from broker_module.web.reader import PageOptions, StoreReader
from broker_module.web.store import Store, StoreOptions
from tests.targets.packets import JULY_4, TODAY, made, packet, rising_curve

ARCSEC = 1 / 3600
YEAR = 365.0
A, B, R = "ztf:a", "ztf:b", "lsst:r"
_COMPARED = ("object_id", "ra", "dec", "mjd", "matched_ids", "public", "mag", *KNOWN_FIELDS)


def processed(mjd):
    return {"processed_at": round((mjd - MJD_OF_UNIX_EPOCH) * SECONDS_A_DAY * 1000)}


def seen(name, ago, *matches, now=TODAY, **fields):
    place = {"dec": 40.0} if name == B else {}
    return packet(name, ago, 3, now, matched_ids=sorted([name, *matches]), **{**place, **fields})


def series(name, offset=0.0, **fields):
    """Twelve alerts, a quarter of a day apart, the oldest first."""
    return [seen(name, offset + k / 4, **fields) for k in reversed(range(12))]


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """The list's rows by id, once `plan` and the page agree on them in several orders."""
    monkeypatch.setattr(latest, "_THIN_FROM", 1)
    monkeypatch.setattr(dates, "now", lambda: TODAY)
    stores = itertools.count()

    def on_the_page(batches, at, choices):
        options = StoreOptions(tmp_path / f"{next(stores)}.sqlite")
        with closing(Store(options)) as store:
            store.database.execute("PRAGMA synchronous = OFF")
            with closing(StoreReader(options, PageOptions(at=at))) as reader:
                for batch in batches:
                    store.add(batch, until=dates.cutoff(at))
                    reader.catch_up()
                return reader.targets(ListQuery(**choices))["targets"]

    def listed(packets, at=None, **choices):
        choices = {"filter": "all", "max_age": 4, **choices}
        packets = [{"alert_id": k, **fields} for k, fields in enumerate(packets)]
        batch = made(*packets)
        expected = plan(batch, at=at, **choices).select(_COMPARED).to_pylist()
        rng = random.Random(len(packets))
        order = list(range(len(packets)))
        for indices, size in (
            (order, 3),
            (order[::-1], 2),
            (rng.sample(order * 2, 2 * len(order)), 7),
        ):
            batches = [batch.take(indices[k : k + size]) for k in range(0, len(indices), size)]
            assert plan(batches, at=at, **choices).select(_COMPARED).to_pylist() == expected
            found = on_the_page(batches, at, choices)
            assert [{name: row[name] for name in _COMPARED} for row in found] == expected
        return {row["object_id"]: row for row in expected}

    assert set(_COMPARED) <= set(COLUMNS)
    return listed


@pytest.mark.parametrize("stray", [0, 1, 6, 10, 11])
@pytest.mark.parametrize("offset", [-0.1, 0.1])
def test_an_alert_that_lies_on_another_source_harms_neither(rows, stray, offset):
    a, b = series(A, 0.2), series(B, 0.2 + offset)
    b[stray] |= {"dec": 30.0, "matched_ids": [A, B], "known_class": "SN Ia"}
    # The history matches A's next alert with B, for as long as that is all it knows of B.
    if stray == 0:
        a[1] |= {"matched_ids": [A, B]}
    found = rows(a + b)
    assert found["a"] == rows(a)["a"]
    assert (found["b"]["dec"], found["b"]["matched_ids"]) == (40.0, [B])
    assert found["b"]["mjd"] == b[10 if stray == 11 else 11]["mjd"]
    assert found["b"]["known_class"] is None


def test_nor_does_the_second_of_two(rows):
    found = rows([seen(A, 3), seen(B, 2), seen(B, 1, A, dec=30.0)])
    assert {name: row["dec"] for name, row in found.items()} == {"a": 30.0, "b": 40.0}


def test_a_source_moves_when_two_alerts_agree_on_it(rows):
    moved = [*series(B, 1), seen(B, 0.5, dec=41.0), seen(B, 0, dec=41.0)]
    assert rows(moved)["b"]["dec"] == 41.0


@pytest.mark.parametrize("agos", list(itertools.permutations([1, 2, 3])))
@pytest.mark.parametrize("made_at", [{}, processed(TODAY)])
def test_an_object_between_two_sources_does_not_join_them(rows, agos, made_at):
    found = rows(
        [
            seen(A, agos[0], R, **made_at),
            seen(B, agos[1], R, dec=30 + 3.6 * ARCSEC, **made_at),
            seen(R, agos[2], A, dec=30 + 1.8 * ARCSEC, **made_at),
        ]
    )
    assert sorted(row["matched_ids"] for row in found.values()) in ([[R, A], [B]], [[R, B], [A]])


def test_a_true_pair_is_one_row_with_the_latest_packet(rows):
    near = {"dec": 30 + 1.5 * ARCSEC}
    packets = [seen(A, 3), seen(R, 2, A, **near), seen(A, 1, R), seen(R, 0, A, **near)]
    for count, name in ((2, "r"), (3, "a"), (4, "r")):
        assert {k: row["matched_ids"] for k, row in rows(packets[:count]).items()} == {name: [R, A]}


def test_a_packet_made_before_a_match_was_found_does_not_deny_it(rows):
    assert list(rows([seen(A, 1), seen(R, 2, A, **processed(TODAY))])) == ["a"]


@pytest.mark.parametrize("denier", [A, R])
def test_a_match_splits_when_a_later_packet_denies_it(rows, denier):
    found = rows([seen(A, 3, known_class="SN Ia"), seen(R, 2, A), seen(denier, 1)])
    assert [found[name]["matched_ids"] for name in "ar"] == [[A], [R]]
    assert [found[name]["known_class"] for name in "ar"] == ["SN Ia", None]


def test_a_match_far_away_joins_nothing(rows):
    found = rows([seen(A, 2), seen(R, 1, A, dec=-20.0)])
    assert [found[name]["matched_ids"] for name in "ar"] == [[A], [R]]


@pytest.mark.parametrize("fink_first", [True, False])
def test_an_alert_from_two_brokers_keeps_what_either_knows(rows, fink_first):
    times = [processed(TODAY - 0.9), processed(TODAY - 0.8)]
    fink = seen(A, 1, alert_id=5, known_class="SN Ia", redshift=0.03, **times[not fink_first])
    babamul = seen(A, 1, alert_id=5, redshift=0.2, **times[fink_first])
    for later in ([], [seen(A, 0.5), seen(A, 0.4), seen(A, 0.3), seen(R, 0, A, redshift=0.2)]):
        [row] = rows([fink, babamul, *later]).values()
        assert (row["known_class"], row["redshift"]) == ("SN Ia", 0.03)
        assert rows([fink, babamul, *later], unclassified=True) == {}


def test_the_redshift_of_the_best_origin_holds_with_its_own_error(rows):
    best_first = [(0.31, None, "tns"), (0.3, 0.02, "photometric"), (0.007, 0.001, "mangrove")]
    names = ("redshift", "redshift_err", "redshift_origin")
    packets = [seen(A, 3 - k, **dict(zip(names, given))) for k, given in enumerate(best_first)]
    for k, given in enumerate(best_first):
        row = rows([*packets[k:], seen(A, 0)])["a"]
        assert tuple(row[name] for name in names) == given


def test_a_new_class_replaces_the_old_from_its_own_date(rows):
    packets = [seen(A, 3, known_class="SN I"), seen(A, 2, known_class="SN Ic"), seen(A, 1)]
    assert rows(packets)["a"]["known_class"] == "SN Ic"
    assert rows(packets, at=str(TODAY - 2.5))["a"]["known_class"] == "SN I"


@pytest.mark.parametrize(
    ("now", "made_at", "at"),
    [
        (TODAY, TODAY, None),
        (TODAY, TODAY, "latest"),
        (JULY_4, JULY_4, None),  # kept from a live worker
        (JULY_4, TODAY, None),  # replayed
        (JULY_4, TODAY, "latest"),
        (JULY_4, TODAY, str(JULY_4)),
        (TODAY - 100, TODAY, None),
    ],
    ids=[
        "live",
        "live to latest",
        "kept",
        "replayed",
        "replayed to latest",
        "replayed at",
        "recent",
    ],
)
@pytest.mark.parametrize("days", [20, YEAR])
def test_an_alert_dated_ahead_changes_no_row(rows, now, made_at, at, days):
    good = [*series(A, now=now), *series(B, now=now)]
    good = [{**fields, **processed(made_at)} for fields in good]
    for name in (A, "ztf:new"):
        wrong = {**good[5], "name": name, "matched_ids": [name], "mjd": good[5]["mjd"] + days}
        wrong["photometry"] = rising_curve(now + 3)  # as if it were the stream's last
        found = rows([*good, wrong], at)
        assert (found, len(found)) == (rows(good, at), 2)


def test_nor_does_it_move_an_archives_night_on_the_page(opened):
    store, client = opened()
    replayed = [*series(A, now=JULY_4), seen(A, -YEAR, now=JULY_4, photometry=rising_curve(JULY_4))]
    store.add(made(*({**fields, **processed(TODAY)} for fields in replayed)))
    status = client.get("/api/status").json()
    assert (status["as_of_mjd"], status["busiest_nights"]) == (JULY_4, {"2021-07-03": 1})
    assert client.get("/api/targets?night=2021-07-04").json()["count"] == 1
    assert client.get("/api/source?id=a").json()["forecasts"][-1]["mjd"] == JULY_4


def test_an_alert_after_a_real_gap_counts(rows):
    def after_a_year(now, made_at, *more, at=None, **fields):
        packets = [*series(A, YEAR, now=now), *series(B, YEAR, now=now)]
        packets += [seen(A, 0, now=now, **fields), *more]
        return rows([{**each, **processed(made_at)} for each in packets], at)["a"]["mjd"]

    bare = {"photometry": rising_curve(JULY_4 - YEAR)}
    assert after_a_year(TODAY, TODAY, **bare) == TODAY  # it came live
    assert after_a_year(JULY_4, TODAY) == JULY_4  # it has exposures of the nights before
    assert (
        after_a_year(JULY_4, TODAY, seen(R, 1, now=JULY_4), **bare) == JULY_4
    )  # so has the stream
    assert after_a_year(JULY_4, TODAY, at=str(JULY_4 + 1), **bare) == JULY_4


def test_a_sky_simulated_in_the_future_is_listed(rows):
    packets = [{**fields, **processed(TODAY)} for fields in series(A, now=TODAY + 500)]
    assert rows(packets)["a"]["mjd"] == TODAY + 500


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40))
def test_any_packets_give_one_list_in_which_each_object_stands_once(rows, seed):
    rng = random.Random(seed)
    names = [A, B, "ztf:c", R, "lsst:s"]
    packets = []
    for _ in range(rng.randint(1, 25)):
        name = rng.choice(names)
        ago = rng.choice([*range(12), 30, -10, -YEAR, -9 * YEAR]) + rng.random() / 10
        packets.append(
            seen(
                name,
                ago,
                *rng.sample([other for other in names if other != name], rng.randint(0, 2)),
                now=JULY_4,
                dec=30 + rng.choice([0, 0, 0, 1.5, 3, 3600]) * ARCSEC,
                known_class=rng.choice([None, None, "SN Ia", "SN II"]),
                redshift=rng.choice([None, None, 0.1, 0.2]),
                public=rng.random() > 0.1,
                **processed(rng.choice([TODAY, TODAY, TODAY - 1, JULY_4])),
            )
        )
    ids = [n for row in rows(packets, max_age=float("inf")).values() for n in row["matched_ids"]]
    heard = {fields["name"] for fields in packets if fields["public"]}
    assert sorted(name for name in ids if name in heard) == sorted(heard)
