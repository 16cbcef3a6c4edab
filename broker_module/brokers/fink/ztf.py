"""The science module and the filters for Fink's ZTF broker."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql.functions import pandas_udf
from pyspark.sql.types import BooleanType

from broker_module.brokers.fink.science import class_filter, passes, rainbow_column
from broker_module.schema.classes import TRANSIENTS


def rainbow(
    alerts: DataFrame, model: str | None = None, galaxies: str | Path | None = None
) -> Column:
    """Fit and forecast each alert, for ``alerts.withColumn("rainbow", rainbow(alerts))``.

    Parameters
    ----------
    alerts : pyspark.sql.DataFrame
        A batch or stream of ZTF's alerts. Their `fp_hists` are used too.
    model : str, optional
        A model's name, such as ``"sigmoid+constant"``.
    galaxies : str or pathlib.Path, optional
        A catalogue of galaxies, in which to find hosts. Every executor needs it at this path.

    Returns
    -------
    pyspark.sql.Column
        A struct of the packet's fields, in its units, with times as ISO 8601 text.
    """
    return rainbow_column(alerts, "ztf", model, galaxies)


@pandas_udf(BooleanType())
def rainbow_rising(rainbow: pd.DataFrame) -> pd.Series:
    """Transients whose peak is due within ten days."""
    return passes(rainbow, "rising")


@pandas_udf(BooleanType())
def rainbow_odd(rainbow: pd.DataFrame) -> pd.Series:
    """Transients that look like no ordinary one."""
    return passes(rainbow, "odd")


# A filter for each class of transient: rainbow_ia, rainbow_tde and so on.
for _name in TRANSIENTS:
    globals()[f"rainbow_{_name}"] = pandas_udf(class_filter(_name), BooleanType())
