"""The filter: fit a locus, and write the result as its properties."""

from __future__ import annotations

import logging
import math
from typing import Any

import pyarrow as pa
from antares_devkit.models import ES_FLOAT_MAX_VALUE, BaseFilter, DevKitLocus

from broker_module import filters
from broker_module.brokers.antares.locus import read_locus
from broker_module.field_types import FIELDS
from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.pipeline import Pipeline

log = logging.getLogger(__name__)

RISING_TAG = "rainbow_rising"

_TYPES = {pa.float64(): "float", pa.int32(): "int", pa.string(): "str"}
_BLANKS = {"float": math.nan, "int": 0, "str": ""}
_COPIED = [
    *(ARROW_SCHEMA.field(name) for name in ("survey", "mjd", "software_version")),
    *(field for field in FIELDS if field.type in _TYPES),
]
# By name, without the prefix: (type, description).
_PROPERTIES = {
    "alert_id": ("str", "The newest detection, which the other rainbow properties describe"),
    **{field.name: (_TYPES[field.type], field.metadata[b"doc"].decode()) for field in _COPIED},
    "flags": ("str", "Cautions about the source or the fit, separated by commas"),
    "rising": ("int", "1 if this is a transient whose peak is due within ten days, else 0"),
}


class Rainbow(BaseFilter):
    """Fits a cooling black body to a locus's ZTF and Rubin photometry, and forecasts its peak.

    ANTARES cannot delete a property, so every run overwrites all that an earlier one set: with
    NaN, 0 or "" where this fit has no value.
    """

    MODEL = DEFAULT_MODEL
    OUTPUT_LOCUS_PROPERTIES = [  # noqa: RUF012
        {"name": f"rainbow_{name}", "type": kind, "description": description}
        for name, (kind, description) in _PROPERTIES.items()
    ]
    OUTPUT_LOCUS_TAGS = [  # noqa: RUF012
        {
            "name": RISING_TAG,
            "description": "A Rainbow fit has put this transient's peak within the next ten days. "
            "Tags stay; the property rainbow_rising says whether that still holds.",
        }
    ]

    def setup(self) -> None:
        self._pipeline = Pipeline(None, self.MODEL)

    def _run(self, locus: DevKitLocus) -> None:
        try:
            values = self._fit(locus)
        except Exception:  # it would leave the last run's properties standing
            log.exception("could not fit the locus %s", locus.id)
            values = {"status": "failed", "rising": 0}
        earlier = locus.properties
        for name, (kind, _) in _PROPERTIES.items():
            key, value = f"rainbow_{name}", values.get(name)
            if value is not None and (kind != "float" or abs(value) <= ES_FLOAT_MAX_VALUE):
                locus.set_property(key, value)
            elif key in earlier:
                locus.set_property(key, _BLANKS[kind])
        if values["rising"]:
            locus.tag(RISING_TAG)

    def _fit(self, locus: DevKitLocus) -> dict[str, Any]:
        alert = read_locus(locus)
        if alert is None:
            return {"status": "too_few_points", "rising": 0}
        packet = self._pipeline.process(alert)
        values = {
            name: column[0].as_py()
            for name, column in zip(_NAMES, packet.columns)
            if name in _PROPERTIES
        }
        values["alert_id"] = str(values["alert_id"])  # a search index would round the number
        values["flags"] = ",".join(values["flags"])
        values["rising"] = int(filters.rising(packet)[0])
        return values


_NAMES = ARROW_SCHEMA.names
