"""How strange a fitted curve looks beside ordinary transients of its age, and in what way."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.vectors import WIDTH, load, store
from broker_module.forecast.features import Curve
from broker_module.forecast.network import NO_NETWORK, Activations, Packed, run_network
from broker_module.forecast.oddity_detections import DETECTIONS, Detections, tame_detections
from broker_module.forecast.oddity_leftovers import OTHER_EPISODES, OtherEpisodes, other_light
from broker_module.forecast.oddity_shape import SHAPE, Shape, measure_shape
from broker_module.forecast.oddity_traits import (
    AGE_EDGES,
    DEEP_MAG,
    FADING,
    FALL_SHAPE,
    GROUPS,
    GROWTH,
    LUMINOSITY,
    ODDITIES,
    ODDITY_INPUTS,
    ODDITY_OUTPUTS,
    REBOUND,
    TOP_COLOR,
    TRAITS,
)
from broker_module.forecast.outlook import Optics
from broker_module.forecast.peak import bounded_exp
from broker_module.forecast.quantities import Quantities
from broker_module.forecast.weights import TrainedForecast
from broker_module.model.cosmology import luminosity_distance
from broker_module.photometry import AB_ZERO_POINT, DETECTION_SNR, FLUX_PER_MAG, Context, flux_of
from broker_module.schema.dtypes import dtype_of
from broker_module.schema.fields import REDSHIFT_ORIGINS
from broker_module.schema.record import (
    LIKELY_BOGUS,
    MIXED_SIGN,
    MULTIPLE_EPISODES,
    NUCLEAR,
    PREVIOUSLY_ACTIVE,
    STELLAR,
)

EXPLAINED = 0.9  # the oddity from which a reason is given
SECOND_REASON = 1.5  # the deviation from which a second trait is named too
PECULIAR_REDSHIFT = 0.001  # 300 km/s: a galaxy's own motion
SURE_REDSHIFT = 0.05  # the largest relative error of a redshift that is taken on trust
DOUBTFUL_DEVIATION = 1.0  # the most that any other gives the luminosity: it may be far off
SHAPE_SHARE = 0.1  # of all the fading: a lesser bend in the fall is usual
DUST_SHARE = 0.4  # of E(B-V): the map may be this far off
OUTBURST_DETECTIONS = 6  # an episode of fewer, or that changes by less, may be bad subtractions
OUTBURST_MAG = 0.4
STEADY_DAYS = 150.0  # no transient stays within OUTBURST_MAG for so long
DISC_DEGREES = 10.0  # of Galactic latitude
OLD_DAYS = 365.0  # a source that was active this long before its episode is a variable

# The reasons: none, each phrase, then each pair. `first + len(_PHRASES) * second` finds one.
_PHRASES = ("", *sorted({p for trait in TRAITS for p in (trait.if_low, trait.if_high) if p}))
REASONS = tuple(f"{first}, {second}".strip(", ") for second in _PHRASES for first in _PHRASES)
_N_PHRASES = len(_PHRASES)
_PHRASE_OF = np.array([[_PHRASES.index(t.if_low), _PHRASES.index(t.if_high)] for t in TRAITS])

_N_TRAITS = len(TRAITS)
_FLOORS = np.array([trait.floor for trait in TRAITS])
_WEIGHTS = np.array([trait.weight for trait in TRAITS])
_RARITIES = -np.log(1 - ODDITIES)
_DEEP_ERROR = float(flux_of(DEEP_MAG)) / DETECTION_SNR
_LAST_OWN_ORIGIN = REDSHIFT_ORIGINS.index("tns")  # later ones are of a galaxy, or photometric


class Verdict:
    """What was found of one curve. Packets take only the reason: the rest is for training."""

    inputs: Annotated[np.ndarray, "f4", ODDITY_INPUTS.width]
    score: float
    age_group: int
    is_deep: int
    reason: int  # its place in REASONS


VERDICT = dtype_of(Verdict)


class OddityWork:
    """Working memory for one curve's oddity."""

    seen: Annotated[Detections, DETECTIONS]
    shape: Annotated[Shape, SHAPE]
    others: Annotated[OtherEpisodes, OTHER_EPISODES]
    traits: Annotated[np.ndarray, "f8", _N_TRAITS]  # since the network overwrites its inputs
    floors: Annotated[np.ndarray, "f8", _N_TRAITS]  # squared
    deviations: Annotated[np.ndarray, "f8", _N_TRAITS]  # weighted; 0 if to a side that is not odd
    phrases: Annotated[np.ndarray, "i8", _N_TRAITS]
    ranges: Annotated[Quantities, ODDITY_OUTPUTS.dtype]
    raised: Annotated[Quantities, ODDITY_OUTPUTS.dtype]  # e to each of those


ODDITY_WORK = aligned_record(OddityWork)


class Ordinary(NamedTuple):
    """What was learned of ordinary transients."""

    network: Packed
    scores: np.ndarray  # [age, is deep, has a redshift, one of ODDITIES]


def ordinary_of(trained: TrainedForecast | None) -> Ordinary:
    """That part of a forecast, if it has one, laid out for the kernel."""
    if not (trained and trained.oddity_network) or trained.usual_scores is None:
        return Ordinary(NO_NETWORK, np.empty((*GROUPS, 0)))
    network = trained.oddity_network.packed(ODDITY_INPUTS, ODDITY_OUTPUTS)
    return Ordinary(network, trained.usual_scores)


@step
def measure_traits(
    curve: Curve, points: np.ndarray, misfit: float, optics: Optics, work: OddityWork
) -> None:
    """Fill the network's inputs, from a curve's nights, its `shared_misfit` and all its points."""
    seen = work.seen
    shape = work.shape
    out = shape.inputs
    tame_detections(curve.nights, optics.colors, optics.extinction, curve.context.ebv, seen)
    measure_shape(seen, shape)
    out.misfit = misfit
    out.other_light = 0.0
    change = max(out.growth, out.fading) - 2 * out.usual_error
    is_outburst = seen.n >= OUTBURST_DETECTIONS and change > OUTBURST_MAG
    if curve.record.flags & MULTIPLE_EPISODES and is_outburst:
        peak_flux = np.exp(FLUX_PER_MAG * (AB_ZERO_POINT - shape.peak_mag))
        last_mjd = seen.mjd[seen.n - 1]
        out.other_light = other_light(points, seen.mjd[0], last_mjd, peak_flux, work.others)
    out.luminosity = np.nan
    redshift = curve.context.redshift
    if redshift > 0:
        modulus = 25 + 5 * np.log10(luminosity_distance(redshift) / np.sqrt(1 + redshift))
        out.luminosity = shape.peak_mag - modulus + 19


@step
def judge_oddity(
    curve: Curve, ordinary: Ordinary, work: OddityWork, scratch: Activations, verdict: Verdict
) -> None:
    """Set the record's oddity from the traits, once the record has its classes."""
    inputs = work.shape.inputs
    for k in range(len(verdict.inputs)):
        verdict.inputs[k] = inputs.vector[k]
    verdict.is_deep = work.seen.least_error < _DEEP_ERROR
    verdict.age_group = 0
    for edge in AGE_EDGES:
        verdict.age_group += inputs.duration > edge
    if not len(ordinary.network.layers):
        return
    verdict.score = _score(curve.context, ordinary.network, work, scratch)
    if curve.record.flags & LIKELY_BOGUS or _is_variable(curve) or _is_steady(work):
        return
    has_redshift = int(curve.context.redshift > 0)
    usual = ordinary.scores[verdict.age_group, verdict.is_deep, has_redshift]
    curve.record.oddity = _share_below(verdict.score, usual)
    if curve.record.oddity >= EXPLAINED:
        verdict.reason = _reason(work)


@step
def _score(context: Context, network: Packed, work: OddityWork, scratch: Activations) -> float:
    """Find each trait's deviation, and return the root of the sum of their squares."""
    inputs = work.shape.inputs
    for k in range(_N_TRAITS):
        work.traits[k] = inputs.vector[k]
    _set_floors(context, work)
    ranges = work.ranges
    run_network(network, inputs.vector[:], scratch, ranges.vector[:])
    for k in range(0, len(ranges.vector), WIDTH):
        store(work.raised.vector, k, bounded_exp(load(ranges.vector, k)))
    total = 0.0
    for k in range(_N_TRAITS):
        miss = work.traits[k] - ranges.usual[k]
        width = work.raised.high_width[k] if miss > 0 else work.raised.low_width[k]
        work.phrases[k] = _PHRASE_OF[k, int(miss > 0)]
        deviation = _WEIGHTS[k] * abs(miss) / np.sqrt(width**2 + work.floors[k])
        deviation = deviation if work.phrases[k] and np.isfinite(deviation) else 0.0
        if k == LUMINOSITY and _is_doubtful(context):
            deviation = min(deviation, DOUBTFUL_DEVIATION)
        work.deviations[k] = deviation
        total += deviation**2
    return np.sqrt(total)


@step
def _set_floors(context: Context, work: OddityWork) -> None:
    """What widens the usual ranges: each trait's own floor, and the errors of what was given."""
    floors = work.floors
    for k in range(_N_TRAITS):
        floors[k] = _FLOORS[k] ** 2
    for k in FALL_SHAPE:
        floors[k] += (SHAPE_SHARE * work.traits[FADING]) ** 2
    if context.ebv > 0:
        floors[TOP_COLOR] += (DUST_SHARE * context.ebv) ** 2
    variance = PECULIAR_REDSHIFT**2 + (context.redshift_err**2 if context.redshift_err > 0 else 0.0)
    floors[LUMINOSITY] += variance * (2 * 5 / np.log(10) / context.redshift) ** 2  # 2 sigma


@step
def _share_below(score: float, usual: np.ndarray) -> float:
    """The oddity, given the usual scores at ODDITIES. Beyond them, their last trend goes on."""
    k = 0
    while k < len(usual) - 2 and score > usual[k + 1]:
        k += 1
    share = max(score - usual[k], 0.0) / (usual[k + 1] - usual[k])
    return 1 - np.exp(-_RARITIES[k] - share * (_RARITIES[k + 1] - _RARITIES[k]))


@step
def _reason(work: OddityWork) -> int:
    """The phrase of the trait that deviates most and, if another is far out too, of that."""
    first = second = 0
    most = 0.0
    next_most = SECOND_REASON
    for k in range(_N_TRAITS):
        if work.deviations[k] > most:
            most = work.deviations[k]
            first = work.phrases[k]
    for k in range(_N_TRAITS):
        if work.deviations[k] > next_most and work.phrases[k] != first:
            next_most = work.deviations[k]
            second = work.phrases[k]
    return first + _N_PHRASES * second


@step
def _is_doubtful(context: Context) -> bool:
    """Whether the redshift is rough, or may be another galaxy's."""
    is_rough = context.redshift_err > SURE_REDSHIFT * context.redshift
    return is_rough or context.redshift_origin > _LAST_OWN_ORIGIN


@step
def _is_steady(work: OddityWork) -> bool:
    """Whether it is the steady flux that a flawed template leaves."""
    days = work.seen.mjd[work.seen.n - 1] - work.seen.mjd[0]
    change = max(work.traits[GROWTH], work.traits[FADING], work.traits[REBOUND])
    return days > STEADY_DAYS and change < OUTBURST_MAG


@step
def _is_variable(curve: Curve) -> bool:
    """Whether it is a star or an AGN, by more than the shape of this episode.

    The classes alone will not do: what is unlike every supernova is often called a star.
    """
    record = curve.record
    context = curve.context
    if record.p_star + record.p_agn <= 0.5:
        return False
    is_old = record.first_detection_mjd - context.earliest_mjd > OLD_DAYS
    return (
        record.flags & (STELLAR | NUCLEAR | MIXED_SIGN) > 0
        or (record.flags & PREVIOUSLY_ACTIVE > 0 and is_old)
        or abs(context.galactic_latitude) < DISC_DEGREES
    )
