"""Fit every alert of a Parquet archive on a Spark cluster, with the UDF that Fink would run.

    spark-submit examples/reprocess_archive.py OUTPUT PART...

Each PART is a file or folder of ZTF or Rubin alerts as Fink stores them; name separately those
whose schemas conflict. OUTPUT, which must not exist, gets a row of results for each alert. The
package must be installed in the executors' Python.
"""

import sys
from functools import reduce

from pyspark.sql import DataFrame, SparkSession

from broker_module.brokers.fink import rubin, ztf


def results(spark, part):
    # Without mergeSchema, one file from before ZTF's schema 4 can hide all forced photometry.
    alerts = spark.read.option("mergeSchema", True).parquet(part)
    survey, trigger = (ztf, "candidate") if "candidate" in alerts.columns else (rubin, "diaSource")
    fitted = alerts.withColumn("rainbow", survey.rainbow(alerts))
    return fitted.select("rainbow.*", f"{trigger}.ra", f"{trigger}.dec")


def reprocess(spark, output, *parts):
    reduce(DataFrame.unionByName, (results(spark, part) for part in parts)).write.parquet(output)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    reprocess(SparkSession.builder.appName("rainbow").getOrCreate(), *sys.argv[1:])
