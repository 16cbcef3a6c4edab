"""The redshift that a broker might have for a source: none, an exact one, a rough or a wrong one.

Whether a view has one is drawn alike for every class, so that it says nothing of how the source's
set was made. Stars are the exception: theirs is rare, and always that of something else.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.model.cosmology import distance_modulus, redshift_of_modulus


class RedshiftKind(NamedTuple):
    """One way in which a redshift is found."""

    share: float  # of all views
    wrong: float  # the share of those that are of another galaxy, or wholly mistaken
    for_stars: float  # how often a star gets one, relative to other sources


SPECTRUM = RedshiftKind(share=0.25, wrong=0.001, for_stars=0.01)
CATALOGUED_DISTANCE = RedshiftKind(share=0.07, wrong=0.1, for_stars=0.04)
PHOTOMETRIC = RedshiftKind(share=0.18, wrong=0.13, for_stars=0.25)
KINDS = (SPECTRUM, CATALOGUED_DISTANCE, PHOTOMETRIC)
_SHARES_UP_TO = np.cumsum([kind.share for kind in KINDS])

PECULIAR = 0.001  # 300 km/s: how far a galaxy's own motion moves its redshift
PHOTOMETRIC_ERRORS = (0.008, 0.09)  # the range, over 1 + z
DISTANCE_ERRORS = (0.05, 0.35)  # the range, as a fraction
LEAST_REDSHIFT = 0.0005
# These classes have members far brighter or dimmer than any in the sets, and SNe Ia do not.
# Without them, a source that is too luminous for any class would go by its shape alone.
DIVERSE_CLASSES = ("ii", "ibc", "tde")
EXTREME_SHARE = 0.08
EXTREME_MAG = 1.8  # the spread of their luminosities


def share_without_redshift(class_name: str) -> float:
    """Of the class's views."""
    return 1 - sum(kind.share * (kind.for_stars if class_name == "star" else 1) for kind in KINDS)


def draw_redshift(
    class_name: str, true: float, known_to: float, deep: bool, rng: np.random.Generator
) -> tuple[float, float]:
    """A redshift and its error, each NaN where there is none. `known_to` is the error of `true`."""
    place = _SHARES_UP_TO.searchsorted(rng.random())
    is_star = class_name == "star"
    if place == len(KINDS) or not (is_star or true > 0):
        return np.nan, np.nan
    kind = KINDS[place]
    if is_star and rng.random() > kind.for_stars:
        return np.nan, np.nan
    if is_star or rng.random() < kind.wrong:
        usual = 0.03 if kind is CATALOGUED_DISTANCE else 0.35 if deep else 0.1
        true = min(usual * rng.lognormal(0, 0.9), 4.0)
    elif class_name in DIVERSE_CLASSES and rng.random() < EXTREME_SHARE:
        true = redshift_of_modulus(distance_modulus(true) + rng.normal(0, EXTREME_MAG))

    redshift = true + rng.normal(0, PECULIAR)
    misjudged = rng.lognormal(0, 0.25)  # the stated error is itself a guess
    error = np.nan
    if kind is CATALOGUED_DISTANCE:
        fraction = rng.uniform(*DISTANCE_ERRORS)
        redshift *= rng.lognormal(0, fraction * misjudged)
        error = np.hypot(fraction * redshift, PECULIAR)
    elif kind is PHOTOMETRIC:
        error = (1 + true) * np.exp(rng.uniform(*np.log(PHOTOMETRIC_ERRORS)))
        redshift += rng.normal(0, error * misjudged)
    return max(abs(redshift), LEAST_REDSHIFT), np.fmax(error, known_to)
