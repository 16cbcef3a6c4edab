"""Results as CSV, which has no lists: their items get columns of their own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broker_module.compiled.arrow import as_numpy, lists, numbers, strings
from broker_module.output import spreadsheet_text
from broker_module.packets.conforming import list_lengths
from broker_module.packets.formats import Write
from broker_module.schema.classes import TRANSIENTS
from broker_module.tables.formats import read_rows
from broker_module.tables.formats.preamble import find_header, read_line
from broker_module.tables.rows import UNSTATED, Rows, scalar

# A heading for each field of a list's records but the first, which is the key that fills it in.
_HEADINGS = {
    "parameters": ("{}", "{}_err"),
    "band_peaks": ("peak_mjd_{}", "peak_flux_{}"),
    "class_peaks": ("peak_mjd_{}", "peak_mjd_{}_lo", "peak_mjd_{}_hi"),
    "minos": ("{}_err_lo", "{}_err_hi"),
}
_OUTLOOK = ("band", "mjd", "mag", "mag_lo", "mag_hi")
_USERS_TEXT = ("object_id", "band", "known_class", "host_name")


@contextmanager
def writer(file: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    """For results that are `flattened`."""
    with pyarrow.csv.CSVWriter(file, schema) as csv:
        yield csv.write_batch


def flattened(
    results: pa.RecordBatch, bands: Sequence[str], parameters: Sequence[str]
) -> pa.RecordBatch:
    """The results, with columns for each of these bands and parameters and for each class."""
    columns = dict(zip(results.schema.names, results.columns))
    for name in _USERS_TEXT:
        columns[name] = strings(
            [spreadsheet_text(cell or "") for cell in results[name].to_pylist()]
        )
    columns["flags"] = pc.binary_join(results["flags"], scalar(" "))
    keys = {"band_peaks": bands, "class_peaks": TRANSIENTS}
    for source, headings in _HEADINGS.items():
        if source in columns:
            counts, (names, *fields) = _items(columns.pop(source))
            rows = np.repeat(np.arange(len(counts)), counts)
            for key in keys.get(source, parameters):
                own = as_numpy(pc.equal(names, scalar(key)))
                for heading, values in zip(headings, fields):
                    column = np.full(len(counts), np.nan)
                    column[rows[own]] = as_numpy(values)[own]
                    columns.setdefault(spreadsheet_text(heading.format(key)), numbers(column))
    counts, fields = _items(columns.pop("outlook"))
    offsets = np.r_[0, counts.cumsum()]
    for name, values in zip(_OUTLOOK, fields):
        if name != "band":  # few numbers differ once they are rounded, so spell each once
            rounded = numbers(as_numpy(values).round(3)).dictionary_encode()
            values = rounded.dictionary.cast(pa.string()).take(rounded.indices)
        columns[f"outlook_{name}"] = pc.binary_join(lists(offsets, values), scalar(" "))
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _items(column: pa.Array) -> tuple[np.ndarray, list[pa.Array]]:
    """How many records each row's list has, and the fields of them all."""
    return list_lengths(column), column.flatten().flatten()


def batches(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The lists are put together again, but for `parameters`."""
    prefix = _HEADINGS["band_peaks"][-1].format("")
    for rows in read_rows(path, schema.names, of_objects=True):
        columns = {f.name: _column(rows, f) for f in schema if f.name in rows.names}
        bands = [name.removeprefix(prefix) for name in rows.names if name.startswith(prefix)]
        records = {
            "parameters": [[]] * len(rows),
            "band_peaks": _records(rows, "band_peaks", bands),
            "class_peaks": [peaks or None for peaks in _records(rows, "class_peaks", TRANSIENTS)],
            "outlook": _outlooks(rows),
        }
        columns |= {name: pa.array(each, schema.field(name).type) for name, each in records.items()}
        yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _column(rows: Rows, field: pa.Field) -> pa.Array:
    if pa.types.is_boolean(field.type):
        truth = rows.truth(field.name)
        return numbers(truth == 1, truth != UNSTATED)
    if pa.types.is_primitive(field.type):
        return numbers(rows.numbers(field.name))
    cells = rows.text(field.name).to_pylist()
    unguarded = [cell[1:] if spreadsheet_text(cell[1:]) == cell else cell for cell in cells]
    return pa.array([cell or None for cell in unguarded], pa.string())


def _records(rows: Rows, source: str, keys: Iterable[str]) -> list[list[tuple[Any, ...]]]:
    """Each row's list, with a record for each key whose cells it fills."""
    records: list[list[tuple[Any, ...]]] = [[] for _ in range(len(rows))]
    for key in keys:
        names = [heading.format(key) for heading in _HEADINGS[source]]
        if set(names).issubset(rows.names):
            values = np.column_stack([rows.numbers(name) for name in names])
            for row in np.flatnonzero(np.isfinite(values).all(axis=1)):
                records[row].append((key, *values[row].tolist()))
    return records


def _outlooks(rows: Rows) -> list[list[tuple[Any, ...]] | None]:
    names = [f"outlook_{name}" for name in _OUTLOOK]
    if not set(names).issubset(rows.names):
        return [None] * len(rows)
    return [
        [(band, *map(float, values)) for band, *values in zip(*map(str.split, cells))] or None
        for cells in zip(*(rows.text(name).to_pylist() for name in names))
    ]


def column_names(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig") as file:
        _, header, _ = find_header(read_line(file), file, (), of_objects=True)
    return header.names
