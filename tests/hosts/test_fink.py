"""The Fink adapters on real Spark, with fink-utils and fink-filters."""

import io
import json
import os
import runpy
import sys
from collections import Counter
from datetime import datetime
from functools import reduce

import fastavro
import numba
import pandas as pd
import pyarrow.parquet as pq
import pytest
from fink_filters.rubin.utils import apply_block
from fink_utils.spark import schema_converter
from fink_utils.spark.utils import apply_user_defined_filter, return_flatten_names
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.avro.functions import from_avro, to_avro

from broker_module import InputError, filters
from broker_module.alerts.decoder import Decoder
from broker_module.brokers.fink import rubin, ztf
from broker_module.packets.reading import to_batch
from broker_module.pipeline import Pipeline
from tests.hosts.reference import (
    CHECKOUT,
    differences,
    first_packets,
    messages_in,
    one_for_each_object,
    worker_packets,
)
from tests.hosts.spark import local_spark
from tests.pages import run_examples

MODULES = {"ztf": ztf, "rubin": rubin}
TDE = "ztf_alerts/fink_parquet/tde_ZTF20abfcszi_202008.parquet"
HOSTLESS = "rubin_alerts/fink_parquet/hostless_v10_0.parquet"
DEEP_FIELD = "rubin_alerts/deep_field_2026-03_v10_0.avro"
ZTF_4_02 = "ztf_alerts/as_issued/v4.02"
SUPERNOVA = "ztf_alerts/sequence_ZTF21abiuvdk"


@pytest.fixture(scope="module")
def spark(tmp_path_factory, data):
    # The first use on a machine compiles; here, that is the driver's.
    samples = messages_in(data / TDE)[:1] + messages_in(data / HOSTLESS)[:1]
    Pipeline(None).process(Decoder().decode(samples).alerts)
    session = local_spark(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


def load(spark, path):
    return spark.read.format("parquet" if path.suffix == ".parquet" else "avro").load(str(path))


def enriched(alerts, model=None):
    module = ztf if "candidate" in alerts.columns else rubin
    return alerts.withColumn("rainbow", module.rainbow(alerts, model))


def results(table):
    found = [row.rainbow.asDict(recursive=True) for row in table.select("rainbow").collect()]
    return [with_time(result) for result in found]


def with_time(result):
    text = result["observed_at"]
    return {**result, "observed_at": text and datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.%f%z")}


def assert_same(found, expected):
    assert {result["alert_id"] for result in found} == set(expected)
    for result in found:
        assert not differences(result, expected[result["alert_id"]])


# This comes first: later tests give the executors other models, and galaxies, to compile.
def test_executors_load_compiled_code_once_and_compile_nothing(spark, data):
    @sql.pandas_udf("pid long, loaded long, compiled long")
    def kernels(rows: pd.Series) -> pd.DataFrame:
        modules = [module for name, module in sys.modules.items() if "broker_module" in name]
        found = {
            value
            for module in modules
            for value in vars(module).values()
            if isinstance(value, numba.core.dispatcher.Dispatcher)
        }
        loaded = sum(sum(kernel.stats.cache_hits.values()) for kernel in found)
        compiled = sum(sum(kernel.stats.cache_misses.values()) for kernel in found)
        return pd.DataFrame([[os.getpid(), loaded, compiled]] * len(rows))

    assert len(results(enriched(load(spark, data / TDE).repartition(7)))) == 21
    # Spark hands tasks to its idle workers in turn, so this visits them all.
    workers = {row[0] for row in spark.range(0, 8, 1, 8).select(kernels("id")).collect()}
    assert 0 < sum(worker.loaded > 0 for worker in workers) <= len(workers) < 7
    assert all(worker.compiled == 0 for worker in workers)


@pytest.mark.parametrize("survey", MODULES)
def test_finks_parquet_gives_the_workers_numbers(spark, data, survey):
    statuses = Counter()
    for path in sorted(data.glob(f"{survey}_alerts/fink_parquet/*.parquet")):
        found = results(enriched(load(spark, path)))
        assert_same(found, first_packets(messages_in(path)))
        statuses.update(result["status"] for result in found)
    assert statuses["ok"] > 1
    assert len(statuses) > 1


@pytest.mark.parametrize(
    ("path", "forced"), [(ZTF_4_02, "fp_hists"), (DEEP_FIELD, "prvDiaForcedSources")]
)
def test_forced_photometry_is_used(spark, data, path, forced):
    alerts = load(spark, data / path)
    found = results(enriched(alerts))
    assert_same(found, first_packets(messages_in(data / path)))
    without = results(enriched(alerts.drop(forced)))
    assert sum(bool(differences(a, b)) for a, b in zip(found, without)) > len(found) / 2


def test_ids_above_2_to_the_53_survive_nulls_pandas_and_json(spark, data):
    alerts = load(spark, data / HOSTLESS).limit(1)
    alerts = alerts.withColumn("rank", sql.explode(sql.lit([0, 2, 4, 6])))
    base, rank = 2**62 + 1, sql.col("rank")
    source = sql.col("diaSource").withField("diaSourceId", base + rank)
    # A null in the first row is what turns the whole column into floats.
    source = source.withField("diaObjectId", sql.when(rank > 0, base + 100 + rank))
    source = source.withField("ssObjectId", sql.when(rank == 0, base + 100))
    table = enriched(alerts.withColumn("diaSource", source).drop("diaObject", "ssSource"))
    ids = table.select("rainbow.alert_id", "rainbow.object_id")
    expected = [(base + 2 * i, str(base + 100 + 2 * i)) for i in range(4)]
    assert [tuple(row) for row in ids.collect()] == expected
    assert list(ids.toPandas().itertuples(index=False, name=None)) == expected
    assert [tuple(json.loads(row).values()) for row in ids.toJSON().collect()] == expected


def test_alerts_that_cannot_be_fitted_get_a_status(spark, data):
    good = load(spark, data / TDE).orderBy(sql.desc("candidate.jd")).limit(1)
    good = good.select("objectId", "candid", "candidate", "prv_candidates").cache()
    (expected,) = results(enriched(good))
    assert expected["status"] == "ok"

    def null(name):
        return sql.lit(None).cast(good.schema[name].dataType)

    def everywhere(field, value):
        value = sql.lit(value).cast(good.schema["candidate"].dataType[field].dataType)
        history = sql.transform("prv_candidates", lambda row: row.withField(field, value))
        return {
            "candidate": sql.col("candidate").withField(field, value),
            "prv_candidates": history,
        }

    damage = [
        {"prv_candidates": null("prv_candidates")},
        {"prv_candidates": sql.slice("prv_candidates", 1, 0)},
        {"prv_candidates": sql.transform("prv_candidates", lambda row: sql.when(row.jd < 0, row))},
        {name: null(name) for name in good.columns},
        everywhere("jd", None),
        everywhere("fid", 4),
        everywhere("magpsf", float("inf")),
        everywhere("sigmapsf", 0.0),
        everywhere("isdiffpos", "f"),
    ]
    table = good
    for columns in damage:
        table = good.withColumns(columns).unionByName(table)
    *bad, last = results(enriched(table.coalesce(1)))
    assert [result["status"] for result in bad] == ["not_transient"] + ["too_few_points"] * 8
    assert all(result["t0"] is None for result in bad)
    assert not differences(last, expected)
    assert results(enriched(good.limit(0))) == []


def test_mistakes_are_refused_before_any_task_runs(spark, data):
    alerts = load(spark, data / TDE)
    with pytest.raises(InputError, match="not lsst alerts"):
        rubin.rainbow(alerts)
    with pytest.raises(InputError, match="bazzin"):
        ztf.rainbow(alerts, "bazzin")


def test_another_model_lists_its_parameters(spark, data):
    found = results(enriched(load(spark, data / TDE), "sigmoid+constant"))
    fitted = [result for result in found if result["status"] == "ok"]
    assert fitted
    assert all("sigmoid" in result["model"] and result["parameters"] for result in fitted)


@pytest.mark.parametrize("path", [TDE, "ztf_alerts/fink_avro/part-3-305711.avro", HOSTLESS])
def test_no_name_of_ours_makes_an_argument_of_finks_filters_ambiguous(spark, data, path):
    names = return_flatten_names(enriched(load(spark, data / path)), "", [])
    ours = {name.split(".")[-1] for name in names if name.startswith("rainbow")}
    theirs = Counter(name.split(".")[-1] for name in names if not name.startswith("rainbow"))
    assert "peak_mjd" in ours
    assert [name for name in ours if theirs[name] == 1] == []


def rising_ids(messages):
    packets = first_packets(messages)
    mask, _ = filters.load("rising")(to_batch(list(packets.values())))
    chosen = {alert_id for alert_id, passes in zip(packets, mask) if passes}
    assert 0 < len(chosen) < len(packets)
    return chosen


def test_the_ztf_filter_is_applied_by_name(spark, data):
    table = enriched(load(spark, data / SUPERNOVA))
    kept = apply_user_defined_filter(table, "broker_module.brokers.fink.ztf.rainbow_rising")
    found = {row.candid for row in kept.select("candid").collect()}
    assert found == rising_ids(messages_in(data / SUPERNOVA))


def test_the_rubin_filter_is_applied_by_name(spark, simulated):
    table = enriched(load(spark, simulated / "lsst.avro"))
    kept = apply_block(table, "broker_module.brokers.fink.rubin.rainbow_rising")
    found = {row[0] for row in kept.select("diaSource.diaSourceId").collect()}
    assert found == rising_ids(messages_in(simulated / "lsst.avro"))


@pytest.mark.parametrize("survey", MODULES)
def test_a_class_filter_is_applied_by_name(spark, simulated, survey):
    path = simulated / {"ztf": "ztf.avro", "rubin": "lsst.avro"}[survey]
    apply = apply_user_defined_filter if survey == "ztf" else apply_block
    kept = apply(enriched(load(spark, path)), f"broker_module.brokers.fink.{survey}.rainbow_ia")
    packets = first_packets(messages_in(path))
    likely = {alert_id for alert_id, packet in packets.items() if (packet["p_ia"] or 0) >= 0.5}
    assert {result["alert_id"] for result in results(kept)} == likely
    assert 0 < len(likely) < len(packets)


def test_hosts_are_found_on_the_executors(spark, data):
    alerts = load(spark, data / SUPERNOVA)
    column = MODULES["ztf"].rainbow(alerts, galaxies=data / "hosts" / "mangrove.parquet")
    found = results(alerts.withColumn("rainbow", column))
    assert {(row["host_name"], row["redshift_origin"]) for row in found} == {("NGC7814", "host")}


def test_a_later_udf_gets_plain_pandas_from_one_fit(spark, data, capsys):
    @sql.pandas_udf("boolean")
    def own_filter(rainbow: pd.DataFrame) -> pd.Series:
        return rainbow["status"].str.startswith("ok") & (rainbow["temperature"] > 0)

    table = enriched(load(spark, data / TDE))
    chosen = table.select(own_filter("rainbow").alias("chosen"), "rainbow.*")
    rows = chosen.collect()
    assert [row.chosen for row in rows] == [row.status == "ok" for row in rows]
    assert any(row.chosen for row in rows)
    chosen.explain()
    assert capsys.readouterr().out.count("rainbow(struct(") == 1


@pytest.mark.parametrize("path", [ZTF_4_02, DEEP_FIELD])
def test_a_structured_stream_from_kafka_matches_the_worker(spark, data, kafka, tmp_path, path):
    messages = one_for_each_object(messages_in(data / path))[:20]
    decoded = Decoder().decode(messages)
    # Spark reads bare records under one schema; Fink, too, first takes off the survey's framing.
    schema = decoded.schema(0).text
    topic = kafka.topic(partitions=2)
    kafka.send(topic, [bytes(decoded.record(i)) for i in range(len(messages))])

    options = {"subscribe": topic, "startingOffsets": "earliest", "maxOffsetsPerTrigger": 10}
    source = spark.readStream.format("kafka").option("kafka.bootstrap.servers", kafka.servers)
    alerts = source.options(**options).load().select(from_avro("value", schema).alias("alert"))
    sink = enriched(alerts.select("alert.*")).select("rainbow").writeStream
    sink = sink.option("checkpointLocation", str(tmp_path / "checkpoint"))
    query = sink.trigger(availableNow=True).start(str(tmp_path / "science"), "parquet")
    assert query.awaitTermination(400)
    found = results(spark.read.parquet(str(tmp_path / "science")))
    assert len(found) == len(messages)
    assert_same(found, worker_packets(kafka, tmp_path, messages))


def test_private_rows_reach_only_their_own_programme(spark, data):
    alert = load(spark, data / ZTF_4_02).orderBy(sql.desc(sql.size("prv_candidates"))).limit(1)
    alert = alert.select("objectId", "candid", "candidate", "prv_candidates", "fp_hists").cache()
    cut = alert.first().candidate.jd - 10

    def variant(own, earlier):
        """With the rows from before the cut given to a programme, or else removed."""

        def relabel(row):
            return row.withField("programid", sql.when(row.jd < cut, earlier).otherwise(1))

        columns = {"candidate": sql.col("candidate").withField("programid", sql.lit(own))}
        for name in ("prv_candidates", "fp_hists"):
            recent = sql.filter(name, lambda row: row.jd >= cut)
            columns[name] = sql.transform(name, relabel) if earlier else recent
        return alert.withColumns(columns)

    cases = [(1, 1), (1, None), (1, 2), (3, 2), (2, 2)]
    table = reduce(DataFrame.unionByName, (variant(*case) for case in cases))
    whole, recent, public, other, own = results(enriched(table.coalesce(1)))
    assert recent["n_points"] < whole["n_points"]
    assert not differences(public, recent)
    assert differences(other, recent) == differences(own, whole) == {"public": (False, True)}


def test_neither_an_earlier_result_nor_a_known_class_moves_the_forecast(spark, data):
    first = enriched(load(spark, data / TDE).drop("tns", "cdsxmatch"))
    told = first.withColumns({"tns": sql.lit("(TNS) SN Ia"), "cdsxmatch": sql.lit("Unknown")})
    for before, after in zip(results(first), results(enriched(told))):
        assert (before["known_class"], after["known_class"]) == (None, "SN Ia")
        assert not differences(after, before, ignore=["known_class"])


@pytest.mark.parametrize("stored", [False, True], ids=["straight", "stored"])
@pytest.mark.parametrize(("survey", "path"), [("ztf", TDE), ("lsst", HOSTLESS)])
def test_finks_subscribers_can_decode_its_topics(
    spark, data, kafka, tmp_path, survey, path, stored
):
    """The steps of Fink's distribution, which takes every column of its science database."""
    own = ["objectId", "candid", "candidate"] if survey == "ztf" else ["diaSourceId", "diaSource"]
    table = enriched(load(spark, data / path)).select(*own, "rainbow")
    cnames = [*own[:-1], f"struct({own[-1]}.*) as {own[-1]}", "rainbow"]
    if stored:  # Parquet makes every struct nullable
        table.write.parquet(str(tmp_path / "science"))
        table = spark.read.parquet(str(tmp_path / "science"))
        cnames = run_examples("fink.md", alerts=load(spark, data / TDE), cnames=cnames)["cnames"]
    table = table.selectExpr(cnames)
    topic, key = kafka.topic(), sql.lit(schema_converter.to_avro(table.schema))
    messages = table.select(key.alias("key"), to_avro(sql.struct(table.columns)).alias("value"))
    where = {"kafka.bootstrap.servers": kafka.servers, "topic": topic}
    messages.write.format("kafka").options(**where).save()

    expected = first_packets(messages_in(data / path))
    found = [with_time(alert["rainbow"]) for alert in subscribe(kafka, topic, survey, expected)]
    assert_same(found, expected)
    assert any(result["class_peaks"] and result["outlook"] for result in found)


def subscribe(kafka, topic, survey, expected):
    if sys.version_info < (3, 10):  # fink-client cannot be installed here: its one step, then
        return [
            fastavro.schemaless_reader(io.BytesIO(message.value()), json.loads(message.key()))
            for message in kafka.read(topic)
        ]
    from tests.hosts.fink_client import fink_consumer

    with fink_consumer(kafka, topic, survey) as consumer:
        return [consumer.poll(120)[1] for _ in expected]


@pytest.mark.parametrize("survey", MODULES)
def test_the_archive_example(spark, data, tmp_path, survey):
    reprocess = runpy.run_path(str(CHECKOUT / "examples/reprocess_archive.py"))["reprocess"]
    parts = sorted(data.glob(f"{survey}_alerts/fink_parquet/*.parquet"))[:3]
    reprocess(spark, str(tmp_path / "results"), *map(str, parts))
    table = pd.read_parquet(tmp_path / "results")
    assert len(table) == sum(pq.read_metadata(path).num_rows for path in parts)
    assert table["alert_id"].dtype == "int64"
    assert table["ra"].notna().all()
    assert table.loc[table["status"] == "ok", "t0"].notna().any()


def test_the_manuals_examples(spark, data):
    names = run_examples("fink.md", alerts=load(spark, data / SUPERNOVA), cnames=["rainbow"])
    assert names["rising"].count() > 0
    assert 0 < names["targets"].count() < names["alerts"].count()
