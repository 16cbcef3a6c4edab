"""What a message says of a source. Its row must have been made inert."""

from __future__ import annotations

import pyarrow as pa

from broker_module.schema.classes import CLASS_TABLE
from broker_module.targets import words
from broker_module.targets.dates import utc
from broker_module.targets.positions import sexagesimal
from broker_module.targets.remarks import Remark, remarks_of
from broker_module.targets.rows import SCHEMA
from broker_module.targets.words import Row

_MAX_OTHER_NAMES = 3
_WORTH_NAMING = 0.1  # the probability of a class that is not the likeliest


def name(row: Row) -> str:
    """Its id, marked if it is private."""
    return row["object_id"] if row["public"] else f"{row['object_id']} (private)"


def headline(row: Row) -> str:
    """As much as a phone's lock screen shows."""
    mag = _filled("{night_mag:.1f} mag", row)
    if mag and row["night_mag_is"] != "forecast":
        mag += " when last seen"
    interests = (remark.words.lower() for remark in _remarks(row) if remark.tone == "interest")
    facts = _joined(words.likeliest_class(row, labelled=True), mag, *interests)
    return f"{name(row)}: {facts}" if facts else name(row)


def digest_line(row: Row) -> str:
    """One of many sources."""
    age = _filled("{age:.0f} d old", row)
    peak = _filled("peak {days_to_peak:+.0f} d", row)
    hours = _filled("up {hours:.1f} h", row)
    return _joined(headline(row), age, peak, hours, _sexagesimal(row), row["warnings"])


def details(row: Row) -> list[str]:
    """The lines of a source's own message."""
    facts = {
        "Position": _position(row),
        "Class": _classes(row) or "no forecast",
        "Known as": _joined(row["catalogue_name"], row["catalogue_class"] or row["known_class"]),
        "Age": _filled("{age:.1f} days from the first detection to this night", row),
        "Peak": _peak(row),
        f"Night of {row['night']}": _brightness(row),
        "Observable": _hours(row),
        "Last alert": _joined(f"{utc(row['mjd'])} UTC", _filled("{band} {mag:.2f}", row)),
        "Host": _joined(row["host_name"], _filled("{host_offset_arcsec:.1f} arcsec away", row)),
        "Redshift": _redshift(row),
        "Oddity": _filled("{oddity:.3f} ({oddity_reason})", row),
        "Note": ". ".join(remark.words for remark in _remarks(row)),
        "Also called": _joined(*_other_names(row)),
    }
    return [f"{label}: {text}" for label, text in facts.items() if text]


def _position(row: Row) -> str | None:
    hours = _sexagesimal(row)
    return hours and f"{hours} ({row['ra']:.5f} {row['dec']:+.5f})"


def _sexagesimal(row: Row) -> str | None:
    if row["ra"] is None or row["dec"] is None:
        return None
    return " ".join(sexagesimal(row["ra"], row["dec"]))


def _classes(row: Row) -> str:
    """The likeliest first. A rare one is named from the probability at which its filter passes."""
    odds = {}
    for entry in CLASS_TABLE:
        probability = row[f"p_{entry.name}"] or 0.0
        if probability >= min(entry.threshold, _WORTH_NAMING):
            odds[entry.label] = probability
    ranked = sorted(odds, key=odds.__getitem__, reverse=True)
    return _joined(*(f"{label} {odds[label]:.0%}" for label in ranked))


def _peak(row: Row) -> str | None:
    if row["days_to_peak"] is None:
        return None
    days = f"{row['days_to_peak']:+.1f} days"
    if interval := words.peak_interval(row):
        days += f" (68%: {interval})"
    return _joined(words.peak_date(row), days, _filled("{peak_mag:.1f} mag", row))


def _brightness(row: Row) -> str:
    mag = words.brightness(row)
    return f"{row['night_band'] or 'mag'} {mag}" if mag else "no magnitude"


def _hours(row: Row) -> str | None:
    if row["hours"] is None:
        return None
    best = words.best_time(row)
    moon = words.moon(row, "\N{DEGREE SIGN} away")
    return _joined(
        f"{row['hours']:.1f} dark hours",
        best and f"best at {best} UTC (airmass {row['best_airmass']:.2f})",
        best and moon and f"Moon {moon}",
    )


def _redshift(row: Row) -> str | None:
    if row["redshift"] is None:
        return None
    error = _filled(" \N{PLUS-MINUS SIGN} {redshift_err:.4f}", row) or ""
    return _joined(f"{row['redshift']:.4f}{error}", _filled("from {redshift_origin}", row))


def _remarks(row: Row) -> list[Remark]:
    [remarks] = remarks_of(pa.RecordBatch.from_pylist([row], schema=SCHEMA))
    return remarks


def _other_names(row: Row) -> list[str]:
    return [each for each in row["matched_ids"] if each != row["object_id"]][:_MAX_OTHER_NAMES]


def _filled(template: str, row: Row) -> str | None:
    """The template filled from the row; None if a value that it needs is missing."""
    try:
        return template.format_map({key: v for key, v in row.items() if v is not None})
    except KeyError:
        return None


def _joined(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))
