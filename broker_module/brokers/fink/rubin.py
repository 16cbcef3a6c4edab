"""The science module and the filter for Fink's Rubin broker."""

from __future__ import annotations

import pandas as pd
from pyspark.sql import Column, DataFrame

from broker_module.brokers.fink.science import passes, rainbow_column

DESCRIPTION = "Selects transients whose peak, by a Rainbow fit, is due within ten days."
HBASE_SUPPORT = True


def rainbow(alerts: DataFrame, model: str | None = None) -> Column:
    """For `alerts.withColumn("rainbow", rainbow(alerts))`. Uses `prvDiaForcedSources` too."""
    return rainbow_column(alerts, "lsst", model)


def rainbow_rising(rainbow: pd.DataFrame) -> pd.Series:
    """Transients whose peak is due within ten days. Fink wraps its Rubin filters itself."""
    return passes(rainbow, "rising")
