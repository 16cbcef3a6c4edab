"""Light curves as every layer hands them on: packed points, and what is known about the source."""

from __future__ import annotations

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from broker_module.schema.dtypes import Int32, UInt8, dtype_of
from broker_module.schema.fields import KINDS, REDSHIFT_ORIGINS
from broker_module.schema.surveys import BAND_NAMED

BANDS = tuple(BAND_NAMED)  # a point holds its band as a position here
LIMIT, DETECTION, FORCED = range(len(KINDS))  # and its kind as one of these

AB_ZERO_POINT = 31.4  # the magnitude of 1 nJy
FLUX_PER_MAG = 0.4 * math.log(10)  # a small error in magnitudes, times this, is the flux's fraction
DETECTION_SNR = 5.0

UNKNOWN_ORIGIN = len(REDSHIFT_ORIGINS)  # of a redshift in a packet that does not say
# What an alert says of its place, under the same names in a context, a packet and a user's table.
SURROUNDING_NUMBERS = (
    "real_bogus",
    "star_score",
    "nearest_source_arcsec",
    "reference_mag",
    "reference_arcsec",
    "earliest_mjd",
    "n_earlier",
)
SURROUNDING_MARKS = ("known_star", "artefact")


class Point:
    """One exposure of a source.

    A limit has no measured flux: `flux` is the 5-sigma limit itself and `flux_err` a fifth of it.
    """

    mjd: float  # mid-exposure, TAI
    flux: float  # nJy, on the difference image
    flux_err: float
    band: UInt8
    kind: UInt8
    detected: bool  # the survey called the exposure a detection, of either sign
    distrusted: bool  # by the survey's own quality flags
    template: Int32  # differs between the templates of a band; 0 if unknown


class Context:
    """What is known about a source besides its light curve; NaN where it is not.

    A packet holds all of this, so a new field needs one there too: see `packets/inputs.py`.
    """

    real_bogus: float  # 0 to 1. ZTF: drb, else rb. Rubin: reliability
    # Rubin gives no catalogued source: its `extendedness` is of the difference image.
    star_score: float  # 0 to 1, of the nearest catalogued source. ZTF: sgscore1
    nearest_source_arcsec: float  # to that source. ZTF: distpsnr1
    reference_mag: float  # ZTF: magnr. Rubin: templateFlux, if over 5 psfFluxErr
    reference_arcsec: float  # to that reference source. ZTF: distnr. Rubin: 0
    # The survey's own first detection here, and how many it counts.
    earliest_mjd: float  # ZTF: jdstarthist. Rubin: firstDiaSourceMjdTai
    n_earlier: float  # ZTF: ndethist. Rubin: nDiaSources
    redshift: float
    redshift_err: float  # 1 sigma
    host_offset_arcsec: float  # to the galaxy of the user's catalogue that was matched
    ebv: float  # Milky Way E(B-V) to remove
    galactic_longitude: float  # degrees
    galactic_latitude: float
    known_class: Annotated[bytes, "S48"]  # UTF-8; empty if none is given
    host_name: Annotated[bytes, "S48"]  # UTF-8; empty if there is no host, or it has no name
    redshift_origin: UInt8  # its position in REDSHIFT_ORIGINS, where the first is the user
    known_star: bool  # the alert's broker found a star here in its catalogues
    solar_system: bool
    artefact: bool  # the survey's own flags distrust the triggering detection


POINT = dtype_of(Point)
CONTEXT = dtype_of(Context)


class Curves(NamedTuple):
    """Light curves end to end: curve `i` is `points[offsets[i]:offsets[i + 1]]`, in time order."""

    points: np.ndarray  # POINT
    offsets: np.ndarray  # int64


def flux_of(mag: Any) -> Any:
    """AB magnitudes as nJy, for a number or an array. Kernels call it after `step(flux_of)`."""
    return np.exp(FLUX_PER_MAG * (AB_ZERO_POINT - mag))


def mag_of(flux: Any) -> Any:
    """nJy as AB magnitudes, the inverse of `flux_of`; NaN for a negative flux."""
    return AB_ZERO_POINT - 2.5 * np.log10(flux)


def unknown_context(count: int) -> np.ndarray:
    """CONTEXT rows that say nothing."""
    return _UNKNOWN.repeat(count)


_UNKNOWN = np.zeros(1, CONTEXT)
_UNKNOWN[[name for name in CONTEXT.names or () if CONTEXT[name].kind == "f"]] = np.nan
