"""The manual's commands and jobs for AMPEL, on a MongoDB of our own."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pymongo
import pytest
import yaml

from broker_module.alerts.decoder import Decoder
from broker_module.history.store import open_store
from broker_module.pipeline import Pipeline
from tests.hosts.reference import (
    differences,
    messages_in,
    one_for_each_object,
    records_of,
)
from tests.hosts.states import as_ampel_takes_it
from tests.kafka import free_ports
from tests.pages import ROOT, blocks_of

PROGRAMS = Path(sys.executable).parent  # `.ci/hosts` puts mongod there too
BLOCKS = list(blocks_of(ROOT / "docs" / "ampel.md"))
BUILD, RUN = (text for language, _, text in BLOCKS if language == "sh")
ALERTS = {
    "ztf": "ztf_alerts/sequence_ZTF21abiuvdk",
    "rubin": "rubin_alerts/deep_field_2026-03_v10_0.avro",
}


def ampel(folder, line, *more):
    program, *words = shlex.split(line)
    done = subprocess.run(
        [PROGRAMS / program, *words, *more],
        cwd=folder,
        env={**os.environ, "XDG_DATA_HOME": str(folder), "NO_COLOR": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def mongo(tmp_path_factory):
    """The server's URL."""
    [port] = free_ports(1)
    where = ["--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
    command = [PROGRAMS / "mongod", "--dbpath", tmp_path_factory.mktemp("mongo"), *where]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        yield f"mongodb://127.0.0.1:{port}"
        server.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, mongo):
    """With the manual's jobs, and AMPEL's configuration."""
    folder = tmp_path_factory.mktemp("ampel")
    for _, name, text in BLOCKS:
        if name:
            (folder / name).write_text(text)
    (folder / "ours.yml").write_text(yaml.safe_dump({"mongo": mongo}))
    ampel(folder, BUILD, "-ext-resource", "ours.yml", "-no-provenance")
    assert yaml.safe_load((folder / "ampel_conf.yaml").read_text())["resource"]["mongo"] == mongo
    return folder


@pytest.mark.parametrize("survey", ALERTS)
def test_a_job_stores_the_numbers_of_enrich(data, folder, mongo, survey):
    # Of two alerts' reports of one exposure, AMPEL keeps the first and `enrich` the last.
    messages = one_for_each_object(messages_in(data / ALERTS[survey]))
    alerts = records_of(messages)
    messages = [each for each, alert in zip(messages, alerts) if alert.get("diaObject", True)][:3]
    decoded = Decoder().decode(messages)
    inbox = folder / f"{survey}_alerts"
    inbox.mkdir()
    for index, alert in enumerate(records_of(messages)):
        messages[index], _ = as_ampel_takes_it(decoded.schema(index), alert)
        path = inbox / f"{index}.avro"
        path.write_bytes(messages[index])
        os.utime(path, (index, index))  # AMPEL reads the oldest first
    ampel(folder, RUN.replace("ztf", survey))

    with pymongo.MongoClient(mongo) as client:
        results = [each["body"][-1] for each in client[f"rainbow_{survey}"].t2.find()]
    with open_store(None) as store:
        packets = Pipeline(store).process(Decoder().decode(messages).alerts).to_pylist()
    expected = {packet["alert_id"]: packet for packet in packets}
    assert sorted(result["alert_id"] for result in results) == sorted(expected)
    assert any(result["status"] == "ok" for result in results)
    for result in results:
        packet = expected[result["alert_id"]]
        assert not differences(
            {name: result[name] for name in result.keys() & packet.keys()}, packet
        )
