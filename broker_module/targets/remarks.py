"""What an observer should know of a source beside its numbers, in a few words each."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.compiled.arrow import as_numpy


class Remark(NamedTuple):
    """A status, a flag, or something that follows from the forecast."""

    name: str
    words: str
    tone: Literal["doubt", "interest", "plain"]


# In the order in which they are given.
_REMARKS = (
    Remark("private", "Private", "doubt"),
    Remark("likely_bogus", "May be bogus", "doubt"),
    Remark("fast", "May be fast", "interest"),
    Remark("odd", "Odd", "interest"),
    Remark("variable", "Likely a star or AGN", "doubt"),
    Remark("too_few_points", "No fit yet", "plain"),
    Remark("not_transient", "No clear outburst", "doubt"),
    Remark("failed", "Fit failed", "doubt"),
    Remark("stellar", "May be on a star", "doubt"),
    Remark("mixed_sign", "Also below the reference", "doubt"),
    Remark("poor_fit", "Poor fit", "doubt"),
    Remark("previously_active", "Long active", "doubt"),
    Remark("peak_not_seen", "Peak not seen", "plain"),
    Remark("nuclear", "Nuclear", "plain"),
    Remark("multiple_episodes", "Seen at other times", "plain"),
    Remark("few_detections", "Few points", "plain"),
    Remark("one_band", "One band", "plain"),
    Remark("at_limit", "Fit at a bound", "plain"),
)
# These flags are of the outburst that was chosen for the fit, and say nothing where it made none.
_OF_THE_FIT = {"few_detections", "one_band"}
_WEIGHED = {"stellar", "mixed_sign"}  # by the probabilities, where there are some


def remarks_of(packets: pa.RecordBatch) -> list[list[Remark]]:
    """For each packet. Only the columns that a list needs are read."""
    is_transient = filters.is_transient(packets)
    has_odds = np.isfinite(as_numpy(packets.column("p_star")))
    statuses = packets.column("status").to_pylist()
    has_odds &= np.isin(statuses, ("ok", "too_few_points"))
    derived = {
        "private": [public is False for public in packets.column("public").to_pylist()],
        "fast": filters.fast(packets),
        "odd": filters.odd(packets),
        "variable": has_odds & ~is_transient,
    }
    remarks = []
    for row, flags in enumerate(packets.column("flags").to_pylist()):
        names = {statuses[row], *flags, *(name for name in derived if derived[name][row])}
        if statuses[row] != "ok":
            names -= _OF_THE_FIT
        if statuses[row] == "not_transient":  # it has no outburst to tell other times from
            names.discard("multiple_episodes")
        harmless = _WEIGHED if is_transient[row] else ()
        remarks.append(
            [
                remark._replace(tone="plain") if remark.name in harmless else remark
                for remark in _REMARKS
                if remark.name in names
            ]
        )
    return remarks


def warnings_in(remarks: list[Remark]) -> str | None:
    """Such as `may be bogus; poor fit`; None if nothing is in doubt."""
    doubts = (remark.words for remark in remarks if remark.tone == "doubt")
    return "; ".join(words[0].lower() + words[1:] for words in doubts) or None
