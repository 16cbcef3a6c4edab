"""Files of every format, and tables in memory, as blocks of rows."""

from __future__ import annotations

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from broker_module.errors import InputError
from broker_module.tables.formats import astro, documents, memory, nested, text
from broker_module.tables.rows import Rows

_PART = re.compile(
    r"(^|[_ .-])((non[_ -]?)?det(ection)?s|(upper[_ -]?)?limits|forced([_ -]?phot(ometry)?)?)$",
    re.I,
)
_UNREADABLE = (pa.ArrowException, csv.Error, OSError, EOFError, zlib.error, zipfile.BadZipFile)


def read_rows(source: Any, chosen: Sequence[str]) -> Iterator[Rows]:
    """The rows of a `Path` or a table; `chosen` are the column names that the user gave."""
    try:
        for rows in _blocks(source, chosen):
            yield from nested.unnest(rows, chosen)
    except UnicodeDecodeError:
        raise InputError(
            "not Parquet, FITS or UTF-8 text, going by its name; save it as CSV in UTF-8"
        ) from None
    except _UNREADABLE as error:
        raise InputError(f"cannot be read as a table: {error}") from error


def _blocks(source: Any, chosen: Sequence[str]) -> Iterator[Rows]:
    if not isinstance(source, Path):
        yield memory.rows_of(source, chosen)
        return
    name = source.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".parquet", ".parq", ".pq"):
        yield from astro.parquet_rows(source, chosen)
    elif suffix in (".fits", ".fit", ".fts"):
        yield from astro.fits_rows(source, chosen)
    elif suffix in (".vot", ".votable", ".xml"):
        yield from astro.table_rows(source, "votable", chosen)
    elif suffix == ".zip":
        yield from _members(source, chosen)
    else:
        opener: Any = gzip.open if name.endswith(".gz") else open
        with opener(source, "rt", encoding="utf-8-sig") as file:
            if suffix in (".json", ".jsonl", ".ndjson"):
                yield from documents.json_rows(file, suffix != ".json", chosen)
            else:
                yield from text.text_rows(file, chosen)


def _members(path: Path, chosen: Sequence[str]) -> Iterator[Rows]:
    """ALeRCE's download: detections, non-detections and forced photometry, each a CSV file."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        if any(object_stem(Path(name)) or "/" in name for name in names):
            raise InputError("it is not one object's detections and limits: unpack it first")
        for name in names:
            with io.TextIOWrapper(archive.open(name), encoding="utf-8-sig") as file:
                for rows in text.text_rows(file, chosen):
                    yield replace(rows, part=Path(name).stem, place_name=f"{name}, line")


def object_stem(path: Path) -> str:
    """A file's name without its suffixes, and without words such as `non_detections`."""
    return _PART.sub("", Path(path.name.removesuffix(".gz")).stem)
