"""What a plan is made from: packets or the results of `fit`, in files or in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import lists
from broker_module.errors import InputError
from broker_module.packets.files import read_packets
from broker_module.packets.reading import to_batch
from broker_module.packets.results import has_results, read_results
from broker_module.packets.schema import ARROW_SCHEMA, PHOTOMETRY

_ROWS = 2000
_LOOSE = pa.schema([field.with_nullable(True) for field in ARROW_SCHEMA])


def batches_of(source: Any) -> Iterator[pa.RecordBatch]:
    """Batches with a packet's columns, from a file, a table, a packet, or any number of them."""
    if isinstance(source, (str, os.PathLike)):
        yield from _read(Path(source))
    elif isinstance(source, pa.RecordBatch):
        yield _as_packets(source)
    elif isinstance(source, pa.Table):
        yield from map(_as_packets, source.to_batches(_ROWS))
    elif hasattr(source, "columns"):  # pandas or polars
        yield from batches_of(pa.table(source))
    elif hasattr(source, "batches"):  # a subscription
        yield from source.batches()
    else:
        packets = []
        for item in source:
            if hasattr(item, "matched_ids") or isinstance(item, dict):
                packets.append(item if isinstance(item, dict) else item.to_dict())
            else:
                yield from batches_of(item)
        if packets:
            yield to_batch(packets)


def _read(path: Path) -> Iterator[pa.RecordBatch]:
    if has_results(path):
        return map(_as_packets, read_results(path))
    if path.suffix.lower() == ".csv" and path.exists():
        raise InputError(f"{path} holds neither packets nor results: run `enrich` or `fit` first")
    return read_packets(path)


def _as_packets(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Results of `fit`, or packets of any release, with null for each column that they lack."""
    if rows.schema.equals(ARROW_SCHEMA):
        return rows
    present = {n: c for n, c in zip(rows.schema.names, rows.columns) if c.null_count < len(rows)}
    if len(rows) and not {"object_id", "status"} <= present.keys():
        raise InputError("these are neither packets nor results: run `enrich` or `fit` first")
    if len(rows) and "mjd" not in present:
        raise InputError("these results do not say when each source was last seen: fit them again")
    columns = {}
    for field in _LOOSE:
        values = present.get(field.name, pa.nulls(len(rows), field.type))
        if field.name == "flags" and not pa.types.is_nested(values.type):  # a CSV, read by pandas
            values = pa.array([(text or "").split() for text in values.to_pylist()], field.type)
        if values.type != field.type:
            nested = pa.types.is_nested(field.type)  # which older pyarrow cannot cast
            values = pa.array(values.to_pylist(), field.type) if nested else values.cast(field.type)
        columns[field.name] = values
    empty = np.zeros(len(rows) + 1)
    if "flags" not in present:
        columns["flags"] = lists(empty, pa.nulls(0, pa.string()))
    if "matched_ids" not in present:
        columns["matched_ids"] = lists(np.arange(len(rows) + 1), columns["object_id"])
    if "photometry" not in present:
        none = [lists(empty, pa.nulls(0, field.type.value_type)) for field in PHOTOMETRY]
        columns["photometry"] = pa.StructArray.from_arrays(none, fields=list(PHOTOMETRY))
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=_LOOSE)
