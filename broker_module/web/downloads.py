"""A source's light curve as a file from which `fit` gives the packet's numbers again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from broker_module.photometry import SURROUNDING_MARKS, SURROUNDING_NUMBERS
from broker_module.targets.exports import csv_text

_HEADINGS = {"flux": "flux_nJy", "flux_err": "flux_err_nJy"}
_OF_THE_SOURCE = ("redshift", "redshift_err", "ebv", *SURROUNDING_NUMBERS)


def photometry_csv(packet: Mapping[str, Any], set_aside: Sequence[str | None] | None) -> str:
    """A row for each exposure, with why it was set aside and all else that the fit was told."""
    points = {name: values for name, values in packet["photometry"].items() if values is not None}
    count = len(points["mjd"])
    known = {name: packet[name] for name in _OF_THE_SOURCE if packet[name] is not None}
    known.setdefault("ebv", 0)  # no correction was made, and a position alone would bring one
    known.update({name: 1 for name in SURROUNDING_MARKS if packet[name]})
    columns = {
        **{name: [packet[name]] * count for name in ("object_id", "ra", "dec")},
        **points,
        "set_aside": set_aside or [None] * count,
        **{name: [value] * count for name, value in known.items()},
    }
    return csv_text([_HEADINGS.get(name, name) for name in columns], zip(*columns.values()))
