"""What a plan is made from: packets or the results of `fit`, in files or in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from broker_module.errors import InputError
from broker_module.packets.conforming import as_packets
from broker_module.packets.files import has_results, read_packets, read_results
from broker_module.packets.reading import to_batch

_ROWS = 2000


def batches_of(source: Any) -> Iterator[pa.RecordBatch]:
    """Batches with a packet's columns, from a file, a table, a packet, or any number of them."""
    if isinstance(source, (str, os.PathLike)):
        yield from _read(Path(source))
    elif isinstance(source, pa.RecordBatch):
        yield as_packets(source)
    elif isinstance(source, pa.Table):
        yield from map(as_packets, source.to_batches(_ROWS))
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
        return map(as_packets, read_results(path))
    if path.suffix.lower() == ".csv" and path.exists():
        raise InputError(f"{path} holds neither packets nor results: run `enrich` or `fit` first")
    return read_packets(path)
