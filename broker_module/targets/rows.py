"""The rows of a night's list."""

# No postponed annotations: `Target` is read as the classes of `fields.py` are.
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Optional

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.compiled.arrow import as_numpy, lists, numbers, strings
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.schema.arrow_types import arrow_fields
from broker_module.schema.classes import CLASSES, PROBABILITIES
from broker_module.schema.fields import Number, Text
from broker_module.targets import dates
from broker_module.targets.brightness import DAYS, Outlook, magnitudes, outlooks_in
from broker_module.targets.catalogue import NO_MATCH, Catalogue
from broker_module.targets.facts import KNOWN_FIELDS
from broker_module.targets.positions import directions
from broker_module.targets.remarks import remarks_of, warnings_in
from broker_module.targets.request import Request
from broker_module.targets.sources import Identity
from broker_module.targets.times import When
from broker_module.targets.visibility import visibility_of


@dataclass
class _Planned:
    """The columns that are not the packet's own."""

    rank: Annotated[int, "Place in the list, from 1"]
    days_since_alert: Annotated[float, "Days from the last alert to the making of the list"]
    days_to_peak: Annotated[Number, "Days from the night to the forecast peak; negative if past"]
    age: Annotated[Number, "Days from the first detection to the night"]
    night: Annotated[str, "The date of the evening"]
    night_mag: Annotated[Number, "AB magnitude in the middle of the night; see night_mag_is"]
    night_mag_lo: Annotated[Number, "Bright end of its 68% interval, if it is a forecast"]
    night_mag_hi: Annotated[Number, "Faint end of its 68% interval, if it is a forecast"]
    night_band: Annotated[Text, "The band of night_mag"]
    night_mag_is: Annotated[Text, "`forecast`, or `last seen` where no forecast reaches the night"]
    last_night: Annotated[Text, "The last evening on which the forecast is within mag_limit"]
    outlasts_forecast: Annotated[Optional[bool], "Whether the forecast ends before it fades so far"]
    hours: Annotated[Number, "Dark hours below max_airmass; during the night, those that are left"]
    best_time: Annotated[Text, "When it is highest in that dark, UTC"]
    best_airmass: Annotated[Number, "Its airmass then"]
    moon_distance: Annotated[Number, "Degrees from the Moon then"]
    moon_is_up: Annotated[Optional[bool], "Whether the Moon is above the horizon then"]
    likeliest_class: Annotated[Text, "The class of the highest probability"]
    catalogue_name: Annotated[Text, "Its name in the user's catalogue"]
    catalogue_class: Annotated[Text, "Its class there"]
    id: Annotated[str, "survey:object_id, which no spreadsheet takes for a number"]
    warnings: Annotated[Text, "Reasons for doubt, in words, such as `may be bogus`"]


COLUMNS = (
    *("rank", "survey", "object_id", "ra", "dec", "mjd", "days_since_alert", "band", "mag"),
    *("rise_rate", "color", "days_to_peak", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "peak_mag"),
    *("p_rising", "temperature", "first_detection_mjd", "n_detections", "status", "flags"),
    *("matched_ids", "alert_id", "age", "last_limit_mjd", "last_limit_mag", "night", "night_mag"),
    *("night_mag_lo", "night_mag_hi", "night_band", "night_mag_is", "last_night"),
    *("outlasts_forecast", "hours", "best_time", "best_airmass", "moon_distance"),
    *("likeliest_class", *PROBABILITIES, "peak_mag_lo", "peak_mag_hi"),
    *("known_class", "redshift", "catalogue_name", "catalogue_class"),
    *("redshift_err", "redshift_origin", "public", "host_name", "host_offset_arcsec"),
    *("oddity", "oddity_reason", "moon_is_up", "id", "warnings"),
)
# Null for a likely star or AGN. The packet gives the peak that it would have as a transient.
_OF_THE_PEAK = [name for name in COLUMNS if name.startswith("peak_") or name == "p_rising"]
_FIELDS = {field.name: field for field in (*ARROW_SCHEMA, *arrow_fields(_Planned))}
# Results of `fit` have no survey or alert, and perhaps no position.
SCHEMA = pa.schema([_FIELDS[name].with_nullable(True) for name in COLUMNS])
NEEDED = (*(name for name in COLUMNS if name in ARROW_SCHEMA.names), "outlook")


def as_sources(packets: pa.RecordBatch, identities: Sequence[Identity]) -> pa.RecordBatch:
    """Latest packets, with their sources' ids and knowledge in place of their own."""
    columns = dict(zip(packets.schema.names, packets.columns))
    ends = np.cumsum([0, *(len(each.ids) for each in identities)])
    columns["matched_ids"] = lists(
        ends, strings([name for each in identities for name in each.ids])
    )
    columns["public"] = numbers(np.array([each.public for each in identities], bool))
    for name in KNOWN_FIELDS:
        values = [each.known.get(name) for each in identities]
        if pa.types.is_string(SCHEMA.field(name).type):
            known = np.array([value is not None for value in values], bool)
            texts = strings([value or "" for value in values])
            columns[name] = texts.take(numbers(np.arange(len(values)), known))
        else:
            columns[name] = numbers(np.array(values, float))
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def describe(
    packets: pa.RecordBatch,
    request: Request,
    when: When,
    catalogue: Optional[Catalogue] = None,
    first_rank: int = 1,
) -> pa.RecordBatch:
    """A row of SCHEMA for each packet, of which only the NEEDED columns are read."""

    def column(name: str) -> np.ndarray:
        return as_numpy(packets.column(name))

    places = directions(column("ra"), column("dec"))
    odds = np.stack([column(name) for name in PROBABILITIES], axis=1)
    likeliest = np.array(CLASSES)[np.nan_to_num(odds, nan=-1).argmax(1)]
    is_transient = filters.is_transient(packets)
    peak = {name: np.where(is_transient, column(name), np.nan) for name in _OF_THE_PEAK}
    names = zip(packets.column("survey").to_pylist(), packets.column("object_id").to_pylist())
    values: dict[str, Any] = {
        "id": [":".join(filter(None, parts)) for parts in names],
        "warnings": list(map(warnings_in, remarks_of(packets))),
        **peak,
        "rank": np.arange(len(packets), dtype=np.int32) + first_rank,
        "days_since_alert": when.as_of - column("mjd"),
        "days_to_peak": peak["peak_mjd"] - when.mjd,
        "age": when.mjd - column("first_detection_mjd"),
        "night": [when.evening.isoformat()] * len(packets),
        "likeliest_class": _or_null(likeliest, ~np.isnan(odds).all(1)),
        **_brightness(packets, request, when),
    }
    if when.night:
        hours, best, _ = visibility_of(places, request, when)
        airmass = when.night.airmass(places, best)
        values["hours"] = np.where(np.isnan(places[:, 0]), np.nan, hours.astype(float))
        values["best_airmass"] = airmass
        values["best_time"] = [dates.utc(t) if x > 0 else None for t, x in zip(best, airmass)]
        values["moon_distance"] = when.night.moon_distance(places, best)
        values["moon_is_up"] = _or_null(when.night.moon_is_up(best), airmass > 0)
    if catalogue:
        found = [None if k == NO_MATCH else catalogue.entries[k] for k in catalogue.match(places)]
        values["catalogue_name"] = [entry and (entry.name or None) for entry in found]
        values["catalogue_class"] = [entry and entry.kind for entry in found]

    def array(field: pa.Field) -> pa.Array:
        cells = values.get(field.name)
        if cells is None and field.name in NEEDED:
            return packets.column(field.name)
        if cells is None:
            return pa.nulls(len(packets), field.type)
        return numbers(cells) if isinstance(cells, np.ndarray) else pa.array(cells, field.type)

    return pa.RecordBatch.from_arrays(list(map(array, SCHEMA)), schema=SCHEMA)


def _brightness(packets: pa.RecordBatch, request: Request, when: When) -> dict[str, Any]:
    [outlook] = outlooks_in(packets, [request.band])
    ahead = when.mjd - outlook.start
    grids = outlook.mag, outlook.mag_lo, outlook.mag_hi
    mag, bright, faint = (magnitudes(grid, ahead).astype(float).round(3) for grid in grids)
    last = as_numpy(packets.column("mag"))
    forecast = ~np.isnan(mag)
    values = {
        "night_mag": np.where(forecast, mag, last),
        "night_mag_lo": bright,
        "night_mag_hi": faint,
        "night_band": np.where(forecast, outlook.band, packets.column("band").to_pylist()).tolist(),
        "night_mag_is": _or_null(
            np.where(forecast, "forecast", "last seen"), forecast | (last > 0)
        ),
    }
    if request.mag_limit is not None:
        values.update(_last_nights(outlook, ahead, request.mag_limit, when))
    return values


def _last_nights(outlook: Outlook, ahead: np.ndarray, limit: float, when: When) -> dict[str, Any]:
    """The last night, from this one on, whose forecast is within the limit."""
    last = np.full(len(ahead), -1)
    outlasts = np.zeros(len(ahead), bool)
    for nights_later in range(DAYS[-1] + 2):
        mag = magnitudes(outlook.mag, ahead + nights_later)
        within = mag <= np.float32(limit)
        last[within] = nights_later
        outlasts = np.where(np.isnan(mag), outlasts, within)
    return {
        "last_night": [
            None if n < 0 else (when.evening + timedelta(days=n)).isoformat() for n in last.tolist()
        ],
        "outlasts_forecast": _or_null(outlasts, last >= 0),
    }


def _or_null(values: np.ndarray, known: np.ndarray) -> list[Any]:
    return [value if is_known else None for value, is_known in zip(values.tolist(), known)]
