"""The speed table's alerts are what they claim to be, and the reference stack reads the same."""

import numpy as np
import pytest

from benchmarks import alerts
from broker_module.alerts.batch import concatenate
from broker_module.alerts.files import read_batches
from broker_module.history.merge import contradict
from broker_module.history.store import open_store, without_history
from broker_module.packets.reading import PacketReader
from broker_module.photometry import DETECTION, FORCED, LIMIT
from broker_module.pipeline import Pipeline
from tests.alerts.samples import assert_same, decode

pytestmark = pytest.mark.public_curves

MAKERS = {
    "ztf": lambda data: alerts.ztf_messages(data, 40),
    "forced": lambda data: alerts.ztf_messages(data, 40, forced=True),
    "first": lambda data: alerts.first_detections(data, 40),
    "first lsst": lambda data: alerts.first_detections(data, 40, "lsst"),
    "joined": lambda data: alerts.joined_messages(data, 40),
    "deep field": lambda data: alerts.rubin_messages(data, 120),
}


@pytest.mark.parametrize("name", MAKERS)
def test_messages(data, name):
    messages = MAKERS[name](data)
    decoded = decode(*messages)
    assert min(map(len, messages)) > 50_000
    assert len(set(decoded.heads["alert_id"])) == len(messages)
    assert (np.diff(decoded.heads["mjd"]) > -0.001).all()
    assert (FORCED in decoded.rows["kind"]) == (name in ("forced", "joined", "deep field"))
    with open_store(None) as store:
        packets = Pipeline(store).process(decoded)
    assert ("ok" in packets["status"].to_pylist()) != name.startswith("first")
    assert max(map(len, packets["matched_ids"].to_pylist())) == 2 or name != "joined"


@pytest.mark.parametrize("name", ["ztf", "forced", "deep field"])
def test_the_reference_stack_fits_the_same_measurements(data, name):
    pytest.importorskip("light_curve")
    from benchmarks import peer

    statuses = set()
    for message in MAKERS[name](data)[5::12]:
        packet = PacketReader().read(None, peer.process(message))
        statuses.add(packet["status"])
        points = without_history(decode(message)).curves.points
        theirs = np.array(packet["photometry"]["flux"])
        ours = points[points["kind"] != LIMIT]
        theirs = theirs[: len(ours)]
        # The reference stack keeps a forced flux even where its detection contradicts it.
        overruled = (ours["kind"] == DETECTION) & contradict(ours["flux"], theirs, ours["flux_err"])
        assert name == "deep field" or not overruled.any()
        assert theirs[~overruled] == pytest.approx(ours["flux"][~overruled], rel=1e-5)
    assert "ok" in statuses


def test_files(data, tmp_path):
    messages = alerts.ztf_messages(data, 20)
    for path in (
        alerts.write_folder(messages, tmp_path / "night"),
        alerts.write_tarball(messages, tmp_path / "night.tar.gz"),
        alerts.write_container(messages, tmp_path / "night.avro"),
    ):
        assert_same(concatenate([batch.alerts for batch in read_batches(path)]), decode(*messages))
