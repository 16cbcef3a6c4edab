"""Tables whose every row holds a light curve, as LSDB and nested-pandas keep them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.errors import InputError
from broker_module.tables.columns import count_known, has_role, plain
from broker_module.tables.rows import Rows, whole

PACKET_NAMES = frozenset(("alert_id", "status", "photometry"))


def is_photometry(names: Sequence[str], chosen: Sequence[str]) -> bool:
    """Whether these could be the columns of a light curve."""
    named = len(set(map(plain, names)).intersection(map(plain, chosen)))
    timed = has_role(names, "time")
    measured = has_role(names, "band") or has_role(names, "flux") or has_role(names, "mag")
    return timed + measured + named >= 2


def refuse_packets(names: Sequence[str]) -> None:
    if PACKET_NAMES.issubset(names):
        raise InputError(
            "it holds packets, not a table of points: try `plot`, `targets` or `enrich`"
        )


def unnest(rows: Rows, chosen: Sequence[str]) -> Iterator[Rows]:
    """The rows themselves or, if they hold light curves, a row for each point of those."""
    refuse_packets(rows.names)
    nested = [name for name, kind in rows.types.items() if pa.types.is_nested(kind)]
    nests = {name: _fields(rows.table[name]) for name in nested}
    nests[""] = {name: fields[""] for name, fields in nests.items() if "" in fields}
    curves = {name: fields for name, fields in nests.items() if is_photometry([*fields], chosen)}
    if not curves:
        yield rows
        return
    outer = {k: column for k, column in zip(rows.names, rows.table.columns) if k not in nested}
    ids = (column for name, column in outer.items() if has_role([name], "object_id"))
    outer.setdefault("id", next(ids, pa.array(rows.places)))  # else each is known by its row
    for part, fields in curves.items():
        points, owners = _points(part, fields, len(rows))
        units = {name.removeprefix(f"{part}."): unit for name, unit in rows.units.items()}
        keys = {name: partial(column.take, owners) for name, column in outer.items()}
        yield Rows(
            points, units, rows.places[owners], rows.place_name, part, {**rows.header, **keys}
        )


def _is_list(column: pa.Array) -> bool:
    return hasattr(column.type, "value_field") and not pa.types.is_map(column.type)


def _fields(column: pa.ChunkedArray) -> dict[str, pa.Array]:
    """A list of structs or a struct of lists, as a list for each field; a bare list is ''."""
    array = whole(column)
    if pa.types.is_struct(array.type):
        return {field.name: values for field, values in zip(array.type, array.flatten())}
    if not _is_list(array):
        return {}
    if not pa.types.is_struct(array.type.value_type):
        return {"": array}
    offsets = np.r_[0, _lengths(array).cumsum()]
    items = array.flatten()
    return {
        field.name: pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
        for field, values in zip(items.type, items.flatten())
    }


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _points(part: str, fields: dict[str, pa.Array], count: int) -> tuple[pa.Table, np.ndarray]:
    """A row for each item of the lists, and the row that held it. A struct alone is one point."""
    lists = {name: values for name, values in fields.items() if _is_list(values)}
    times = [name for name in lists if has_role([name], "time")]
    if not times and count_known([*lists], ()) < 2:
        return pa.table(fields), np.arange(count)
    lengths = _lengths(lists[(times or [*lists])[0]])
    owners = np.arange(count).repeat(lengths)
    columns = {name: values.take(owners) for name, values in fields.items() if name not in lists}
    for name, values in lists.items():
        if np.array_equal(_lengths(values), lengths):
            columns[name] = values.flatten()
        elif count_known([name], ()) and _lengths(values).any():
            raise InputError(f"the lists in {part or 'the table'} differ in length, as in {name!r}")
    return pa.table(columns), owners
