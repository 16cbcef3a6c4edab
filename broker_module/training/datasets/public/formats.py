"""The kinds of file that the sets are published in."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

Files = Mapping[str, bytes]  # by their path in the repository or package
Row = dict[str, Any]


class Snana(NamedTuple):
    """One source's file in SNANA's text format."""

    header: dict[str, str]
    observations: list[Row]

    def number(self, key: str) -> float:
        """The number that starts a line of the header, such as `MWEBV: 0.1 +- 0.01`."""
        return number(self.header[key].split()[0])


def ending(files: Files, *ends: str) -> dict[str, bytes]:
    """The files whose paths end in one of these ways, in the order of their paths."""
    return {path: files[path] for path in sorted(files) if path.endswith(ends)}


def number(text: str) -> float:
    """A cell of a catalogue; NaN for any of the ways in which they leave one empty."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def csv_rows(contents: bytes, delimiter: str = ",") -> list[Row]:
    """The rows of a table with one line of header."""
    return list(csv.DictReader(contents.decode().lstrip().splitlines(), delimiter=delimiter))


def spaced_rows(contents: bytes) -> list[Row]:
    """The rows of a table with runs of spaces and one line of header."""
    lines = (line.strip() for line in contents.decode().splitlines())
    return list(csv.DictReader(lines, delimiter=" ", skipinitialspace=True))


def parquet_table(contents: bytes) -> pa.Table:
    """The table in a Parquet file."""
    return pq.read_table(io.BytesIO(contents))


def read_snana(contents: bytes) -> Snana:
    """The header's lines that say something, and the observations by column."""
    file = Snana({}, [])
    for line in contents.decode().splitlines():
        key, _, rest = line.partition(":")
        if key == "OBS":
            file.observations.append(dict(zip(file.header["VARLIST"].split(), rest.split())))
        elif rest.strip():
            file.header[key] = rest.strip()
    return file
