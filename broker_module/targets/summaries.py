"""The few numbers by which a source is chosen and ranked: small enough to hold a million."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.filters import Filter, fast, is_transient
from broker_module.schema.classes import PROBABILITIES
from broker_module.schema.fields import FLAGS, STATUSES
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.targets.brightness import DAYS, MILLIMAG, outlooks_in
from broker_module.targets.catalogue import Catalogue
from broker_module.targets.choices import BANDS
from broker_module.targets.positions import directions
from broker_module.targets.sources import Identity, survey_of

# The packet's own fields.
NUMBERS = {
    **dict.fromkeys(("mjd", "first_detection_mjd", "peak_mjd"), "f8"),
    **dict.fromkeys(("mag", "rise_rate", "oddity", *PROBABILITIES), "f4"),
}
SUMMARY = np.dtype(
    [
        *NUMBERS.items(),
        ("direction", "f4", 3),  # a unit vector, good to 0.02 arcsec
        ("status", "u1"),  # a position in STATUSES
        ("flags", "u2"),  # a bit for each of FLAGS
        ("transient", "?"),  # as `filters.is_transient` has it
        ("fast", "?"),  # it passes the filter of that name
        ("passed", "u4"),  # a bit for each filter
        ("tie_break", "u4"),  # the end of the alert's id
        # These three are the source's, once `identify` has set them.
        ("surveys", np.min_scalar_type(2 ** len(ALERT_SURVEYS) - 1)),  # a bit for each with an id
        ("classified", "?"),
        ("public", "?"),
        ("outlook_start", "f8"),
        *((f"outlook_{band}", MILLIMAG, len(DAYS)) for band in BANDS),
    ]
)
Summaries = Mapping[str, np.ndarray]  # a column for each field of SUMMARY


def summarise(packets: pa.RecordBatch, filters: Sequence[Filter]) -> tuple[np.ndarray, int]:
    """A SUMMARY for each packet, and the number of times that a filter raised an error."""
    summaries = np.zeros(len(packets), SUMMARY)
    n_errors = 0
    for name in NUMBERS:
        summaries[name] = as_numpy(packets.column(name))
    summaries["direction"] = directions(*(as_numpy(packets.column(n)) for n in ("ra", "dec")))
    summaries["status"] = [
        STATUSES.index(status if status in STATUSES else "failed")
        for status in packets.column("status").to_pylist()
    ]
    summaries["flags"] = [bits(flags, FLAGS) for flags in packets.column("flags").to_pylist()]
    if not packets.column("alert_id").null_count:  # results of `fit` have none
        summaries["tie_break"] = as_numpy(packets.column("alert_id")).astype("u4")
    summaries["surveys"] = [bits([name], ALERT_SURVEYS) for name in packets["survey"].to_pylist()]
    summaries["classified"] = as_numpy(packets.column("known_class").is_valid())
    summaries["transient"] = is_transient(packets)
    summaries["fast"] = fast(packets)
    for place, select in enumerate(filters):
        passed, errors = select(packets)
        summaries["passed"] |= passed.astype("u4") << place
        n_errors += errors
    for band, outlook in zip(BANDS, outlooks_in(packets, BANDS)):
        summaries[f"outlook_{band}"] = outlook.mag
        summaries["outlook_start"] = outlook.start
    return summaries, n_errors


def identify(summaries: np.ndarray, identities: Sequence[Identity]) -> None:
    """Make each packet's summary that of its source."""
    summaries["surveys"] = [bits(map(survey_of, each.ids), ALERT_SURVEYS) for each in identities]
    summaries["classified"] = ["known_class" in each.known for each in identities]
    summaries["public"] = [each.public for each in identities]


def columns_of(summaries: np.ndarray, catalogue: Catalogue | None) -> dict[str, np.ndarray]:
    """Sources' summaries as a selection reads them. What the catalogue classifies is classified."""
    columns = {name: summaries[name].copy() for name in SUMMARY.names or ()}
    if catalogue:
        columns["classified"] |= catalogue.classifies(columns["direction"])
    return columns


def bits(names: Iterable[str], known: Sequence[str]) -> int:
    """A bit for each of the names, at its position in `known`. Others are passed over."""
    mask = 0
    for name in names:
        if name in known:
            mask |= 1 << known.index(name)
    return mask
