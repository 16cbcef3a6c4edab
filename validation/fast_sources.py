"""Made-up fast transients for testing `p_fast`, by other recipes than those it was trained on.

Each recipe draws a source at the distance that gives it a wanted magnitude, and returns its flux in
nJy as a function of the days since the explosion and the wavelength in Angstrom, as observed.
"""

import numpy as np

from broker_module.model.cosmology import MEGAPARSEC, luminosity_distance, redshift_at
from broker_module.model.passbands import HC_OVER_K
from broker_module.photometry import flux_of

DAY = 86_400.0  # the rest is in cgs units too
LIGHT_SPEED = 2.998e10
SOLAR_MASS = 1.989e33
STEFAN_BOLTZMANN = 5.670e-5
TWO_H_C = 3.973e-16
NANOJANSKY = 1e-32
R_BAND = 6300.0
AGES = np.geomspace(0.003, 80, 160)  # rest-frame days


def _between(rng, low, high):
    """Uniform in the logarithm."""
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _black_body(luminosity, kelvin):
    """The spectrum, in erg/s/Hz, of a source with these values at AGES."""

    def spectrum(days, angstrom):
        temperature = np.interp(days, AGES, kelvin)
        exponent = np.minimum(HC_OVER_K / angstrom / temperature, 200)
        intensity = TWO_H_C / (1e-8 * angstrom) ** 3 / np.expm1(exponent)
        share = np.pi * intensity / (STEFAN_BOLTZMANN * temperature**4)
        return np.interp(days, AGES, luminosity, left=0) * share

    return spectrum


def _at_distance(spectrum, peak_mag):
    """The flux of a rest-frame spectrum, from so far that it peaks near `peak_mag` in r."""
    area = spectrum(AGES, R_BAND).max() / (flux_of(peak_mag) * NANOJANSKY)
    redshift = float(redshift_at(np.sqrt(area / (4 * np.pi)) / MEGAPARSEC))
    stretch = 1 + redshift
    area = 4 * np.pi * (luminosity_distance(redshift) * MEGAPARSEC) ** 2 / stretch
    return lambda days, angstrom: spectrum(days / stretch, angstrom / stretch) / area / NANOJANSKY


def _ejecta(solar_masses, speed, opacity, coolest):
    """One zone, heated by the decay of r-process nuclei, whose light diffuses out of it."""
    mass = solar_masses * SOLAR_MASS
    velocity = speed * LIGHT_SPEED
    heating = 1e10 * mass * (AGES + 0.01) ** -1.3 / np.sqrt(1 + AGES)
    diffusion_days = np.sqrt(2 * opacity * mass / (13.8 * velocity * LIGHT_SPEED)) / DAY
    # dL/dx = heating - L, where x is the square of the age in diffusion times
    escaped = -np.expm1(-np.diff((AGES / diffusion_days) ** 2, prepend=0))
    luminosity = np.zeros(len(AGES))
    for k in range(1, len(AGES)):
        luminosity[k] = luminosity[k - 1] + escaped[k] * (heating[k] - luminosity[k - 1])
    surface = 4 * np.pi * (velocity * AGES * DAY) ** 2
    kelvin = np.maximum((luminosity / (surface * STEFAN_BOLTZMANN)) ** 0.25, coolest)
    return _black_body(luminosity, kelvin)


def kilonova(rng, mag):
    """Fast ejecta that are poor in lanthanides, and slower ones that are rich in them."""
    blue = _ejecta(
        _between(rng, 0.004, 0.04), rng.uniform(0.15, 0.3), _between(rng, 0.3, 1.5), 3000
    )
    red = _ejecta(_between(rng, 0.01, 0.08), rng.uniform(0.08, 0.2), _between(rng, 3, 15), 1800)
    return _at_distance(lambda days, angstrom: blue(days, angstrom) + red(days, angstrom), mag)


def afterglow(rng, mag):
    """A power law that rises, falls, and steepens at the jet's break. `mag` is at eight hours."""
    onset = _between(rng, 0.002, 0.02) if rng.random() < 0.8 else _between(rng, 0.1, 1)
    jet_break = _between(rng, 0.5, 8)
    early = rng.uniform(0.6, 1.4)
    late = rng.uniform(1.7, 2.6)
    spectral_index = rng.uniform(0.5, 1.1) + rng.exponential(0.3)  # with the host's dust

    def light(days):
        days = np.maximum(days, 1e-9)
        risen = 1 / (1 + (onset / days) ** (2 + early))
        return risen * days**-early * (1 + (days / jet_break) ** 3) ** ((early - late) / 3)

    scale = flux_of(mag) / light(max(1 / 3, onset))
    return lambda days, angstrom: scale * light(days) * (angstrom / R_BAND) ** spectral_index


def fast_blue(rng, mag):
    """One of three unlike shapes, above half of its peak for about 3 to 12 days."""
    rise = rng.uniform(1, 4)
    fall = rng.uniform(2.5, 8)  # to half
    since = AGES - 2 * rise
    shape = rng.integers(3)
    if shape == 0:  # an engine that stays hot, and fades as a power law
        light = np.where(
            since < 0, (AGES / (2 * rise)) ** 2, (1 + 0.35 * abs(since) / fall) ** -2.3
        )
        kelvin = rng.uniform(14e3, 22e3) * (1 + 0.6 * np.exp(-AGES / 5))
        absolute_mag = rng.uniform(-21.5, -19.5)
    elif shape == 1:  # ejecta that meet a shell: a round top, then a straight fall in magnitudes
        light = np.exp(np.where(since < 0, -0.7 * (since / rise) ** 2, 0.0))
        light *= 2 ** (-1.15 * (np.hypot(np.maximum(since, 0), 1) - 1) / fall)
        kelvin = 7000 + rng.uniform(8e3, 18e3) * np.exp(-AGES / rng.uniform(6, 15))
        absolute_mag = rng.uniform(-20, -18)
    else:  # a shocked envelope that cools, and then turns transparent
        light = -np.expm1(-AGES / (0.4 * rise)) * 2 ** -((AGES / (rise + fall)) ** 2)
        light += 0.04 * np.exp(-AGES / 25) * -np.expm1(-AGES / 5)
        kelvin = 4500 + rng.uniform(12e3, 25e3) / np.sqrt(AGES + 0.5)
        absolute_mag = rng.uniform(-19, -16.5)
    at_ten_parsecs = flux_of(absolute_mag) * NANOJANSKY * light / light.max()
    in_r = at_ten_parsecs * 4 * np.pi * (1e-5 * MEGAPARSEC) ** 2
    luminosity = in_r / _black_body(np.ones(len(AGES)), kelvin)(AGES, R_BAND)
    return _at_distance(_black_body(luminosity, kelvin), mag)
