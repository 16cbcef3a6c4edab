"""`RainbowFit`: the interface of the light-curve package, on our solver."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from broker_module.errors import InputError, RainbowError
from broker_module.fitting.plain.fitter import Fitter, Solution
from broker_module.fitting.plain.points import ERROR, TIME, VALUE
from broker_module.fitting.plain.shapes import SHAPES
from broker_module.model.flux import FIRST_TERM, MAX_BASELINES
from broker_module.model.plain_terms import CONSTANT, COOLING_BY_MEAN, DELAYED_BY_MEAN
from broker_module.model.rainbow import MAX_BANDS
from broker_module.model.terms import Term

ANGSTROM_CM = 1e-8
NANOMETRE_CM = 1e-7

# Fink makes a new RainbowFit for every alert.
_fitter = lru_cache(maxsize=256)(Fitter)


class FitError(RainbowError, RuntimeError):
    """The points allow no fit."""


class UnknownBandError(InputError, TypeError):
    """A point's band has no wavelength. Programs catch light-curve's as a TypeError."""


class RainbowFit:
    """A plain Rainbow fit with the calls, names and units of light-curve 0.13.

    It cleans nothing, and has no prior and no forecast: `fit` has those.

    Parameters
    ----------
    band_wave_cm : mapping
        Each band's wavelength in cm. `from_angstrom` and `from_nm` take other units.
    with_baseline : bool
        Also fit a constant flux for each band.
    bolometric : {"bazin", "sigmoid", "linexp", "doublexp"}
    temperature : {"sigmoid", "constant", "delayed_sigmoid"}
    spectral : {"planck"}
    fail_on_divergence : bool
        If false, a curve with too few points is fitted all the same, and its misfit is NaN.
    optimizer : {"iminuit", "least_squares"}
        Either name gives our one solver.
    """

    _TEMPERATURES: ClassVar[dict[str, Term]] = {
        "constant": CONSTANT,
        "sigmoid": COOLING_BY_MEAN,
        "delayed_sigmoid": DELAYED_BY_MEAN,
    }
    _AS_MINUIT = False

    is_band_required = True
    is_multiband_supported = True

    def __init__(
        self,
        band_wave_cm: Mapping[Any, float],
        *,
        with_baseline: bool = True,
        bolometric: str = "bazin",
        temperature: str = "sigmoid",
        spectral: str = "planck",
        fail_on_divergence: bool = True,
        optimizer: str = "iminuit",
    ) -> None:
        _choose("bolometric", bolometric, SHAPES)
        _choose("temperature", temperature, self._TEMPERATURES)
        _choose("spectral", spectral, ["planck"])
        _choose("optimizer", optimizer, ["iminuit", "least_squares"])
        most_bands = MAX_BASELINES if with_baseline else MAX_BANDS
        if not 0 < len(band_wave_cm) <= most_bands:
            raise InputError(f"give between 1 and {most_bands} bands, not {len(band_wave_cm)}")
        angstroms = tuple(float(cm) / ANGSTROM_CM for cm in band_wave_cm.values())
        if not all(0 < wavelength < np.inf for wavelength in angstroms):
            raise InputError("each band's wavelength must be positive")

        self.band_wave_cm = dict(band_wave_cm)
        self.with_baseline = with_baseline
        self.bolometric = bolometric
        self.temperature = temperature
        self.fail_on_divergence = fail_on_divergence
        terms = SHAPES[bolometric], self._TEMPERATURES[temperature]
        self._fitter = _fitter(*terms, angstroms, bool(with_baseline), self._AS_MINUIT)
        self._number_of = {band: number for number, band in enumerate(band_wave_cm)}.__getitem__
        self.size = self._fitter.size

    @classmethod
    def from_angstrom(cls, band_wave_aa: Mapping[Any, float], **options: Any) -> RainbowFit:
        """For wavelengths in Angstrom."""
        return cls({band: ANGSTROM_CM * aa for band, aa in band_wave_aa.items()}, **options)

    @classmethod
    def from_nm(cls, band_wave_nm: Mapping[Any, float], **options: Any) -> RainbowFit:
        """For wavelengths in nm."""
        return cls({band: NANOMETRE_CM * nm for band, nm in band_wave_nm.items()}, **options)

    @property
    def names(self) -> list[str]:
        """The parameters, in the order in which a fit gives them."""
        baselines = [f"baseline_{band}" for band in self.band_wave_cm] if self.with_baseline else []
        of_terms = (parameter.name for parameter in self._fitter.parameters)
        return ["reference_time", "amplitude", *of_terms, *baselines]

    @property
    def p(self) -> Any:
        """Each parameter's position, as `p["amplitude"]` or `p.amplitude`."""
        return _positions(tuple(self.names))

    def __call__(
        self,
        t: ArrayLike,
        m: ArrayLike,
        sigma: ArrayLike | None = None,
        band: ArrayLike | None = None,
        *,
        sorted: bool | None = None,
        check: bool = True,
        fill_value: float | None = None,
    ) -> np.ndarray:
        """The parameters in the order of `names`, then half the reduced chi-square.

        `m` and `sigma` are flux densities, in any unit. The times must ascend, unless `sorted` is
        given. With `check`, a value that is no number is a ValueError. A failed fit is a
        RuntimeError, or gives `fill_value` for each parameter.
        """
        points, bands = self._read((t, m, sigma), band)
        if len(bands) > self.size:
            values = self._fitter.values(points, bands, sorted is None)
            if values is not None:
                return values
        _check(points, sorted is None, check)
        if fill_value is None:
            raise self._failure(len(bands))
        return np.full(self.size, fill_value)

    def fit_and_get_errors(
        self,
        t: ArrayLike,
        m: ArrayLike,
        sigma: ArrayLike,
        band: ArrayLike,
        *,
        sorted: bool | None = None,
        check: bool = True,
        upper_mask: ArrayLike | None = None,
        return_covariance: bool = False,
        debug: bool = False,
        get_initial: bool = False,
        print_level: int | None = None,
    ) -> tuple[np.ndarray, ...]:
        """What a call gives, then the parameters' errors, then their covariance if it is asked for.

        Where `upper_mask` is true, `m` is an upper limit and `sigma` that image's noise.
        `debug` changes nothing. `get_initial` and `print_level` are refused.
        """
        if get_initial or print_level:
            raise InputError(f"RainbowFit has no {'get_initial' if get_initial else 'print_level'}")
        masks = () if upper_mask is None else (upper_mask,)
        points, bands = self._read((t, m, sigma, *masks), band)
        if len(bands) > self.size or not self.fail_on_divergence:
            solution = self._fitter.solution(points, bands, sorted is None)
            if solution is not None:
                found = solution.values, self._errors(solution)
                return (*found, solution.covariance) if return_covariance else found
        _check(points, sorted is None, check)
        raise self._failure(len(bands))

    def many(
        self, lcs: Iterable[Sequence[ArrayLike]], *, n_jobs: int = -1, **options: Any
    ) -> np.ndarray:
        """A row for each `(t, m, sigma, band)`, with the options of a call. It uses one core."""
        rows = [np.resize(self(*curve, **options), self.size + 1) for curve in lcs]
        return np.reshape(rows, (-1, self.size + 1))

    def model(self, t: ArrayLike, band: ArrayLike, *params: float) -> np.ndarray:
        """The flux at these times, in one band or in a band each. A misfit may end `params`."""
        if len(params) < self.size:
            raise InputError(f"the model needs {self.size} parameters: {', '.join(self.names)}")
        names = np.asarray(band)
        numbers = self._band_numbers(names.ravel()).reshape(names.shape)
        times, numbers = np.broadcast_arrays(np.asarray(t, float), numbers)
        flux = self._fitter.flux(np.array(params, float), times.flatten(), numbers.flatten())
        return flux.reshape(times.shape)

    def peak_time(self, params: Sequence[float]) -> float:
        """When the bolometric flux is greatest. For `sigmoid`, the middle of the rise."""
        shape = SHAPES[self.bolometric]
        of_term = params[FIRST_TERM : FIRST_TERM + len(shape.term.parameters)]
        return params[self.p.reference_time] + shape.peak_days(*of_term)

    # Fink calls these two private methods of light-curve's, which check nothing.

    def _eval(self, *, t: ArrayLike, m: ArrayLike, sigma: ArrayLike, band: ArrayLike) -> np.ndarray:
        if self.fail_on_divergence:
            return self(t, m, sigma, band, sorted=True, check=False)
        return self._eval_and_get_errors(t=t, m=m, sigma=sigma, band=band)[0]

    def _eval_and_get_errors(self, **arguments: Any) -> tuple[np.ndarray, ...]:
        return self.fit_and_get_errors(**arguments, sorted=True, check=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the choices alone: compiled addresses mean nothing in another process."""
        chosen = ("with_baseline", "bolometric", "temperature", "fail_on_divergence")
        options = {name: getattr(self, name) for name in chosen}
        return partial(type(self), **options), (self.band_wave_cm,)

    def _errors(self, solution: Solution) -> np.ndarray:
        return np.sqrt(solution.covariance.diagonal())

    def _read(self, columns: tuple[Any, ...], band: Any) -> tuple[np.ndarray, np.ndarray]:
        """The columns as the rows of one array, and each point's band as a number."""
        try:
            points = np.array(columns, float)
        except ValueError as error:
            raise InputError(f"t, m and sigma must be numbers, as many of each: {error}") from None
        names = np.asarray(band)
        if points.ndim != 2 or points.shape[1:] != names.shape:
            raise InputError("t, m, sigma and band must each have one value for every point")
        return points, self._band_numbers(names)

    def _band_numbers(self, names: np.ndarray) -> np.ndarray:
        try:
            return np.frombuffer(bytearray(map(self._number_of, names.tolist())), np.uint8)
        except KeyError as error:
            known = ", ".join(map(repr, self.band_wave_cm))
            raise UnknownBandError(f"unknown band {error.args[0]!r}: choose from {known}") from None

    def _failure(self, n_points: int) -> FitError:
        if n_points <= self.size:
            return FitError(f"Fitting failed: {n_points} points for {self.size} parameters")
        return FitError(
            "Fitting failed: it needs finite times and fluxes that vary, and errors that are not 0"
        )


def _choose(option: str, value: Hashable, known: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise InputError(f"RainbowFit has no {option}={value!r}: choose from {', '.join(known)}")


def _check(points: np.ndarray, must_ascend: bool, must_be_numbers: bool) -> None:
    """Name the fault in points that gave no fit. The usual call never needs to look."""
    if must_be_numbers:
        for name, row in (("t", TIME), ("m", VALUE)):
            if not np.isfinite(points[row]).all():
                raise InputError(f"{name} values must be finite")
        if np.isnan(points[ERROR]).any():
            raise InputError("sigma must have no NaNs")
    if must_ascend:
        steps = np.diff(points[TIME])
        if (steps == 0).any():
            raise InputError("t must be unique, unless sorted=True or sorted=False is given")
        if (steps < 0).any():
            raise InputError("t must be sorted, unless sorted=False is given")


@lru_cache(maxsize=256)
def _positions(names: tuple[str, ...]) -> Any:
    return IntEnum("RainbowFitParameters", names, start=0)
