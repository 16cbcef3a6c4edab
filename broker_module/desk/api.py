"""`fit` and `fit_table`: the fit for users' own arrays and tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from broker_module.desk.arrays import bare_arrays
from broker_module.desk.hosts import context_with_hosts
from broker_module.desk.result import Result
from broker_module.errors import InputError
from broker_module.galaxies import chosen_galaxies
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.photometry import SURROUNDING_MARKS, SURROUNDING_NUMBERS, unknown_context
from broker_module.results.stages import fit_curves
from broker_module.tables.packing import pack

if TYPE_CHECKING:
    from pathlib import Path

    import pyarrow as pa

_UNKNOWN = unknown_context(1)
_UNITS = {"ebv": "mag", "ra": "deg", "dec": "deg", "reference_mag": "mag", "earliest_mjd": "d"}
_UNITS |= {"nearest_source_arcsec": "arcsec", "reference_arcsec": "arcsec"}
_SURROUNDINGS = (*SURROUNDING_NUMBERS, *SURROUNDING_MARKS)


def fit(
    mjd: Any,
    flux: ArrayLike | None = None,
    flux_err: ArrayLike | None = None,
    band: ArrayLike | Mapping[str, str] | None = None,
    *,
    mag: ArrayLike | None = None,
    mag_err: ArrayLike | None = None,
    zp: ArrayLike | None = None,
    kind: str | Sequence[str] | np.ndarray | None = None,
    detected: ArrayLike | None = None,
    distrusted: ArrayLike | None = None,
    template: ArrayLike | None = None,
    model: Model | str | None = None,
    redshift: float | None = None,
    redshift_err: float | None = None,
    ebv: float | None = None,
    ra: float | None = None,
    dec: float | None = None,
    known_class: str | None = None,
    galaxies: str | Path | None = None,
    **conventions: Any,
) -> Result:
    """Fit one light curve, and forecast it.

    Rows may come in any order. Those that are masked, not finite or without a positive error are
    counted in `n_rejected`. Whatever states its own unit or time scale is converted or refused.

    Parameters
    ----------
    mjd : array_like, astropy.time.Time, table or packet
        Middle of each exposure, MJD (TAI). Or one object's whole table, as `fit_table` takes it.
        Or a packet, as a `Packet`, a dict or a row of a file: it is fitted again from its own
        fields, but for any that the arguments from `model` on replace.
    flux, flux_err : array_like or astropy.units.Quantity
        Difference flux and its 1-sigma error, nJy. For a limit, `flux` is the 5-sigma limit.
    band : str or array_like of str
        Each row's band, such as ``"ztf_g"``. Beside a table, the one band of all its rows.
    mag, mag_err : array_like, optional
        In place of fluxes: AB magnitudes and their errors.
    zp : float or array_like, optional
        The magnitude of one unit of `flux`, if that is not in nJy.
    kind : str or array_like of str, optional
        ``"forced"`` (the default for a flux), ``"detection"`` (for a magnitude) or ``"limit"``.
    detected : array_like of bool, optional
        Which rows are detections. By default, and where it is NaN or None, a forced flux is one
        at a S/N of 5.
    distrusted : array_like of bool, optional
        Which rows the survey's quality flags put in doubt.
    template : array_like of int, optional
        A number that differs between the templates subtracted in one band; 0 if unknown.
    model : Model or str, optional
        What to fit, such as ``"sigmoid+constant"``. By default the paper's terms, or a packet's.
    redshift : float, optional
        Tells the forecast how luminous the source is. It also gives absolute magnitude, luminosity
        and radius, and puts `peak_blue_mjd` in rest-frame B.
    redshift_err : float, optional
        Its 1-sigma error, if it is not exact.
    ebv : float, optional
        Milky Way E(B-V) to allow for, mag; 0 for none. By default the dust map's at `ra`, `dec`.
    ra, dec : float or astropy.coordinates.Angle, optional
        The position, degrees, ICRS.
    known_class : str, optional
        Passed on to the result.
    galaxies : str or pathlib.Path, optional
        A catalogue of galaxies, in which to find the host at `ra`, `dec`. Without a `redshift`,
        the host's is used.
    **conventions
        The source's surroundings, under the packet's names: `real_bogus`, `star_score`,
        `nearest_source_arcsec`, `reference_mag`, `reference_arcsec`, `earliest_mjd`, `n_earlier`,
        `known_star` and `artefact`. And those of `read_table`, such as ``survey="ztf"``.

    Returns
    -------
    Result
        Its `status` says whether there is a fit.

    Raises
    ------
    InputError
        If the input is ambiguous or inconsistent; the message names the cause.
    """
    model = Model.named(model) if isinstance(model, str) else model
    columns = {"mjd": mjd, "flux": flux, "flux_err": flux_err, "band": band}
    if not (kind is detected is distrusted is template is mag is mag_err is zp is None):
        optional = {"kind": kind, "detected": detected, "distrusted": distrusted}
        optional |= {"template": template, "mag": mag, "mag_err": mag_err, "zp": zp}
        columns |= {name: values for name, values in optional.items() if values is not None}
    facts = {}
    if conventions or not (redshift is redshift_err is ebv is ra is dec is known_class is None):
        told = {
            "redshift": redshift,
            "redshift_err": redshift_err,
            "ebv": ebv,
            "ra": ra,
            "dec": dec,
        }
        told |= {name: conventions.pop(name) for name in _SURROUNDINGS if name in conventions}
        facts = _facts(known_class, **told)
    catalogue = chosen_galaxies(galaxies)

    if flux is None and mag is None:
        from broker_module.desk.packets import as_packet, fit_packet

        if packet := as_packet(mjd):
            _refuse_for_packet({**columns, **conventions}, facts)
            return fit_packet(packet, model, facts, catalogue)

    model = model or DEFAULT_MODEL
    if conventions or (arrays := bare_arrays(model, columns)) is None:
        from broker_module.desk.object_fits import read_curve

        curves, facts = read_curve(columns, facts, model.band_names, conventions)
    else:
        curves = pack(np.array((0, len(arrays["mjd"]))), **arrays)
    if redshift_err is not None and "redshift" not in facts:
        raise InputError("redshift_err needs a redshift")
    context = context_with_hosts(facts, 1, catalogue) if facts or catalogue else _UNKNOWN
    return Result(fit_curves(curves, context, model), curves.points)


def _refuse_for_packet(arguments: dict[str, Any], facts: dict[str, np.ndarray]) -> None:
    if extra := [name for name, value in arguments.items() if name != "mjd" and value is not None]:
        raise InputError(f"{extra[0]} is for arrays and tables, and this is a packet")
    if "redshift_err" in facts and "redshift" not in facts:
        raise InputError("redshift_err needs a redshift")


def _facts(known_class: str | None, **numbers: Any) -> dict[str, np.ndarray]:
    if (numbers["ra"] is None) != (numbers["dec"] is None):
        raise InputError("give both ra and dec, or neither")
    facts = {} if known_class is None else {"known_class": np.array([str(known_class).encode()])}
    for name, value in numbers.items():
        try:
            if hasattr(value, "unit"):
                value = value.to_value(_UNITS.get(name, ""))
            if value is not None:
                facts[name] = np.array(value, float).reshape(1)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be one number: {error}") from None
    return facts


def fit_table(
    points: Any,
    *,
    model: Model | str = DEFAULT_MODEL,
    galaxies: str | Path | None = None,
    **conventions: Any,
) -> pa.Table:
    """Fit and forecast every object of a table, on numba's number of threads.

    Parameters
    ----------
    points : pyarrow.Table, pandas or polars DataFrame, astropy Table, record array or dict
        A row for each measurement, with the columns `object_id`, `mjd` (TAI), `band`, `flux` and
        `flux_err` (nJy), and any of `fit`'s other arguments. Or any table that `read_table`
        understands; here, too, a flux that states no unit is in nJy. Rows that are bad, or marked
        as failed, are counted in `n_rejected`.
    model : Model or str, optional
        What to fit.
    galaxies : str or pathlib.Path, optional
        A catalogue of galaxies, in which to find the host of each object that has a position.
    **conventions
        As for `read_table`, such as ``survey="ztf"`` or ``dust_map="none"``.

    Returns
    -------
    pyarrow.Table
        A row for each object, in the order in which they first appear: `object_id`, `ra` and `dec`
        (degrees), `mjd` (the last exposure), `band` and `last_detection_mjd` (of the detection
        that `mag` is of), and then the fields of `Result`.

    Raises
    ------
    InputError
        If the table is ambiguous or inconsistent; the message names the cause.
    """
    from broker_module.desk.table_fits import fit_any_table

    model = Model.named(model) if isinstance(model, str) else model
    return fit_any_table(points, model, chosen_galaxies(galaxies), conventions)
