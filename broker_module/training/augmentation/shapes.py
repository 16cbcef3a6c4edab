"""Made-up transients, of the kinds and at the phases that few real objects show.

Each function draws one that reaches about the magnitude `mag`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.model.cosmology import distance_modulus, redshift_of_modulus
from broker_module.model.extinction import extinction_per_ebv
from broker_module.model.passbands import HC_OVER_K
from broker_module.photometry import FLUX_PER_MAG, flux_of, mag_of
from broker_module.training.datasets.templates import (
    AFTERGLOW_SLOPE,
    AFTERGLOW_WAVELENGTH,
    IA_ABSOLUTE_MAG,
    Afterglow,
    Spectra,
)
from broker_module.training.peaks import LOG_WAVELENGTH

WAVELENGTH = np.exp(LOG_WAVELENGTH)
G_WAVELENGTH = 4750.0  # Å
GREATEST_IA_REDSHIFT = 1.0
_DUST_WAVELENGTHS = np.geomspace(1000, 60_000, 200)
_DUST = extinction_per_ebv(_DUST_WAVELENGTHS)


class Shape(NamedTuple):
    """A transient as the observer would see it with no noise."""

    flux: Callable[[np.ndarray, np.ndarray], np.ndarray]  # nJy, from days after its start and bands
    bright_days: float  # after its start: about then it has the magnitude that it was drawn for
    redshift: float
    peak_days: float = np.nan  # after its start, if that is known beforehand


def _log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _by_band(
    curve_of: Callable[[int], np.ndarray], phases: np.ndarray, at: np.ndarray, bands: np.ndarray
) -> np.ndarray:
    """Each band's curve, which is given at `phases`, at the phases `at`."""
    values = np.zeros(len(at))
    for band in set(bands.tolist()):
        own = bands == band
        values[own] = np.interp(at[own], phases, curve_of(band))
    return values


def _black_body(wavelength: np.ndarray, kelvin: np.ndarray | float) -> np.ndarray:
    """The flux density, over that at G_WAVELENGTH."""
    at_g = G_WAVELENGTH**3 * np.expm1(HC_OVER_K / G_WAVELENGTH / kelvin)
    return at_g / (wavelength**3 * np.expm1(HC_OVER_K / wavelength / kelvin))


def type_ia(salt3: Spectra, mag: float, rng: np.random.Generator) -> Shape:
    """A SN Ia from SALT3, with a first week of its own."""
    x1 = np.clip(rng.normal(0.3, 0.7) if rng.random() < 0.7 else rng.normal(-1.4, 0.8), -3, 3)
    color = rng.normal(-0.04, 0.05) + rng.exponential(0.09)
    fainter = rng.normal(-0.14 * x1, 0.13)
    modulus = mag - (IA_ABSOLUTE_MAG + fainter + 3.1 * color)
    redshift = min(redshift_of_modulus(modulus), GREATEST_IA_REDSHIFT)
    dust = np.interp(WAVELENGTH / (1 + redshift), _DUST_WAVELENGTHS, _DUST) - 1
    dimming = distance_modulus(redshift) + fainter + color * dust + rng.normal(0, 0.04, len(dust))
    early_pace = rng.lognormal(0, 0.12)
    rise_days = -salt3.phases[0] * (1 + redshift)

    def flux(days: np.ndarray, bands: np.ndarray) -> np.ndarray:
        phase = (days - rise_days) / (1 + redshift)
        phase = np.where(phase < -10, -10 + (phase + 10) * early_pace, phase)
        mix = np.array([1, x1])
        found = _by_band(
            lambda band: mix @ salt3.in_band(band, redshift), salt3.phases, phase, bands
        )
        tail = 0.018 * np.maximum(phase - salt3.phases[-1], 0)  # mag, beyond the model's end
        is_lit = phase > salt3.phases[0]
        return is_lit * found.clip(0) * np.exp(-FLUX_PER_MAG * (dimming[bands] + tail))

    return Shape(flux, rise_days, redshift, rise_days)


def kilonova(models: Spectra, mag: float, rng: np.random.Generator) -> Shape:
    """One of the models, made somewhat faster or slower, and bluer or redder."""
    model = rng.integers(len(models))
    pace = rng.lognormal(0, 0.3)
    fainter = rng.normal(0, 0.5)
    tilt = np.exp(rng.normal(-0.1, 0.5) * (LOG_WAVELENGTH - np.log(6000)))
    near_r = int(np.abs(WAVELENGTH - 6300).argmin())
    brightest = models.in_band(near_r, 0.0)[model]
    redshift = redshift_of_modulus(mag - mag_of(brightest.max()) - fainter)
    gain = np.exp(-FLUX_PER_MAG * (distance_modulus(redshift) + fainter))
    in_steps = round(redshift * 50) / 50  # the models are many, and their spectra smooth
    rise_power = rng.uniform(0.2, 1.5)

    def log_curve(band: int) -> np.ndarray:
        return np.log(models.in_band(band, in_steps)[model].clip(1.0))

    def flux(days: np.ndarray, bands: np.ndarray) -> np.ndarray:
        phase = days * pace / (1 + redshift)
        found = np.exp(_by_band(log_curve, models.phases, phase, bands))
        rising = (phase / models.phases[0]).clip(0, 1) ** rise_power
        fading = np.exp(-0.3 * np.maximum(phase - models.phases[-1], 0))
        return gain * tilt[bands] * found * rising * fading

    return Shape(flux, models.phases[brightest.argmax()] * (1 + redshift) / pace, redshift)


def afterglow(real: Sequence[Afterglow], mag: float, rng: np.random.Generator) -> Shape:
    """A real afterglow, brighter or fainter. Seen from outside its jet, it rises for a while."""
    chosen = real[int(rng.integers(len(real)))]
    log_flux = chosen.log_flux
    log_days = chosen.log_days + rng.normal(0, 0.4)
    slope = rng.normal(AFTERGLOW_SLOPE + 0.1, 0.4)
    late_power = rng.uniform(1.0, 2.3)
    bright_days = _log_uniform(0.03, 1.5, rng)
    onset_days = bright_days * (rng.uniform(0.3, 1.5) if rng.random() < 0.2 else 0.01)

    def log_curve(days: np.ndarray) -> np.ndarray:
        since = np.log(days.clip(1e-4))
        late = late_power * np.maximum(since - log_days[-1], 0)
        early = 0.7 * np.maximum(log_days[0] - since, 0)
        return (
            np.interp(since, log_days, log_flux)
            - late
            + early
            - np.log1p((onset_days / days.clip(1e-4)) ** 3)
        )

    unit = flux_of(mag) / np.exp(log_curve(np.array([bright_days]))[0])

    def flux(days: np.ndarray, bands: np.ndarray) -> np.ndarray:
        spectrum = (WAVELENGTH[bands] / AFTERGLOW_WAVELENGTH) ** slope
        return (days > 0) * unit * np.exp(log_curve(days)) * spectrum

    return Shape(flux, bright_days, chosen.redshift, onset_days)


def fast_blue(mag: float, rng: np.random.Generator) -> Shape:
    """A hot transient that spends under two weeks above half of its peak."""
    redshift = redshift_of_modulus(mag - rng.uniform(-22, -16.5))
    rise = _log_uniform(1.0, 7.0, rng)  # rest-frame days from first light
    halving = _log_uniform(1.3, 7.0, rng)
    rise_power = rng.uniform(0.8, 2.5)
    tail_power = _log_uniform(1.5, 30, rng)  # a large one is an exponential
    roundness = rng.uniform(0, 0.7) * halving
    hottest = _log_uniform(12_000, 45_000, rng)
    coolest = hottest * rng.uniform(0.3, 1.0)

    def flux(days: np.ndarray, bands: np.ndarray) -> np.ndarray:
        phase = days / (1 + redshift)
        rising = np.sin(np.pi / 2 * (phase / rise).clip(0, 1)) ** rise_power
        after = np.hypot(np.maximum(phase - rise, 0), roundness) - roundness
        after /= np.hypot(halving, roundness) - roundness
        fading = (1 + after * (2 ** (1 / tail_power) - 1)) ** -tail_power
        kelvin = coolest + (hottest - coolest) * np.exp(-phase.clip(0) / (rise + 1.5 * halving))
        return (
            flux_of(mag) * rising * fading * _black_body(WAVELENGTH[bands], kelvin / (1 + redshift))
        )

    return Shape(flux, rise * (1 + redshift), redshift, rise * (1 + redshift))


def dwarf_nova(mag: float, rng: np.random.Generator) -> Shape:
    """An outburst: a quick rise, for some a sloping plateau, and a quick fall."""
    rise = _log_uniform(0.3, 3.0, rng)
    plateau = rng.uniform(6, 25) if rng.random() < 0.6 else rng.uniform(0, 3)
    slope = rng.uniform(0.06, 0.2)  # mag/day, as is the fall
    fall = _log_uniform(0.3, 1.3, rng)
    kelvin = _log_uniform(8000, 22_000, rng)
    humps = rng.uniform(0.01, 0.1)  # mag, from one exposure to the next

    def flux(days: np.ndarray, bands: np.ndarray) -> np.ndarray:
        after = np.maximum(days - rise, 0)
        fainter = slope * np.minimum(after, plateau) + fall * np.maximum(after - plateau, 0)
        fainter += 5 * np.maximum(1 - days / rise, 0) ** 2 + rng.normal(0, humps, len(days))
        spectrum = _black_body(WAVELENGTH[bands], kelvin / (1 + 0.1 * fainter.clip(0, 5)))
        return (days > 0) * flux_of(mag + fainter) * spectrum

    return Shape(flux, rise + rng.random() * plateau / 2, np.nan, rise)
