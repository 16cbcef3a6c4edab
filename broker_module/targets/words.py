"""A row's values as an observer reads them, in the table and in messages. None if it has none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from broker_module.schema.classes import CLASS_NAMED
from broker_module.targets.dates import day

Row = Mapping[str, Any]


def brightness(row: Row) -> str | None:
    """On the night: such as `18.3 (18.2 to 18.5)`, or `18.3 (last seen)`."""
    if row["night_mag_is"] == "forecast":
        return "{night_mag:.1f} ({night_mag_lo:.1f} to {night_mag_hi:.1f})".format_map(row)
    return None if row["night_mag"] is None else f"{row['night_mag']:.1f} (last seen)"


def likeliest_class(row: Row, labelled: bool = False) -> str | None:
    """Such as `ia 92%`, or if `labelled` `SN Ia 92%`."""
    name = row["likeliest_class"]
    if name is None:
        return None
    return f"{CLASS_NAMED[name].label if labelled else name} {row[f'p_{name}']:.0%}"


def peak_date(row: Row) -> str | None:
    """UTC."""
    return day(row["peak_mjd"]) if row["peak_mjd"] else None


def peak_interval(row: Row) -> str | None:
    """The 68% interval in days from the night, such as `+4.0 to +7.5`."""
    if row["peak_mjd"] is None or row["peak_mjd_lo"] is None:
        return None
    night = row["peak_mjd"] - row["days_to_peak"]
    return f"{row['peak_mjd_lo'] - night:+.1f} to {row['peak_mjd_hi'] - night:+.1f}"


def best_time(row: Row) -> str | None:
    """Such as `06:10`, UTC."""
    return row["best_time"] and row["best_time"][-5:]


def moon(row: Row, unit: str = "") -> str | None:
    """Its distance in degrees at the best time, or `down`."""
    if row["moon_is_up"] is False:
        return "down"
    return None if row["moon_distance"] is None else f"{row['moon_distance']:.0f}{unit}"
