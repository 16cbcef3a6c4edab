"""One source as one alert, from a host that keeps its photometry as a dict for each row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from broker_module.alerts.batch import ROW, Alerts, join
from broker_module.alerts.columns import from_columns
from broker_module.alerts.conversion import Survey

Record = dict[str, Any]


class History(NamedTuple):
    """The rows of one of a survey's tables."""

    rows: Sequence[Record]
    prefix: str = ""  # what the host puts before the survey's own names


def trigger_paths(survey: Survey) -> list[str]:
    """The paths of the fields that an alert has once."""
    trigger = next(iter(survey.tables))
    return [*survey.head, *(f"{trigger}.{field}" for field in survey.tables[trigger])]


def alert_of(survey: Survey, trigger: Record, histories: Mapping[str, History]) -> Alerts:
    """`trigger` has a value or None for each of `trigger_paths`. `histories` are by table."""
    columns = {path: [value] for path, value in trigger.items()}
    counts = {}
    for table, (rows, prefix) in histories.items():
        counts[table] = [len(rows)]
        fields = survey.tables[table]
        found = _columns_of(rows, [prefix + field for field in fields])
        for field, kind in fields.items():
            values = found[prefix + field]
            # Most of Rubin's flags are never set, and a column that is left out counts as null.
            if any(values) or (kind == "double" and values.count(None) < len(values)):
                columns[f"{table}.{field}"] = values
    return from_columns(survey, columns, counts)


def with_rows_of(alert: Alerts, other: Alerts) -> Alerts:
    """The alert, with the rows of another survey's whose trigger is blank."""
    alert.heads["n_bad_rows"] += other.heads["n_bad_rows"] - 1  # less that trigger
    rows = join([alert.rows, other.rows], ROW)
    return alert._replace(rows=rows, offsets=np.array([0, len(rows)]))


def _columns_of(rows: Sequence[Record], keys: list[str]) -> dict[str, list[Any]]:
    """Each key's value in every row, or None. These look-ups are half the time of a long curve."""
    found = {}
    usual = [key for key in keys if rows and key in rows[0]]
    if len(usual) > 1:
        with suppress(KeyError):  # if all rows have them, one call for each takes them all
            cells = list(chain.from_iterable(map(itemgetter(*usual), rows)))
            found = {key: cells[place :: len(usual)] for place, key in enumerate(usual)}
    return {key: found.get(key) or list(map(dict.get, rows, repeat(key))) for key in keys}
