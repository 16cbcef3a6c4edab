"""Tables of results written as Parquet, CSV or JSON lines, a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broker_module.errors import InputError
from broker_module.output import spreadsheet_text

FORMATS = (".parquet", ".csv", ".jsonl")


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

    return pq.ParquetWriter(file, schema, data_page_version="1.0")  # older readers need it


def _flat(table: pa.Table, bands: Sequence[str], parameters: Sequence[str]) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns))
    columns["object_id"] = [spreadsheet_text(name) for name in table["object_id"].to_pylist()]
    columns["flags"] = pc.binary_join(table["flags"], " ")
    del columns["class_peaks"], columns["outlook"]
    for source, keys, headings in (
        ("parameters", parameters, ("{}", "{}_err")),
        ("band_peaks", bands, ("peak_mjd_{}", "peak_flux_{}")),
        ("minos", parameters, ("{}_err_lo", "{}_err_hi")),
    ):
        if source in columns:
            lists = pa.concat_arrays(columns.pop(source).chunks)
            names, *fields = lists.flatten().flatten()
            rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).to_numpy())
            for key in keys:
                own = pc.equal(names, key).to_numpy(zero_copy_only=False)
                for heading, values in zip(headings, fields):
                    column = np.full(len(lists), np.nan)
                    column[rows[own]] = values.to_numpy(zero_copy_only=False)[own]
                    cells = pa.array(column, from_pandas=True)
                    columns.setdefault(spreadsheet_text(heading.format(key)), cells)
    return pa.table(columns)
