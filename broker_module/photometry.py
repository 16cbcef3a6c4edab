"""Light curves as every layer hands them on: packed points, and what is known about the source."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from broker_module.schema.fields import KINDS
from broker_module.schema.surveys import BAND_NAMED

BANDS = tuple(BAND_NAMED)  # a point holds its band as a position here
LIMIT, DETECTION, FORCED = range(len(KINDS))  # and its kind as one of these

AB_ZERO_POINT = 31.4  # the magnitude of 1 nJy
FLUX_PER_MAG = 0.4 * math.log(10)  # a small error in magnitudes, times this, is the flux's fraction
DETECTION_SNR = 5.0

# A limit has no measured flux: `flux` is the 5-sigma limit itself and `flux_err` a fifth of it.
# `detected` says that the survey called the exposure a detection, of either sign.
POINT = np.dtype(
    [
        ("mjd", "f8"),  # mid-exposure, TAI
        ("flux", "f8"),  # nJy, on the difference image
        ("flux_err", "f8"),
        ("band", "u1"),
        ("kind", "u1"),
        ("detected", "?"),
        ("distrusted", "?"),  # by the survey's own quality flags
        ("template", "i4"),  # differs between the templates of a band; 0 if unknown
    ],
    align=True,
)

# What is known about a source besides its light curve; NaN where it is not.
CONTEXT = np.dtype(
    [
        ("real_bogus", "f8"),  # 0 to 1. ZTF: drb, else rb. Rubin: reliability
        # Rubin gives no catalogued source: its `extendedness` is of the difference image.
        ("star_score", "f8"),  # 0 to 1, of the nearest catalogued source. ZTF: sgscore1
        ("nearest_source_arcsec", "f8"),  # to that source. ZTF: distpsnr1
        ("reference_mag", "f8"),  # ZTF: magnr. Rubin: templateFlux, if over 5 psfFluxErr
        ("reference_arcsec", "f8"),  # to that reference source. ZTF: distnr. Rubin: 0
        # The survey's own first detection here, and how many it counts.
        ("earliest_mjd", "f8"),  # ZTF: jdstarthist. Rubin: firstDiaSourceMjdTai
        ("n_earlier", "f8"),  # ZTF: ndethist. Rubin: nDiaSources
        ("redshift", "f8"),
        ("ebv", "f8"),  # Milky Way E(B-V) to remove
        ("galactic_longitude", "f8"),  # degrees
        ("galactic_latitude", "f8"),
        ("known_class", "S48"),  # UTF-8; empty if none is given
        ("known_star", "?"),  # the alert's broker found a star here in its catalogues
        ("solar_system", "?"),
        ("artefact", "?"),  # the survey's own flags distrust the triggering detection
    ],
    align=True,
)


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
