"""Filters, which choose packets for a further topic or file: ours, and users' own functions."""

from __future__ import annotations

import logging
import math
from functools import partial
from typing import Any, Callable

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy, list_offsets
from broker_module.errors import InputError
from broker_module.packets.reading import to_dicts
from broker_module.user_code import load_object

log = logging.getLogger(__name__)

RISING_DAYS = 10.0
YOUNG_DAYS = 3.0
_NOT_A_TRANSIENT = ("stellar", "mixed_sign", "likely_bogus")


class Filter:
    """Called with a batch of packets, it gives a mask and the number of packets it failed on."""

    def __init__(self, name: str, select: Callable[[pa.RecordBatch], np.ndarray]) -> None:
        self.name, self._select = name, select

    def __call__(self, packets: pa.RecordBatch) -> tuple[np.ndarray, int]:
        return self._select(packets), 0


def load(spec: str) -> Filter:
    """The filter `rising[:DAYS]`, `young[:DAYS]`, `tde-like`, `module:name` or `file.py:name`."""
    spec = spec.strip()
    if spec in BUILT_IN:
        return Filter(spec, BUILT_IN[spec])
    name, _, argument = spec.rpartition(":")
    if name in ("rising", "young") and not argument.isidentifier():
        return Filter(spec, partial(BUILT_IN[name], days=_days(spec, argument)))
    if not (name and argument.isidentifier()):
        raise InputError(
            f"unknown filter {spec!r}: choose rising, rising:DAYS, young, young:DAYS, tde-like, "
            "module:function or file.py:function"
        )
    function = load_object(spec, "filter")
    if not callable(function):
        raise InputError(f"the filter {spec} is not a function")
    return _UserFilter(spec, function)


def rising(packets: pa.RecordBatch, days: float = RISING_DAYS) -> np.ndarray:
    """Transients whose peak is due within `days` of the alert."""
    ahead = _column(packets, "peak_mjd") - _column(packets, "mjd")
    # A supernova can have old detections, or lie on a nucleus; with both it is most often an AGN.
    active_nucleus = _flagged(packets, "previously_active") & _flagged(packets, "nuclear")
    doubtful = _flagged(packets, *_NOT_A_TRANSIENT, "poor_fit") | active_nucleus
    return (ahead > 0) & (ahead <= days) & ~doubtful


def young(packets: pa.RecordBatch, days: float = YOUNG_DAYS) -> np.ndarray:
    """Transients first detected within `days` of the alert, and brightening fast. Needs no fit."""
    return (
        (_age(packets) <= days)
        & (_column(packets, "rise_rate") > 0.1)
        & _among(packets, "status", ("ok", "too_few_points"))
        & ~_flagged(packets, *_NOT_A_TRANSIENT, "previously_active")
    )


def tde_like(packets: pa.RecordBatch) -> np.ndarray:
    """Slow flares of a quiet nucleus, still hot at an age when supernovae have cooled."""
    return (
        (_age(packets) > 25)
        & (_column(packets, "t_fall") > 25)
        & (_column(packets, "temperature") > 9000)
        & (_column(packets, "cooling_rate") < 100)
        & (_column(packets, "color") < 0)  # as measured: the fit's prior expects a supernova
        & _flagged(packets, "nuclear")
        & ~_flagged(packets, *_NOT_A_TRANSIENT, "previously_active", "poor_fit")
    )


BUILT_IN: dict[str, Any] = {"rising": rising, "young": young, "tde-like": tde_like}


def _column(packets: pa.RecordBatch, name: str) -> np.ndarray:
    """Nulls are NaN, and so fail every comparison."""
    return as_numpy(packets.column(name))


def _age(packets: pa.RecordBatch) -> np.ndarray:
    return _column(packets, "mjd") - _column(packets, "first_detection_mjd")


def _flagged(packets: pa.RecordBatch, *flags: str) -> np.ndarray:
    return _among(packets, "flags", flags)


def _among(packets: pa.RecordBatch, name: str, wanted: tuple[str, ...]) -> np.ndarray:
    """Where a column of text, or of lists of text, holds any of `wanted`."""
    column = packets.column(name)
    listed = pa.types.is_list(column.type)
    coded = (column.values if listed else column).dictionary_encode()
    is_wanted = np.array([text in wanted for text in coded.dictionary.to_pylist()], bool)
    found = is_wanted[as_numpy(coded.indices)]
    return np.diff(np.append(0, found.cumsum())[list_offsets(column)]) > 0 if listed else found


def _days(spec: str, text: str) -> float:
    try:
        days = float(text)
    except ValueError:
        days = math.nan
    if not days > 0:
        raise InputError(f"the filter {spec!r} needs a positive number of days after the colon")
    return days


class _UserFilter(Filter):
    """A function of one packet, as a dict. Where it raises, the packet does not pass."""

    def __init__(self, name: str, function: Callable[[dict[str, Any]], object]) -> None:
        self.name, self._function = name, function
        self._failures = 0

    def __call__(self, packets: pa.RecordBatch) -> tuple[np.ndarray, int]:
        mask, before = np.zeros(len(packets), bool), self._failures
        for row, packet in enumerate(to_dicts(packets)):
            alert = packet["survey"], packet["alert_id"]
            try:
                mask[row] = bool(self._function(packet))
            except (Exception, SystemExit) as error:
                self._report(error, *alert)
        return mask, self._failures - before

    def _report(self, error: BaseException, survey: str, alert_id: int) -> None:
        """Log the 1st, 10th, 100th... failure, so that a broken filter cannot flood the log."""
        self._failures += 1
        if str(self._failures).rstrip("0") == "1":
            log.warning(
                "the filter %s failed on %s alert %d (failure %d): %r",
                *(self.name, survey, alert_id, self._failures, error),
            )
