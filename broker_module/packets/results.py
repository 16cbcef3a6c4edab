"""Tables of results as Parquet, CSV or JSON lines, written and read a chunk at a time."""

from __future__ import annotations

import csv
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broker_module.compiled.arrow import as_numpy, lists, numbers, strings
from broker_module.errors import InputError
from broker_module.output import spreadsheet_text
from broker_module.packets.schema import result_schema

FORMATS = (".parquet", ".csv", ".jsonl")
CLASSES = ("ia", "ii", "ibc", "slsn", "tde")
_CLASS_HEADINGS = ("peak_mjd_{}", "peak_mjd_{}_lo", "peak_mjd_{}_hi")
_OUTLOOK = ("band", "mjd", "mag", "mag_lo", "mag_hi")
_READ_ROWS = 2_000
_LONGEST_LINE = 1_000_000


def format_of(path: Path) -> str:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell the format of {path}: end it with {', '.join(FORMATS)}")
    return path.suffix.lower()


def write_results(
    chunks: Iterable[pa.Table], path: Path, bands: Sequence[str], parameters: Sequence[str]
) -> None:
    """CSV has no lists, so there each of `bands` and `parameters` gets columns of its own."""
    suffix, writer = format_of(path), None
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        for chunk in chunks:
            if suffix == ".jsonl":
                from broker_module.packets.files import json_lines  # it brings the Avro kernels

                for batch in chunk.to_batches():
                    file.writelines(json_lines(batch))
                continue
            if suffix == ".csv":
                chunk = _flat(chunk, bands, parameters)
            writer = writer or stack.enter_context(_writer(suffix, file, chunk.schema))
            writer.write_table(chunk)


def _writer(suffix: str, file: IO[bytes], schema: pa.Schema) -> Any:
    if suffix == ".csv":
        return pyarrow.csv.CSVWriter(file, schema)
    import pyarrow.parquet as pq

    # Older readers need the first version of pages. Only text gains by a dictionary.
    texts = [field.name for field in schema if field.type == pa.string()]
    texts += ["outlook.list.element.band", "class_peaks.list.element.name"]
    return pq.ParquetWriter(
        file, schema, data_page_version="1.0", use_dictionary=texts, write_statistics=schema.names
    )


def _flat(table: pa.Table, bands: Sequence[str], parameters: Sequence[str]) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns))
    for name in ("object_id", "band", "known_class"):
        columns[name] = _as_text(table[name].to_pylist())
    columns["flags"] = pc.binary_join(table["flags"], strings([" "])[0])
    for source, keys, headings in (
        ("parameters", parameters, ("{}", "{}_err")),
        ("band_peaks", bands, ("peak_mjd_{}", "peak_flux_{}")),
        ("class_peaks", CLASSES, _CLASS_HEADINGS),
        ("minos", parameters, ("{}_err_lo", "{}_err_hi")),
    ):
        if source in columns:
            counts, (names, *fields) = _items(columns.pop(source))
            rows = np.repeat(np.arange(len(counts)), counts)
            for key in keys:
                own = as_numpy(pc.equal(names, strings([key])[0]))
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
        columns[f"outlook_{name}"] = pc.binary_join(lists(offsets, values), strings([" "])[0])
    return pa.table(columns)


def _as_text(cells: list[str | None]) -> pa.Array:
    return strings([spreadsheet_text(cell or "") for cell in cells])


def _items(column: pa.ChunkedArray) -> tuple[np.ndarray, list[pa.Array]]:
    """How many records each row's list has, and the fields of them all."""
    rows = column.combine_chunks()
    counts = np.nan_to_num(as_numpy(pc.list_value_length(rows).cast(pa.float64())))
    return counts.astype(int), rows.flatten().flatten()


def has_results(path: Path) -> bool:
    """Whether this is a file that `fit` wrote, and not one of packets or of photometry."""
    if path.suffix.lower() not in FORMATS:
        return False
    names = set(column_names(path))
    return names.issuperset(("object_id", "status", "n_points")) and "alert_id" not in names


def column_names(path: Path) -> list[str]:
    """The columns of a .parquet, .csv or .jsonl file; none if it cannot be read as such."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".parquet":
                import pyarrow.parquet as pq

                return pq.read_schema(file).names
            line = file.readline(100 * _LONGEST_LINE).decode("utf-8-sig")
        return next(csv.reader([line])) if path.suffix.lower() == ".csv" else [*json.loads(line)]
    except (pa.ArrowException, csv.Error, ValueError, TypeError, RecursionError):
        return []


def read_results(path: Path) -> Iterator[pa.RecordBatch]:
    """The results in a file that `fit` wrote. Fields that it lacks are null."""
    schema = result_schema(pa.string())
    schema = pa.schema([field.with_nullable(True) for field in schema])
    try:
        rows = _result_rows(path, schema)
        while block := list(itertools.islice(rows, _READ_ROWS)):
            for row in block:
                row["object_id"] = str(row["object_id"])
            yield pa.RecordBatch.from_pylist(block, schema)
    except (pa.ArrowException, csv.Error, ValueError, TypeError, KeyError) as error:
        raise InputError(f"cannot read results from {path}: {error!s:.200}") from error


def _result_rows(path: Path, schema: pa.Schema) -> Iterator[dict[str, Any]]:
    if format_of(path) == ".parquet":
        import pyarrow.parquet as pq

        with path.open("rb") as file:
            for batch in pq.ParquetFile(file).iter_batches(_READ_ROWS):
                yield from batch.to_pylist()
        return
    with path.open(encoding="utf-8-sig", newline="") as text:
        if format_of(path) == ".csv":
            yield from (_with_lists(row, schema) for row in csv.DictReader(text))
        else:
            yield from map(json.loads, filter(str.strip, text))


def _with_lists(cells: dict[str, str], schema: pa.Schema) -> dict[str, Any]:
    """A row of CSV with its types, and with `flags`, `class_peaks` and `outlook` as lists."""
    readers: dict[pa.DataType, Any] = {
        pa.float64(): float,
        pa.int32(): int,
        pa.bool_(): lambda cell: cell.lower() == "true",
        pa.string(): lambda cell: cell[1:] if spreadsheet_text(cell[1:]) == cell else cell,
    }
    row = {
        f.name: readers[f.type](cells[f.name])
        for f in schema
        if f.type in readers and cells.get(f.name)
    }
    row.update(flags=(cells.get("flags") or "").split(), parameters=[], band_peaks=[])
    peaks = {name: [cells.get(each.format(name)) for each in _CLASS_HEADINGS] for name in CLASSES}
    row["class_peaks"] = [
        (k, *map(float, filter(None, v))) for k, v in peaks.items() if all(v)
    ] or None
    points = zip(*((cells.get(f"outlook_{name}") or "").split() for name in _OUTLOOK))
    row["outlook"] = [(band, *map(float, values)) for band, *values in points] or None
    return row
