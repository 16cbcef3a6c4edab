"""What stands above the data in a text file: titles, keys, the columns' names and their units."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple, TextIO

from broker_module.errors import InputError
from broker_module.tables.columns import DESIGNATION, HEADER_KEYS, count_known, plain

LONGEST_LINE = 1_000_000
MOST_COLUMNS = 2_000
MOST_LINES_ABOVE = 10_000

_SEPARATORS = ",;\t|"
# Comments, blank lines, rules, rows of bare separators and code fences.
NO_DATA = r'^[ \t]*(#|%|```)|^[ \t,;|:="+\xa0-]*$'
# A row that starts with a spreadsheet's error, such as #N/A or #DIV/0!, is no comment.
ERROR_CELL = r"^#(N/A|[A-Z/0]+[!?])[,;\t]"
_NUMERIC = re.compile(r"[+-]?\.?\d[\d.,:eE +-]*")
_UNIT = re.compile(r"[(\[].*[)\]]|deg(rees?)?|mag|[hd]+:?m+:?s+(\.s+)?", re.IGNORECASE)
_KEY = re.compile(r"[#%\s]*(?:@(\w+)\s|([A-Za-z][\w .()-]{0,40}?)\s*[:=])[\s,;]*([^#]*)")
_NOTE = re.compile(r"[#\s]*(@\w|[A-Za-z][\w()]+:\s)")  # neither the header nor data
_ANGLE = r"[+-]?\d+([:hd] ?\d+([:m] ?[\d.]*s?)?| \d+ [\d.]+)"
_LEADING_NUMBER = re.compile(rf"{_ANGLE}(?![\d.])|[+-]?\.?\d[\d.eE+-]*(,\d+)?(?!\w)")
_ERROR = re.compile(r" *(?:±|\+/?-) *(-?\.?\d[\d.eE+-]*(?:,\d+)?)")
_SIGMA = re.compile(r"(?i)\b([2-9]).?sigma (?:upper )?limits|limits are (?:at )?([2-9]).?sigma")
_NUMERIC_ROLES = ("zp", "redshift", "redshift_err", "ebv", "ra", "dec")
_NUMERIC_KEYS = {key for role in _NUMERIC_ROLES for key in HEADER_KEYS[role]}
SNANA_HEADER = "VARLIST:"
SNANA_ROW = "OBS:"


class Header(NamedTuple):
    names: list[str]
    separator: str
    text: str


def header_keys(above: list[str], header: Header, chosen: Sequence[str]) -> dict[str, str | None]:
    """What lines such as `MWEBV: 0.25 +- 0.01`, `# RA = 12.3 deg` and `@z 0.5` say."""
    keys: dict[str, str | None] = {}
    columns = set(map(plain, header.names))
    for line in above:
        if said := _SIGMA.search(line):
            keys["limit_sigma"] = said[1] or said[2]
        notes = re.split(r"\s(?=[A-Z_]+:\s)", line.split(" # ")[0])
        for found in filter(None, map(_KEY.match, notes)):
            key = found[1] or found[2]
            value = _value(plain(key), found[3].strip(" \t\n,;\"'"))
            # A name may be the author's, and in a bare title these words may mean anything.
            is_vague = plain(key) in ("id", "name", "target") and not DESIGNATION.match(value)
            is_vague |= plain(key) in ("z", "class", "band", "filter") and line[0] != "#"
            is_sure = found[1] or key in chosen or not is_vague
            describes_column = plain(key) in columns and " " in value
            if value and not describes_column and not keys.get(key):
                keys[key] = value if is_sure else None
    return keys


def _value(key: str, text: str) -> str:
    """The number that a key's text starts with, if it needs one; a redshift keeps its error."""
    if key not in _NUMERIC_KEYS:
        return text
    if not (number := _LEADING_NUMBER.match(text)):
        return ""
    error = key in HEADER_KEYS["redshift"] and _ERROR.match(text, number.end())
    return (f"{number[0]} ± {error[1]}" if error else number[0]).replace(",", ".")


def units_row(above: list[str], header: Header) -> dict[str, str]:
    """The units in the line below the header, if it has a cell for each column."""
    lines = [line.rstrip("\n") for line in above]
    below = lines[lines.index(header.text) + 1 :][:1] if header.text in lines else []
    cells = split_names(below[0].lstrip("#% "), header.separator).names if below else []
    is_other = count_known(cells, ()) > len(cells) / 2 + 1 or any(map(_NUMERIC.fullmatch, cells))
    if len(cells) != len(header.names) or is_other:
        return {}
    return {
        name: unit.strip("()[]") for name, unit in zip(header.names, cells) if unit.strip("-=:")
    }


def read_line(file: TextIO) -> str:
    line = file.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise InputError(f"a line is over {LONGEST_LINE:,} characters long")
    return line


def find_header(
    line: str, file: TextIO, chosen: Sequence[str], of_objects: bool = False
) -> tuple[list[str], Header, str]:
    """The lines above the data, the header among them, and the first line of data.

    The header is the line that names most known columns, commented out or not. The data start at
    the first line that has a number and as many cells, so titles and notes may come before. In a
    list `of_objects` that line needs no number.
    """
    above: list[str] = []
    best = None
    score = 0
    while line and len(above) < MOST_LINES_ABOVE:
        if re.match(r"#end\b", line):  # SALT2's files name a column on each line above this one
            names = re.findall(r"^#(\w+) *:", "".join(above), re.MULTILINE)
            if count_known(names, chosen) > 1:
                return [*above, line], Header(names, " ", ""), ""
        if line.lstrip().startswith(SNANA_HEADER):
            return [*above, line], split_names(line, " "), ""
        commented = bool(re.match(NO_DATA, line)) and not re.match(ERROR_CELL, line)
        header = split_names(line.lstrip("#% ") if commented else line)
        known = 0 if _NOTE.match(line) else count_known(header.names, chosen)
        is_data = any(map(_NUMERIC.fullmatch, header.names)) or line.count('"') % 2
        if of_objects and best and known < 2 and not is_data:
            cells = split_names(line, best.separator).names
            is_data = len(cells) > len(best.names) / 2 and not any(map(_UNIT.fullmatch, cells))
        if best and score > 1 and not commented and is_data and not _NOTE.match(line):
            spaced = header.separator == " " or len(header.names) < len(best.names) / 2
            if spaced and len(line.split()) > max(2, line.count(best.separator) + 1):
                # ZTF's forced-photometry service puts commas in its header only.
                best = best._replace(separator=" ", names=[name for name in best.names if name])
            if len(header.names) > len(best.names) / 2 or not re.match(r"\s*[\w@ ]+[:=]", line):
                return above, best, line
        # Prose in a comment mentions columns too, among many other words.
        fair = known if not commented or 5 * known >= len(header.names) else 0
        if fair and (fair >= score or (fair > 2 and not commented)):
            best = header
            score = fair
        above.append(line)
        line = read_line(file)
    if best and score > 1:
        return above, best, ""
    first = next((line.strip() for line in above if not re.match(NO_DATA, line)), None)
    if first is None:
        raise InputError("the file is empty")
    if of_objects:
        raise InputError(f"no line names the columns; the first is {first[:80]!r}")
    raise InputError(
        f"no line names the columns, as in 'mjd,band,mag,mag_err'; the first is {first[:80]!r}. "
        "Add such a line, or give your names with --column, as in --column time=NAME. "
        "A table needs a row for each measurement, not a column for each band"
    )


def split_names(line: str, separator: str = "") -> Header:
    separator = separator or max(_SEPARATORS, key=line.count)
    if separator not in line:
        separator = " "
    spaced = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True), [])
    if len(cells) > MOST_COLUMNS:
        raise InputError(f"a line has over {MOST_COLUMNS:,} cells")
    names = [cell.strip() for cell in cells]
    if separator == " ":  # a unit in brackets belongs to the name before it
        names = re.split(r"\0(?![(\[])", "\0".join(names))
    return Header([name.replace("\0", " ") for name in names], separator, line.rstrip("\n"))
