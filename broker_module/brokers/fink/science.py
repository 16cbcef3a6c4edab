"""The pandas UDF behind both surveys' science modules, and the test behind their filters."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql.functions import coalesce, lit, pandas_udf, struct
from pyspark.sql.pandas.types import from_arrow_schema

from broker_module import filters
from broker_module.alerts.fink import FINK
from broker_module.brokers.fink import inputs
from broker_module.brokers.fink.arrow_frame import arrow_frame
from broker_module.galaxies import chosen_galaxies
from broker_module.model.rainbow import DEFAULT_MODEL, Model
from broker_module.packets.schema import ARROW_SCHEMA
from broker_module.pipeline import Pipeline
from broker_module.schema.arrow_types import TIME

# Fink finds a filter's arguments by leaf name, so a second `ra`, `dec` or `band` would break the
# filters that it has. The alert holds these, and the photometry, already.
LEFT_OUT = ("ra", "dec", "band", "photometry")

# Times are text: for a timestamp, Fink would send its subscribers a schema that is not Avro.
SCHEMA = pa.schema(
    pa.field(field.name, pa.string() if field.type == TIME else field.type)
    for field in ARROW_SCHEMA
    if field.name not in LEFT_OUT
)
_READ_BY_FILTERS = pa.schema(
    field for field in SCHEMA if field.name == "flags" or field.type in (pa.float64(), pa.string())
)
_SLICE = 1000  # alerts at a time: Spark's 10,000 with Rubin's histories would take gigabytes


def rainbow_column(
    alerts: DataFrame, survey: str, model: str | None, galaxies: str | Path | None
) -> Column:
    """The struct of results for each row of a batch or streaming table of one survey's alerts."""
    _pipeline(model, galaxies)  # a misspelt model or a bad catalogue fails here, not in every task

    # Spark pickles this function for each task. It holds only names: the compiled code stays in
    # the worker's modules, and in the cache on disk for the next worker.
    def rainbow(selected: pd.DataFrame) -> pd.DataFrame:
        return fit_frame(selected, survey, model, galaxies)

    fields = from_arrow_schema(SCHEMA)
    results = pandas_udf(rainbow, fields)(inputs.select(alerts, FINK[survey]))
    # The blank is never used. It tells Spark that the struct cannot be null, as Fink's schema for
    # subscribers will claim. And without a step here Spark would chain a later UDF straight on,
    # handing it our Arrow columns where it expects pandas's own.
    blank = struct(*(lit(None).cast(field.dataType).alias(field.name) for field in fields))
    return coalesce(results, blank)


def fit_frame(
    selected: pd.DataFrame, survey: str, model: str | None, galaxies: str | Path | None = None
) -> pd.DataFrame:
    """The results for the rows of `inputs.select`."""
    pipeline = _pipeline(model, galaxies)
    batches = [
        pipeline.process(inputs.to_alerts(selected.iloc[start : start + _SLICE], FINK[survey]))
        for start in range(0, len(selected), _SLICE)
    ]
    packets = pa.Table.from_batches(batches, ARROW_SCHEMA)
    columns = [packets[name] for name in SCHEMA.names]
    columns = [_as_text(column) if column.type == TIME else column for column in columns]
    return arrow_frame(pa.Table.from_arrays(columns, SCHEMA.names))


def _as_text(times: pa.ChunkedArray) -> pa.Array:
    """Such as 2026-03-01T04:05:06.789Z."""
    values = times.to_numpy()
    texts = np.datetime_as_string(values, unit="ms", timezone="UTC")
    return pa.array(texts, pa.string(), np.isnat(values))


def passes(rainbow: pd.DataFrame, name: str) -> pd.Series:
    """Which rows of the `rainbow` struct pass a built-in filter, such as "class:tde:0.8"."""
    # What an earlier release stored lacks the fields that were added since.
    absent = {name: None for name in _READ_BY_FILTERS.names if name not in rainbow}
    whole = rainbow.assign(**absent) if absent else rainbow
    packets = pa.RecordBatch.from_pandas(whole, _READ_BY_FILTERS, preserve_index=False)
    mask, _ = filters.load(name)(packets)
    return pd.Series(mask, rainbow.index)


def class_filter(name: str) -> Callable[[pd.DataFrame], pd.Series]:
    """The Fink filter for sources of a class, such as "tde", at the class's own threshold."""

    def rainbow_class(rainbow: pd.DataFrame) -> pd.Series:
        return passes(rainbow, name if name in filters.BUILT_IN else f"class:{name}")

    return rainbow_class


@cache
def _pipeline(model: str | None, galaxies: str | Path | None) -> Pipeline:
    chosen = Model.named(model) if model else DEFAULT_MODEL
    return Pipeline(None, chosen, galaxies=chosen_galaxies(galaxies))
