"""What is known of a source from elsewhere: its class and its redshift.

One broker's alerts give them and another's do not, so they outlast the packet that brought them.
They were looked up at that alert's position, and hold only for a source that lies there.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.schema.fields import REDSHIFT_ORIGINS

# The fields that come together from one packet. Each group goes by the name of its first.
_GROUPS = (("known_class",), ("redshift", "redshift_err", "redshift_origin"))
KNOWN_FIELDS = tuple(name for group in _GROUPS for name in group)
_CELLS_A_DEGREE = 1000
_MAX_CELLS = 3  # for one group of one object


class Fact(NamedTuple):
    """One packet's values for a group of fields."""

    merit: list[Any]  # of two facts the greater wins: a redshift's better origin, then the newer
    values: dict[str, Any]
    ra: float | None
    dec: float | None
    public: bool


def facts_of(
    packets: pa.RecordBatch,
    times: Sequence[Sequence[Any]],
    ra: Sequence[float | None],
    dec: Sequence[float | None],
    public: Sequence[bool],
) -> list[tuple[Fact, ...]]:
    """Each packet's facts. `times` are the first columns of their sightings."""
    facts: list[tuple[Fact, ...]] = [()] * len(packets)
    given = as_numpy(packets.column("known_class").is_valid())
    rows = np.flatnonzero(given | np.isfinite(as_numpy(packets.column("redshift")))).tolist()
    columns = {name: packets.column(name).to_pylist() for name in KNOWN_FIELDS} if rows else {}
    for row in rows:
        known = {name: column[row] for name, column in columns.items()}
        possible, *recency = (column[row] for column in times)
        for group in _GROUPS:
            value = known[group[0]]
            if value is not None and value != "":
                doubt = _redshift_doubt(known) if "redshift" in group else 0
                merit = [possible, -doubt, *recency, public[row], value]
                values = {name: known[name] for name in group}
                facts[row] += (Fact(merit, values, ra[row], dec[row], public[row]),)
    return facts


def best_facts(facts: Iterable[Fact]) -> list[Fact]:
    """The best of each group in each small cell of the sky, so that a stray one displaces none."""
    cells: dict[str, dict[tuple[int, int], Fact]] = {}
    for fact in sorted(facts, key=lambda fact: (_group_of(fact), fact.merit), reverse=True):
        cell = round((fact.ra or 0) * _CELLS_A_DEGREE), round((fact.dec or 0) * _CELLS_A_DEGREE)
        cells.setdefault(_group_of(fact), {}).setdefault(cell, fact)
    return [fact for best in cells.values() for fact in list(best.values())[:_MAX_CELLS]]


def best_of_each_group(facts: Iterable[Fact]) -> list[Fact]:
    """The one fact that holds for the class, and the one for the redshift."""
    worst_first = sorted(facts, key=lambda fact: (_group_of(fact), fact.merit))
    return list({_group_of(fact): fact for fact in worst_first}.values())


def _group_of(fact: Fact) -> str:
    return next(iter(fact.values))


def _redshift_doubt(known: dict[str, Any]) -> int:
    """The place of its origin among those known, of which the most trusted come first."""
    # Older packets give no origin. There, a redshift that comes with a class is TNS's too.
    origin = known["redshift_origin"] or ("tns" if known["known_class"] else None)
    return REDSHIFT_ORIGINS.index(origin) if origin in REDSHIFT_ORIGINS else len(REDSHIFT_ORIGINS)
