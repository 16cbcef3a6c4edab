"""Positions as people write them, in degrees or sexagesimal, read into degrees."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from broker_module.compiled.arrow import as_numpy, strings
from broker_module.tables.columns import unit_in
from broker_module.tables.rows import Rows, matching

_MARKS = ":;hdms°'\"\N{PRIME}\N{DOUBLE PRIME}"  # what may follow the hours, degrees, minutes...
_BETWEEN = rf"(?:deg|[\s\pZ{_MARKS}])"
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_ANGLE = (
    rf"^{_BETWEEN}*(?P<sign>[+-]?)(?P<whole>{_NUMBER}(?:e[+-]?\d+)?)"
    rf"(?:{_BETWEEN}+(?P<minutes>{_NUMBER})(?:{_BETWEEN}+(?P<seconds>{_NUMBER}))?)?{_BETWEEN}*$"
)
_DEGREES_PER_HOUR = 15
_DECIMALS = 12  # erfa works in radians, from which 10:01:00 comes back as 150.24999999999997
_MARKED = rf"\d\.?{_BETWEEN}"  # more than a plain number, as 10:01:00 and 150.25° are
_UNITS = dict.fromkeys(("hourangle", "h", "hr", "hour", "hours"), float(_DEGREES_PER_HOUR))
_UNITS["rad"] = 180 / np.pi
# Positions as papers print them: "R.A. = ..., Decl. = ... (J2000)", J000315.42+160844.5, 15s.42
_LABELS = re.compile(
    r"j ?2000(\.0)?\b|icrs|fk5|r\.? ?a\.?|dec[l.]*|[()=\N{GREEK SMALL LETTER ALPHA}δ]|(?<!\d):"
)
_DESIGNATION = re.compile(
    r"^\s*(?:\w*\s*j)?(\d\d)(\d\d)(\d\d(?:\.\d+)?)\s*([-+]\d\d)(\d\d)(\d\d(?:\.\d+)?)\s*$"
)
_MARK_BEFORE_POINT = re.compile(r"(s|''|[\"\N{DOUBLE PRIME}])(\.\d+)")


def right_ascensions(cells: Iterable[str] | pa.Array) -> np.ndarray:
    """Degrees, from `150.25`, `10:01:00`, `10 01.0`, `10h01m00s` or `150d15m`; else NaN.

    A plain number is in degrees, and several are in hours, unless `h`, `d` or `°` says otherwise.
    """
    return _degrees(cells, in_hours=True)


def declinations(cells: Iterable[str] | pa.Array) -> np.ndarray:
    """Degrees, from `-0.5`, `-00:30:00`, `-0 30` or `-00°30'00"`; else NaN."""
    return _degrees(cells, in_hours=False)


def degrees_in(rows: Rows, name: str, role: str, advice: str = "") -> np.ndarray:
    """A column of `ra` or `dec`, whose plain numbers are in its unit; NaN where it is empty."""
    per_unit = _UNITS.get((rows.units.get(name) or unit_in(name)).lower(), 1)
    if (plain := rows.plain_numbers(name)) is not None:
        return plain if per_unit == 1 else plain * per_unit
    marked = rows.like(name, _MARKED)
    spelled = marked | rows.like(name, ",")  # in an angle, a comma never marks thousands
    degrees = np.full(len(rows), np.nan)
    degrees[~spelled] = rows.keep(~spelled).numbers(name)
    degrees[spelled] = _degrees(rows.keep(spelled).text(name), in_hours=role == "ra")
    rows.refuse(name, spelled & np.isnan(degrees), f"is no angle{advice}")
    degrees[~marked] *= per_unit
    return degrees


def on_the_sky(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Which of these pairs of degrees are positions."""
    return (ra >= 0) & (ra <= 360) & (abs(dec) <= 90)


def position_in(text: str) -> tuple[float, float] | None:
    """The position that a search spells out, in degrees; None if it is a name."""
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text.lower().replace(",", " "))
    text = _DESIGNATION.sub(_spaced, text)
    text = _MARK_BEFORE_POINT.sub(r"\2\1", _LABELS.sub(" ", text))
    text = re.sub(r"([-+])\s+", r"\1", " ".join(text.split()))
    # Each number with the marks that follow it. A sign may be all that parts the two angles.
    parts = re.split(rf"(?<=[\s{_MARKS}g])(?=[\d.])|(?<=[^e])(?=[-+])", text)
    if len(parts) not in (2, 4, 6):
        return None
    half = len(parts) // 2
    ra = right_ascensions(["".join(parts[:half])])
    dec = declinations(["".join(parts[half:])])
    return (float(ra[0]), float(dec[0])) if on_the_sky(ra, dec)[0] else None


def _spaced(match: re.Match) -> str:
    return " ".join(match.groups())


def _degrees(cells: Iterable[str] | pa.Array, in_hours: bool) -> np.ndarray:
    import erfa

    text = cells if isinstance(cells, pa.Array) else strings([str(cell) for cell in cells])
    text = pc.utf8_lower(text)
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring(text, ",", ".")
    parts = pc.extract_regex(text, _ANGLE)
    read = as_numpy(parts.is_valid())
    text = text.filter(parts.is_valid())
    sign, *numbers = parts.drop_null().flatten()
    whole, minutes, seconds = map(_size, numbers)
    sexagesimal = as_numpy(pc.utf8_length(numbers[1])) > 0

    # Only the last number may have a fraction, which erfa takes as part of the seconds.
    sound = (whole <= 360) & (whole == whole.round()) & (minutes <= 60) & (seconds <= 60)
    whole_degrees = np.where(sound, whole, 0).astype(np.intc)
    radians, _ = erfa.ufunc.af2a(b"+", whole_degrees, np.intc(0), 60 * minutes + seconds)
    size = np.where(sexagesimal, np.where(sound, np.degrees(radians), np.nan), whole)
    if in_hours:
        hours = (sexagesimal | matching(text, "h")) & ~matching(text, "[d°]")
        size[hours] *= _DEGREES_PER_HOUR
    size[sexagesimal] = size[sexagesimal].round(_DECIMALS)

    degrees = np.full(len(read), np.nan)
    degrees[read] = np.where(matching(sign, "-"), -size, size)
    return degrees


def _size(digits: pa.Array) -> np.ndarray:
    """Unsigned numbers as floats; 0 where there are no digits."""
    return as_numpy(pc.utf8_replace_slice(digits, 0, 0, "0").cast(pa.float64()))
