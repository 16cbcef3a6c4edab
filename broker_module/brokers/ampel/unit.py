"""The unit: fit a state, and give its packet as the result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ampel.abstract.AbsStateT2Unit import AbsStateT2Unit
from ampel.content.DataPoint import DataPoint
from ampel.content.T1Document import T1Document
from ampel.enum.DocumentCode import DocumentCode
from ampel.struct.UnitResult import UnitResult

from broker_module import filters
from broker_module.brokers.ampel.state import read_state
from broker_module.forecast.weights import forecast_of
from broker_module.galaxies import chosen_galaxies
from broker_module.model.rainbow import Model
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.pipeline import Pipeline

# AMPEL has its own names and clock, and holds the photometry already.
LEFT_OUT = ("object_id", "matched_ids", "observed_at", "processed_at", "photometry")
FILTERS = ("rising", "fast", "odd")

_KEPT = [name for name in ARROW_SCHEMA.names if name not in LEFT_OUT]


class T2Rainbow(AbsStateT2Unit):
    """Fits a cooling black body to ZTF's and Rubin's photometry, and forecasts class and peak.

    The result has a packet's fields, and says which of the built-in FILTERS it passes.
    """

    model: str = "default"  # or a name such as "sigmoid+constant"
    galaxies: str | None = None  # a catalogue's file, in which to find hosts

    def post_init(self) -> None:
        model = Model.named(self.model)
        forecast_of(model)  # a bad forecast file fails here, not at every state
        self._pipeline = Pipeline(None, model, galaxies=chosen_galaxies(self.galaxies))

    def process(
        self, compound: T1Document, datapoints: Iterable[DataPoint]
    ) -> dict[str, Any] | UnitResult:
        alert = read_state(str(compound["stock"]), datapoints)
        if alert is None:
            self.logger.info("Nothing to fit: this state has no detection from an alert")
            return UnitResult(code=DocumentCode.T2_MISSING_INFO)
        packets = self._pipeline.process(alert)
        (result,) = packets.select(_KEPT).to_pylist()
        return result | {name: bool(filters.BUILT_IN[name](packets)[0]) for name in FILTERS}
