"""A batch of alerts or of packets in, a packet for each out. It knows nothing of Kafka or files."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

import numpy as np
import pyarrow as pa

from broker_module.alerts.batch import NO_BAND, Alerts
from broker_module.compiled.arrow import as_numpy, lists, numbers, strings
from broker_module.desk.dust import chosen_dust
from broker_module.forecast.weights import forecast_of
from broker_module.history.store import Joined, Store, open_store, without_history
from broker_module.model.dust import Dust, coarse_ebv, locate
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.packets.inputs import fit_inputs, input_columns, model_named_in_packet
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.photometry import BANDS
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.schema.arrow_types import TIME
from broker_module.schema.epochs import MJD_OF_UNIX_EPOCH, SECONDS_A_DAY, TAI_MINUS_UTC
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.version import __version__

if TYPE_CHECKING:
    from broker_module.galaxies.hosts import Galaxies

_NAMES = {"survey": strings(ALERT_SURVEYS), "band": strings(BANDS)}
_VERSION = strings([__version__])


class Pipeline:
    """With no `store`, each alert is fitted on its own rows; with no `dust`, as observed.

    `galaxies` are those of `chosen_galaxies`, among which to find each source's host.
    """

    def __init__(
        self,
        store: Store | None,
        model: Model = DEFAULT_MODEL,
        dust: Dust | None = coarse_ebv,
        galaxies: Galaxies | None = None,
    ) -> None:
        self.store = store
        self.model = model
        self.dust = dust
        self.galaxies = galaxies

    def process(self, alerts: Alerts) -> pa.RecordBatch:
        """The packets, in the alerts' order. Offering a batch again after an error is safe."""
        joined = without_history(alerts) if self.store is None else self.store.join(alerts)
        return self._packets(alerts.heads, alerts.context, joined)

    def stream(self, alerts: Alerts) -> Iterator[pa.RecordBatch]:
        """The same packets a few at a time, so that long histories never fill the memory."""
        return (fit() for fit in self.fits(alerts))

    def fits(self, alerts: Alerts) -> Iterator[Callable[[], pa.RecordBatch]]:
        """As `stream`, but each piece is only joined. Calling it, on any thread, fits it."""
        if self.store is None:
            yield partial(self.process, alerts)
            return
        for piece, joined in self.store.pieces(alerts):
            yield partial(self._packets, alerts.heads[piece], alerts.context[piece], joined)

    def _packets(self, heads: np.ndarray, context: np.ndarray, joined: Joined) -> pa.RecordBatch:
        context = context.copy()
        locate(context, heads["ra"], heads["dec"], self.dust)
        if self.galaxies:
            self.galaxies.add_hosts(context, heads["ra"], heads["dec"])

        columns = fit_columns(fit_curves(joined.curves, context, self.model))
        columns.update(_from_heads(heads))
        columns.update(input_columns(joined.curves, context))
        columns["public"] = numbers(joined.public)
        columns["matched_ids"] = lists(joined.id_offsets, strings(joined.ids))
        return _stamped(columns, heads["mjd"])

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, *_: object) -> None:
        if self.store is not None:
            self.store.close()


def open_pipeline(
    history: str | Path | None,
    model: str | None,
    dust_map: str | Path | None,
    galaxies: Galaxies | None = None,
    **store: Any,
) -> Pipeline:
    """The pipeline that a user's settings describe. `store` holds options for `open_store`.

    A bad model, forecast file or dust map is refused here, before the history is touched.
    """
    chosen = Model.named(model or "default")
    forecast_of(chosen)
    dust = chosen_dust(dust_map)
    return Pipeline(open_store(history, **store), chosen, dust, galaxies)


class Refitter:
    """Packets made again from their own fields. The options are those of `open_pipeline`.

    Each that is given replaces what the packets were made with; the others stay as they were.
    """

    def __init__(
        self,
        model: str | None = None,
        dust_map: str | Path | None = None,
        galaxies: Galaxies | None = None,
    ) -> None:
        self._model = Model.named(model) if model else None
        forecast_of(self._model or DEFAULT_MODEL)
        self._replaces_dust = bool(dust_map)
        self._dust = chosen_dust(dust_map)
        self._galaxies = galaxies

    def fits(self, packets: pa.RecordBatch) -> Iterator[Callable[[], pa.RecordBatch]]:
        """As `Pipeline.fits`, with a piece for each run of packets of one model."""
        start = 0
        for name, run in groupby(packets.column("model").to_pylist()):
            count = len(list(run))
            model = self._model or model_named_in_packet(name)
            yield partial(self._packets, packets.slice(start, count), model)
            start += count

    def _packets(self, packets: pa.RecordBatch, model: Model) -> pa.RecordBatch:
        curves, context = fit_inputs(packets, model.band_names)
        ra = as_numpy(packets.column("ra"))
        dec = as_numpy(packets.column("dec"))
        if self._replaces_dust:
            context["ebv"] = np.nan
            locate(context, ra, dec, self._dust)
        if self._galaxies:
            self._galaxies.add_hosts(context, ra, dec)

        columns = dict(zip(packets.schema.names, packets.columns))
        columns.update(fit_columns(fit_curves(curves, context, model)))
        return _stamped(columns, as_numpy(packets.column("mjd")))


def _from_heads(heads: np.ndarray) -> dict[str, pa.Array]:
    return {
        **{name: numbers(heads[name]) for name in ("alert_id", "ra", "dec", "mjd", "n_bad_rows")},
        "survey": _NAMES["survey"].take(numbers(heads["survey"])),
        "object_id": strings([name.decode() for name in heads["object_id"].tolist()]),
        "band": _NAMES["band"].take(numbers(heads["band"], heads["band"] != NO_BAND)),
    }


def _stamped(columns: dict[str, pa.Array], mjd: np.ndarray) -> pa.RecordBatch:
    """The packets of these columns, with their times and our version."""
    seconds = (mjd - MJD_OF_UNIX_EPOCH) * SECONDS_A_DAY - TAI_MINUS_UTC
    datable = (seconds > 0) & (seconds < 2**33)  # which every reader's date type can hold
    observed = np.rint(np.where(datable, seconds, 0) * 1000).astype(np.int64)
    columns = columns | {
        "software_version": _VERSION.take(numbers(np.zeros(len(mjd), np.uint8))),
        "observed_at": numbers(observed, datable).view(TIME),
        "processed_at": numbers(np.full(len(mjd), time.time_ns() // 10**6)).view(TIME),
    }
    ordered = [columns[name] for name in ARROW_SCHEMA.names]
    return pa.RecordBatch.from_arrays(ordered, schema=ARROW_SCHEMA)
