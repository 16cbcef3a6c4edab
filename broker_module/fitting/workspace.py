"""The solver's working memory, with a name for each part."""

from __future__ import annotations

import threading
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from broker_module.compiled import inlined
from broker_module.compiled.alignment import aligned_record, aligned_zeros
from broker_module.fitting.recipe import Recipe
from broker_module.model.flux import (
    CHUNK_WORK,
    MAX_BASELINES,
    MAX_PARAMETERS,
    Chunk,
    Layout,
    padded,
)
from broker_module.model.rainbow import MAX_BANDS
from broker_module.model.terms import CHUNK
from broker_module.schema.dtypes import dtype_of


class Problem:
    """One curve's problem.

    Times count from the anchor, its brightest detection, and fluxes are in units of the anchor's.
    """

    mjd: float  # of the anchor
    flux: float
    ebv: float
    flux_norm: float
    low_amplitude: float  # bounds on ln(amplitude)
    high_amplitude: float
    # d ln(model at the anchor) / d(coordinate), if anchored
    pull: Annotated[np.ndarray, "f8", MAX_PARAMETERS]
    bands: Annotated[np.ndarray, "i8", MAX_BANDS]  # those with a measured flux, ascending
    # All false, but while they are being listed
    is_measured: Annotated[np.ndarray, "u1", MAX_BANDS]
    n_bands: int
    anchor: int  # its place among the nights
    n: int  # columns of the data, padded
    size: int  # coordinates
    n_evaluations: int
    n_upper_limits: int  # of a plain fit
    # While set, coordinate 0 is ln(model at the anchor) and not ln(amplitude). That is almost
    # independent of the others, which straightens the valley that the solver walks along.
    anchored: int


PROBLEM = aligned_record(Problem)


class State:
    """A place in the coordinates, and what the objective is there."""

    x: Annotated[np.ndarray, "f8", MAX_PARAMETERS + 1]
    # J'J, with half the cost's gradient in column `size`; room for a unit matrix beside it
    normal: Annotated[np.ndarray, "f8", (MAX_PARAMETERS + 1, 2 * (MAX_PARAMETERS + 1))]
    cost: float
    amplitude: float


STATE = aligned_record(State)


class PeakSearch:
    """The search for one of the model's maxima, which lies in a bracket of days from t0."""

    left: float
    right: float
    left_slope: float  # d ln(flux) / dt at each end
    right_slope: float
    moved: int  # which end moved last: -1 the left, 1 the right, 0 neither
    band: int
    dt: float  # the answer, NaN if there is no maximum
    level: float  # the flux then, per unit amplitude


PEAK_SEARCH = dtype_of(PeakSearch)


class Workspace:
    """All that the solver keeps, but for what grows with the curve."""

    work: Annotated[Chunk, CHUNK_WORK]
    problem: Annotated[Problem, PROBLEM]
    current: Annotated[State, STATE]  # where a descent starts and ends
    trial: Annotated[State, STATE]  # the step that it is trying
    system: Annotated[State, STATE]  # the damped equations for that step
    best: Annotated[State, STATE]  # the lowest of the descents
    held: Annotated[State, STATE]  # the best so far, while a fit without a suspect point is tried


WORKSPACE = aligned_record(Workspace)

# Rows of the data. Column 0 repeats the anchor with no weight, and night i is column i + 1.
(
    DAYS,  # from the anchor
    BAND,
    FLUX,
    WEIGHT,  # 1 / (the error with its floor); 0 for a rejected night
    LOWEST,  # the least residual that counts: 0 for a limit, else minus infinity
    GAIN,  # the part of the light that the Milky Way's dust lets through
    SHARE,  # how much of a weighted residual is real error
    MODEL,  # the model's flux at the last place measured
    UPPER_LIMIT,  # a plain fit's upper limits, and
    UPPER_LIMIT_WEIGHT,  # 1 / their errors; 0 in the columns of other points
    IN_BASELINE,  # from here, a row for each baseline: 1 in the columns of its band
) = range(11)
DATA_ROWS = IN_BASELINE + MAX_BASELINES


class SolverArrays(NamedTuple):
    """What Python hands to a kernel, which makes a `Solver` of it."""

    layouts: np.ndarray  # one LAYOUT
    recipes: np.ndarray  # one RECIPE
    tables: np.ndarray
    spaces: np.ndarray  # one WORKSPACE
    searches: np.ndarray
    data: np.ndarray
    scratch: np.ndarray


class Solver(NamedTuple):
    """A model, how to fit it, and the memory in which one curve at a time is fitted."""

    layout: Layout
    recipe: Recipe
    tables: np.ndarray  # what the spectrum knows of each band
    work: Chunk
    problem: Problem
    states: Workspace
    searches: np.ndarray  # PEAK_SEARCH
    data: np.ndarray  # [row, column], as above
    scratch: np.ndarray  # a number for each night


@inlined
def solver_of(arrays: SolverArrays) -> Solver:
    space = arrays.spaces[0]
    return Solver(
        layout=arrays.layouts[0],
        recipe=arrays.recipes[0],
        tables=arrays.tables,
        work=space.work,
        problem=space.problem,
        states=space,
        searches=arrays.searches,
        data=arrays.data,
        scratch=arrays.scratch,
    )


class Evaluable(Protocol):
    """A model, as far as the solver needs one."""

    @property
    def layout(self) -> np.ndarray: ...

    @property
    def tables(self) -> np.ndarray: ...


class Memory(threading.local):
    """Working memory for each thread that uses it, grown to its longest curve."""

    def __init__(self) -> None:
        self.spaces = aligned_zeros(1, WORKSPACE)
        self._searches = np.zeros(CHUNK, PEAK_SEARCH)
        self._longest = -1

    def arrays(self, model: Evaluable, recipes: np.ndarray, n_nights: int) -> SolverArrays:
        """The solver's arrays, with room for a curve of this many nights."""
        if n_nights > self._longest:
            self._longest = n_nights + CHUNK
            self._data = aligned_zeros((DATA_ROWS, padded(self._longest + 1)))
            self._scratch = np.empty(2 * self._longest + 256)
        return SolverArrays(
            model.layout, recipes, model.tables, self.spaces, self._searches, self._data,
            self._scratch,
        )  # fmt: skip
