"""Filters, which choose packets for a further topic or file: ours, and users' own functions."""

from __future__ import annotations

import logging
import math
from functools import partial
from typing import Any, Callable

import numpy as np
import pyarrow as pa

from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.compiled.arrow import as_numpy, list_offsets
from broker_module.errors import InputError, RainbowError
from broker_module.packets.reading import to_dicts
from broker_module.schema.classes import CLASS_NAMED, CLASSES, VARIABLES
from broker_module.user_code import load_object

log = logging.getLogger(__name__)

RISING_DAYS = 10.0
YOUNG_DAYS = 3.0
LIKELY = 0.5  # a probability
TDE_LIKE = 0.1  # of p_tde
ODD = 0.98  # the oddity from which a source is odd
TIDES_MAG = 22.5  # the faintest target
TIDES_DAYS = 5.0  # the oldest last detection
_GRIZ = {letter: place for place, letter in enumerate("griz")}
YOUNG_RISE_RATE = 0.1  # mag/day

# A record batch or, for all but `tides`, a mapping: numbers as numpy arrays, and text as lists.
Packets = Any


class Filter:
    """Called with a batch of packets, it gives a mask and the number of packets it failed on."""

    def __init__(self, name: str, select: Callable[[pa.RecordBatch], np.ndarray]) -> None:
        self.name = name
        self._select = select

    def __call__(self, packets: pa.RecordBatch) -> tuple[np.ndarray, int]:
        return self._select(packets), 0

    def raise_if_broken(self) -> None:
        """If it failed on every packet so far, its choice of none means nothing."""


def load(spec: str) -> Filter:
    """A built-in filter, such as `rising:5` or `class:tde:0.5`, `module:name` or `file.py:name`."""
    spec = spec.strip()
    if spec in BUILT_IN:
        return Filter(spec, BUILT_IN[spec])
    if spec.partition(":")[0] == "class":  # a keyword, and so no module's name
        return Filter(spec, _class_filter(spec))
    name, _, argument = spec.rpartition(":")
    if name in ("rising", "young") and not argument.isidentifier():
        if not _number(argument) > 0:
            raise InputError(f"the filter {spec!r} needs a positive number of days after the colon")
        return Filter(spec, partial(BUILT_IN[name], days=_number(argument)))
    if name in ("fast", "odd") and not argument.isidentifier():
        if not 0 <= _number(argument) <= 1:
            raise InputError(f"the filter {spec!r} needs a number from 0 to 1 after the colon")
        return Filter(spec, partial(BUILT_IN[name], least=_number(argument)))
    if not (name and argument.isidentifier()):
        raise InputError(
            f"unknown filter {spec!r}: choose rising, rising:DAYS, young, young:DAYS, fast, "
            "fast:PROBABILITY, odd, odd:ODDITY, tde-like, tides, class:NAME, "
            "class:NAME:PROBABILITY, module:function or file.py:function"
        )
    function = load_object(spec, "filter")
    if not callable(function):
        raise InputError(f"the filter {spec} is not a function")
    return _UserFilter(spec, function)


def is_transient(packets: Packets) -> np.ndarray:
    """Sources that are probably neither a star, nor an AGN, nor an asteroid.

    The probabilities already weigh the surroundings and the signs of the fluxes, so the flags of
    those decide only where there are no probabilities.
    """
    odds = np.array([_column(packets, f"p_{name}") for name in VARIABLES])
    is_variable = np.where(
        np.isnan(odds).all(0),
        _flagged(packets, "stellar", "mixed_sign"),
        np.nansum(odds, 0) > LIKELY,
    )
    return _among(packets, "status", ("ok", "too_few_points")) & ~is_variable


def rising(packets: Packets, days: float = RISING_DAYS) -> np.ndarray:
    """Transients whose peak is due within `days` of the alert."""
    ahead = _days_to_peak(packets)
    # A supernova can have old detections, or lie on a nucleus; with both it is most often an AGN.
    active_nucleus = _flagged(packets, "previously_active") & _flagged(packets, "nuclear")
    doubtful = _flagged(packets, "likely_bogus", "poor_fit") | active_nucleus
    return (ahead > 0) & (ahead <= days) & ~doubtful & is_transient(packets)


def young(packets: Packets, days: float | None = None) -> np.ndarray:
    """Transients first detected within `days` of the alert, and brightening fast.

    With no `days`, older ones pass too while their peak is too far ahead for `rising`.
    """
    age = _column(packets, "mjd") - _column(packets, "first_detection_mjd")
    is_young = (age <= (days or YOUNG_DAYS)) & (_column(packets, "rise_rate") > YOUNG_RISE_RATE)
    if days is None:
        is_young |= _days_to_peak(packets) > RISING_DAYS
    doubtful = _flagged(packets, "likely_bogus", "previously_active")
    return is_young & ~doubtful & is_transient(packets)


def of_class(packets: Packets, name: str, least: float | None = None) -> np.ndarray:
    """Sources whose probability of the class is `least` or more; by default, its own threshold."""
    return _column(packets, f"p_{name}") >= (
        CLASS_NAMED[name].threshold if least is None else least
    )


def fast(packets: Packets, least: float | None = None) -> np.ndarray:
    """Candidates for kilonovae, afterglows and fast blue transients. Needs no fit."""
    return of_class(packets, "fast", least) & ~_flagged(packets, "likely_bogus")


def odd(packets: Packets, least: float = ODD) -> np.ndarray:
    """Transients whose oddity is `least` or more."""
    return (_column(packets, "oddity") >= least) & ~_flagged(packets, "likely_bogus")


def tde_like(packets: Packets) -> np.ndarray:
    """Candidates for tidal disruption events: a wider net than `class:tde`."""
    return of_class(packets, "tde", TDE_LIKE) & ~_flagged(packets, "likely_bogus")


def tides(packets: pa.RecordBatch) -> np.ndarray:
    """4MOST TiDES's selection: live transients, seen in enough bands and nights. Needs no fit."""
    photometry = packets.column("photometry")
    column = dict(zip((field.name for field in photometry.type), photometry.flatten()))
    owner = np.arange(len(packets)).repeat(np.diff(list_offsets(column["mjd"])))
    mjd, flux, detected = (as_numpy(column[name].flatten()) for name in ("mjd", "flux", "detected"))
    coded = column["band"].flatten().dictionary_encode()
    bands = [name.partition("_") for name in coded.dictionary.to_pylist()]
    places = np.array([_GRIZ.get(letter, -1) for _, _, letter in bands], int)
    from_ztf = np.array([survey == "ztf" for survey, _, _ in bands], bool)

    band = as_numpy(coded.indices)
    counted = detected & (flux > 0) & (places[band] >= 0)
    owner = owner[counted]
    mjd = mjd[counted]
    band = band[counted]
    seen = np.zeros((2, len(packets), len(_GRIZ)), bool)  # by other surveys, and by ZTF
    seen[from_ztf[band].astype(int), owner, places[band]] = True
    first = np.full(len(packets), np.inf)
    last = np.full(len(packets), -np.inf)
    np.minimum.at(first, owner, mjd)
    np.maximum.at(last, owner, mjd)
    return (
        ((seen.any(axis=0).sum(axis=1) >= 3) | (seen[1].sum(axis=1) >= 2))
        & (last - first > NIGHT_DAYS)
        & (_column(packets, "mjd") - last <= TIDES_DAYS)
        & (_column(packets, "mag") < TIDES_MAG)
        & ~_flagged(packets, "likely_bogus")
        & is_transient(packets)
    )


BUILT_IN: dict[str, Any] = {
    "rising": rising,
    "young": young,
    "fast": fast,
    "odd": odd,
    "tde-like": tde_like,
    "tides": tides,
}


def _days_to_peak(packets: Packets) -> np.ndarray:
    """NaN for a source with no fit, unless it was seen to brighten: its date is then a guess."""
    has_evidence = _among(packets, "status", ("ok",)) | (_column(packets, "rise_rate") > 0)
    return np.where(has_evidence, _column(packets, "peak_mjd") - _column(packets, "mjd"), np.nan)


def _column(packets: Packets, name: str) -> np.ndarray:
    """Nulls are NaN, and so fail every comparison."""
    column = packets[name]
    return column if isinstance(column, np.ndarray) else as_numpy(column)


def _flagged(packets: Packets, *flags: str) -> np.ndarray:
    return _among(packets, "flags", flags)


def _among(packets: Packets, name: str, wanted: tuple[str, ...]) -> np.ndarray:
    """Where a column of text, or of lists of text, holds any of `wanted`."""
    column = packets[name]
    if isinstance(column, list):
        rows = ([row] if isinstance(row, str) else row for row in column)
        return np.array([any(text in wanted for text in row) for row in rows], bool)
    listed = pa.types.is_list(column.type)
    coded = (column.values if listed else column).dictionary_encode()
    is_wanted = np.array([text in wanted for text in coded.dictionary.to_pylist()], bool)
    found = is_wanted[as_numpy(coded.indices)]
    return np.diff(np.append(0, found.cumsum())[list_offsets(column)]) > 0 if listed else found


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _class_filter(spec: str) -> Callable[[Packets], np.ndarray]:
    name, given, least = spec.partition(":")[2].lower().partition(":")
    if name not in CLASSES:
        raise InputError(f"the filter {spec!r} needs one of the classes {', '.join(CLASSES)}")
    if given and not 0 <= _number(least) <= 1:
        raise InputError(f"the filter {spec!r} needs a probability from 0 to 1 after the class")
    return partial(of_class, name=name, least=_number(least) if given else None)


class _UserFilter(Filter):
    """A function of one packet, as a dict. Where it raises, the packet does not pass."""

    def __init__(self, name: str, function: Callable[[dict[str, Any]], object]) -> None:
        self.name = name
        self._function = function
        self._n_packets = 0
        self._public_failures = 0
        self._private_failures = 0

    def __call__(self, packets: pa.RecordBatch) -> tuple[np.ndarray, int]:
        mask = np.zeros(len(packets), bool)
        n_failed = 0
        self._n_packets += len(packets)
        for row, packet in enumerate(to_dicts(packets)):
            alert = f"{packet['survey']} alert {packet['alert_id']}"
            is_private = packet["public"] is False
            try:
                mask[row] = bool(self._function(packet))
            except (Exception, SystemExit) as error:
                n_failed += 1
                if is_private:  # the error's own text may quote the packet
                    self._private_failures += 1
                    self._report("a private alert", self._private_failures, type(error).__name__)
                else:
                    self._public_failures += 1
                    self._report(alert, self._public_failures, repr(error))
        return mask, n_failed

    def raise_if_broken(self) -> None:
        if self._public_failures + self._private_failures == self._n_packets > 0:
            raise RainbowError(f"the filter {self.name} raised an error on every packet")

    def _report(self, alert: str, count: int, error: str) -> None:
        """Log the 1st, 10th, 100th... failure, so that a broken filter cannot flood the log."""
        if str(count).rstrip("0") == "1":
            log.warning(
                "the filter %s failed on %s (failure %d): %s", self.name, alert, count, error
            )
