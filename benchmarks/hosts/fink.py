"""The Fink UDF, the same UDF around light-curve, and one that does nothing, on one Spark core."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from benchmarks.hosts import comparison
from broker_module.alerts.fink import FINK
from broker_module.brokers.fink import inputs, science
from broker_module.brokers.fink.arrow_frame import arrow_frame
from tests.hosts.spark import local_spark

COPIES = {"ztf": 200, "lsst": 100}  # so that a job's fixed cost is spread as in a night's batch


def job(table, udf):
    """Seconds an alert, after runs that warm the JVM and the Python worker."""
    for _ in range(4):
        start = time.perf_counter()
        table.select(udf).write.format("noop").mode("append").save()
    return (time.perf_counter() - start) / table.count()


def measure(spark, path, survey, copies):
    alerts = spark.read.format("avro").load(str(path))
    alerts = alerts.drop("cutoutScience", "cutoutTemplate", "cutoutDifference")
    many = alerts.withColumn("copy", sql.explode(sql.sequence(sql.lit(1), sql.lit(copies))))
    many.coalesce(1).write.parquet(str(path.with_suffix(".parquet")))
    many = spark.read.parquet(str(path.with_suffix(".parquet")))
    selected, result = inputs.select(many, FINK[survey]), from_arrow_schema(science.SCHEMA)

    def nothing(frame: pd.DataFrame) -> pd.DataFrame:
        blanks = {field.name: pa.nulls(len(frame), field.type) for field in science.SCHEMA}
        return arrow_frame(pa.table(blanks))

    def ours_timed(frame: pd.DataFrame) -> pd.Series:
        start = time.perf_counter()
        science.fit_frame(frame, survey, None)
        return pd.Series(np.full(len(frame), (time.perf_counter() - start) / len(frame)))

    def peer(frame: pd.DataFrame) -> pd.DataFrame:
        values, seconds = comparison.peer_fits(inputs.to_alerts(frame, FINK[survey]))
        return pd.DataFrame({"values": list(values), "seconds": seconds})

    host = job(many, sql.pandas_udf(nothing, result)(selected))
    ours_all = job(many, science.rainbow_column(many, survey, None, None))
    ours_own = np.mean(many.select(sql.pandas_udf(ours_timed, "double")(selected)).collect())
    fits = sql.pandas_udf(peer, "values array<double>, seconds double")(selected)
    peer_own = np.median([fit.seconds for (fit,) in alerts.select(fits).collect()])
    return alerts.count(), host, ours_own, ours_all, peer_own


if __name__ == "__main__":
    path = Path(sys.argv[1])
    with local_spark(path.parent, java_options="", memory="6g") as spark:
        spark.sparkContext.setLogLevel("ERROR")
        row = measure(spark, path, path.stem, 2 if "--quick" in sys.argv else COPIES[path.stem])
    comparison.print_row(f"Fink, {path.stem}", *row)
