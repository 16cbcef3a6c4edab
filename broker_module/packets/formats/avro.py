"""Packets as an Avro container."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from broker_module.avro import containers
from broker_module.avro.writer import encode
from broker_module.packets.formats import Write
from broker_module.packets.reading import read_container_columns
from broker_module.packets.schema import ARROW_SCHEMA, AVRO_TEXT

_BLOCK_BYTES = 1 << 17


@contextmanager
def writer(file: IO[bytes], schema: pa.Schema) -> Iterator[Write]:
    file.write(containers.container_header(AVRO_TEXT))

    def write(packets: pa.RecordBatch) -> None:
        data, offsets = encode(packets)
        # A block begins with each record that starts in a new stretch of _BLOCK_BYTES.
        firsts = np.flatnonzero(np.diff(offsets[:-1] // _BLOCK_BYTES, prepend=-1)).tolist()
        for first, stop in zip(firsts, [*firsts[1:], len(packets)]):
            file.write(
                containers.container_block(data[offsets[first] : offsets[stop]], stop - first)
            )

    yield write


def batches(path: Path, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        yield from read_container_columns(file)


def column_names(path: Path) -> list[str]:
    """Those of a packet: `batches` refuses a container of any other record."""
    return ARROW_SCHEMA.names
