"""GLADE+ as its makers publish it: text with spaces between the cells, and no header."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from broker_module.errors import InputError
from broker_module.tables.rows import Rows

# The columns that we read, each with its place in a line.
_NAMES = {"GLADE": 0, "PGC": 1, "GWGC": 2, "HyperLEDA": 3, "2MASS": 4, "WISExSCOS": 5}
_NUMBERS = {"RA": 8, "Dec": 9, "z_helio": 27, "z_err": 31, "d_L": 32, "d_L_err": 33, "M*": 35}
_TYPE_PLACE = 7  # of the letter that tells a galaxy, a quasar and a cluster apart
_WIDTHS = (39, 40)  # of its two editions


def is_glade(path: Path) -> bool:
    if not path.name.endswith((".txt", ".txt.gz")):
        return False
    try:
        with pa.input_stream(str(path)) as file:
            cells = file.read(1000).partition(b"\n")[0].split()
    except OSError:  # the usual reader will say why
        return False
    return len(cells) in _WIDTHS and cells[_TYPE_PLACE] in (b"G", b"Q", b"C")


def glade_rows(path: Path) -> Iterator[Rows]:
    types = {f"f{place}": pa.string() for place in _NAMES.values()}
    types |= {f"f{place}": pa.float64() for place in _NUMBERS.values()}
    done = 0
    try:
        for batch in pyarrow.csv.open_csv(
            str(path),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=" ", quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        ):
            yield Rows.of(pa.Table.from_arrays(batch.columns, [*_NAMES, *_NUMBERS]), done=done)
            done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it begins as GLADE+ does, but {error}") from error
