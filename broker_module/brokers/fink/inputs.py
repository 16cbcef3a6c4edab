"""The fields of a Spark table of alerts that we read, on their way through pandas."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, DataType, MapType, StructType

from broker_module.alerts.batch import Alerts
from broker_module.alerts.columns import from_columns
from broker_module.alerts.conversion import Survey
from broker_module.errors import InputError


def select(alerts: DataFrame, survey: Survey) -> Column:
    """One flat struct of the survey's fields, by path, so that no cutout leaves the JVM.

    A history becomes an array for each field, and its length under the history's own name.
    """
    types = _leaf_types(alerts.schema, survey)
    if absent := [mark for mark in survey.marks if mark not in types]:
        raise InputError(f"these are not {survey.name} alerts: they lack {', '.join(absent)}")
    columns = {}
    for path, kind in survey.paths.items():
        if path not in types:
            continue
        column = sql.col(path)
        whole = kind in ("long", "boolean")
        if isinstance(types[path], ArrayType):
            history = path.partition(".")[0]
            columns[history] = sql.greatest(sql.size(history), sql.lit(0))
            column = sql.coalesce(column, sql.array().cast(types[path]))
            columns[path] = sql.transform(column, _exact) if whole else column
        else:
            columns[path] = _exact(column) if whole else column
    return sql.struct(*(column.alias(name) for name, column in columns.items()))


def to_alerts(selected: pd.DataFrame, survey: Survey) -> Alerts:
    """The alerts in some rows of `select`."""
    columns = {name: values.to_numpy() for name, values in selected.items()}
    counts = {name: columns.pop(name) for name in survey.tables if name in columns}
    for path, values in columns.items():
        if path.partition(".")[0] in counts:
            columns[path] = np.concatenate(values)
    return from_columns(survey, columns, counts)


def _exact(column: Column) -> Column:
    """Without nulls, beside one of which pandas would round every id to a float."""
    return sql.coalesce(column.cast("long"), sql.lit(0).cast("long"))


def _leaf_types(schema: StructType, survey: Survey) -> dict[str, DataType]:
    types = {}
    for field in schema:
        outer = types[field.name] = field.dataType
        if isinstance(outer, StructType):
            types |= {f"{field.name}.{child.name}": child.dataType for child in outer}
        elif isinstance(outer, MapType):  # Spark reads `a.b` as the value under the key b
            keyed = (path for path in survey.head if path.startswith(f"{field.name}."))
            types |= dict.fromkeys(keyed, outer.valueType)
        elif isinstance(outer, ArrayType) and isinstance(outer.elementType, StructType):
            for child in outer.elementType:
                types[f"{field.name}.{child.name}"] = ArrayType(child.dataType)
    return types
