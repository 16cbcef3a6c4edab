"""A local Spark session on loopback, with the Avro and Kafka connectors that Fink loads."""

import os
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from tests.maven import artifact

RELEASE = {"3.4": "3.4.1", "3.5": "3.5.1"}[pyspark.__version__[:3]]  # each serves its whole series
CONNECTORS = (
    f"org.apache.spark:spark-avro_2.12:{RELEASE}",
    f"org.apache.spark:spark-sql-kafka-0-10_2.12:{RELEASE}",
    f"org.apache.spark:spark-token-provider-kafka-0-10_2.12:{RELEASE}",
    "org.apache.kafka:kafka-clients:3.3.2",
    "org.apache.commons:commons-pool2:2.11.1",
)


def local_spark(folder, java_options="-XX:TieredStopAtLevel=1", memory="512m"):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local[1]")
    for key, value in {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": memory,
        "spark.driver.extraClassPath": os.pathsep.join(str(artifact(jar)) for jar in CONNECTORS),
        "spark.driver.extraJavaOptions": f"-XX:+UseSerialGC {java_options}",
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[2]),
        "spark.local.dir": str(folder),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }.items():
        builder = builder.config(key, value)
    return builder.getOrCreate()
