"""A galaxy's redshift as a measure of its distance, from whichever columns a catalogue has."""

from __future__ import annotations

import numpy as np

from broker_module.errors import InputError
from broker_module.galaxies.columns import Columns
from broker_module.model.cosmology import HUBBLE_CONSTANT, HUBBLE_DISTANCE, redshift_at
from broker_module.tables.columns import listing, plain

LIGHT_SPEED = HUBBLE_DISTANCE * HUBBLE_CONSTANT  # km/s
PECULIAR_ERROR = 300 / LIGHT_SPEED  # what a galaxy's own motion adds to its redshift, 1 sigma
UNSTATED_ERROR = 0.2  # a fraction, for a value that may be photometric; Mangrove's are this good
PHOTOMETRIC_ERROR = 0.02  # the least, for a photometric redshift that states none
LEAST_DISTANCE_ERROR = 0.05  # a fraction: catalogues' Hubble constants differ by as much
LEAST_REDSHIFT = 0.5 / HUBBLE_DISTANCE  # nearer than 0.5 Mpc lie the Milky Way and its satellites
GREATEST_REDSHIFT = 10.0
_NEARBY = 0.01  # below this redshift, a measured distance may be the better
_TOO_FAR = (99, 999, 9999)  # stand-ins for an unknown redshift

# In order of trust: a later kind of redshift only fills the gaps in an earlier.
_REDSHIFTS = {
    "spectroscopic": ("zspec", "specz", "redshiftspec"),
    "velocity": ("cz", "velocity", "vhelio", "vhel", "vvir"),
    "unspecified": ("redshift", "zhelio", "zhel", "zbest", "zcmb", "z"),
    "photometric": ("zphot", "photoz", "zphoto", "zphotmedian", "zphotmean"),
}
_DISTANCES = (
    *("lumdist", "luminositydistance", "dl", "distmpc", "distancempc", "dmpc", "dlmpc"),
    *("distkpc", "distancekpc", "distance", "dist", "d"),
)
_MPC = {"mpc": 1, "kpc": 1e-3, "gpc": 1e3, "pc": 1e-6}
_KM_PER_SECOND = {"kms": 1, "kms1": 1, "ms": 1e-3, "ms1": 1e-3}


def redshifts(columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The redshifts that go with the galaxies' distances, and their errors; NaN where unknown."""
    named = _redshift_columns(columns)
    distance = columns.find(_DISTANCES)
    if not named and not distance:
        names = listing(columns.rows.names)
        raise InputError(f"it needs a column `redshift`, or `distance` in Mpc, and has {names}")

    redshift = np.full(len(columns), np.nan)
    error = redshift.copy()
    for kind, name in named.items():
        gaps = np.isnan(redshift)
        values, errors = _measured(columns, kind, name, is_alone=len(named) == 1)
        redshift[gaps] = values[gaps]
        error[gaps] = errors[gaps]
    redshift[redshift < PECULIAR_ERROR] = np.nan  # it says nothing of the distance

    if distance:
        implied, implied_error = _from_distances(columns, distance)
        is_better = np.isnan(redshift) | ((redshift < _NEARBY) & (implied_error < error))
        redshift = np.where(is_better, implied, redshift)
        error = np.where(is_better, implied_error, error)
    return redshift, np.where(np.isnan(redshift), np.nan, error)


def _redshift_columns(columns: Columns) -> dict[str, str]:
    """The column of each kind that the table has. Beside `r` and `i`, `z` is a magnitude."""
    has_magnitudes = columns.find(["r"]) and columns.find(["i"])
    return {
        kind: name
        for kind, headings in _REDSHIFTS.items()
        if (name := columns.find(headings)) and not (has_magnitudes and plain(name) == "z")
    }


def _measured(
    columns: Columns, kind: str, name: str, is_alone: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One column of redshifts or velocities, with errors that allow for peculiar velocities."""
    aliases = [name, *_REDSHIFTS[kind]]
    if is_alone and kind != "velocity" and not columns.find(["z"]):
        aliases += _REDSHIFTS["unspecified"]
    elif plain(name) != "z" and columns.find(["z"]):  # whose error is its own
        aliases = [alias for alias in aliases if alias != "z"]
    values = columns.values(name)
    errors = columns.values(columns.error_of(aliases) or columns.find([f"{plain(name)}std"]))
    if kind == "velocity":
        per_unit = _scale(columns, name, _KM_PER_SECOND) / LIGHT_SPEED
        values *= per_unit
        errors *= per_unit
    values[np.isin(values, _TOO_FAR)] = np.nan
    errors[~((errors >= 0) & (errors < GREATEST_REDSHIFT))] = np.nan
    columns.rows.refuse(name, values > GREATEST_REDSHIFT, "is no redshift")

    unstated = np.zeros(len(columns))
    if kind == "photometric":
        unstated = np.maximum(UNSTATED_ERROR * values, PHOTOMETRIC_ERROR)
    elif kind == "unspecified":
        from_spectrum = columns.begins(columns.find(["ztech", "ztype", "redshifttype"]), "spec")
        unstated = np.where(from_spectrum, 0, UNSTATED_ERROR * values)
    return values, np.hypot(np.where(np.isnan(errors), unstated, errors), PECULIAR_ERROR)


def _from_distances(columns: Columns, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Luminosity distances as redshifts. One with no error of its own may have come from one."""
    scale = _scale(columns, name, _MPC)
    mpc = scale * columns.positive(name)
    redshift = redshift_at(mpc)

    error_name = columns.error_of([name, *_DISTANCES])
    errors = columns.scale(error_name, _MPC, scale) * columns.positive(error_name)
    errors[columns.begins(columns.find([f"{plain(name)}method"]), "redshift")] = np.nan
    stated = redshift * np.maximum(errors / mpc, LEAST_DISTANCE_ERROR)
    unstated = np.hypot(UNSTATED_ERROR * redshift, PECULIAR_ERROR)
    return redshift, np.where(np.isnan(stated), unstated, stated)


def _scale(columns: Columns, name: str, units: dict[str, float]) -> float:
    scale = columns.scale(name, units, 1)
    if np.isnan(scale):
        raise InputError(f"column {name!r} has an unknown unit: give Mpc, or km/s for a velocity")
    return scale
