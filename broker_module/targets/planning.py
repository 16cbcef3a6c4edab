"""`rb.plan`: the targets for a site and night."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.errors import InputError
from broker_module.targets import dates
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.inputs import batches_of
from broker_module.targets.latest import Latest
from broker_module.targets.request import STALE_DAYS, Request, request_of
from broker_module.targets.rows import SCHEMA, describe
from broker_module.targets.selection import Choice, Selection, When, end_of_night, when_of
from broker_module.targets.summaries import SUMMARY


class Plan(NamedTuple):
    """A list, and how it came about."""

    table: pa.Table
    when: When
    choice: Choice
    max_age: float
    newest_mjd: float | None  # of all the packets whose dates are believed
    n_filter_errors: int


def plan(
    packets: Any,
    site: str | None = None,
    night: str | datetime.date | None = None,
    *,
    at: str | float | None = None,
    catalogue: str | Path | None = None,
    limit: int | None = None,
    private: bool = False,
    **choices: Any,
) -> pa.Table:
    """Rank the sources that can be observed from a site on a night.

    Parameters
    ----------
    packets
        Packets, or results of `fit_table`: a file, a table (Arrow, pandas or polars), a
        subscription that ends, or a list of files, tables or packets.
    site : str, optional
        An observatory's name, or ``"LATITUDE,LONGITUDE"`` in degrees, east positive.
    night : str or date, optional
        The local date of the evening. By default, the night in progress at `at` or the coming one.
    at : str or float, optional
        Plan as of this time and ignore later packets: ``"now"``, ``"latest"``, an MJD or a UTC
        time. By default now or, unless they come from a subscription, the newest of old packets.
    catalogue : path, optional
        A CSV file of classified sources, which are left out unless ``unclassified=False``.
    limit : int, optional
        At most this many rows.
    private : bool, optional
        Use packets that hold private photometry too. A row that rests on one has `public` false.
    **choices
        The other options of `rainbow-broker targets`, such as ``filter="all"``,
        ``classes="tde"``, ``mag_limit=20.5`` and ``sort="young"``.

    Returns
    -------
    pyarrow.Table
        A row for each target, best first. Each column's meaning is in its `doc` metadata.
    """
    choices.setdefault("unclassified", catalogue is not None)
    request = request_of({"site": site, "night": night, **choices})
    at = "now" if at is None and hasattr(packets, "batches") else at
    return make_plan(batches_of(packets), request, at, catalogue, limit, private).table


def make_plan(
    batches: Iterable[pa.RecordBatch],
    request: Request,
    at: str | float | None,
    catalogue: str | Path | None,
    limit: int | None,
    private: bool,
) -> Plan:
    """As `plan`, with what the command says of the list."""
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    until = dates.cutoff(at)
    known = Catalogue(catalogue) if catalogue else None
    chosen = [] if "all" in request.filter else [filters.load(spec) for spec in request.filter]
    latest = Latest(chosen, min(until, end_of_night(request)), private)
    for packets in batches:
        latest.add(packets)
    for each in chosen:
        each.raise_if_broken()
    summaries = latest.sources()
    sources = {name: np.ascontiguousarray(summaries[name]) for name in SUMMARY.names or ()}
    if known:
        sources["classified"] |= known.classifies(sources["direction"])

    max_age = STALE_DAYS if request.max_age is None else request.max_age
    as_of = dates.now() if math.isinf(until) else until
    newest = latest.end.mjd if dates.in_range(latest.end.mjd) else None
    if newest is not None:
        # An old file is an archive, unless the night that was asked for says when to plan.
        archive = at is None and request.night is None and abs(as_of - newest) > max_age
        as_of = newest if at == "latest" or archive else as_of
    when = when_of(request, as_of)
    selection = Selection(sources, np.arange(len(summaries)), request, when)
    selection.cut(sources["passed"] > 0, max_age, latest.end.mjd)
    choice = selection.ranked(limit)

    described = []
    rank = 1
    for packets in latest.packets(choice.rows):
        described.append(describe(packets, request, when, known, rank))
        rank += len(packets)
    table = pa.Table.from_batches(described, SCHEMA)
    return Plan(table, when, choice, max_age, newest, latest.n_errors)
