"""A choice of terms and passbands, and the names by which users make one."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from broker_module.errors import InputError
from broker_module.model.bolometric import BOLOMETRIC, PAPER_BAZIN
from broker_module.model.coordinates import fill_coordinates
from broker_module.model.extinction import band_extinction
from broker_module.model.flux import AMPLITUDE, CHUNK_WORK, FIRST_TERM, LAYOUT, evaluate_all
from broker_module.model.passbands import Passband, built_in
from broker_module.model.spectra import SPECTRA
from broker_module.model.temperature import PAPER_LOGISTIC, TEMPERATURE
from broker_module.model.terms import Parameter, Term
from broker_module.user_code import load_object

MAX_BANDS = 128
_TERMS = {"bolometric": BOLOMETRIC, "temperature": TEMPERATURE, "spectrum": SPECTRA}
_SWITCHES: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"preset": "paper"},
    "baselines": {"baselines": True},
    "effective": {"integrate": False},
}


class Evaluation(NamedTuple):
    flux: np.ndarray
    jacobian: np.ndarray  # [coordinate, point]
    bolometric: np.ndarray
    temperature: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """What to fit: the three terms of the Rainbow model, and the passbands.

    Parameters
    ----------
    bolometric, temperature, spectrum : str or Term
        A built-in name, a `Term`, or where to find one: `module:name` or `file.py:name`.
    baselines : bool
        Also fit a constant flux for each band.
    integrate : bool
        Average the spectrum over each band; if false, take it at the effective wavelength.
    passbands : mapping of str to Passband or float
        Bands to add or replace, by name. A number is a wavelength in Angstrom.
    preset : {"default", "paper"}
        `paper` is plain least squares in the paper's own parameters and bounds, with no priors,
        cleaning or error floor.
    calibration : path, optional
        A forecast made by `rainbow-broker train`.
    """

    bolometric: str | Term = "bazin"
    temperature: str | Term = "logistic"
    spectrum: str | Term = "planck"
    baselines: bool = False
    integrate: bool = True
    passbands: Mapping[str, Passband | float] = dataclasses.field(default_factory=dict)
    preset: str = "default"
    calibration: str | Path | None = None

    def __post_init__(self) -> None:
        if self.preset not in ("default", "paper"):
            raise InputError(f"unknown preset {self.preset!r}: choose default or paper")
        if len(self.bands) > MAX_BANDS:
            raise InputError(f"a model can know at most {MAX_BANDS} bands")
        if len(set(self.parameter_names)) < len(self.parameter_names):
            raise InputError(f"parameter names repeat: {', '.join(self.parameter_names)}")

    @staticmethod
    @cache
    def named(name: str) -> Model:
        """The model that `name` spells, such as `sigmoid+constant` or `paper+effective`.

        Terms come in the order bolometric, temperature, spectrum, and built-in ones may be left
        out. The other parts are `baselines`, `effective`, `paper` and `forecast=FILE`.
        """
        options: dict[str, Any] = {}
        for part in map(str.strip, name.split("+")):
            role = next((role for role, terms in _TERMS.items() if part.lower() in terms), None)
            if part.lower() in _SWITCHES:
                options.update(_SWITCHES[part.lower()])
            elif part.startswith("forecast="):
                options["calibration"] = part.partition("=")[2]
            elif role is None and ":" not in part:
                known = ", ".join([*BOLOMETRIC, *TEMPERATURE, *SPECTRA, *_SWITCHES])
                raise InputError(f"unknown model part {part!r}: choose from {known}")
            else:
                role = role or next((role for role in _TERMS if role not in options), "spectrum")
                if role in options:
                    raise InputError(f"the model {name!r} has two {role} terms")
                options[role] = part
        return Model(**options)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        chosen = [_term(role, getattr(self, role)) for role in _TERMS]
        if self.preset == "paper":
            as_printed = {BOLOMETRIC["bazin"]: PAPER_BAZIN, TEMPERATURE["logistic"]: PAPER_LOGISTIC}
            chosen = [as_printed.get(term, term) for term in chosen]
        return tuple(chosen)

    @cached_property
    def name(self) -> str:
        """The model as packets name it."""
        parts = [term.name.removeprefix("paper_") for term in self.terms]
        switches = (self.preset == "paper", self.baselines, not self.integrate)
        parts += [name for name, on in zip(("paper", "baselines", "effective"), switches) if on]
        return "+".join(parts)

    @property
    def is_default(self) -> bool:
        """Whether the terms and options are the default ones, whatever the bands."""
        return self.name == "bazin+logistic+planck" and self.terms == DEFAULT_MODEL.terms

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The terms' parameters, which follow the amplitude and t0."""
        return tuple(parameter for term in self.terms for parameter in term.parameters)

    @cached_property
    def parameter_names(self) -> tuple[str, ...]:
        return ("amplitude", "t0", *(parameter.name for parameter in self.parameters))

    @cached_property
    def bands(self) -> dict[str, Passband]:
        """Every band that the model knows; its position here is its number."""
        bands = {**built_in(), **{name: _passband(name, b) for name, b in self.passbands.items()}}
        return bands if self.integrate else {k: band.monochromatic() for k, band in bands.items()}

    @cached_property
    def band_names(self) -> tuple[str, ...]:
        return tuple(self.bands)

    @cached_property
    def _band_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.bands)}

    def band_numbers(self, names: Iterable[str]) -> np.ndarray:
        try:
            return np.frombuffer(bytearray(map(self._band_numbers.__getitem__, names)), np.uint8)
        except KeyError as error:
            known = ", ".join(self.bands)
            raise InputError(f"unknown band {error.args[0]!r}: choose from {known}") from None

    @cached_property
    def extinction(self) -> np.ndarray:
        """Each band's optical depth per unit E(B-V)."""
        return np.array([band_extinction(band) for band in self.bands.values()]) * 0.4 * np.log(10)

    @cached_property
    def tables(self) -> np.ndarray:
        return self.terms[-1].band_tables(list(self.bands.values()))

    @cached_property
    def layout(self) -> np.ndarray:
        return layout_of(self.terms)

    def coordinates(self, parameters: Mapping[str, float]) -> np.ndarray:
        """The solver's coordinates for parameters as results report them."""
        values = np.array([parameters[name] for name in self.parameter_names], float)
        x = np.empty_like(values)
        fill_coordinates(self.layout, values, x)
        return x

    def evaluate(self, coordinates: np.ndarray, mjd: ArrayLike, band: ArrayLike) -> Evaluation:
        """The model at times and band names, which broadcast against each other."""
        names = np.asarray(band)
        numbers = self.band_numbers(names.ravel().tolist()).reshape(names.shape)
        days, numbers = np.broadcast_arrays(np.asarray(mjd, float), numbers)
        out = np.empty((len(self.parameter_names) + 2, days.size))
        work = np.zeros(1, CHUNK_WORK)
        x = np.array(coordinates, float)
        evaluate_all(self.layout, self.tables, work, x, days.flatten(), numbers.flatten(), out)
        out = out.reshape(len(out), *days.shape)
        return Evaluation(out[0], out[:-2], out[-2], out[-1])

    def flux(self, parameters: Mapping[str, float], mjd: ArrayLike, band: ArrayLike) -> np.ndarray:
        """Flux density for named parameters: nJy if they include `flux_norm`, else relative."""
        flux = self.evaluate(self.coordinates(parameters), mjd, band).flux
        return flux * parameters.get("flux_norm", 1.0)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the choices alone: compiled addresses mean nothing in another process."""
        return Model, tuple(getattr(self, field.name) for field in dataclasses.fields(self))


def layout_of(terms: Sequence[Term]) -> np.ndarray:
    """The one LAYOUT of a bolometric term, a temperature term and a spectrum, which it compiles."""
    layout = np.zeros(1, LAYOUT)
    ends = FIRST_TERM + np.cumsum([len(term.parameters) for term in terms])
    for role, term in zip(_TERMS, terms):
        layout[role] = term.compiled.address
    layout["first_temperature"], layout["first_spectrum"], layout["size"] = ends
    layout["logarithmic"][0, AMPLITUDE] = True
    parameters = (parameter for term in terms for parameter in term.parameters)
    for j, parameter in enumerate(parameters, FIRST_TERM):
        layout["logarithmic"][0, j] = bool(parameter.factor)
        if parameter.reported_as:
            layout[parameter.reported_as][0, j] = True
    return layout


def _passband(name: str, given: Any) -> Passband:
    """A passband as it is, or one for a wavelength in Angstrom or with a unit of its own."""
    if isinstance(given, Passband):
        return given
    try:
        wavelength = float(given.to_value("Angstrom") if hasattr(given, "unit") else given)
    except (TypeError, ValueError):
        raise InputError(f"passband {name}: give a Passband or one wavelength") from None
    return Passband(np.array([wavelength]), np.ones(1))


def _term(role: str, choice: str | Term) -> Term:
    if isinstance(choice, str):
        choice = _TERMS[role].get(choice.lower()) or _users_term(role, choice)
    if choice.is_spectrum != (role == "spectrum"):
        inputs = "temperature, wavelength" if role == "spectrum" else "dt"
        raise InputError(f"as a {role} term, {choice.name} must take ({inputs}, *its parameters)")
    return choice


def _users_term(role: str, reference: str) -> Term:
    if ":" not in reference:
        raise InputError(
            f"unknown {role} term {reference!r}: choose from {', '.join(_TERMS[role])}"
        )
    term = load_object(reference, "term")
    if not isinstance(term, Term):
        raise InputError(f"{reference} is not a broker_module.Term")
    return term


DEFAULT_MODEL = Model()
