"""A band's magnitudes ahead: the fitted model's, as the band network corrects them."""

from __future__ import annotations

from typing import Annotated, Any, NamedTuple

import numpy as np

from broker_module.compiled import step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.vectors import WIDTH, if_above, load, log, store
from broker_module.fitting.solutions import COORDINATES
from broker_module.forecast.features import Curve, magnitude
from broker_module.forecast.inputs import BAND_FEATURES
from broker_module.forecast.outputs import BAND_OUTPUTS, OUTLOOK_DAYS, WIDTH_MAG
from broker_module.forecast.peak import bounded_exp
from broker_module.forecast.quantities import Quantities
from broker_module.model.flux import (
    AMPLITUDE,
    CHUNK_WORK,
    T0,
    Chunk,
    evaluate_in_time,
    evaluate_spectrum,
    padded,
    set_parameters,
)
from broker_module.model.terms import VALUE
from broker_module.photometry import DETECTION_SNR, FLUX_PER_MAG, LIMIT
from broker_module.schema.record import OK

N_RESIDUALS = 24  # the latest detections that are compared with the model
# In each of two means, a residual this much older than the last has half the weight.
RECENT_DAYS = 2.5
SLOW_DAYS = 10.0
PRIOR_WEIGHT = 1 / 0.15**2  # draws a mean of few residuals towards 0
# The model's magnitudes are held this near the brightest detection's, or the latest's if faint.
MOST_BRIGHTENING = 4.0
MOST_FADING = 7.0
FURTHER_FADING = 4.0
# A model that misses the latest nights by more than this is moved to within it.
GREATEST_MISS = 0.75
SILENCE_DAYS = 70.0  # after the last detection, the band network counts for half
MJD, MAG, MAG_LO, MAG_HI = range(4)  # the rows of a band's outlook

RESIDUAL = np.dtype(
    [(name, "f8") for name in ("age", "mag", "error", "recent_weight", "slow_weight")]
    + [("band", "i8")]
)


class OutlookWork:
    """Working memory for one curve's outlook."""

    chunk: Annotated[Chunk, CHUNK_WORK]
    n_residuals: int
    depth: float  # AB mag: five times the least error among them
    latest_mag: float  # of the latest of them
    offset: float  # mag: added to the model
    scatter: float  # the feature of that name
    level: float  # AB mag: the band's model now, moved by its recent residual
    # The feature of that name, which the network overwrites
    change: Annotated[np.ndarray, "f8", WIDTH]
    weight: float  # of the band network's correction
    features: Annotated[Quantities, BAND_FEATURES.dtype]
    outputs: Annotated[Quantities, BAND_OUTPUTS.dtype]


OUTLOOK_WORK = aligned_record(OutlookWork)


class Optics(NamedTuple):
    """A `Model` as the kernels see it. The last two have an item for each band."""

    layout: np.ndarray
    tables: np.ndarray
    colors: np.ndarray
    extinction: np.ndarray


@step
def network_weight(silence: Any) -> Any:
    """How much of the band network's correction applies, `silence` days after the last detection.

    What is detected after months of silence is seldom the transient, and would teach the network
    that it is still there.
    """
    return 1 / (1 + (silence / SILENCE_DAYS) ** 4)


@step
def _model_mags(curve: Curve, optics: Optics, work: OutlookWork, n: int) -> None:
    """Replace the first `n` of the chunk's `dt` by the model's magnitudes then, as observed.

    With no fit, the model is that the source stays as it was last seen.
    """
    chunk = work.chunk
    if curve.record.status != OK:
        for i in range(n):
            chunk.dt[i] = work.latest_mag
        return
    layout = optics.layout[0]
    ebv = curve.context.ebv
    for i in range(n, padded(n)):
        chunk.dt[i] = chunk.dt[0]
        chunk.band[i] = chunk.band[0]
    evaluate_in_time(layout, optics.tables, chunk, padded(n))
    evaluate_spectrum(layout, optics.tables, chunk, padded(n), chunk.temperature)
    zero = magnitude(curve.record.flux_norm) - curve.solution[COORDINATES, AMPLITUDE] / FLUX_PER_MAG
    for i in range(0, n, WIDTH):
        flux = load(chunk.bolometric, (VALUE, i)) * load(chunk.spectrum, (VALUE, i))
        store(chunk.dt, i, zero - log(if_above(flux, 1e-30, flux, 1e-30)) * (1 / FLUX_PER_MAG))
    for i in range(n if ebv > 0 else 0):
        chunk.dt[i] += ebv * optics.extinction[int(chunk.band[i])] * (1 / FLUX_PER_MAG)


@step
def measure_residuals(
    curve: Curve, optics: Optics, work: OutlookWork, residuals: np.ndarray, features: Quantities
) -> None:
    """Fill `residuals`, the latest first, and the curve network's features of them."""
    chunk = work.chunk
    nights = curve.nights
    n = 0
    least_error = np.inf
    if curve.record.status == OK:
        set_parameters(optics.layout[0], chunk, curve.solution[COORDINATES])
    for i in range(len(nights) - 1, -1, -1):
        night = nights[i]
        measured = night.kind != LIMIT and night.flux > (
            0 if night.detected else 3 * night.flux_err
        )
        if measured and not night.rejected and n < N_RESIDUALS:
            chunk.dt[n] = night.mjd - curve.solution[COORDINATES, T0]
            chunk.band[n] = night.band
            residual = residuals[n]
            residual.age = curve.record.latest_mjd - night.mjd
            residual.band = night.band
            residual.mag = magnitude(night.flux)
            residual.error = night.flux_err / (night.flux * FLUX_PER_MAG)
            n += 1
            least_error = min(least_error, night.flux_err)
    work.latest_mag = residuals[0].mag
    _model_mags(curve, optics, work, n)
    work.n_residuals = n
    work.depth = magnitude(DETECTION_SNR * least_error)
    work.offset = features.model_offset = _offset(residuals[:n], chunk.dt)

    weight = PRIOR_WEIGHT
    mean = 0.0
    roughness = 0.0
    for i in range(n):
        residual = residuals[i]
        residual.mag = min(max(residual.mag - chunk.dt[i] - work.offset, -1.5), 1.5)
        variance = residual.error**2 + 0.03**2
        lag = residual.age - residuals[0].age
        residual.recent_weight = 1 / (variance * (1 + (lag / RECENT_DAYS) ** 2))
        residual.slow_weight = 1 / (variance * (1 + (lag / SLOW_DAYS) ** 2))
        weight += residual.recent_weight
        mean += residual.recent_weight * residual.mag
        roughness += abs(residual.mag - residuals[max(i - 1, 0)].mag)
    features.recent_residual = mean / weight
    features.roughness = roughness / n
    work.scatter = features.scatter = _scatter(residuals[:n])


@step(forceinline=True)
def _scatter(residuals: np.ndarray) -> float:
    """About 0.8 for true errors. Some surveys state them too small, and some too large."""
    total = 0.8
    count = 1
    for i in range(1, len(residuals)):
        own = residuals[i]
        for j in range(i - 1, max(i - 5, -1), -1):
            later = residuals[j]
            if later.band == own.band:
                variance = own.error**2 + later.error**2 + (0.01 * (own.age - later.age)) ** 2
                total += min(abs(own.mag - later.mag) / np.sqrt(variance + 0.01**2), 4.0)
                count += 1
                break
    return total / count


@step(forceinline=True)
def _offset(measured: np.ndarray, model_mags: np.ndarray) -> float:
    """What brings the model within GREATEST_MISS of the magnitudes of the last night or two."""
    miss = total = 0.0
    for i in range(len(measured)):
        weight = 1 / (1 + (measured[i].age - measured[0].age) ** 4)
        miss += weight * (measured[i].mag - model_mags[i])
        total += weight
    miss /= total
    return miss - min(max(miss, -GREATEST_MISS), GREATEST_MISS)


@step
def describe_band(
    curve: Curve,
    optics: Optics,
    band: int,
    brightest_mag: float,
    work: OutlookWork,
    residuals: np.ndarray,
) -> None:
    """Fill the band network's features, but for the summary."""
    out = work.features
    chunk = work.chunk
    color = optics.colors[band]
    out.count = out.last_residual = out.last_error = out.previous_residual = 0.0
    out.color = color
    out.color_gap = np.inf
    out.age = 60.0
    out.silence = residuals[0].age
    recent = slow = others = recent_weight = slow_weight = others_weight = 0.0
    errors = twins = 0.0
    for residual in residuals[: work.n_residuals]:
        gap = color - optics.colors[residual.band]
        out.color_gap = gap if abs(gap) < abs(out.color_gap) else out.color_gap
        # Another survey's band of nearly the same colour counts as this one.
        if abs(gap) < 0.05:
            if out.count == 0:
                out.age = residual.age
                out.last_residual = residual.mag
                out.last_error = residual.error
            elif out.count == 1:
                out.previous_residual = residual.mag
            out.count += 1
            errors += residual.error
            twins += residual.band != band
            recent += residual.recent_weight * residual.mag
            slow += residual.slow_weight * residual.mag
            recent_weight += residual.recent_weight
            slow_weight += residual.slow_weight
        else:
            weight = residual.recent_weight / (1 + (gap / 0.3) ** 2)
            others += weight * residual.mag
            others_weight += weight
    out.recent_residual = recent / (recent_weight + PRIOR_WEIGHT)
    out.recent_weight = recent_weight
    out.slow_residual = slow / (slow_weight + PRIOR_WEIGHT)
    out.slow_weight = slow_weight
    out.others_residual = others / (others_weight + PRIOR_WEIGHT)
    out.others_weight = others_weight
    out.scatter = work.scatter
    out.noise = work.scatter * errors / max(out.count, 1)
    out.twins = twins / max(out.count, 1)

    now = curve.record.latest_mjd - curve.solution[COORDINATES, T0]
    for k in range(WIDTH):
        chunk.dt[k] = now + OUTLOOK_DAYS[k]
        chunk.band[k] = band
    _model_mags(curve, optics, work, WIDTH)
    mags = chunk.dt
    faintest = max(MOST_FADING, work.latest_mag - brightest_mag + FURTHER_FADING)
    for k in range(WIDTH):
        mags[k] = min(max(mags[k] + work.offset - brightest_mag, -MOST_BRIGHTENING), faintest)
        out.change[k] = work.change[k] = mags[k] - mags[0]
    out.fading = mags[0] + out.recent_residual
    work.level = brightest_mag + out.fading
    out.headroom = work.depth - work.level
    work.weight = network_weight(out.silence)


@step
def write_outlook(work: OutlookWork, now: float, outlooks: np.ndarray, row: int) -> float:
    """Turn the band network's outputs into one band's outlook. Returns its brightest magnitude."""
    out = work.outputs
    brightest = np.inf
    change = load(work.change, 0)
    mags = work.level + change + work.weight * (load(out.shift, 0) - load(out.doubt, 0) * change)
    store(outlooks, (MAG, row, 0), mags)
    store(outlooks, (MAG_LO, row, 0), mags - WIDTH_MAG * bounded_exp(load(out.bright_width, 0)))
    store(outlooks, (MAG_HI, row, 0), mags + WIDTH_MAG * bounded_exp(load(out.faint_width, 0)))
    for k in range(WIDTH):
        outlooks[MJD, row, k] = now + OUTLOOK_DAYS[k]
        brightest = min(brightest, outlooks[MAG, row, k])
    return brightest
