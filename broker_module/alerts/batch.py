"""Decoded alerts of any survey, as arrays: the one type that later stages read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from broker_module.compiled import step
from broker_module.photometry import CONTEXT
from broker_module.schema.dtypes import Int32, UInt8, dtype_of
from broker_module.schema.epochs import FIRST_MJD, LAST_MJD, SECONDS_A_DAY

NO_BAND = 255
PUBLIC = 0  # the programme of everybody's data. Any other is private: ZTF's programid 2 or 3
LAST_PROGRAMME = 250  # the history gives the higher numbers meanings of its own


class Head:
    """What an alert has once."""

    alert_id: int
    object_id: Annotated[bytes, "S32"]  # ASCII
    matched_id: Annotated[bytes, "S40"]  # `survey:object_id` of another survey's rows in it, if any
    ra: float  # degrees
    dec: float
    mjd: float  # mid-exposure, TAI
    exposure: int  # of the triggering detection
    n_bad_rows: Int32  # photometry rows that could not be used
    survey: UInt8  # its position in ALERT_SURVEYS
    band: UInt8  # NO_BAND if the triggering row has none that we know
    programme: UInt8  # whose alert it is; PUBLIC if everybody's
    has_others_rows: bool  # of another private programme, even if they are unusable


class Measurement:
    """One row of photometry, as an alert reports it. An exposure can have several."""

    mjd: float
    flux: float
    flux_err: float
    exposure: int  # the same in every report of it: see `exposure_at`
    source_id: int  # 0 if it has none
    band: UInt8
    kind: UInt8
    withdrawn: bool
    programme: UInt8
    template: Int32  # differs between the templates of a band; 0 if unknown
    distrusted: bool  # by the survey's own quality flags
    abridged: bool  # a broker's copy, which would show neither those flags nor a withdrawal


HEAD = dtype_of(Head)
ROW = dtype_of(Measurement)


class Alerts(NamedTuple):
    """Alert `i` is `heads[i]`, `context[i]` and the unordered `rows[offsets[i]:offsets[i+1]]`."""

    heads: np.ndarray  # HEAD
    context: np.ndarray  # photometry.CONTEXT
    rows: np.ndarray  # ROW
    offsets: np.ndarray  # int64


@step
def exposure_at(mjd: float, band: int) -> int:
    """The number that stands for an exposure: its time to the second, and its band.

    Brokers drop the surveys' own exposure ids, but keep these two. `mjd` is the time as the survey
    states it: the start for ZTF, the middle for Rubin. An impossible time gives 0.
    Stored histories hold these numbers, so the formula is part of their format.
    """
    if not FIRST_MJD < mjd < LAST_MJD:
        return 0
    return 256 * int(SECONDS_A_DAY * mjd + 0.5) + int(band)


def take(alerts: Alerts, which: np.ndarray) -> Alerts:
    """The alerts at the positions `which`, in that order."""
    counts = np.diff(alerts.offsets)[which]
    rows = alerts.rows.take(spans(alerts.offsets[which], counts))
    return Alerts(alerts.heads.take(which), alerts.context.take(which), rows, offsets_of(counts))


def concatenate(batches: Sequence[Alerts]) -> Alerts:
    """The alerts of all the batches, end to end."""
    if len(batches) == 1:
        return batches[0]
    counts = [np.diff(batch.offsets) for batch in batches]
    return Alerts(
        join([batch.heads for batch in batches], HEAD),
        join([batch.context for batch in batches], CONTEXT),
        join([batch.rows for batch in batches], ROW),
        offsets_of(join(counts, np.dtype("i8"))),
    )


def join(arrays: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """`np.concatenate` as plain bytes: it copies records field by field, several times slower."""
    return np.concatenate([np.empty(0, "u1"), *(array.view("u1") for array in arrays)]).view(dtype)


def offsets_of(counts: np.ndarray) -> np.ndarray:
    """Where runs of these lengths start when laid end to end, and where the last one stops."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`range(start, start + count)` for each pair, end to end."""
    offsets = offsets_of(counts)
    return np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
