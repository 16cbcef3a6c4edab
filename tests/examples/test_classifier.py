import json
import runpy
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from broker_module.packets.files import read_packets
from broker_module.packets.framing import Framer

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"


def run(example, *arguments):
    main = runpy.run_path(str(EXAMPLES / example))["main"]
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bts")
    run("bts_packets.py", data, folder)
    files = (folder / name for name in ("train.parquet", "labels.csv", "forest.joblib"))
    run("classifier.py", "train", *files)
    return folder


@pytest.mark.parametrize(("name", "margin"), [("complete", 0.1), ("rising", 0.02)])
def test_it_beats_always_saying_ia_on_objects_it_has_not_seen(folder, name, margin):
    packets = folder / f"{name}.parquet"
    seen = set(pq.read_table(folder / "train.parquet")["object_id"].to_pylist())
    assert seen.isdisjoint(pq.read_table(packets)["object_id"].to_pylist())
    output = run("classifier.py", "score", folder / "forest.joblib", packets, folder / "labels.csv")
    scores = json.loads(output)
    assert scores["fitted"] > 300
    assert scores["accuracy"] > scores["commonest_class"] + margin


def test_it_answers_each_packet_of_a_topic_once(folder, kafka):
    packets = next(read_packets(folder / "rising.parquet")).slice(0, 50)
    topic, answers = kafka.topic(), kafka.topic()
    kafka.send(topic, Framer().frame(packets)[1])
    for _ in range(2):
        where = kafka.servers, topic, answers
        run("classifier.py", "serve", folder / "forest.joblib", *where, "--to-end")
    found = [json.loads(message.value()) for message in kafka.read(answers)]
    assert [int(answer["alert_id"]) for answer in found] == packets["alert_id"].to_pylist()
    assert {answer["status"] for answer in found} >= {"ok", "too_few_points"}
    for answer in found:
        if answer["status"] == "ok":
            assert sum(answer["probabilities"].values()) == pytest.approx(1)
        else:
            assert answer["probabilities"] is None
