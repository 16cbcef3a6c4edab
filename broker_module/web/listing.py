"""A list's rows, times and reasons, in the shapes of `answers.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from broker_module.packets.reading import to_dicts
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.tables.angles import position_in
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.positions import sexagesimal
from broker_module.targets.reasons import REASONS, reason_in_words
from broker_module.targets.remarks import remarks_of
from broker_module.targets.request import Request
from broker_module.targets.rows import NEEDED, as_sources, describe
from broker_module.targets.selection import Choice
from broker_module.targets.sources import Identity
from broker_module.targets.times import When
from broker_module.web import pictures

_NEEDED = pa.schema([ARROW_SCHEMA.field(name) for name in NEEDED])


class Held(NamedTuple):
    """One source, as the store has it."""

    packet: dict[str, Any]  # its latest
    identity: Identity
    reason: str | None  # of REASONS, if it was asked for by name and the cuts would leave it out


def rows_of(
    sources: Sequence[Held],
    request: Request,
    when: When,
    catalogue: Catalogue | None,
    drawn: bool,
    first_rank: int,
) -> list[dict[str, Any]]:
    """The rows of `rb.plan`, with what the page shows beside them."""
    packets = [source.packet for source in sources]
    identities = [source.identity for source in sources]
    batch = as_sources(pa.RecordBatch.from_pylist(packets, schema=_NEEDED), identities)
    rows = list(to_dicts(describe(batch, request, when, catalogue, first_rank)))
    for row, source, remarks in zip(rows, sources, remarks_of(batch)):
        row["alert_id"] = str(row["alert_id"])
        row["sexagesimal"] = " ".join(sexagesimal(row["ra"], row["dec"]))
        row["remarks"] = [remark._asdict() for remark in remarks]
        row["left_out"] = source.reason and reason_in_words(source.reason, request, when)
        if drawn:
            row["curve"] = pictures.small_curve(source.packet)
    if drawn and when.night:
        for row, track in zip(rows, pictures.airmass_tracks(when.night, packets)):
            row["airmass"] = track
    return rows


def reasons_of(choice: Choice, request: Request, when: When) -> list[dict[str, Any]]:
    """What was left out, in the order of the cuts."""
    return [
        {"count": count, "words": reason_in_words(name, request, when), "lift": REASONS[name].lift}
        for name, count in choice.left_out.items()
    ]


def times_of(when: When) -> dict[str, Any]:
    """The fields that a list and a source share."""
    return {
        "as_of_mjd": when.as_of,
        "night_mjd": when.mjd,
        "evening": when.evening.isoformat(),
        "night": when.night and pictures.night_picture(when.night, when.dark_left),
    }


def circle_of(search: str, arcsec: float) -> dict[str, Any] | None:
    """Where a search looked, if it was for a position."""
    position = search and position_in(search)
    return {"centre": " ".join(sexagesimal(*position)), "arcsec": arcsec} if position else None
