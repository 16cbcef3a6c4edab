"""The filter: fit a locus, and write the result as its properties."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from antares_devkit.models import ES_FLOAT_MAX_VALUE, BaseFilter, DevKitLocus

from broker_module.brokers.antares.locus import read_locus
from broker_module.brokers.antares.properties import FILTERS, PROPERTIES, values_of
from broker_module.forecast.weights import forecast_of
from broker_module.galaxies import chosen_galaxies
from broker_module.history.store import without_history
from broker_module.model.dust import locate
from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.results.stages import fit_curves

log = logging.getLogger(__name__)

NO_VALUE = -999.0  # as in ZTF's own properties; the search index refuses NaN

_BLANKS = {"float": NO_VALUE, "int": 0, "str": ""}
_KEYS = {name: f"rainbow_{name}" for name in PROPERTIES}
_PASSES_NONE = dict.fromkeys(FILTERS, 0)


class Rainbow(BaseFilter):
    """Fits a cooling black body to a locus's public photometry, and forecasts its class and peak.

    ANTARES cannot delete a property, so every run overwrites all that an earlier one set: with
    -999, 0 or "" where this fit has no value.
    """

    MODEL = DEFAULT_MODEL
    GALAXIES: str | Path | None = None  # a catalogue, in which to find hosts
    OUTPUT_LOCUS_PROPERTIES = [  # noqa: RUF012
        {"name": _KEYS[name], **declared._asdict()} for name, declared in PROPERTIES.items()
    ]
    OUTPUT_LOCUS_TAGS = [  # noqa: RUF012
        {
            "name": _KEYS[name],
            "description": f"Rainbow has found this to be {what}. "
            f"Tags stay; the property {_KEYS[name]} says whether that still holds.",
        }
        for name, what in FILTERS.items()
    ]

    def setup(self) -> None:
        forecast_of(self.MODEL)  # a bad forecast file fails here, not at every locus
        self._galaxies = chosen_galaxies(self.GALAXIES)  # and so does a bad catalogue

    def _run(self, locus: DevKitLocus) -> None:
        try:
            values = self._fit(locus)
        except Exception:  # it would leave the last run's properties standing
            log.exception("could not fit the locus %s", locus.id)
            values = {"status": "failed", **_PASSES_NONE}
        earlier = locus.properties
        set_property = locus.set_property
        for name, key in _KEYS.items():
            value = values.get(name)
            if value is not None and (isinstance(value, str) or abs(value) <= ES_FLOAT_MAX_VALUE):
                set_property(key, value)
            elif key in earlier:
                set_property(key, _BLANKS[PROPERTIES[name].type])
        for name in FILTERS:
            if values[name]:
                locus.tag(_KEYS[name])

    def _fit(self, locus: DevKitLocus) -> dict[str, Any]:
        alert = read_locus(locus)
        if alert is None:
            return {"status": "too_few_points", **_PASSES_NONE}
        locate(alert.context, alert.heads["ra"], alert.heads["dec"])
        if self._galaxies:
            self._galaxies.add_hosts(alert.context, alert.heads["ra"], alert.heads["dec"])
        fits = fit_curves(without_history(alert).curves, alert.context, self.MODEL)
        return values_of(alert.heads[0], fits)
