"""What a replaceable term is, and how it becomes code that the one solver can call.

Every term compiles to a C function of one signature, which fills a table with its value, its
slope and its derivative by each parameter for up to CHUNK inputs. The solver holds only the
addresses, so it is compiled once for all models.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Callable, Literal

import numba
import numpy as np
from numba.core.errors import NumbaError

from broker_module.compiled import step
from broker_module.compiled.pointers import Pointer, addressable, as_array, as_tuple
from broker_module.compiled.vectors import WIDTH, Vector, load, store
from broker_module.errors import InputError
from broker_module.model.passbands import Passband

CHUNK = 64  # points evaluated at a time: their tables stay in the first-level cache
MAX_TERM_PARAMETERS = 6
VALUE, SLOPE, BY_PARAMETER = range(3)  # rows of a term's table
TABLE_SHAPE = (BY_PARAMETER + MAX_TERM_PARAMETERS, CHUNK)
GAUSS_ORDER = 6  # wavelengths a band, for a spectrum given as a function
_DIFFERENCE = 1e-6


@dataclass(frozen=True)
class Parameter:
    """A parameter of a term, with its prior and bounds, in the term's own unit.

    Parameters
    ----------
    name : str
        What results call it.
    typical : float
        The centre of its prior.
    factor : float, optional
        For a positive parameter: its logarithm has the Gaussian prior `ln(typical) ± ln(factor)`.
    spread : float, optional
        For one of either sign: the prior is `typical ± spread`. Give this or `factor`.
    bounds : (float, float), optional
        By default, five widths of the prior each way.
    follows : {"rise", "fall"}, optional
        Marks a duration whose first guess stretches with the curve's rise or fall.
    """

    name: str
    typical: float
    factor: float | None = None
    spread: float | None = None
    bounds: tuple[float, float] | None = None
    follows: Literal["rise", "fall"] | None = None
    # Results give the paper's parameter in place of this one, under `name`. It is
    # 1 / (1/this + 1/next) if "harmonic", and this - previous if "excess".
    reported_as: Literal["harmonic", "excess"] | None = None

    def __post_init__(self) -> None:
        positive = self.spread is None and (self.factor or 0) > 1 and self.typical > 0
        if not positive and not (self.factor is None and (self.spread or 0) > 0):
            raise InputError(
                f"parameter {self.name}: give either a factor above 1 with a positive typical "
                "value, or a positive spread"
            )
        low, high = self.bounds or (self.typical, self.typical)
        if not low <= self.typical <= high or (positive and low <= 0):
            raise InputError(f"parameter {self.name}: bounds must be around its typical value")

    def coordinate(self, value: float) -> float:
        """`value` as the solver holds it."""
        return math.log(value) if self.factor else value

    @property
    def width(self) -> float:
        """The prior's standard deviation, in the solver's coordinate."""
        return math.log(self.factor) if self.factor else float(self.spread or 0)

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds, in the solver's coordinate."""
        if self.bounds:
            return self.coordinate(self.bounds[0]), self.coordinate(self.bounds[1])
        centre = self.coordinate(self.typical)
        return centre - 5 * self.width, centre + 5 * self.width


@dataclass(frozen=True, eq=False)
class Term:
    """One factor of the model: a small function that numba can compile, and its parameters.

    Parameters
    ----------
    function : callable
        A bolometric term is `function(dt, *parameters)`, the flux per unit amplitude at `dt` days
        from `t0`. A temperature term has the same form and gives K. A spectrum is
        `function(temperature, wavelength, *parameters)`, in K and Angstrom, and gives the flux
        density per unit bolometric flux, in units of 1e-15/Hz. Derivatives are taken numerically.
    parameters : sequence of Parameter
        At most six, in the function's order.
    lead : float
        For a bolometric term: the days by which `t0` typically comes before the peak.
    """

    function: Callable[..., Any]
    parameters: Sequence[Parameter]
    lead: float = 5.0
    # Built-in terms work on eight points at once ("lanes") or fill their whole table ("table").
    form: Literal["scalar", "lanes", "table"] = "scalar"
    tabulate: Callable[[Sequence[Passband]], np.ndarray] | None = None

    def __post_init__(self) -> None:
        if len(self.parameters) > MAX_TERM_PARAMETERS:
            raise InputError(f"a term can have at most {MAX_TERM_PARAMETERS} parameters")

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def is_spectrum(self) -> bool:
        if self.form == "table":
            return self.tabulate is not None
        return len(inspect.signature(self.function).parameters) == len(self.parameters) + 2

    def band_tables(self, bands: Sequence[Passband]) -> np.ndarray:
        """What a spectrum needs to know of each band."""
        if self.tabulate:
            return self.tabulate(bands)
        return np.array([band.gauss_rule(GAUSS_ORDER) for band in bands]).ravel()

    @cached_property
    def compiled(self) -> Any:
        fill = self.function
        if self.form == "scalar":
            fill = numba.njit(error_model="numpy")(fill)
        entry = _entry(fill, len(self.parameters), self.form, self.is_spectrum)
        entry.__qualname__ = self.name  # names its cache file
        try:
            # A user's function is not cached, as we cannot tell when what it calls has changed.
            return addressable(entry, cache=self.form != "scalar")
        except NumbaError as error:
            cause = " ".join(str(error).splitlines()[1:3])
            raise InputError(f"numba cannot compile the term {self.name}: {cause}") from error


def _entry(function: Any, count: int, form: str, is_spectrum: bool) -> Callable[..., None]:
    """The C entry point of a term. numba resolves branches on these arguments as it compiles."""
    fills_table = form == "table"
    has_parameters = count > 0
    width, read, write = (1, _read, _write) if form == "scalar" else (WIDTH, _load, _store)

    def whole_table(
        n: int, x: Pointer, values: Pointer, out: Pointer, band: Pointer, tables: Pointer
    ) -> None:
        function(n, as_array(x, CHUNK), values, as_array(out, TABLE_SHAPE), band, tables)

    def by_differences(
        n: int, x: Pointer, values: Pointer, out: Pointer, band: Pointer, tables: Pointer
    ) -> None:
        inputs = as_array(x, (1, CHUNK))
        table = as_array(out, TABLE_SHAPE)
        scratch = TABLE_SHAPE[0] - 1
        for row in range(BY_PARAMETER + count):
            j = row - BY_PARAMETER
            nudge = _DIFFERENCE
            held = 0.0
            if j >= 0:
                held = values[j]
                nudge *= abs(held) + 1e-3
                values[j] += nudge
            elif is_spectrum:
                nudge *= 1e4
            if has_parameters:  # noqa: SIM108 (numba prunes only a statement)
                parameters = as_tuple(as_array(values, count), count)
            else:
                parameters = ()
            for i in range(0, n, width):
                at = read(inputs, 0, i) + (nudge if row == SLOPE else 0.0)
                if is_spectrum:
                    value = at * 0.0
                    for node in range(GAUSS_ORDER):
                        _gather(band, tables, node, i, width, table[scratch])
                        sample = function(at, read(table, scratch, i), *parameters)
                        _gather(band, tables, GAUSS_ORDER + node, i, width, table[scratch])
                        value += sample * read(table, scratch, i)
                else:
                    value = function(at, *parameters) + at * 0.0
                if row != VALUE:
                    value = (value - read(table, VALUE, i)) * (1 / nudge)
                write(table, row, i, value)
            if j >= 0:
                values[j] = held

    return whole_table if fills_table else by_differences


@step(forceinline=True)
def _gather(
    band: Pointer, tables: Pointer, column: int, start: int, width: int, out: np.ndarray
) -> None:
    for i in range(start, start + width):
        out[i] = tables[int(band[i]) * 2 * GAUSS_ORDER + column]


@step(forceinline=True)
def _read(table: np.ndarray, row: int, i: int) -> float:
    return table[row, i]


@step(forceinline=True)
def _write(table: np.ndarray, row: int, i: int, value: float) -> None:
    table[row, i] = value


@step(forceinline=True)
def _load(table: np.ndarray, row: int, i: int) -> Vector:
    return load(table, (row, i))


@step(forceinline=True)
def _store(table: np.ndarray, row: int, i: int, value: Vector) -> None:
    store(table, (row, i), value)
