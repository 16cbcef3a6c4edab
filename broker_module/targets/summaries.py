"""The few numbers by which a source is chosen and ranked: small enough to hold a million."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.filters import Filter
from broker_module.schema.fields import FLAGS, STATUSES
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.targets.brightness import BANDS, DAYS, MILLIMAG, outlook_in
from broker_module.targets.positions import directions
from broker_module.targets.request import CLASSES

MAX_FILTERS = 32
# The packet's own fields.
NUMBERS = {
    **dict.fromkeys(("mjd", "first_detection_mjd", "peak_mjd"), "f8"),
    **dict.fromkeys(("mag", "rise_rate", *(f"p_{name}" for name in CLASSES)), "f4"),
}
SUMMARY = np.dtype(
    [
        *NUMBERS.items(),
        ("direction", "f4", 3),  # a unit vector, good to 0.02 arcsec
        ("status", "u1"),  # a position in STATUSES
        ("flags", "u2"),  # a bit for each of FLAGS
        ("surveys", "u1"),  # a bit for each of ALERT_SURVEYS that has an id for the source
        ("passed", "u4"),  # a bit for each filter
        ("classified", "?"),
        ("outlook_start", "f8"),
        *((f"outlook_{band}", MILLIMAG, len(DAYS)) for band in BANDS),
    ]
)
Summaries = Mapping[str, np.ndarray]  # a column for each field of SUMMARY


def summarise(packets: pa.RecordBatch, filters: Sequence[Filter]) -> tuple[np.ndarray, int]:
    """A SUMMARY for each packet, and the number of times that a filter raised an error."""
    summaries, n_errors = np.zeros(len(packets), SUMMARY), 0
    for name in NUMBERS:
        summaries[name] = as_numpy(packets.column(name))
    summaries["direction"] = directions(*(as_numpy(packets.column(n)) for n in ("ra", "dec")))
    summaries["status"] = [
        STATUSES.index(status if status in STATUSES else "failed")
        for status in packets.column("status").to_pylist()
    ]
    summaries["flags"] = [bits(flags, FLAGS) for flags in packets.column("flags").to_pylist()]
    summaries["surveys"] = [
        bits((name.partition(":")[0] for name in names), ALERT_SURVEYS)
        for names in packets.column("matched_ids").to_pylist()
    ]
    summaries["classified"] = list(map(bool, packets.column("known_class").to_pylist()))
    for place, select in enumerate(filters):
        passed, errors = select(packets)
        summaries["passed"] |= passed.astype("u4") << place
        n_errors += errors
    for band in BANDS:
        outlook = outlook_in(packets, band)
        summaries[f"outlook_{band}"], summaries["outlook_start"] = outlook.mag, outlook.start
    return summaries, n_errors


def bits(names: Iterable[str], known: Sequence[str]) -> int:
    """A bit for each of the names, at its position in `known`. Others are passed over."""
    mask = 0
    for name in names:
        if name in known:
            mask |= 1 << known.index(name)
    return mask
