"""The nights of an archive that are worth opening."""

from __future__ import annotations

from functools import partial

import numpy as np

from broker_module.targets import dates
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.nights import tonight
from broker_module.targets.request import STALE_DAYS, Request
from broker_module.targets.selection import Sky, choose
from broker_module.targets.sites import site_of
from broker_module.targets.summaries import SUMMARY, columns_of
from broker_module.targets.times import when_of
from broker_module.web.database import Database
from broker_module.web.index import Index

_TRIED = 16  # of the dates with the most packets
_OFFERED = 5
_PACKETS = 20_000  # of each, which is enough to tell a busy night


def busiest_nights(
    database: Database, index: Index, request: Request, catalogue: Catalogue | None, since: float
) -> dict[str, int]:
    """Evenings with the most targets under the request, and roughly how many each has.

    Each object is judged by its last packet up to then, without the cost of joining its matches.
    """
    end_mjd = index.end.mjd
    query = """SELECT max(mjd) FROM packets WHERE mjd BETWEEN ? AND ?
        GROUP BY CAST(mjd AS INTEGER) ORDER BY count(*) DESC, 1 DESC"""
    busy: list[float] = []
    for (mjd,) in database.execute(query, (since, end_mjd)).fetchall():
        is_apart = all(abs(mjd - other) > STALE_DAYS for other in busy)
        if len(busy) < _TRIED and is_apart and dates.in_range(mjd):
            busy.append(mjd)

    counts = {}
    for mjd in busy:
        evening = dates.date_of(mjd)
        if request.site:
            evening = tonight(site_of(request.site), mjd, request.twilight).evening
        that_night = request.model_copy(update={"night": evening})
        when = when_of(that_night, None, end_mjd)
        query = """SELECT object, summary FROM packets WHERE mjd BETWEEN ? AND ?
            ORDER BY mjd DESC LIMIT ?"""
        found = database.execute(query, (when.as_of - STALE_DAYS, when.as_of, _PACKETS)).fetchall()
        latest = dict(reversed(found))
        columns = columns_of(np.frombuffer(b"".join(latest.values()), SUMMARY), catalogue)
        passing = partial(index.passing, request.filter, columns)
        sky = Sky(columns, np.arange(len(latest)), end_mjd, passing)
        counts[evening.isoformat()] = choose(sky, that_night, when, 1).n_targets
    best = sorted(filter(counts.get, counts), key=lambda night: -counts[night])[:_OFFERED]
    return {night: counts[night] for night in sorted(best)}
