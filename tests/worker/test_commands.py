"""`replay`, `run`, `tail` and `demo` as a user runs them."""

import json
import re
import signal
import socket
import subprocess

import pyarrow.parquet as pq
import pytest

from broker_module.alerts.decoder import Decoder
from broker_module.cli import packet_table
from broker_module.kafka import cluster, replay
from broker_module.packets.reading import PacketReader
from broker_module.pipeline import Pipeline
from broker_module.schema.classes import CLASS_TABLE, PROBABILITIES
from tests.kafka import PASSWORD, USERNAME, wait_for
from tests.worker.harness import COMMAND, Deployment, alerts, command, ids_of_alerts, invoke

LABELS = [entry.short_label for entry in CLASS_TABLE]


def succeed(*arguments, **options):
    done = command(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(autouse=True)
def _keep_pytests_logging(monkeypatch):
    monkeypatch.setattr("broker_module.worker.logs.configure", lambda _: None)


def test_every_real_alert_gives_the_same_packet_through_kafka_as_through_enrich(
    data, kafka, tmp_path
):
    folders, servers = [data / "ztf_alerts", data / "rubin_alerts"], ["--servers", kafka.servers]
    source, output = kafka.topic(), kafka.topic()
    direct = invoke("enrich", *folders, "-o", tmp_path / "direct.parquet")
    assert invoke("replay", *folders, *servers, "--topic", source).exit_code == 0
    flags = ["--topic", source, "--output-topic", output, "--group", source, "--to-end"]
    worker = succeed("run", *servers, *flags, "--set", "batch_size=37", cwd=tmp_path)
    assert (direct.exit_code, "; 0 rejected" in direct.output) == (0, True)
    assert "; 0 rejected" in worker.stderr
    tail = invoke(
        "tail", *servers, "--topic", output, "--to-end", "-o", tmp_path / "tailed.parquet"
    )
    assert tail.exit_code == 0

    def packets(name):
        return pq.read_table(tmp_path / name).drop(["processed_at"]).to_pylist()

    expected, reader = packets("direct.parquet"), PacketReader()
    sent = [reader.read(each.key(), each.value()) for each in kafka.read(output)]
    assert len(expected) == len(sent) == kafka.count(source) > 700
    # Some alerts are in two files, and a subscriber drops the repeat.
    firsts = {}
    for packet, message in zip(expected, sent):
        assert {name: message[name] for name in packet} == packet
        firsts.setdefault((packet["survey"], packet["alert_id"]), packet)
    assert packets("tailed.parquet") == list(firsts.values())


@pytest.mark.slow
def test_secured_sources_on_two_clusters_with_filters_metrics_and_tail(
    kafka, second_kafka, tmp_path
):
    with Deployment(tmp_path, kafka, second_kafka, partitions=3, forked=True) as deployment:
        (tmp_path / "password").write_text(PASSWORD + "\n")
        (tmp_path / "mine.py").write_text("def broken(packet):\n    return 1 / 0\n")
        login = {"username": USERNAME, "password_file": "password"}
        tls = {**login, "servers": second_kafka.tls_servers, "ca_file": second_kafka.certificate}
        deployment.reading.update(login, servers=kafka.scram_servers)
        deployment.writing.update(tls, framing="fink")
        other, rising = second_kafka.topic(), second_kafka.topic()
        deployment.settings["sources"]["other"] = {**tls, "topics": [other], "group": other}
        deployment.settings["filters"] = {rising: "rising", "never": "mine.py:broken"}
        deployment.settings["monitoring"] = {"log_level": "debug"}
        config = ["-c", deployment.settings_file()]
        worker = deployment.start()

        (tmp_path / "night").mkdir()
        for number, message in enumerate(alerts(300)[:200]):
            (tmp_path / "night" / f"{number}.avro").write_bytes(message)
        assert "choose a source" in invoke("replay", tmp_path / "night", *config).output
        sent = invoke("replay", tmp_path / "night", *config, "--source", "other")
        assert f"Sent 200 alerts to {other}." in sent.output
        deployment.send([*alerts(300)[200:], b"junk"])
        deployment.await_commit(101)
        wait_for(lambda: worker.metric("rainbow_packets_total") == 300, "the packets")
        wait_for(lambda: worker.metric("rainbow_rejections_total") == 1, "the rejection")

        assert worker.metric("rainbow_packets_total", source="other") == 200
        assert worker.metric("rainbow_latency_seconds_count") == 301
        assert worker.metric("rainbow_filter_errors_total", topic="never") == 300
        assert worker.metric("rainbow_routed_total", topic=rising) == second_kafka.count(rising) > 0
        assert worker.get("/ready") == (200, "ok\n")
        homes = {
            (PacketReader().read(each.key(), each.value())["object_id"], each.partition())
            for each in second_kafka.read(deployment.packets)
        }
        assert len(dict(homes)) == len(homes)  # each object keeps to one partition
        assert len(set(dict(homes).values())) > 1
        with second_kafka.frozen():
            deployment.send(alerts(300)[:5])
            wait_for(lambda: worker.metric("rainbow_lag_messages", source="survey") == 5, "lag")
        deployment.await_commit(106)
        metrics = worker.get("/metrics")[1]
        worker.stop()
        assert PASSWORD not in worker.text() + metrics
        named = [each for each in worker.records() if each["message"] == "enriched"]
        assert {each["alert_id"] for each in named} == ids_of_alerts(alerts(300)).keys()
        assert all({"topic", "partition", "offset"} <= each.keys() for each in named)

        lines = invoke("tail", *config, "--json", "--to-end").stdout.splitlines()
        ids = {json.loads(line)["alert_id"] for line in lines if line.startswith("{")}
        assert ids == ids_of_alerts(alerts(300)).keys()
        pages = [invoke("tail", *config, "-n", 4, "--group", "pager").stdout for _ in range(2)]
        assert all(page.startswith("object ") for page in pages)
        rows = [row for page in pages for row in page.splitlines() if row[:4] in ("ztf:", "lsst")]
        assert len(set(rows)) == 8
        assert second_kafka.committed("pager", deployment.packets) == 8


def test_tails_table_shows_the_likeliest_class():
    packets = Pipeline(None).process(Decoder().decode(alerts(100)[:1]).alerts)
    (row,) = packet_table.rows_of(packets)
    row.update(dict.fromkeys(PROBABILITIES, 0.05), p_ibc=0.7)
    assert packet_table.line(row)[packet_table.HEADING.index("class") :].startswith("Ibc 70%")
    row.update({name: None for name in row if name.startswith("p_")})
    assert "%" not in packet_table.line(row)


def test_ctrl_c_finishes_the_file_that_tail_is_writing(kafka, tmp_path):
    arguments = ["--servers", kafka.servers, "--topic", kafka.topic(), "-o", "out.parquet"]
    with subprocess.Popen([COMMAND, "tail", *arguments], cwd=tmp_path) as tail:
        wait_for(lambda: list(tmp_path.iterdir()), "the unfinished file")
        tail.send_signal(signal.SIGINT)
    assert tail.returncode == 0
    assert pq.read_table(tmp_path / "out.parquet").num_rows == 0


@pytest.fixture
def nobody(monkeypatch):
    """An address of ours that refuses connections."""
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2.0)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def refusal(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    return line


def test_an_unreachable_broker_gives_one_line_and_leaves_no_history(nobody, kafka, tmp_path):
    run = ["run", "--topic", "alerts", "--history", tmp_path / "history.sqlite"]
    expected = f"Error: cannot reach Kafka at {nobody}"
    assert refusal(*run, "--servers", nobody).startswith(expected)
    assert refusal("replay", tmp_path, "--servers", nobody, "--topic", "a").startswith(expected)
    assert refusal(*run, "--servers", kafka.servers, "--output-servers", nobody).startswith(
        expected
    )
    assert list(tmp_path.iterdir()) == []
    assert "absent" in refusal("replay", tmp_path / "absent", "--servers", nobody, "--topic", "a")


def test_what_would_go_wrong_later_is_refused_at_start_up(deployment, monkeypatch):
    def run(*flags):
        return refusal("run", "-c", deployment.settings_file(), *flags)

    assert "which the worker writes" in run("--pattern", ".*")
    assert "has no topic absent" in run("--topic", "absent", "--to-end")
    assert "unknown filter 'risng'" in run("--filter", "risng", "topic")
    assert "nonsense" in run("--model", "nonsense")
    assert "fetch.maximum" in run("--set", "sources.survey.kafka.fetch.maximum=1")

    kafka = deployment.source
    deployment.reading.update(servers=kafka.scram_servers, username=USERNAME, password="wrong-one")
    assert "refused the login" in (line := run())
    assert "wrong-one" not in line
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 3.0)
    deployment.reading.update(servers=kafka.tls_servers, password=PASSWORD, tls=True)
    assert "certificate" in run()


@pytest.mark.parametrize(
    ("pace", "times"),
    [({}, [0, 0, 0]), ({"rate": 4}, [0, 0.25, 0.5]), ({"speed": 86400, "rate": 1}, [0, 1, 3])],
)
def test_replay_keeps_its_pace(monkeypatch, pace, times):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(replay, "time", clock := Clock())
    messages = [(60000.0, b"a"), (60000.5, b"b"), (60003.0, b"c")]
    assert [clock.now for _ in replay.paced(messages, **pace)] == times


def test_the_demo_answers_every_alert_and_leaves_nothing_behind(tmp_path):
    done = succeed("demo", "--alerts", 400, "--seconds", 1, cwd=tmp_path, env={"TMPDIR": tmp_path})
    assert "SIMULATED" in done.stdout
    assert "peak forecast 611" in done.stdout
    assert "400 packets" in done.stdout
    lines = done.stdout.splitlines()
    (heading,) = (line for line in lines if "true peak" in line)
    assert heading.split()[2:5] == ["true", "peak", "forecast"]
    rows = [line.split() for line in lines[lines.index(heading) :] if "%" in line][1:]
    assert rows
    assert all(row[-2] in LABELS and re.fullmatch(r"[\d.]+|none", row[3]) for row in rows)
    assert list(tmp_path.iterdir()) == []
