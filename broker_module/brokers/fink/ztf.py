"""The science module and the filter for Fink's ZTF broker."""

from __future__ import annotations

import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql.functions import pandas_udf
from pyspark.sql.types import BooleanType

from broker_module.brokers.fink.science import passes, rainbow_column


def rainbow(alerts: DataFrame, model: str | None = None) -> Column:
    """For `alerts.withColumn("rainbow", rainbow(alerts))`. Uses `fp_hists` where there are any."""
    return rainbow_column(alerts, "ztf", model)


@pandas_udf(BooleanType())
def rainbow_rising(rainbow: pd.DataFrame) -> pd.Series:
    """Transients whose peak is due within ten days."""
    return passes(rainbow, "rising")
