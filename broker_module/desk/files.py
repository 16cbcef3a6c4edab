"""Parquet, CSV, ECSV and space-separated files as blocks of rows, in bounded memory."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from broker_module.desk.columns import count_known
from broker_module.desk.rows import Rows, as_numpy
from broker_module.errors import InputError

BLOCK_CHARACTERS = 4_000_000
BLOCK_ROWS = 100_000
LONGEST_LINE = 1_000_000
MOST_COLUMNS = 2_000
MOST_LINES_ABOVE = 10_000

_SEPARATORS = ",;\t|"
# Comments, blank lines, rules, rows of bare separators, code fences and the end of an SNANA file.
_NO_DATA = r'^\s*(#|%|```|END(_PHOTOMETRY)?:)|^[\s,;|:="+-]*$'
_NUMERIC = re.compile(r"[+-]?\.?\d[\d.,:eE +-]*")
_DECLARED_UNIT = re.compile(r"- \{?name: *'?([^,'\n]+)'?[,\s#]+unit: *'?([^,'}\n]+)")


class _Header(NamedTuple):
    names: list[str]
    separator: str
    text: str


def read_rows(path: Path, chosen: Mapping[str, str]) -> Iterator[Rows]:
    """The rows of a table; `chosen` has the column names that the user gave, to find its header."""
    try:
        if path.suffix.lower() in (".parquet", ".parq", ".pq"):
            yield from _parquet_rows(path)
        else:
            with path.open(encoding="utf-8-sig") as file:
                yield from _text_rows(file, chosen)
    except UnicodeDecodeError:
        raise InputError("not a .parquet file or UTF-8 text; save it as CSV in UTF-8") from None
    except (pa.ArrowException, csv.Error, OSError) as error:
        raise InputError(f"cannot be read as a table: {error}") from error


def _parquet_rows(path: Path) -> Iterator[Rows]:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        astropy_header = (parquet.schema_arrow.metadata or {}).get(b"table_meta_yaml", b"")
        units = dict(_DECLARED_UNIT.findall(astropy_header.decode()))
        done = 0
        for batch in parquet.iter_batches(BLOCK_ROWS, use_threads=False):
            places = np.arange(done, done + len(batch)) + 1
            yield Rows(pa.Table.from_batches([batch]), units, places, "row")
            done += len(batch)


def _text_rows(file: TextIO, chosen: Mapping[str, str]) -> Iterator[Rows]:
    above, header, text = _find_header(file, chosen)
    units = dict(_DECLARED_UNIT.findall("".join(above)))
    line = len(above) + 1
    while text := text + file.read(BLOCK_CHARACTERS):
        text += _line(file)
        for _ in range(100):  # a quoted cell may go on for some lines
            if text.count('"') % 2 == 0:
                break
            text += _line(file)
        table, kept = _parse(text, header, line)
        if len(table):
            yield Rows(table, units, kept, "line")
        line += text.count("\n")
        text = ""


def _line(file: TextIO) -> str:
    line = file.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise InputError(f"a line is over {LONGEST_LINE:,} characters long")
    return line


def _find_header(file: TextIO, chosen: Mapping[str, str]) -> tuple[list[str], _Header, str]:
    """The lines above the data, the header among them, and the first line of data.

    The header is the line that names most known columns, commented out or not. The data start at
    the first line that has a number and as many cells, so titles and notes may come before.
    """
    above: list[str] = []
    best, score = None, 0
    while len(above) < MOST_LINES_ABOVE and (line := _line(file)):
        commented = bool(re.match(_NO_DATA, line))
        header = _split(line.lstrip("#% ") if commented else line)
        known = count_known(header.names, chosen)
        is_data = any(map(_NUMERIC.fullmatch, header.names)) or line.count('"') % 2
        if best and score > 1 and not commented and is_data:
            if best.separator not in line and len(header.names) > 2:
                # ZTF's forced-photometry service puts commas in its header only.
                best = best._replace(separator=" ", names=[name for name in best.names if name])
            if len(header.names) > len(best.names) / 2 or not re.match(r"\s*[\w@ ]+[:=]", line):
                return above, best, line
        # Prose in a comment mentions columns too, among many other words.
        fair = known if not commented or 5 * known >= len(header.names) else 0
        if fair and (fair >= score or (fair > 2 and not commented)):
            best, score = header, fair
        above.append(line)
    if best and score > 1:
        return above, best, ""
    first = next((line.strip() for line in above if not re.match(_NO_DATA, line)), None)
    if first is None:
        raise InputError("the file is empty")
    raise InputError(
        f"no line names the columns, as in 'mjd,band,mag,mag_err'; the first is {first[:80]!r}. "
        "Add such a line, or give your names with --column, as in --column time=NAME. "
        "A table needs a row for each measurement, not a column for each band"
    )


def _split(line: str) -> _Header:
    separator = max(_SEPARATORS, key=line.count)
    if separator not in line:
        separator = " "
    spaced = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True), [])
    if len(cells) > MOST_COLUMNS:
        raise InputError(f"a line has over {MOST_COLUMNS:,} cells")
    names = [cell.strip() for cell in cells]
    if separator == " ":  # a unit in brackets belongs to the name before it
        names = re.split(r"\0(?![(\[])", "\0".join(names))
    return _Header([name.replace("\0", " ") for name in names], separator, line.rstrip("\n"))


def _parse(text: str, header: _Header, first_line: int) -> tuple[pa.Table, np.ndarray]:
    """The cells of these lines as text, and the line that each row came from."""
    lines = pc.split_pattern(pa.array([text]), "\n").flatten()
    skipped = pc.or_(pc.match_substring_regex(lines, _NO_DATA), pc.equal(lines, header.text))
    lines = lines.filter(pc.invert(skipped))
    numbers = np.flatnonzero(~as_numpy(skipped)) + first_line
    if not len(lines):
        return pa.table({}), numbers
    if "#" in text:
        lines = pc.replace_substring_regex(lines, r'\s+#\s[^",;\t|]*$', "")
    if header.separator == " ":
        lines = pc.binary_join(pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines)), " ")
    elif '"' in text:
        lines = pc.replace_substring(lines, header.separator + ' "', header.separator + '"')

    def ragged(row: pyarrow.csv.InvalidRow) -> str:
        faults.append(
            f"line {numbers[row.number - 1]} has {row.actual_columns} cells, but the header names "
            f"{row.expected_columns} columns: {row.text[:80]!r}"
        )
        return "error"

    faults: list[str] = []
    keys = [str(index) for index in range(len(header.names))]
    body = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(body.to_pybytes() + b"\n"),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(body) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator, newlines_in_values=True, invalid_row_handler=ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(faults[0] if faults else str(error)) from None
    if len(table) < len(lines):  # some cells hold line breaks
        open_quote = np.cumsum(as_numpy(pc.count_substring(lines, '"'))) % 2 == 1
        numbers = numbers[~np.r_[False, open_quote[:-1]]]
        if open_quote[-1] or len(numbers) != len(table):
            raise InputError(f"line {numbers[-1]}, or one above, opens a quote that never closes")
    return table.rename_columns(header.names), numbers
