"""Following a real Kafka: backlogs, kills, and services that fail meanwhile."""

from collections import Counter
from contextlib import closing

import pytest

import broker_module as rb
from broker_module.notify.stored import Query, StoreListing
from broker_module.packets.framing import Framer
from broker_module.simulation.stream import simulate
from broker_module.targets import dates
from broker_module.targets.request import Request
from broker_module.web.store import Store, StoreOptions
from tests.kafka import wait_for
from tests.notify.receivers import HANG, SECRET, Webhook
from tests.notify.sources import many, rising
from tests.targets.packets import JULY_4, LONG_ID, made, outlook, packet
from tests.worker.forking import Forked
from tests.worker.harness import Deployment, invoke

READY = "Up to date"


class Topic:
    """A topic of packets, and the `notify` processes that follow it with one state."""

    def __init__(self, kafka, folder, name=None):
        self.kafka = kafka
        self.folder = folder
        self.name = name or kafka.topic(partitions=3)
        self.words = ["notify", "--servers", kafka.servers, "--topic", self.name]
        self.words += ["--state", str(folder / "state"), "--no-attachments"]
        self.processes = []

    def send(self, *packets):
        keys, values = Framer().frame(made(*packets))
        self.kafka.send(self.name, values, keys)

    def start(self, *options):
        self.log = self.folder / f"{len(self.processes)}.log"
        self.processes.append(Forked([*self.words, *options], self.log))
        self.await_(lambda: READY in self.log.read_text())
        return self.processes[-1]

    def await_(self, condition):
        def met():
            assert self.processes[-1].poll() is None, self.log.read_text()
            return condition()

        wait_for(met, f"notify; see {self.log}")

    def close(self):
        for process in self.processes:
            process.kill()


@pytest.fixture
def topic(kafka, tmp_path):
    with closing(Topic(kafka, tmp_path)) as topic:
        yield topic


def test_a_source_that_comes_into_reach_needs_no_new_packet(tmp_path, monkeypatch):
    forecast = outlook(JULY_4, {"ztf_r": 20.4}, per_day=-0.2)
    query = Query(Request(site="palomar", mag_limit=20), None, None, None, False)
    with closing(Store(StoreOptions(tmp_path / "store"))) as store:
        listing = StoreListing(store, query)
        store.add(made(packet("ztf:A", 0, peak_in=9, now=JULY_4, mag=20.4, outlook=forecast)))
        offered = []
        for days in (0.1, 0.9, 1.9, 2.9):
            monkeypatch.setattr(dates, "now", lambda days=days: JULY_4 + days)
            listing.look()
            offered.append([candidate.name for candidate in listing.candidates])
    assert offered == [[], [], ["ztf:A"], []]


@pytest.mark.slow
def test_a_backlog_gives_one_digest_of_what_is_current_and_then_each_source_once(topic, webhook):
    faded = [rising(f"ztf:faded{n}", 2, ra=n / 10, dec=0.0) for n in range(1500)]
    topic.send(*faded, rising("ztf:old", 9), rising("ztf:hidden", ra=7.0, public=False))
    topic.kafka.send(topic.name, [b"not a packet"])
    topic.send(*({**each, "mjd": each["mjd"] + 1, "peak_mjd": each["mjd"]} for each in faded))
    topic.send(*many(8))
    process = topic.start("--to", webhook.url)
    topic.await_(lambda: webhook.names)
    topic.send(*(rising("ztf:A", ago / 100) for ago in range(30, 0, -1)))
    topic.await_(lambda: "A" in webhook.names)
    topic.send(rising(LONG_ID, matched_ids=[LONG_ID, "ztf:A"]), rising("ztf:B", ra=100.0))
    topic.await_(lambda: "B" in webhook.names)

    second = invoke(*topic.words, "--to", webhook.url)
    assert second.exit_code == 1
    assert "another `notify` is using" in second.output
    process.terminate()
    assert process.wait() == 0
    topic.send(rising(LONG_ID, -0.01), rising("ztf:C", ra=110.0))
    assert invoke(*topic.words, "--to", webhook.url, "--to-end").exit_code == 0
    assert len(webhook.posts[0].names) == 8
    assert [post.names for post in webhook.posts[1:]] == [["A"], ["B"], ["C"]]
    for path in topic.folder.iterdir():
        assert SECRET.encode() not in path.read_bytes()
        assert b"hidden" not in path.read_bytes()


@pytest.mark.slow
def test_kills_lose_nothing_and_repeat_only_the_message_in_hand(topic, webhook):
    packets = many(12)
    with Webhook(200, HANG, 500, (429, {"Retry-After": "1"}), HANG) as troubled:
        options = "--to", troubled.url, "--to", webhook.url, "--burst=100"
        process = topic.start(*options)
        topic.send(*packets[:4])
        topic.await_(lambda: len(webhook.names) == 4 and len(troubled.posts) == 2)
        topic.await_(lambda: topic.log.read_text().count("Told") == 5)
        process.kill()  # in the middle of a message
        process.wait()
        topic.send(*packets[4:8])

        process = topic.start(*options)
        topic.await_(lambda: len(webhook.names) == 8 and len(troubled.posts) == 5)
        topic.await_(lambda: topic.log.read_text().count("Told") == 4)
        topic.send(*packets[8:])
        process.kill()  # while packets are being read
        process.wait()

        process = topic.start(*options)
        topic.await_(lambda: len(troubled.names) >= 12 and len(set(webhook.names)) == 12)
        process.terminate()
        assert process.wait() == 0
    everyone = Counter(each["name"].partition(":")[2] for each in packets)
    assert Counter(troubled.names) == everyone
    assert len({tuple(post.names) for post in troubled.posts[1:6]}) == 1
    assert not everyone - Counter(webhook.names)
    assert len(webhook.names) <= 13


@pytest.mark.slow
def test_a_dry_run_and_a_past_night_leave_the_topic_to_the_real_run(topic, webhook):
    topic.send(rising("ztf:then", 20, peak_mjd=dates.now() - 15), rising("ztf:now", ra=1.0))
    printed = invoke(*topic.words, "--dry-run", "--to-end").output
    assert "now: 18.0 mag" in printed
    assert not list(topic.folder.iterdir())
    for at in (dates.now() - 19, "now"):
        assert invoke(*topic.words, "--to", webhook.url, "--to-end", "--at", at).exit_code == 0
    assert webhook.names == ["then", "now"]


@pytest.mark.slow
def test_alerts_through_the_worker_give_the_rows_that_targets_lists(kafka, tmp_path, webhook):
    start = int(dates.now()) - 12
    with Deployment(tmp_path, kafka, forked=True) as deployment:
        deployment.send([each.value for each in simulate(300, nights=10, start_mjd=start)])
        deployment.run_to_end()
    topic = Topic(kafka, tmp_path, deployment.packets)
    options = "--to", webhook.url, "--to-end", "--site=pachon", "--at=latest"
    assert invoke(*topic.words, *options).exit_code == 0
    packets = rb.subscribe(kafka.servers, topic.name, follow=False)
    listed = rb.plan(packets, "pachon", at="latest").to_pylist()
    sent = [target for post in webhook.posts for target in post.json["targets"]]
    assert all(target.pop("links") for target in sent)
    assert sent == listed
    assert sent
