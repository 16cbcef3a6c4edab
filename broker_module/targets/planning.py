"""`rb.plan`: the targets for a site and night."""

from __future__ import annotations

import datetime
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from broker_module import filters
from broker_module.errors import InputError
from broker_module.targets import dates
from broker_module.targets.catalogue import Catalogue, load_catalogue
from broker_module.targets.inputs import batches_of
from broker_module.targets.latest import Latest
from broker_module.targets.request import Request, request_of
from broker_module.targets.rows import SCHEMA, describe
from broker_module.targets.selection import Choice, choose
from broker_module.targets.sightings import reports_of
from broker_module.targets.sources import of_sources, public_only
from broker_module.targets.stream_end import StreamEnd
from broker_module.targets.times import When, end_of_night, when_of


class Plan(NamedTuple):
    """A list, and how it came about."""

    table: pa.Table
    when: When
    choice: Choice
    newest_mjd: float | None  # of all the packets whose dates are believed
    n_filter_errors: int


def plan(
    packets: Any,
    site: str | None = None,
    night: str | datetime.date | None = None,
    *,
    at: str | float | None = None,
    catalogue: str | Path | None = None,
    catalogue_class: str | None = None,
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
        A table of classified sources, which are left out unless ``unclassified=False``.
    catalogue_class : str, optional
        Its column of classes, where that is in doubt; or ``"all"`` if every row is classified.
    limit : int, optional
        At most this many rows.
    private : bool, optional
        Use packets that hold private photometry too. A row that rests on one has `public` false.
    **choices
        The other options of `rainbow-broker targets`, such as ``filter="all"``,
        ``classes="tde"``, ``mag_limit=20.5`` and ``sort="young"``. After a trigger, give
        ``first_after="2017-08-17T12:41"``, ``near=(197.45, -23.38)`` and ``within=5`` (degrees).

    Returns
    -------
    pyarrow.Table
        A row for each target, best first. Each column's meaning is in its `doc` metadata.
    """
    choices.setdefault("unclassified", catalogue is not None)
    request = request_of({"site": site, "night": night, **choices})
    at = "now" if at is None and hasattr(packets, "batches") else at
    known = load_catalogue(catalogue, catalogue_class) if catalogue else None
    if known and known.caveat:
        warnings.warn(known.caveat, stacklevel=2)
    return make_plan(batches_of(packets), request, at, known, limit, private).table


def make_plan(
    batches: Iterable[pa.RecordBatch],
    request: Request,
    at: str | float | None,
    catalogue: Catalogue | None,
    limit: int | None,
    private: bool,
) -> Plan:
    """As `plan`, with what the command says of the list."""
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    until = dates.cutoff(at)
    chosen = [] if "all" in request.filter else [filters.load(spec) for spec in request.filter]
    latest = Latest(chosen, min(until, end_of_night(request)), private)
    # A night that is named sees only its own packets, but the later ones tell an archive.
    whole = StreamEnd() if request.night else latest.end
    for packets in batches:
        latest.add(packets)
        if request.night:
            packets = of_sources(packets if private else public_only(packets), until)
            whole.add(packets, reports_of(packets, until, 0))
    for each in chosen:
        each.raise_if_broken()

    when = when_of(request, at, whole.mjd)
    choice = choose(latest.sky(catalogue), request, when, limit)
    described = []
    rank = 1
    for packets in latest.packets(choice.rows):
        described.append(describe(packets, request, when, catalogue, rank))
        rank += len(packets)
    table = pa.Table.from_batches(described, SCHEMA)
    newest = latest.end.mjd if dates.in_range(latest.end.mjd) else None
    return Plan(table, when, choice, newest, latest.n_errors)
