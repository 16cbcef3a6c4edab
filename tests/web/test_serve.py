"""Several `serve`s at once, and a store that cannot be used."""

import resource
import subprocess
import sys

import pytest
from click.testing import CliRunner

from broker_module.cli import main
from broker_module.packets.framing import Framer
from tests.kafka import wait_for
from tests.targets.packets import made, packet, written
from tests.web.servers import COMMAND, listed, own_cache, running

PACKETS = (
    packet("ztf:bright", 1, 3, mag=17.0),
    packet("ztf:faint", 1, 4, mag=21.0),
    packet("ztf:secret", 1, 5, mag=17.0, public=False),
    packet("ztf:bright", -365, mag=25.0),
)


def refusal(*arguments, **environment):
    done = CliRunner().invoke(
        main, ["serve", "--port=0", *map(str, arguments)], env=environment, catch_exceptions=False
    )
    assert done.exit_code == 1
    [line] = done.output.splitlines()
    return line


def send(kafka, topic, packets):
    keys, values = Framer().frame(made(*packets))
    kafka.send(topic, values, keys)


@pytest.mark.slow
def test_two_serves_of_one_topic_share_nothing(kafka, tmp_path):
    topic = kafka.topic(partitions=2)
    send(kafka, topic, PACKETS)
    (tmp_path / "mine.py").write_text(
        "def bright(packet): return packet['mag'] < 18\n"
        "def faint(packet): return packet['mag'] > 18"
    )
    bright, faint = (f"{tmp_path}/mine.py:{name}" for name in ("bright", "faint"))
    origin = "--servers", kafka.servers, "--topic", topic
    cache = own_cache(tmp_path)
    with running("serve", *origin, "--filter", bright, **cache) as first:
        [store] = tmp_path.rglob("*.sqlite")
        (tmp_path / "link").symlink_to(store)
        for path in (store, tmp_path / "link"):
            for option in ("--private", f"--filter={faint}"):
                assert "another `serve` is using" in refusal(*origin, "--store", path, option)
        with running("serve", *origin, "--filter", faint, **cache) as second:
            send(kafka, topic, [packet("ztf:later", 0, 6, mag=20.0, alert_id=9)])
            everything = ["bright", "faint", "later"]
            wait_for(lambda: listed(first) == listed(second) == everything, "both pages")
            assert listed(first, filter=bright) == ["bright"]
            assert listed(second, filter=faint) == ["faint", "later"]
            assert first.get("/api/status").json()["n_private"] == 0


@pytest.mark.slow
def test_an_alert_that_comes_again_from_another_broker_brings_its_class(kafka, tmp_path):
    topic = kafka.topic()
    plain = packet("ztf:a", 1, 3, alert_id=7)
    send(kafka, topic, [plain, {**plain, "known_class": "SN Ia"}, packet("ztf:a", 0, 3, mag=18.0)])
    origin = "--servers", kafka.servers, "--topic", topic
    said = CliRunner().invoke(main, ["targets", *origin, "--unclassified"]).output
    assert "1 already classified" in said
    with running("serve", *origin, "--store", tmp_path / "page.sqlite") as client:
        wait_for(lambda: listed(client, "mag") == [18.0], "the last packet")
        assert listed(client, "known_class") == ["SN Ia"]


def test_a_store_that_cannot_be_made_is_refused_in_one_line(tmp_path):
    packets = written(tmp_path / "packets.parquet", *PACKETS)
    for store in (tmp_path / "absent" / "page.sqlite", packets / "page.sqlite"):
        assert "cannot be written" in refusal(packets, "--store", store)
    assert "--store" in refusal("--servers", "127.0.0.1:1", XDG_CACHE_HOME=str(packets))


@pytest.mark.slow
def test_a_store_that_fills_up_ends_serve_with_the_reason(kafka, tmp_path):
    topic = kafka.topic()
    arguments = "--servers", kafka.servers, "--topic", topic, "--store", tmp_path / "page.sqlite"
    most = 8 << 20  # bytes in any file, which leaves room for the kernels' cache
    with subprocess.Popen(
        [*COMMAND, "serve", "--port=0", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
    ) as server:
        try:
            assert "The page is at" in server.stderr.readline()
            send(kafka, topic, [packet(f"ztf:{k}", 1, 3, model="x" * 20_000) for k in range(600)])
            _, said = server.communicate(timeout=300)
        finally:
            server.kill()
    assert server.returncode == 1
    assert "Error: the page's store" in said
    assert "Traceback" not in said


def test_the_server_does_without_pandas_but_a_filter_can_have_it():
    script = """
import sys
import pyarrow as pa
from broker_module.web.memory import use_little_memory

use_little_memory()
batch = pa.RecordBatch.from_pylist([{"mag": 19.0}])
assert not {"pandas", "scipy.linalg"} & set(sys.modules)
assert batch.to_pandas()["mag"][0] == 19.0
"""
    subprocess.run([sys.executable, "-c", script], check=True)
