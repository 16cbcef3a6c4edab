"""What varies on the simulated sky: light curves, and the surroundings that an alert reports.

The shapes are plausible rather than physical. The supernovae and tidal disruptions are on purpose
not of the form that Rainbow fits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

import numpy as np
from numpy.random import Generator

from broker_module.model.cosmology import redshift_at
from broker_module.model.passbands import HC_OVER_K, built_in
from broker_module.photometry import BANDS, flux_of

_WAVELENGTHS = np.array([band.effective_wavelength for band in built_in().values()])
_REST_B = 4400.0
_PHASES = np.arange(-30, 40, 0.05)  # rest-frame days on which a maximum is sought
_R = BANDS.index("lsst_r")

Shape = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (rest-frame days, Angstrom) -> flux


@dataclass
class Source:
    """`flux` gives nJy on the difference image at (MJD, position in BANDS)."""

    flux: Callable[[np.ndarray, np.ndarray], np.ndarray]
    reference_mag: float = np.nan  # of the nearest steady source
    reference_arcsec: float = np.nan
    star_score: float = np.nan
    real_bogus: tuple[float, float] = (0.8, 1.0)  # the range of its detections' scores
    years_known: float = 0.0  # for how long the survey has been detecting it
    redshift: float = np.nan
    peak_mjd: float = np.nan
    peak_mag: float = np.nan


Kind = Callable[[Generator, float, float], Source]  # of the date and the magnitude of the peak


def _color(temperature: np.ndarray | float, wavelength: np.ndarray) -> np.ndarray:
    """A black body's flux density, relative to that in B."""
    in_b = np.expm1(HC_OVER_K / _REST_B / temperature)
    return (_REST_B / wavelength) ** 3 * in_b / np.expm1(HC_OVER_K / wavelength / temperature)


def _falls(days: np.ndarray) -> np.ndarray:
    """From 1 to 0 around day 0."""
    return 0.5 - 0.5 * np.tanh(days / 2)


def _transient(rng: Generator, mjd: float, mag: float, absolute: float, shape: Shape) -> Source:
    """A shape, redshifted and scaled to have its maximum in rest-frame B at this date and mag."""
    modulus = mag - absolute - rng.normal(0, 0.2)
    redshift = float(redshift_at(10 ** (0.2 * modulus - 5)))
    blue = shape(_PHASES, np.array(_REST_B))
    scale = flux_of(mag) / blue.max()
    peak = _PHASES[blue.argmax()]
    return Source(
        lambda t, band: (
            scale * shape((t - mjd) / (1 + redshift) + peak, _WAVELENGTHS[band] / (1 + redshift))
        ),
        reference_mag=mag + rng.uniform(-1.5, 3),
        reference_arcsec=rng.uniform(1.2, 8),
        star_score=rng.uniform(0, 0.2),
        redshift=redshift,
        peak_mjd=mjd,
        peak_mag=mag,
    )


def sn_ia(rng: Generator, mjd: float, mag: float) -> Source:
    """A fireball's rise, a radioactive tail, a second maximum in the red and a weak ultraviolet."""
    rise = 17.5 * rng.normal(1, 0.08)

    def shape(days: np.ndarray, wavelength: np.ndarray) -> np.ndarray:
        age = np.maximum(days / rise + 1, 0)
        tail = 0.1 * np.exp(-(age - 1) * rise / 60) * (1 - np.exp(-((age / 1.9) ** 4)))
        second = np.clip((wavelength - 5500) / 9000, 0, 0.3) * np.exp(-(((age - 2.4) / 0.5) ** 2))
        temperature = 5600 + 6000 * _falls((days - 12) / 6)
        light = (age**2 * np.exp(1 - age**2) + tail) * _color(temperature, wavelength)
        return (light + 0.7 * second) * np.minimum(wavelength / 4000, 1) ** 5

    return _transient(rng, mjd, mag, -19.3, shape)


def sn_ii(rng: Generator, mjd: float, mag: float) -> Source:
    """A fast hot rise, then a cooling plateau that ends after about a hundred days."""
    rise = rng.uniform(2, 5)
    fade = rng.uniform(25, 50)
    plateau = rng.uniform(80, 120)

    def shape(days: np.ndarray, wavelength: np.ndarray) -> np.ndarray:
        age = np.maximum(days + 10, 0)
        light = (1 - np.exp(-age / rise)) ** 2 * (0.25 + np.exp(-age / fade))
        light *= 0.12 + _falls((age - plateau) / 4)
        return light * _color(5000 + 11_000 * np.exp(-age / 16), wavelength)

    return _transient(rng, mjd, mag, -17.5, shape)


def tde(rng: Generator, mjd: float, mag: float) -> Source:
    """A Gaussian rise and a power-law decline at one high temperature, on a galaxy's nucleus."""
    rise = rng.uniform(8, 20)
    fall = rng.uniform(40, 90)
    temperature = rng.uniform(18e3, 35e3)

    def shape(days: np.ndarray, wavelength: np.ndarray) -> np.ndarray:
        light = np.exp(-0.5 * (np.minimum(days, 0) / rise) ** 2)
        return (
            light * (1 + np.maximum(days, 0) / fall) ** (-5 / 3) * _color(temperature, wavelength)
        )

    source = _transient(rng, mjd, mag, -19.5, shape)
    source.reference_arcsec = rng.uniform(0, 0.3)
    source.reference_mag = mag - rng.uniform(0, 1.5)
    return source


def kilonova(rng: Generator, mjd: float, mag: float) -> Source:
    """Up within hours, then down by most of a magnitude a day, and reddening all the while."""
    fall = rng.uniform(1.0, 1.4)

    def shape(days: np.ndarray, wavelength: np.ndarray) -> np.ndarray:
        age = np.maximum(days, 0)
        light = (1 - np.exp(-age / 0.25)) * np.exp(-age / fall)
        return light * _color(3200 + 6000 * np.exp(-age / 2), wavelength)

    return _transient(rng, mjd, mag, -15.8, shape)


def afterglow(rng: Generator, mjd: float, mag: float) -> Source:
    """A power law in time and in wavelength, from a burst at `mjd`."""
    steepness = rng.uniform(1.0, 1.4)

    def flux(t: np.ndarray, band: np.ndarray) -> np.ndarray:
        fading = (t > mjd) * (1 + np.maximum(t - mjd, 0) / 0.5) ** -steepness
        return flux_of(mag) * fading * (_WAVELENGTHS[band] / _REST_B) ** 0.8

    return Source(flux, redshift=rng.uniform(0.5, 3), peak_mjd=mjd, peak_mag=mag)


def fast_blue(rng: Generator, mjd: float, mag: float) -> Source:
    """Like AT2018cow: a rise of two days and a steep decline, at one high temperature."""
    fall = rng.uniform(6, 9)

    def shape(days: np.ndarray, wavelength: np.ndarray) -> np.ndarray:
        light = np.exp(-(np.minimum(days, 0) ** 2)) * (1 + np.maximum(days, 0) / fall) ** -2.5
        return light * _color(25_000, wavelength)

    return _transient(rng, mjd, mag, -20.3, shape)


def twin_peaks(rng: Generator, mjd: float, mag: float) -> Source:
    """A supernova that fades, and a month after its peak rises to a second one."""
    delay = rng.uniform(28, 34)

    def shape(days: np.ndarray, wavelength: np.ndarray) -> np.ndarray:
        light = np.exp(-((days / 11) ** 2)) + 0.85 * np.exp(-(((days - delay) / 9) ** 2))
        light += 0.15 * _falls(-days) * np.exp(-abs(days) / 60)
        return light * _color(8000, wavelength)

    return _transient(rng, mjd, mag, -18.5, shape)


def variable_star(rng: Generator, mjd: float, mag: float) -> Source:
    """Pulsations about a reference that caught the star at some other phase."""
    period = 10 ** rng.uniform(-0.6, 2.3)
    level = rng.uniform(-0.6, 0.6)
    temperature = rng.uniform(3500, 7500)

    def flux(t: np.ndarray, band: np.ndarray) -> np.ndarray:
        phase = 2 * np.pi * (t - mjd) / period
        color = _color(temperature, _WAVELENGTHS[band]) / _color(temperature, _WAVELENGTHS[_R])
        return flux_of(mag) * color * (np.sin(phase) + 0.3 * np.sin(2 * phase) - level)

    return Source(
        flux,
        reference_mag=mag - rng.uniform(1.5, 4),
        reference_arcsec=rng.uniform(0, 0.4),
        star_score=rng.uniform(0.85, 1),
        years_known=rng.uniform(0, 6),
    )


def agn(rng: Generator, mjd: float, mag: float) -> Source:
    """Red noise, as a sum of waves from ten days to years long, stronger in the blue."""
    periods = np.geomspace(10, 1500, 16) * rng.uniform(0.8, 1.2, 16)
    strengths = np.minimum(periods / 300, 1) ** 0.5 * rng.normal(0, 0.5, 16)
    phases = rng.uniform(0, 2 * np.pi, 16)

    def flux(t: np.ndarray, band: np.ndarray) -> np.ndarray:
        waves = np.sin(2 * np.pi * (t - mjd)[:, None] / periods + phases) @ strengths
        return flux_of(mag) * waves * (_WAVELENGTHS[band] / _REST_B) ** -0.4

    return Source(
        flux,
        reference_mag=mag - rng.uniform(1, 3),
        reference_arcsec=rng.uniform(0, 0.3),
        star_score=rng.uniform(0, 0.9),
        years_known=rng.uniform(0, 6),
    )


def asteroid(rng: Generator, mjd: float, mag: float) -> Source:
    """Sunlight, for the one night that is first observed after `mjd`."""

    def flux(t: np.ndarray, band: np.ndarray) -> np.ndarray:
        present = abs(t - t[np.searchsorted(t[:-1], mjd)]) < 0.3
        return present * flux_of(mag) * _color(5800, _WAVELENGTHS[band])

    return Source(flux)


def bogus(rng: Generator, mjd: float, mag: float) -> Source:
    """Residuals of either sign beside a bright star, in a few exposures."""

    def flux(t: np.ndarray, band: np.ndarray) -> np.ndarray:
        spoiled = rng.random(len(t)) < 0.06
        return spoiled * flux_of(mag) * rng.normal(0.5, 0.6, len(t))

    return Source(
        flux,
        reference_mag=rng.uniform(11, 15),
        reference_arcsec=rng.uniform(2, 10),
        star_score=rng.uniform(0.5, 1),
        real_bogus=(0.0, 0.25),
    )


# Each kind, and how common it is among objects.
TRANSIENTS = {sn_ia: 26.0, sn_ii: 10.0, tde: 2.0}
CONTAMINANTS = {variable_star: 10.0, agn: 7.0, asteroid: 25.0, bogus: 12.0}
# Too rare to turn up by chance. Each peaks so many days before a stream ends, to be a target then.
RARITIES: dict[Kind, float] = {kilonova: 4.0, afterglow: 4.0, fast_blue: 7.0, twin_peaks: 34.0}
