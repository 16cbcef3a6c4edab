"""A batch of alerts in, a packet for each out. It knows nothing of Kafka or files."""

from __future__ import annotations

import time
from typing import Callable

import numpy as np
import pyarrow as pa

from broker_module.alerts.batch import NO_BAND, SURVEYS, Alerts
from broker_module.alerts.ztf import TAI_MINUS_UTC
from broker_module.compiled.arrow import lists, numbers, strings
from broker_module.field_types import TIME
from broker_module.history.store import Store, without_history
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.packets.schema import ARROW_SCHEMA, PHOTOMETRY
from broker_module.photometry import BANDS, KINDS, Curves
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.version import __version__

Dust = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from ra and dec to E(B-V)

_NAMES = {"survey": strings(SURVEYS), "band": strings(BANDS), "kind": strings(KINDS)}
_VERSION = strings([__version__])
_FROM_CONTEXT = ("real_bogus", "star_score", "nearest_source_arcsec", "reference_mag")
_UNIX_EPOCH_MJD = 40587.0


class Pipeline:
    """With no `store`, each alert is fitted on its own rows."""

    def __init__(
        self, store: Store | None, model: Model = DEFAULT_MODEL, dust: Dust | None = None
    ) -> None:
        self.store, self.model, self.dust = store, model, dust

    def process(self, alerts: Alerts) -> pa.RecordBatch:
        """The packets, in the alerts' order. Offering a batch again after an error is safe."""
        heads, context = alerts.heads, alerts.context
        joined = without_history(alerts) if self.store is None else self.store.join(alerts)
        if self.dust is not None:
            context = context.copy()
            context["ebv"] = self.dust(heads["ra"], heads["dec"])

        columns = fit_columns(fit_curves(joined.curves, context, self.model))
        columns.update(_from_heads(heads))
        columns.update({name: numbers(context[name]) for name in _FROM_CONTEXT})
        columns["public"] = numbers(joined.public)
        columns["matched_ids"] = lists(joined.id_offsets, strings(joined.ids))
        columns["photometry"] = _photometry(joined.curves)
        ordered = [columns[name] for name in ARROW_SCHEMA.names]
        return pa.RecordBatch.from_arrays(ordered, schema=ARROW_SCHEMA)


def _from_heads(heads: np.ndarray) -> dict[str, pa.Array]:
    seconds = (heads["mjd"] - _UNIX_EPOCH_MJD) * 86400 - TAI_MINUS_UTC
    datable = (seconds > 0) & (seconds < 2**33)  # which every reader's date type can hold
    observed = np.rint(np.where(datable, seconds, 0) * 1000).astype(np.int64)
    return {
        **{name: numbers(heads[name]) for name in ("alert_id", "ra", "dec", "mjd", "n_bad_rows")},
        "survey": _NAMES["survey"].take(numbers(heads["survey"])),
        "object_id": strings([name.decode() for name in heads["object_id"].tolist()]),
        "band": _NAMES["band"].take(numbers(heads["band"], heads["band"] != NO_BAND)),
        "software_version": _VERSION.take(numbers(np.zeros(len(heads), np.uint8))),
        "observed_at": numbers(observed, datable).view(TIME),
        "processed_at": numbers(np.full(len(heads), time.time_ns() // 10**6)).view(TIME),
    }


def _photometry(curves: Curves) -> pa.Array:
    values = {column.name: numbers(curves.points[column.name]) for column in PHOTOMETRY}
    values.update({name: _NAMES[name].take(values[name]) for name in ("band", "kind")})
    arrays = [lists(curves.offsets, items) for items in values.values()]
    return pa.StructArray.from_arrays(arrays, fields=list(PHOTOMETRY))
