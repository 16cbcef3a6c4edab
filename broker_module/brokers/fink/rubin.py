"""The science module and the filters for Fink's Rubin broker."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from pyspark.sql import Column, DataFrame

from broker_module.brokers.fink.science import class_filter, passes, rainbow_column
from broker_module.schema.classes import TRANSIENTS

# fink-filters wants these beside each filter. A class filter needs a description of its own.
DESCRIPTION = "Selects transients whose peak, by a Rainbow fit, is due within ten days."
HBASE_SUPPORT = True


def rainbow(
    alerts: DataFrame, model: str | None = None, galaxies: str | Path | None = None
) -> Column:
    """Fit and forecast each alert, for ``alerts.withColumn("rainbow", rainbow(alerts))``.

    Parameters
    ----------
    alerts : pyspark.sql.DataFrame
        A batch or stream of Rubin's alerts. Their `prvDiaForcedSources` are used too.
    model : str, optional
        A model's name, such as ``"sigmoid+constant"``.
    galaxies : str or pathlib.Path, optional
        A catalogue of galaxies, in which to find hosts. Every executor needs it at this path.

    Returns
    -------
    pyspark.sql.Column
        A struct of the packet's fields, in its units, with times as ISO 8601 text.
    """
    return rainbow_column(alerts, "lsst", model, galaxies)


def rainbow_rising(rainbow: pd.DataFrame) -> pd.Series:
    """Transients whose peak is due within ten days. Fink wraps its Rubin filters itself."""
    return passes(rainbow, "rising")


def rainbow_odd(rainbow: pd.DataFrame) -> pd.Series:
    """Transients that look like no ordinary one."""
    return passes(rainbow, "odd")


# A filter for each class of transient: rainbow_ia, rainbow_tde and so on.
for _name in TRANSIENTS:
    globals()[f"rainbow_{_name}"] = class_filter(_name)
