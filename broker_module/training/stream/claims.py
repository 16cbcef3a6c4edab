"""What packets forecast, as arrays: from their fields, or from the same fields of a new fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module.alerts.batch import offsets_of
from broker_module.compiled.arrow import as_numpy
from broker_module.packets.conforming import list_lengths
from broker_module.packets.inputs import positions_in
from broker_module.photometry import BANDS
from broker_module.schema.classes import CLASSES, PROBABILITIES, TRANSIENTS
from broker_module.schema.dtypes import Float32, UInt8, dtype_of
from broker_module.schema.fields import STATUSES
from broker_module.scoring.outcomes import AS_IN_A_PACKET

MAGS = ("mag", "mag_lo", "mag_hi")


class Claim:
    """What one packet said. A number is NaN where it gave none."""

    mjd: float  # of its alert
    latest_mjd: float  # of the last exposure that it knew
    status: int  # its place in STATUSES
    n_outlook: int  # how many points its outlook has
    probabilities: Annotated[np.ndarray, "f8", len(CLASSES)]
    class_mjd_lo: Annotated[np.ndarray, "f8", len(TRANSIENTS)]
    class_mjd_hi: Annotated[np.ndarray, "f8", len(TRANSIENTS)]
    p_rising: float
    peak_mjd: float
    peak_mjd_lo: float
    peak_mjd_hi: float
    peak_blue_mjd: float
    peak_mag: float
    peak_mag_lo: float
    peak_mag_hi: float


class ClaimedMag:
    """One point of an outlook."""

    band: UInt8
    days: Float32  # after the packet's `latest_mjd`
    mag: Float32
    mag_lo: Float32
    mag_hi: Float32


CLAIM = dtype_of(Claim)
CLAIMED_MAG = dtype_of(ClaimedMag, align=False)


class Claims(NamedTuple):
    """Some packets' forecasts, with their outlooks end to end."""

    rows: np.ndarray  # CLAIM
    outlooks: np.ndarray  # CLAIMED_MAG

    def split(self, counts: Sequence[int]) -> list[Claims]:
        """In parts of so many packets each."""
        starts = offsets_of(np.array(counts))
        offsets = offsets_of(self.rows["n_outlook"])[starts]
        return [
            Claims(self.rows[starts[k] : starts[k + 1]], self.outlooks[offsets[k] : offsets[k + 1]])
            for k in range(len(counts))
        ]

    def select(self, wanted: np.ndarray) -> Claims:
        """The packets of a mask."""
        return Claims(self.rows[wanted], self.outlooks[wanted.repeat(self.rows["n_outlook"])])


def claims_of(columns: Mapping[str, pa.Array], mjd: np.ndarray, latest_mjd: np.ndarray) -> Claims:
    """From the columns of packets, or of results."""
    rows = np.zeros(len(mjd), CLAIM)
    rows["mjd"] = mjd
    rows["latest_mjd"] = latest_mjd
    rows["status"] = positions_in(columns["status"], STATUSES)
    rows["probabilities"] = np.column_stack([as_numpy(columns[name]) for name in PROBABILITIES])
    for name in AS_IN_A_PACKET:
        rows[name] = as_numpy(columns[name])

    owner, peaks = _items(columns["class_peaks"])
    place = positions_in(peaks["name"], TRANSIENTS)
    known = place < len(TRANSIENTS)
    for end in ("mjd_lo", "mjd_hi"):
        rows[f"class_{end}"] = np.nan
        rows[f"class_{end}"][owner[known], place[known]] = as_numpy(peaks[end])[known]

    owner, points = _items(columns["outlook"])
    rows["n_outlook"] = np.bincount(owner, minlength=len(rows))
    outlooks = np.zeros(len(owner), CLAIMED_MAG)
    outlooks["band"] = positions_in(points["band"], BANDS)
    outlooks["days"] = as_numpy(points["mjd"]) - latest_mjd[owner]
    for name in MAGS:
        outlooks[name] = as_numpy(points[name])
    return Claims(rows, outlooks)


def claimed_mags(
    claims: Claims, packet: np.ndarray, band: np.ndarray, days: np.ndarray
) -> list[np.ndarray]:
    """Each of MAGS, as these packets forecast it for these bands and days; NaN if they did not."""
    outlooks = claims.outlooks
    owner = np.arange(len(claims.rows)).repeat(claims.rows["n_outlook"])
    # Every band of every packet gets a stretch of its own on one axis, for one interpolation.
    stretch = np.abs(outlooks["days"]).max(initial=0) + np.abs(days).max(initial=0) + 1
    given = owner * (len(BANDS) + 1) + outlooks["band"]
    asked = packet * (len(BANDS) + 1) + band
    if not len(given):
        return [np.full(len(days), np.nan) for _ in MAGS]
    places = 2 * float(stretch) * given + outlooks["days"]
    order = places.argsort()
    wanted = 2 * float(stretch) * asked + days
    after = places[order].searchsorted(wanted).clip(1, len(order) - 1)
    is_given = (given[order[after - 1]] == asked) & (given[order[after]] == asked)
    mags = (np.interp(wanted, places[order], outlooks[name][order]) for name in MAGS)
    return [np.where(is_given, values, np.nan) for values in mags]


def _items(column: pa.Array) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """For a column of lists of records: the row that each record is in, and their fields."""
    items = column.flatten()
    fields = {field.name: values for field, values in zip(items.type, items.flatten())}
    return np.arange(len(column)).repeat(list_lengths(column)), fields
