"""A batch against the database: who is near each alert, and then each piece's light curves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.alerts.batch import PUBLIC, Alerts, offsets_of
from broker_module.history import journal, sky
from broker_module.history.curves import NO_SURVEY
from broker_module.history.database import PLACES, Database
from broker_module.history.fold import fold
from broker_module.history.journal import Journal
from broker_module.history.matching import SIGHTING, Sightings, match
from broker_module.history.programmes import BROKERS_MATCH
from broker_module.history.reports import REPORT
from broker_module.history.sky import FIRST_NEIGHBOUR, MATCHED, NOBODY, OWN
from broker_module.photometry import Curves
from broker_module.schema.surveys import ALERT_SURVEYS

_SURVEY_NUMBERS = {survey: number for number, survey in enumerate(ALERT_SURVEYS)}


class Joined(NamedTuple):
    """For each alert, its light curve and every `survey:object_id` that went into it."""

    curves: Curves
    ids: list[str]  # alert i has ids[id_offsets[i]:id_offsets[i + 1]], sorted
    id_offsets: np.ndarray
    public: np.ndarray  # False for a private alert, the only kind that gets private points


class Neighbourhood:
    """The objects of a batch of alerts, and the stored ones near them. Make it in a transaction.

    Objects are numbered in the order of their names, so that ties fall the same way in any batch.
    """

    def __init__(self, database: Database, alerts: Alerts) -> None:
        self._database = database
        self._alerts = alerts
        heads = alerts.heads
        fixed = ~alerts.context["solar_system"]
        own = own_names(heads)
        matched = matched_names(heads)
        cells = sky.cells_around(heads["ra"], heads["dec"])
        searched = _distinct(cells[fixed]).tolist()
        stored = database.select(PLACES, list(PLACES.columns), "cell", searched)
        stored_names = {name for _, name, *_ in stored}
        self.names = sorted(stored_names.union(own, filter(None, matched)))
        number = {name: k for k, name in enumerate(self.names)}

        self._given = np.full((len(heads), FIRST_NEIGHBOUR), NOBODY)
        self._given[:, OWN] = [number[name] for name in own]
        if any(matched):
            self._given[:, MATCHED] = [number.get(name, NOBODY) for name in matched]
        self._members = np.full((len(heads), sky.MAX_JOINED), NOBODY)
        self._members[fixed, :FIRST_NEIGHBOUR] = self._given[fixed]

        # Each alert claims its position for its own object, and for the one matched to it.
        claimants, slots = np.nonzero(self._members[:, :FIRST_NEIGHBOUR] != NOBODY)
        places = np.empty(len(stored) + len(claimants), sky.PLACE)
        places[: len(stored)] = [(cell, number[name], *at, NOBODY) for cell, name, *at in stored]
        self._claims = claims = places[len(stored) :]
        for field in ("mjd", "ra", "dec"):
            claims[field] = heads[field][claimants]
        claims["cell"] = sky.cell_of(claims["ra"], claims["dec"])
        claims["object"] = self._members[claimants, slots]
        claims["alert"] = claimants
        self._is_new_place = sky.find_neighbours(places, cells, self._members)[len(stored) :]
        self._sightings = np.empty(len(claimants), SIGHTING)
        for field in ("mjd", "ra", "dec", "programme"):
            self._sightings[field] = heads[field][claimants]
        programmes = self._sightings["programme"]
        programmes[(slots == MATCHED) & (programmes == PUBLIC)] = BROKERS_MATCH

        sizes = np.zeros(len(self.names) + 1, np.int64)  # the last is NOBODY's
        wanted = [name for name in self._names_of(self._members) if name in stored_names]
        earliest = float(heads["mjd"].min(initial=np.inf))
        for name, size in journal.stored_sizes(database, wanted, earliest):
            sizes[number[name]] += size
        points = np.maximum(sizes[self._members].sum(axis=1), np.diff(alerts.offsets))
        self._points_before = offsets_of(points)

    def join(self, start: int, point_limit: int, today: int | None) -> Joined:
        """Join the alerts from `start` on, as many as have about `point_limit` points together.

        With the day of the clock, also store them, which needs a transaction that may write.
        """
        before = self._points_before
        stop = max(int(before.searchsorted(before[start] + point_limit, "right")) - 1, start + 1)
        heads, context, rows, offsets = self._alerts
        alerts = Alerts(heads[start:stop], context[start:stop], rows, offsets[start : stop + 1])

        # From here on, only this piece's objects are numbered.
        members = self._members[start:stop]
        objects = _distinct(members)
        renumbered = np.full(len(self.names) + 1, NOBODY)
        renumbered[objects] = np.arange(len(objects))
        names = [self.names[k] for k in objects.tolist()]
        surveys = np.array([_SURVEY_NUMBERS[name.partition(":")[0]] for name in names], np.int64)
        if today is not None:
            self._database.lock(self._names_of(members[:, :FIRST_NEIGHBOUR]))
        journals = journal.read(self._database, names, float(alerts.heads["mjd"].min()))
        members = renumbered[members]

        matched_surveys = np.append(surveys, NO_SURVEY)[members[:, MATCHED]]
        sightings = self._sightings_of(journals, renumbered, start, stop)
        match(alerts.heads, members, surveys, sightings)

        reports = [each.all_reports() for each in journals]
        curves, news, news_offsets = fold(
            alerts, members, matched_surveys, sightings, reports, point_limit
        )
        stop = start + len(curves.offsets) - 1
        if today is not None:
            news_bytes = news.tobytes()
            ends = (news_offsets * REPORT.itemsize).tolist()
            for each, first, last in zip(journals, ends, ends[1:]):
                if last > first:
                    each.add_reports(news_bytes[first:last])
            self._store(self._claimed(start, stop), dict(zip(objects.tolist(), journals)), today)

        joined = np.append(objects, NOBODY)[members[: stop - start]]
        moving = context["solar_system"][start:stop]
        joined[moving, :FIRST_NEIGHBOUR] = self._given[start:stop][moving]
        joined.sort(axis=1)
        present = joined != NOBODY
        ids = [self.names[k] for k in joined[present].tolist()]
        public = heads["programme"][start:stop] == PUBLIC
        return Joined(curves, ids, offsets_of(present.sum(axis=1)), public)

    def _sightings_of(
        self, journals: list[Journal], renumbered: np.ndarray, start: int, stop: int
    ) -> Sightings:
        """Those of these journals, and those that the alerts from `start` to `stop` add."""
        ours = self._claimed(start, stop)
        claims = self._claims[ours]
        stored = [each.all_sightings() for each in journals]
        counts = np.array(list(map(len, stored)), np.int64) // SIGHTING.itemsize
        rows = np.frombuffer(b"".join([*stored, self._sightings[ours].tobytes()]), SIGHTING)
        owners = np.append(np.arange(len(stored)).repeat(counts), renumbered[claims["object"]])
        arrivals = np.append(np.full(counts.sum(), NOBODY), claims["alert"] - start)
        order = np.argsort(owners, kind="stable")
        offsets = offsets_of(np.bincount(owners, minlength=len(stored)))
        return Sightings(rows.take(order), arrivals[order], offsets)

    def _store(self, ours: slice, journals: dict[int, Journal], today: int) -> None:
        """Add the sightings and places of these claims, and write their objects' journals."""
        claims = self._claims[ours]
        sightings = self._sightings[ours].tobytes()
        owners = claims["object"].tolist()
        mjds = claims["mjd"].tolist()
        size = SIGHTING.itemsize
        for owner, mjd, at in zip(owners, mjds, range(0, len(sightings), size)):
            journals[owner].add_sighting(sightings[at : at + size], mjd)
        places = []
        for cell, owner, mjd, ra, dec, _ in claims[self._is_new_place[ours]].tolist():
            journals[owner].add_cell(cell)
            places.append((cell, self.names[owner], mjd, ra, dec))
        self._database.insert(PLACES, sorted(places))
        journal.write(self._database, [journals[owner] for owner in sorted(set(owners))], today)

    def _claimed(self, start: int, stop: int) -> slice:
        """The claims of the alerts from `start` to `stop`."""
        return slice(*self._claims["alert"].searchsorted([start, stop]))

    def _names_of(self, members: np.ndarray) -> list[str]:
        return [self.names[k] for k in _distinct(members).tolist()]


def own_names(heads: np.ndarray) -> list[str]:
    """Each alert's `survey:object_id`."""
    pairs = zip(heads["survey"].tolist(), heads["object_id"].tolist())
    return [f"{ALERT_SURVEYS[survey]}:{object_id.decode()}" for survey, object_id in pairs]


def matched_names(heads: np.ndarray) -> list[str]:
    """The name of the object that each alert's broker matched it to; empty if there is none."""
    return [name.decode() if name else "" for name in heads["matched_id"].tolist()]


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """The sorted values other than NOBODY. For a batch's few, `np.unique` is much slower."""
    values = np.sort(numbers[numbers != NOBODY])
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])
