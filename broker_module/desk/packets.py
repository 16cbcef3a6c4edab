"""One packet fitted again: for `fit`, and as a result that can be drawn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from broker_module.compiled.arrow import as_numpy
from broker_module.desk.result import Result
from broker_module.errors import InputError
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.packets.conforming import all_optional
from broker_module.packets.inputs import INPUTS, fit_inputs, model_named_in_packet
from broker_module.packets.schema import PHOTOMETRY
from broker_module.results.stages import fit_curves
from broker_module.schema.classes import PROBABILITIES
from broker_module.schema.fields import PacketFields
from broker_module.tables.context import context_of
from broker_module.tables.formats.nested import PACKET_NAMES

if TYPE_CHECKING:
    from broker_module.galaxies.hosts import Galaxies

_PUBLISHED = (
    *("flags", "peak_mjd", "peak_mjd_lo", "peak_mjd_hi", "peak_mag", "peak_mag_lo", "peak_mag_hi"),
    *("p_rising", *PROBABILITIES, "class_peaks", "outlook"),
)


def as_packet(source: Any) -> Mapping[str, Any] | None:
    """The fields of a `Packet`, a dict, a row or a table of one row; None if it is no packet."""
    if isinstance(source, PacketFields):
        return {**vars(source), "photometry": vars(source.photometry)}
    if isinstance(source, (pa.Table, pa.RecordBatch)):
        names = source.schema.names
    elif hasattr(source, "_asdict"):  # a row of pandas' `itertuples`
        return as_packet(source._asdict())
    elif hasattr(source, "columns"):  # a data frame
        names = source.columns
    elif hasattr(source, "keys"):  # a dict, or a row of a data frame
        return dict(source) if PACKET_NAMES.issubset(source.keys()) else None
    else:
        return None
    if not PACKET_NAMES.issubset(names):
        return None
    if len(source) != 1:
        raise InputError(f"these are {len(source):,} packets: give one, or use `enrich` for a file")
    if isinstance(source, (pa.Table, pa.RecordBatch)):
        return source.to_pylist()[0]
    return {name: next(iter(source[name])) for name in names}


def fit_packet(
    packet: Mapping[str, Any],
    model: Model | None,
    facts: Mapping[str, np.ndarray],
    galaxies: Galaxies | None = None,
) -> Result:
    """By its own model unless one is given. The user's `facts` replace the packet's."""
    if model is None:
        model = model_named_in_packet(packet.get("model") or DEFAULT_MODEL.name)
    if "ra" in facts:
        raise InputError("a packet has its own position: leave out ra and dec")
    batch = _batch_of(packet)
    curves, context = fit_inputs(batch, model.band_names)
    replaced = list(facts)
    if "redshift" in facts:
        replaced += ["redshift_err", "redshift_origin"]
    given = context_of(facts, 1)
    for name in replaced:
        context[name] = given[name]
    if galaxies:
        galaxies.add_hosts(context, as_numpy(batch.column("ra")), as_numpy(batch.column("dec")))
    return Result(fit_curves(curves, context, model), curves.points)


def _batch_of(packet: Mapping[str, Any]) -> pa.RecordBatch:
    """The packet's inputs. Those that it lacks are null, and so is pandas' NaN."""
    photometry = packet["photometry"]
    if not isinstance(photometry, Mapping) or photometry.get("mjd") is None:
        raise InputError("the packet has no photometry")
    values = {**packet, "photometry": {part.name: photometry.get(part.name) for part in PHOTOMETRY}}
    columns = []
    for field in INPUTS:
        try:
            columns.append(pa.array([values.get(field.name)], field.type, from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise InputError(f"cannot read the packet's {field.name}: {error}") from None
    return pa.RecordBatch.from_arrays(columns, schema=all_optional(INPUTS))


def result_of(packet: dict[str, Any], model: Model) -> Result:
    """The packet fitted again, since it has no covariance to draw.

    Its status, flags and forecast are those that it published, which another release or another
    forecast may have made.
    """
    result = fit_packet(packet, model, {})
    if model.name == packet["model"] and (result.status == "ok" or packet["status"] != "ok"):
        return _AsPublished(result, packet)
    return result


class _AsPublished(Result):
    def __init__(self, result: Result, packet: dict[str, Any]) -> None:
        super().__init__(result.fits, result.points)
        self.status = packet["status"]
        self.__dict__.update({name: packet.get(name) for name in _PUBLISHED})
