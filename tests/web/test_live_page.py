"""The page in Chromium while packets arrive, or fail to."""

import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from broker_module.packets.framing import Framer
from broker_module.web.database import Database
from tests.kafka import free_ports, wait_for
from tests.packets.samples import full_messages
from tests.targets.packets import LONG_ID, made, packet
from tests.web.servers import listed, own_cache, running
from tests.web.tabs import names, settled

pytestmark = pytest.mark.slow


def sender(kafka, topic):
    def send(*packets):
        keys, values = Framer().frame(made(*packets))
        kafka.send(topic, values, keys)

    return send


def test_through_quiet_an_outage_and_recovery(page, kafka, tmp_path):
    topic, store = kafka.topic(), tmp_path / "page.sqlite"
    send = sender(kafka, topic)
    state, troubles = page.locator("#pulse b"), page.locator("#troubles")
    with running("serve", "--servers", kafka.servers, "--topic", topic, "--store", store) as client:
        page.goto(str(client.base_url))
        expect(state).to_have_text("Waiting")
        send(*(packet(f"ztf:s{k}", 0.1, 2 + k, alert_id=k) for k in range(30)))
        expect(names(page)).to_have_count(30)
        expect(state).to_have_text("Live")
        expect(page.locator("#pulse")).to_contain_text("looks back to")

        with closing(Database(store)) as database:  # in place of waiting for two hours
            database.note(last_packet=time.time() - 2 * 3600)
        expect(state).to_have_text("Quiet")
        expect(page.locator("#pulse")).to_contain_text("last packet 2 h ago")
        expect(troubles).to_be_empty()

        names(page).last.scroll_into_view_if_needed()
        kafka.stop(kill=True)
        try:
            expect(state).to_have_text("Stalled")
            expect(troubles).to_contain_text(kafka.servers)
            expect(troubles).to_be_in_viewport()
            assert page.evaluate("scrollY") > 1000
        finally:
            kafka.start()
        send(packet("ztf:after", 0, 1, alert_id=99))
        expect(page.locator("#news")).to_contain_text("1 new target")
        expect(state).to_have_text("Live")
        expect(troubles).to_be_empty()

    expect(state).to_have_text("No answer")
    page.goto("about:blank")
    page.errors[:] = [line for line in page.errors if "net::ERR_" not in str(line)]


def test_a_row_keeps_its_name_and_focus_and_says_why_it_pales(page, kafka, tmp_path):
    topic, store = kafka.topic(), tmp_path / "page.sqlite"
    send = sender(kafka, topic)
    with running("serve", "--servers", kafka.servers, "--topic", topic, "--store", store) as client:
        send(packet("ztf:a", 1, 2, mag=19.0), packet("ztf:b", 1, 5, ra=10.0))
        page.goto(str(client.base_url))
        expect(names(page)).to_have_text(["a", "b"])
        names(page).first.focus()
        send(
            packet(LONG_ID, 0, 2, mag=18.0, matched_ids=[LONG_ID, "ztf:a"], alert_id=7),
            packet("ztf:b", 0, -3, ra=10.0, alert_id=8),
        )
        first, second = page.locator("tbody tr").all()
        for words in ("18.0", f"also {LONG_ID[5:]}"):
            expect(first).to_contain_text(words)
        expect(second).to_contain_text("Now left out, as one that failed the filter")
        expect(page.get_by_role("heading", level=1)).to_have_text("1 target")
        expect(names(page)).to_have_text(["a", "b"])
        expect(names(page).first).to_be_focused()
        page.goto("about:blank")


def test_from_kafka_packets_arrive_without_moving_the_list(page, kafka, tmp_path):
    topic = kafka.topic(partitions=2)
    command = "serve", "--servers", kafka.servers, "--topic", topic
    send = sender(kafka, topic)
    with running(*command, **own_cache(tmp_path)) as client:
        page.goto(str(client.base_url))
        expect(page.locator(".empty")).to_contain_text("No packets yet")
        send(packet("ztf:b", 1, 5, mag=19.0, alert_id=1))
        expect(names(page)).to_have_text(["b"])
        place = names(page).bounding_box()
        send(packet("ztf:a", 0, 2, alert_id=2), packet("ztf:b", 0, 5, mag=18.0, alert_id=3))
        expect(page.locator("td.brightness")).to_contain_text("18.0")
        expect(page.locator("#news")).to_contain_text("1 new target")
        assert names(page).bounding_box() == place
        page.locator("#news").click()
        expect(names(page)).to_have_text(["a", "b"])
        page.goto("about:blank")

    send(packet("ztf:c", 0, 9, alert_id=4))
    with running(*command, **own_cache(tmp_path)) as client:
        assert listed(client)[:2] == ["a", "b"]
        wait_for(lambda: listed(client) == ["a", "b", "c"], "the packet sent meanwhile")


def test_real_alerts_with_their_cutouts_from_kafka(page, kafka, data, tmp_path):
    alerts = sorted((data / "ztf_alerts" / "sequence_ZTF21abiuvdk").glob("*.avro"))[:6]
    alerts.append(min((data / "ztf_alerts" / "as_issued").rglob("*.avro")))
    packets, keys, values = full_messages([path.read_bytes() for path in alerts])
    topic = kafka.topic()
    kafka.send(topic, values, keys)
    origin = "--servers", kafka.servers, "--topic", topic
    with running("serve", *origin, "--private", "--store", tmp_path / "page.sqlite") as client:
        wait_for(lambda: len(listed(client, max_age="inf")) == 2, "both sources")
        page.goto(f"{client.base_url}?source={packets['object_id'][-1]}")
        expect(page.locator(".stamps canvas")).to_have_count(3)
        page.goto(f"{client.base_url}?source=ZTF21abiuvdk&site=lick")
        settled(page)
        expect(page.locator(".facts")).to_contain_text("%")
        page.goto("about:blank")


def test_a_stalled_stream_says_so(page, tmp_path):
    [closed] = free_ports(1)
    with running(
        "serve", "--store", tmp_path / "s", RAINBOW_OUTPUT__SERVERS=f"127.0.0.1:{closed}"
    ) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#notices")).to_contain_text(f"127.0.0.1:{closed}")
        page.goto("about:blank")


def test_the_demo_is_of_tonight_and_leaves_nothing_behind(page, tmp_path):
    with running("demo", "--web", "--alerts", 1200, "--seconds", 2, TMPDIR=str(tmp_path)) as client:
        page.goto(f"{client.base_url}?filter=all")
        expect(page.locator("#notices")).to_contain_text("simulated")
        assert not client.get("/api/status").json()["archive"]
        expect(page.locator("#pulse")).to_contain_text("The demo has ended")
        names(page).first.click()
        expect(page.locator("#light-curve .scatterlayer")).to_be_visible()
        page.goto("about:blank")
    assert list(tmp_path.iterdir()) == []
