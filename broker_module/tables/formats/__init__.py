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
from broker_module.tables.formats import documents, fits, markup, memory, nested, parquet, text
from broker_module.tables.formats.astropy_tables import astropy_rows, text_format
from broker_module.tables.rows import Rows

LARGEST_PRINTED_TABLE = 50_000_000  # characters, in a format that is read whole
_PART = re.compile(
    r"(^|[_ .-])((non[_ -]?)?det(ection)?s|(upper[_ -]?)?limits|forced([_ -]?phot(ometry)?)?)$",
    re.I,
)
_UNREADABLE = (pa.ArrowException, csv.Error, OSError, EOFError, zlib.error, zipfile.BadZipFile)


def read_rows(
    source: Any, chosen: Sequence[str], of_objects: bool = False, errors: str = "strict"
) -> Iterator[Rows]:
    """The rows of a `Path` or a table; `chosen` are column names to know beside the usual ones.

    A list `of_objects` has a row for each, which may hold no number and may end early. `errors`
    says what to do with bytes that are not UTF-8, as for `open`.
    """
    try:
        for rows in _blocks(source, chosen, of_objects, errors):
            yield from (flat.with_keys(chosen) for flat in nested.unnest(rows, chosen))
    except UnicodeDecodeError:
        raise InputError(
            "not Parquet, FITS or UTF-8 text, going by its name; save it as CSV in UTF-8"
        ) from None
    except _UNREADABLE as error:
        raise InputError(f"cannot be read as a table: {error}") from error


def _blocks(source: Any, chosen: Sequence[str], of_objects: bool, errors: str) -> Iterator[Rows]:
    if not isinstance(source, Path):
        yield memory.rows_of(source)
        return
    name = source.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in (".parquet", ".parq", ".pq"):
        yield from parquet.parquet_rows(source)
    elif suffix in (".fits", ".fit", ".fts"):
        yield from fits.fits_rows(source)
    elif suffix in (".vot", ".votable", ".xml"):
        yield from astropy_rows(source, "votable", use_names_over_ids=True)
    elif suffix == ".zip":
        yield from _members(source, chosen, of_objects, errors)
    else:
        opener: Any = gzip.open if name.endswith(".gz") else open
        stream = io.BufferedReader(opener(source, "rb"))
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors=errors) as file:
            start = stream.peek()[:8192].decode("utf-8-sig", "replace")
            if suffix in (".json", ".jsonl", ".ndjson"):
                yield from documents.json_rows(file, suffix != ".json", chosen)
            elif markup.is_marked_up(start):
                bare = markup.without_markup(text.read_whole(file, LARGEST_PRINTED_TABLE))
                yield from text.text_rows(io.StringIO(bare), chosen, of_objects)
            elif kind := text_format(start):
                lines = text.read_whole(file, LARGEST_PRINTED_TABLE).splitlines()
                yield from astropy_rows(lines, kind)
            else:
                yield from text.text_rows(file, chosen, of_objects)


def _members(path: Path, chosen: Sequence[str], of_objects: bool, errors: str) -> Iterator[Rows]:
    """One zipped list, as TNS's; or ALeRCE's detections, non-detections and forced photometry."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        if of_objects and len(names) != 1:
            raise InputError("the archive must hold one file")
        if not of_objects and any(object_stem(Path(name)) or "/" in name for name in names):
            raise InputError("it is not one object's detections and limits: unpack it first")
        for name in names:
            with io.TextIOWrapper(archive.open(name), encoding="utf-8-sig", errors=errors) as file:
                for rows in text.text_rows(file, chosen, of_objects):
                    yield replace(rows, part=Path(name).stem, place_name=f"{name}, line")


def object_stem(path: Path) -> str:
    """A file's name without its suffixes, and without words such as `non_detections`."""
    return _PART.sub("", Path(path.name.removesuffix(".gz")).stem)
