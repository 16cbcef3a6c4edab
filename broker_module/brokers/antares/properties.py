"""One fit as flat properties: ANTARES takes only numbers and text.

They are read straight from the fit's arrays. Arrow's columns, which repay themselves on a batch,
would take longer than all the rest for one locus.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.fitting.solutions import ERRORS, VALUES, Fits
from broker_module.forecast.oddity import REASONS
from broker_module.forecast.outlook import MAG, MAG_HI
from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.schema.arrow_types import FIELDS, arrow_fields
from broker_module.schema.classes import TRANSIENTS
from broker_module.schema.fields import REDSHIFT_ORIGINS, STATUSES, AlertFields
from broker_module.schema.record import GIVEN, PAPER_PARAMETERS, RECORD, flag_names
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.version import __version__

DAYS_AHEAD = (1, 3, 7, 14)
COLOURS = "griz"  # each from the newest detection's survey if that has it, or else from the other
# The built-in filters that get a property and a tag, and what each one passes.
FILTERS = {
    "rising": "a transient whose peak is due within ten days",
    "fast": "a candidate kilonova, afterglow or fast blue transient",
    "odd": "a transient that looks like no ordinary one",
}

# An outlook's values times this matrix are those on the DAYS_AHEAD.
_INTERPOLATION = np.array(
    [np.interp(DAYS_AHEAD, OUTLOOK_DAYS, row) for row in np.identity(len(OUTLOOK_DAYS))]
)
_ENDS = {"": "", "_lo": "Low end of the 68% interval: ", "_hi": "High end of the 68% interval: "}
_TYPES = {pa.float64(): "float", pa.int32(): "int", pa.string(): "str"}


class Property(NamedTuple):
    """As the devkit has a filter declare it."""

    type: str
    description: str


_CLASS_PEAKS = {
    f"{name}_peak_mjd{end}": Property("float", f"{of_end}peak_mjd if the class is {name}, MJD")
    for end, of_end in _ENDS.items()
    for name in TRANSIENTS
}
_MAGS_AHEAD = {
    colour: {
        f"mag_{colour}_{days}d{end}": Property(
            "float", f"{of_end}forecast AB magnitude in {colour} on day {days} after rainbow_mjd"
        )
        for end, of_end in _ENDS.items()
        for days in DAYS_AHEAD
    }
    for colour in COLOURS
}

# By name, without the prefix.
PROPERTIES = {
    "alert_id": Property("str", "The newest detection, which the other properties describe"),
    **{
        field.name: Property(_TYPES[field.type], field.metadata[b"doc"].decode())
        for field in (
            *(f for f in arrow_fields(AlertFields) if f.name in ("survey", "mjd")),
            *FIELDS,
        )
        if field.type in _TYPES and field.name != "peak_luminosity"
    },
    # ANTARES takes no number beyond float32's 3e38, and a supernova has 1e43 erg/s.
    "log_peak_luminosity": Property("float", "Given a redshift: log10 of peak_luminosity in erg/s"),
    **_CLASS_PEAKS,
    **{name: each for of_colour in _MAGS_AHEAD.values() for name, each in of_colour.items()},
    "flags": Property("str", "Cautions about the source or the fit, separated by commas"),
    **{name: Property("int", f"1 if this is {what}, else 0") for name, what in FILTERS.items()},
    "software_version": Property("str", "The release of rainbow-broker that set these"),
}


def values_of(head: np.void, fits: Fits) -> dict[str, Any]:
    """The PROPERTIES of one alert's fit, and a few more. Those it lacks are NaN, None or absent."""
    model = fits.model
    survey = ALERT_SURVEYS[head["survey"]]
    values = dict(zip(RECORD.names or (), fits.records.item(0)))
    solution = fits.solutions[0, : ERRORS + 1].tolist()
    for name, value, error in zip(model.parameter_names, solution[VALUES], solution[ERRORS]):
        if name in PAPER_PARAMETERS:
            values[name] = value
            values[f"{name}_err"] = error
    flags = flag_names(values["flags"])
    luminosity = values["peak_luminosity"]
    values.update(
        alert_id=str(head["alert_id"]),  # a search index would round the number
        survey=survey,
        mjd=float(head["mjd"]),
        status=STATUSES[values["status"]],
        flags=",".join(flags),
        model=model.name,
        log_peak_luminosity=math.log10(luminosity) if luminosity > 0 else None,
        oddity_reason=REASONS[fits.outlooks.verdicts["reason"][0]] or None,
        forecast_version=fits.forecast_version,
        software_version=__version__,
    )
    values.update(_known(fits.context[0]))
    columns = _Columns(values, flags=[flags], status=[values["status"]])
    values.update({name: int(filters.BUILT_IN[name](columns)[0]) for name in FILTERS})
    if values["n_classes"]:
        values.update(zip(_CLASS_PEAKS, fits.outlooks.class_peaks[0].ravel().tolist()))
    values.update(_mags_ahead(fits, survey))
    return values


def _known(context: np.void) -> dict[str, Any]:
    """What was known before the fit: the dust, the host and its redshift."""
    known: dict[str, Any] = {name: float(context[name]) for name in GIVEN}
    known["host_name"] = context["host_name"].decode(errors="ignore") or None
    if math.isfinite(known["redshift"]):
        known["redshift_origin"] = REDSHIFT_ORIGINS[context["redshift_origin"]]
    return known


def _mags_ahead(fits: Fits, own_survey: str) -> dict[str, float]:
    outlooks = fits.outlooks
    found: dict[str, float] = {}
    n_bands = outlooks.n_bands[0]
    ahead = outlooks.values[MAG : MAG_HI + 1, :n_bands] @ _INTERPOLATION
    for row, band in enumerate(outlooks.bands[:n_bands].tolist()):
        survey, _, colour = fits.model.band_names[band].partition("_")
        names = _MAGS_AHEAD.get(colour, {})
        if survey == own_survey or found.keys().isdisjoint(names):
            found.update(zip(names, ahead[:, row].ravel().tolist()))
    return found


class _Columns(dict):
    """The numbers as columns of one row, made when a filter asks for them."""

    def __init__(self, numbers: dict[str, Any], **columns: Any) -> None:
        super().__init__(columns)
        self._numbers = numbers

    def __missing__(self, name: str) -> np.ndarray:
        return np.array([self._numbers[name]])
