"""Spectra: pi B(T, nu) / (sigma T^4) of equation 1, in units of 1e-15/Hz."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from broker_module.compiled import VECTOR_MATH, step
from broker_module.compiled.pointers import Pointer
from broker_module.compiled.vectors import WIDTH, Vector, exp, if_above, load, store
from broker_module.model.passbands import HC_OVER_K, Passband
from broker_module.model.terms import BY_PARAMETER, SLOPE, VALUE, Parameter, Term

# With x = h nu / k T, equation 1's spectrum is (15 h / pi^4 k T) x^3 / (e^x - 1).
_NORM = 15 / np.pi**4 * 4.799243073e-11 * 1e15

# A band's mean spectrum, times T^3, is a smooth function of 1/T: cubic pieces of it are tabulated.
PIECES = 256
COLDEST = 700.0  # K. Optical light is under 1e-6 of the peak by then, and the table holds its end.


@lru_cache(maxsize=256)
def _cubics(band: Passband) -> np.ndarray:
    wavelength, weight = band.gauss_rule(16)
    scale = HC_OVER_K / wavelength
    x = np.outer(np.linspace(1e-9, 1, PIECES + 1) / COLDEST, scale)
    shape = x / np.expm1(x)
    weight = _NORM * weight * scale**2
    value = shape @ weight
    slope = (shape * (1 / x + 1 / np.expm1(-x))) @ (weight * scale) / (COLDEST * PIECES)
    rise = np.diff(value)
    bend = slope[:-1] + slope[1:] - 2 * rise
    return np.column_stack([value[:-1], slope[:-1], rise - slope[:-1] - bend, bend])


def _tabulate(bands: Sequence[Passband]) -> np.ndarray:
    return np.concatenate([_cubics(band) for band in bands]).ravel()


@step(fastmath=VECTOR_MATH)
def planck(
    n: int, kelvin: np.ndarray, values: Pointer, out: np.ndarray, band: Pointer, cubics: Pointer
) -> None:
    """Equations 1 and 2 for a black body, from the band's table."""
    where = out[BY_PARAMETER]
    for i in range(0, n, WIDTH):
        position = PIECES * COLDEST / load(kelvin, i)
        position = if_above(position, PIECES - 1e-9, PIECES - 1e-9, position)
        store(where, i, if_above(position, 0.0, position, 0.0))
    for i in range(n):
        piece = int(where[i])
        u = where[i] - piece
        at = 4 * (int(band[i]) * PIECES + piece)
        a = cubics[at]
        b = cubics[at + 1]
        c = cubics[at + 2]
        d = cubics[at + 3]
        out[VALUE, i] = a + u * (b + u * (c + u * d))
        out[SLOPE, i] = b + u * (2 * c + u * 3 * d)
    for i in range(0, n, WIDTH):
        position = load(where, i)
        coldness = position * (1 / (PIECES * COLDEST))
        cube = coldness * coldness * coldness
        value = load(out, (VALUE, i))
        slope = load(out, (SLOPE, i))
        store(out, (VALUE, i), cube * value)
        store(out, (SLOPE, i), -cube * coldness * (3 * value + position * slope))


@step(forceinline=True)
def planck_uv(kelvin: Vector, wavelength: Vector, uv_cutoff: float) -> Vector:
    """A black body under line blanketing of optical depth (uv_cutoff / wavelength)^6."""
    coldness = 1 / kelvin
    wavenumber = 1 / wavelength
    x = HC_OVER_K * coldness * wavenumber
    cube = wavenumber * wavenumber * wavenumber
    depth = uv_cutoff**6 * cube * cube
    return _NORM * coldness * x * x * x * exp(-depth) / (exp(x) - 1)


SPECTRA = {
    term.name: term
    for term in (
        Term(planck, [], form="table", tabulate=_tabulate),
        Term(planck_uv, [Parameter("uv_cutoff", 3500, 1.4, bounds=(1000, 9000))], form="lanes"),
    )
}
