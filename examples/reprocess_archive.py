"""Fit every alert of a Parquet archive on a Spark cluster, with the UDF that Fink would run.

    spark-submit examples/reprocess_archive.py ARCHIVE OUTPUT [MODEL]

ARCHIVE holds ZTF or Rubin alerts as Fink stores them. OUTPUT, which must not exist, gets a row of
results for each. The package must be installed in the executors' Python.
"""

import sys

from pyspark.sql import SparkSession

from broker_module.brokers.fink import rubin, ztf


def reprocess(spark, archive, output, model=None):
    # Without mergeSchema, one file from before ZTF's schema 4 can hide all forced photometry.
    alerts = spark.read.option("mergeSchema", True).parquet(archive)
    survey, trigger = (ztf, "candidate") if "candidate" in alerts.columns else (rubin, "diaSource")
    fitted = alerts.withColumn("rainbow", survey.rainbow(alerts, model))
    fitted.select("rainbow.*", f"{trigger}.ra", f"{trigger}.dec").write.parquet(output)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        raise SystemExit(__doc__)
    reprocess(SparkSession.builder.appName("rainbow").getOrCreate(), *sys.argv[1:])
