"""Packets as rows of a table, for `tail` and `demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from broker_module.cli.report import printable
from broker_module.schema.classes import CLASS_TABLE

if TYPE_CHECKING:
    import pyarrow as pa

_LINE = "{:<23} {:>8} {:>6} {:>3} {:>7} {:<11} {:>6}  {:<9} {}"
HEADING = _LINE.format(
    "object", "MJD", "mag", "det", "peak", "68% range", "rising", "class", "notes"
)
_CLASSES = {f"p_{entry.name}": entry.short_label for entry in CLASS_TABLE}
_FIELDS = ["survey", "object_id", "mjd", "band", "mag", "n_detections", "status", "flags"]
_FIELDS += ["matched_ids", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "p_rising", "public"]
_FIELDS += _CLASSES


class Cells(NamedTuple):
    """The text under each word of `HEADING`."""

    name: str
    mjd: str
    mag: str
    detections: str
    peak: str
    peak_range: str
    rising: str
    likeliest_class: str
    notes: str


def rows_of(packets: pa.RecordBatch) -> list[dict[str, Any]]:
    """Each packet's fields that the tables show."""
    columns = [packets.column(name).to_pylist() for name in _FIELDS]
    return [dict(zip(_FIELDS, values)) for values in zip(*columns)]


def cells(row: dict[str, Any]) -> Cells:
    peak = row["peak_mjd"]
    low, high = row["peak_mjd_lo"], row["peak_mjd_hi"]
    band = (row["band"] or "").rpartition("_")[2]
    notes = ["private"] if row["public"] is False else []
    if row["status"] != "ok":
        notes.append(row["status"])
    return Cells(
        printable(f"{row['survey']}:{row['object_id']}"),
        f"{row['mjd']:.2f}",
        "" if row["mag"] is None else printable(f"{row['mag']:.1f} {band}"),
        str(row["n_detections"]),
        "" if peak is None else f"{peak:.1f}",
        "" if None in (peak, low, high) else f"{low - peak:+.1f} {high - peak:+.1f}",
        "" if row["p_rising"] is None else f"{row['p_rising']:.0%}",
        _likeliest_class(row),
        printable(" ".join(notes + row["flags"])),
    )


def _likeliest_class(row: dict[str, Any]) -> str:
    odds = {name: row[field] for field, name in _CLASSES.items() if row[field] is not None}
    name = max(odds, key=odds.__getitem__, default=None)
    return "" if name is None else f"{name} {odds[name]:.0%}"


def line(row: dict[str, Any]) -> str:
    return _LINE.format(*cells(row)).rstrip()
