"""Equation 1 with its derivatives, a chunk of points at a time, for any choice of terms."""

from __future__ import annotations

from typing import Annotated

import numpy as np

from broker_module.compiled import kernel, step
from broker_module.compiled.alignment import aligned_record
from broker_module.compiled.pointers import call_address
from broker_module.compiled.vectors import WIDTH, load, store
from broker_module.model.coordinates import term_value
from broker_module.model.terms import (
    BY_PARAMETER,
    CHUNK,
    MAX_TERM_PARAMETERS,
    SLOPE,
    TABLE_SHAPE,
    VALUE,
)
from broker_module.schema.dtypes import dtype_of

# The solver's coordinates are ln(amplitude), t0, each term's parameters, then any baselines.
AMPLITUDE = 0
T0 = 1
FIRST_TERM = 2
MAX_BASELINES = 19
MAX_SHAPE = FIRST_TERM + 3 * MAX_TERM_PARAMETERS
MAX_PARAMETERS = MAX_SHAPE + MAX_BASELINES

BOLOMETRIC_UNIT = 1e-32 * 1e15  # erg/s/cm^2 in the model's unit of amplitude, nJy times 1e15 Hz


class Layout:
    """A model as kernels see it."""

    bolometric: int  # the addresses of the compiled terms
    temperature: int
    spectrum: int
    first_temperature: int  # where each term's parameters start, and where all end
    first_spectrum: int
    size: int
    # These three are explained in coordinates.py
    logarithmic: Annotated[np.ndarray, "u1", MAX_PARAMETERS]
    harmonic: Annotated[np.ndarray, "u1", MAX_PARAMETERS]
    excess: Annotated[np.ndarray, "u1", MAX_PARAMETERS]


LAYOUT = dtype_of(Layout)


class Chunk:
    """Up to CHUNK dates and bands, and what the model's terms give there."""

    dt: Annotated[np.ndarray, "f8", CHUNK]  # in: days from t0
    band: Annotated[np.ndarray, "f8", CHUNK]  # in: the band's number
    bolometric: Annotated[np.ndarray, "f8", TABLE_SHAPE]
    temperature: Annotated[np.ndarray, "f8", TABLE_SHAPE]
    spectrum: Annotated[np.ndarray, "f8", TABLE_SHAPE]
    # out: flux per unit amplitude in row 0, and in row j its derivative by coordinate j
    flux: Annotated[np.ndarray, "f8", (MAX_PARAMETERS + 1, CHUNK)]
    values: Annotated[np.ndarray, "f8", MAX_PARAMETERS]  # the parameters as the terms take them
    chain: Annotated[np.ndarray, "f8", MAX_PARAMETERS]  # d(value) / d(coordinate)


CHUNK_WORK = aligned_record(Chunk)


@step(forceinline=True)
def padded(n: int) -> int:
    """The next multiple of WIDTH."""
    return (n + WIDTH - 1) & -WIDTH


@step
def set_parameters(layout: Layout, work: Chunk, x: np.ndarray) -> None:
    for j in range(FIRST_TERM, layout.size):
        work.values[j], work.chain[j] = term_value(layout, x, j)


@step
def evaluate_in_time(layout: Layout, tables: np.ndarray, work: Chunk, n: int) -> None:
    """Fill the bolometric and temperature tables at `work.dt[:n]`."""
    dt = work.dt
    values = work.values
    band = work.band
    call_address(layout.bolometric, n, dt, values[FIRST_TERM:], work.bolometric, band, tables)
    values = values[layout.first_temperature :]
    call_address(layout.temperature, n, dt, values, work.temperature, band, tables)


@step
def evaluate_spectrum(
    layout: Layout, tables: np.ndarray, work: Chunk, n: int, kelvin: np.ndarray
) -> None:
    """Fill the spectrum's table for `work.band[:n]`."""
    values = work.values[layout.first_spectrum :]
    call_address(layout.spectrum, n, kelvin, values, work.spectrum, work.band, tables)


@step
def combine(layout: Layout, work: Chunk, n: int) -> None:
    """Fill `work.flux` from the terms' tables, by the product and chain rules."""
    bolometric = work.bolometric
    temperature = work.temperature
    spectrum = work.spectrum
    flux = work.flux
    chain = work.chain
    for i in range(0, n, WIDTH):
        power = load(bolometric, (VALUE, i))
        share = load(spectrum, (VALUE, i))
        by_kelvin = power * load(spectrum, (SLOPE, i))
        slope = share * load(bolometric, (SLOPE, i)) + by_kelvin * load(temperature, (SLOPE, i))
        store(flux, (AMPLITUDE, i), power * share)
        store(flux, (T0, i), -slope)
        for j in range(FIRST_TERM, layout.first_temperature):
            row = BY_PARAMETER + j - FIRST_TERM
            store(flux, (j, i), share * load(bolometric, (row, i)) * chain[j])
        for j in range(layout.first_temperature, layout.first_spectrum):
            row = BY_PARAMETER + j - layout.first_temperature
            store(flux, (j, i), by_kelvin * load(temperature, (row, i)) * chain[j])
        for j in range(layout.first_spectrum, layout.size):
            row = BY_PARAMETER + j - layout.first_spectrum
            store(flux, (j, i), power * load(spectrum, (row, i)) * chain[j])


@step
def evaluate(layout: Layout, tables: np.ndarray, work: Chunk, n: int) -> None:
    """Fill `work.flux` at `work.dt[:n]` and `work.band[:n]`, `n` a multiple of WIDTH."""
    evaluate_in_time(layout, tables, work, n)
    evaluate_spectrum(layout, tables, work, n, work.temperature)
    combine(layout, work, n)


@kernel
def evaluate_all(
    layouts: np.ndarray,
    tables: np.ndarray,
    works: np.ndarray,
    x: np.ndarray,
    days: np.ndarray,
    bands: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill rows of flux, its derivatives by coordinates 1 on, bolometric flux and temperature."""
    layout = layouts[0]
    work = works[0]
    amplitude = np.exp(x[AMPLITUDE])
    set_parameters(layout, work, x)
    for start in range(0, len(days), CHUNK):
        n = min(CHUNK, len(days) - start)
        for i in range(n):
            work.dt[i] = days[start + i] - x[T0]
            work.band[i] = bands[start + i]
        evaluate(layout, tables, work, padded(n))
        for i in range(n):
            for j in range(layout.size):
                out[j, start + i] = amplitude * work.flux[j, i]
            out[layout.size, start + i] = amplitude * work.bolometric[VALUE, i]
            out[layout.size + 1, start + i] = work.temperature[VALUE, i]
