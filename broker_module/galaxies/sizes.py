"""A galaxy's ellipse on the sky: as its catalogue gives it, or else guessed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from broker_module.galaxies.columns import Columns
from broker_module.galaxies.galaxy import GREATEST_RADIUS, LEAST_RADIUS
from broker_module.model.cosmology import luminosity_distance

USUAL_KPC = 10.0  # the radius of a galaxy of the usual stellar mass
USUAL_LOG_MASS = 10.0
MASS_SLOPE = 0.3  # of the radius against the mass, in logarithms
# With no mass, a galaxy is taken to have the radius UNKNOWN_KPC. Within DWARF_MPC it is taken to
# be smaller, by the root of its distance, since most of those nearby are dwarfs.
UNKNOWN_KPC = 12.0
DWARF_MPC = 100.0
LEAST_AXIS_RATIO = 0.3  # supernovae lie well above the plane of a disc seen edge on
_ARCSEC_PER_RADIAN = 206_264.8

_ARCSEC = {"arcsec": 1, "arcmin": 60, "deg": 3600, "degree": 3600, "degrees": 3600}
_LOG_MASSES = ("stellarmass", "logmstar", "logmass", "logmhec", "logm")


class _Size(NamedTuple):
    """One kind of size that catalogues give."""

    headings: tuple[str, ...]
    usual_unit: str
    radius: float  # of a galaxy whose size is 1


_SIZES = (
    _Size(("radiusarcsec", "radiusarcmin", "semimajoraxis", "radius"), "arcsec", 1),
    _Size(("diameterarcsec", "diameterarcmin", "diameter", "diam", "majoraxis"), "arcsec", 0.5),
    _Size(("r1", "r25"), "arcmin", 1),
    _Size(("d25", "d26"), "arcmin", 0.5),
    _Size(("halflightradius", "reff", "r50", "shaper"), "arcsec", 2.5),
    _Size(("sizearcsec", "sizearcmin", "size"), "arcsec", 1),
)


def fill_ellipses(columns: Columns, redshift: np.ndarray, galaxies: np.ndarray) -> None:
    """Set the radius, axis ratio and position angle of each GALAXY."""
    log_d25 = columns.values(columns.find(["logd25"]))  # of a diameter in 0.1 arcmin
    radius = 3 * 10 ** log_d25.clip(-2, 5)
    for size in _SIZES:
        if name := columns.find(size.headings):
            scale = size.radius * columns.scale(name, _ARCSEC, _ARCSEC[size.usual_unit])
            radius = np.where(np.isnan(radius), scale * columns.positive(name), radius)
    guessed = np.isnan(radius)
    radius[guessed] = _guessed_radii(redshift[guessed], _log_masses(columns)[guessed])
    galaxies["radius"] = np.nan_to_num(radius).clip(LEAST_RADIUS, GREATEST_RADIUS)

    ratio = columns.positive(columns.find(["axisratio", "diamba", "ba"]))
    if minor := columns.find(["r2"]):
        ratio = columns.positive(minor) / columns.positive(columns.find(["r1"]))
    angle = np.radians(columns.values(columns.find(["positionangle", "diampa", "pa"])))
    is_known = (ratio <= 1) & np.isfinite(angle)
    galaxies["axis_ratio"] = np.where(is_known, np.maximum(ratio, LEAST_AXIS_RATIO), 1)
    galaxies["position_angle"] = np.where(is_known, angle, 0)


def _guessed_radii(redshift: np.ndarray, log_mass: np.ndarray) -> np.ndarray:
    """In arcsec; NaN for a galaxy with no distance."""
    mpc = luminosity_distance(redshift) / (1 + redshift) ** 2
    from_mass = USUAL_KPC * 10 ** (MASS_SLOPE * (log_mass - USUAL_LOG_MASS))
    kpc = np.where(
        np.isnan(log_mass), UNKNOWN_KPC * np.sqrt(np.minimum(mpc / DWARF_MPC, 1)), from_mass
    )
    return _ARCSEC_PER_RADIAN * kpc / (1000 * mpc)


def _log_masses(columns: Columns) -> np.ndarray:
    """Of the stars, in solar masses. A catalogue may give the mass itself, or its logarithm."""
    if "M*" in columns.rows.names:  # as GLADE+ has it
        log_mass = 10 + np.log10(columns.positive("M*"))
    else:
        log_name = columns.find(_LOG_MASSES)
        mass = columns.positive(log_name or columns.find(["mstar"]))
        # A small `mstar` may be a logarithm, or in GLADE+'s unit.
        log_mass = np.where(mass > 1000, np.log10(mass), mass if log_name else np.nan)
    return np.where(log_mass < 12.5, log_mass, np.nan)  # no galaxy is heavier
