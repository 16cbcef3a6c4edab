"""The page in Chromium, served by the real command."""

import csv

import httpx
import pytest
from playwright.sync_api import expect

from broker_module.packets.framing import Framer
from broker_module.schema.classes import CLASS_NAMED, CLASSES
from broker_module.schema.surveys import ALERT_SURVEYS, SURVEY_NAMED
from tests.kafka import free_ports, wait_for
from tests.packets.samples import full_messages
from tests.targets.packets import (
    JULY_4,
    LONG_ID,
    made,
    odds,
    outlook,
    packet,
    rising_curve,
    written,
)
from tests.web.servers import listed, own_cache, running

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>"


def july(name, ago, peak_in, mag, **fields):
    seen = {"first_detection_mjd": JULY_4 - ago - 14, "mag": mag}
    ahead = outlook(JULY_4 - ago, {"ztf_g": mag + 0.2, "ztf_r": mag}, 0.05)
    return packet(name, ago, peak_in, JULY_4, outlook=ahead, **{**seen, **fields})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = written(
        tmp_path_factory.mktemp("page") / "packets.parquet",
        july("ztf:ZTF21a", 3, 6, 19.0, **odds(ia=0.5, ii=0.5)),
        july("ztf:ZTF21a", 0, 3, 18.5, flags=["nuclear"], **odds(ia=0.8, ii=0.2)),
        july(LONG_ID, 1, 5, 17.5, ra=260.0, **odds(tde=0.7, ia=0.3)),
        july(f"ztf:{MARKUP}", 1, 7, 21.0, ra=270.0, known_class=MARKUP, **odds(ia=1.0)),
        july("ztf:south", 1, 4, 18.0, dec=-70.0, **odds(ia=1.0)),
        packet(
            "ztf:new",
            0,
            None,
            JULY_4,
            ra=280.0,
            mag=19.5,
            first_detection_mjd=JULY_4,
            rise_rate=0.5,
        ),
    )
    with running("serve", path, "--site", "palomar") as client:
        yield client


def names(page):
    return page.locator("td.name a")


def settled(page):
    expect(page.locator("#view")).to_have_attribute("aria-busy", "false")


def test_the_list_sorts_cuts_and_keeps_its_state_in_the_address(page, files):
    page.goto(f"{files.base_url}?night=2021-07-04")
    expect(names(page)).to_have_text(["ZTF21a", LONG_ID[5:], MARKUP, "new"])
    for words in ("SN Ia 80%", "7 Jul in 2 d", "6–9 Jul", "18.6 r", "18.4–18.8", "Nuclear"):  # noqa: RUF001
        expect(page.locator("tbody tr").first).to_contain_text(words)
    expect(page.locator("tbody tr").last).to_contain_text("as last seen")
    expect(page.locator("#notices")).to_contain_text("Not tonight")
    assert page.locator("main img").count() == 0

    page.get_by_role("button", name="Mag that night").click()
    expect(names(page).first).to_have_text(LONG_ID[5:])
    page.get_by_label("Brighter than").fill("19")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text([LONG_ID[5:], "ZTF21a"])
    page.reload()
    expect(page.locator("tbody tr").last).to_contain_text("in reach to 12 Jul")
    page.get_by_role("button", name="1 not observable").click()
    expect(names(page)).to_have_text([LONG_ID[5:], "south", "ZTF21a"])
    page.go_back()
    page.get_by_label("Likely class").select_option("tde")
    expect(names(page)).to_have_text([LONG_ID[5:]])
    page.get_by_label("Search").fill("16:40:00 -70:00:00")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["south"])


def test_a_sources_page_by_keyboard(page, files):
    page.goto(str(files.base_url))
    settled(page)
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("ZTF21a")
    settled(page)
    for plot in ("light-curve", "airmass", "class-history", "peak-history", "temperature"):
        assert page.locator(f"#{plot} .scatterlayer .trace").count() > 0, plot
    page.locator("#light-curve .scatterlayer .point").last.hover(force=True)
    expect(page.locator("#light-curve .hovertext")).to_contain_text("ZTF r")
    page.get_by_role("button", name="Flux").click()
    expect(page.locator("#light-curve")).to_contain_text("µJy")
    expect(page.get_by_role("link", name="ALeRCE")).to_have_attribute(
        "href", "https://alerce.online/object/ZTF21a"
    )
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.keyboard.press("Escape")
    expect(names(page).first).to_be_focused()

    page.get_by_role("link", name="new", exact=True).click()
    expect(page.locator("#view")).to_contain_text("There is no fit yet")
    settled(page)


def test_the_shortlist_stays_in_the_browser_and_exports(page, files):
    page.goto(str(files.base_url))
    page.get_by_label(f"Shortlist {LONG_ID[5:]}").click()
    page.reload()
    page.get_by_role("link", name="Shortlist").click()
    expect(names(page)).to_have_text([LONG_ID[5:]])

    def exported(name):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        return download.value.path().read_text().splitlines()

    assert [row["object_id"] for row in csv.DictReader(exported("CSV"))] == [LONG_ID[5:]]
    assert exported("Starlist")[0].startswith(f"{LONG_ID[-15:]} 17 20 00.00 +30 00 00.0 2000.0")
    assert exported("TOM Toolkit")[1].startswith(f"{LONG_ID[5:]},SIDEREAL,260.0,30.0")


def test_menus_colours_and_bands_follow_the_tables(page, tmp_path):
    curve = {**rising_curve(JULY_4), "band": ["atlas_c", "atlas_o"] * 9}
    ahead = outlook(JULY_4, {"atlas_c": 17.2, "atlas_o": 17.0})
    fields = {"band": "atlas_o", "photometry": curve, "outlook": ahead, "public": False}
    path = written(
        tmp_path / "packets.parquet",
        packet("atlas:a", 1, 3, JULY_4, known_class="SN Ia", redshift=0.03, redshift_origin="tns"),
        packet("atlas:a", 0, 3, JULY_4, **fields, **{**odds(tde=0.9, ia=0.1), "p_agn": None}),
    )
    with running("serve", path, "--private") as client:
        page.goto(str(client.base_url))
        for words in ("17.0 o", "TDE 90%", "Known: SN Ia", "Private"):
            expect(page.locator("tbody tr")).to_contain_text(words)
        expect(page.locator(".legend")).to_have_text("◆c◆o")
        expect(page.locator(".spark polygon")).to_have_count(2)
        expect(page.locator(".bar span").first).to_have_css("background-color", "rgb(170, 51, 119)")
        labels = [CLASS_NAMED[name].label for name in CLASSES]
        expect(page.locator("[name=classes] option")).to_contain_text(labels)
        expect(page.locator("[name=sort] option")).to_contain_text(labels)
        surveys = ["Any", *(SURVEY_NAMED[name].label for name in ALERT_SURVEYS)]
        expect(page.locator("[name=survey] option")).to_have_text(surveys)

        names(page).click()
        expect(page.locator("#light-curve .legendtext")).to_have_text(["ATLAS c", "ATLAS o"])
        expect(page.locator("dl")).to_contain_text("0.0300 (tns)")
        expect(page.locator("table.numbers tr")).to_have_count(len(CLASSES))  # a heading, no AGN
        page.goto("about:blank")


def test_nothing_is_wider_than_a_phone(page, files):
    page.set_viewport_size({"width": 360, "height": 740})
    for query in ("", f"?source={LONG_ID}"):
        page.goto(f"{files.base_url}{query}")
        settled(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_empty_list_and_a_bad_address_say_why(page, files):
    page.goto(f"{files.base_url}?site=69,20")
    expect(page.locator(".empty")).to_contain_text("never 18° below the horizon")
    page.goto(f"{files.base_url}?mag_limit=10")
    expect(page.locator("#view")).to_contain_text("4 too faint")
    page.goto(f"{files.base_url}?mag_limit=bright")
    expect(page.get_by_role("alert")).to_contain_text("mag_limit")
    assert "400" in page.errors.pop()  # the browser notes each refusal


def test_on_loopback_it_answers_only_to_loopbacks_names(files):
    assert files.base_url.host == "127.0.0.1"
    assert files.get("/api/status", headers={"Host": "localhost:1234"}).status_code == 200
    assert "--allow-host" in files.get("/api/status", headers={"Host": "elsewhere.invalid"}).text
    assert files.post("/api/targets").status_code == httpx.codes.METHOD_NOT_ALLOWED


def test_from_kafka_packets_arrive_without_moving_the_list(page, kafka, tmp_path):
    topic = kafka.topic(partitions=2)
    command = "serve", "--servers", kafka.servers, "--topic", topic

    def send(*packets):
        keys, values = Framer().frame(made(*packets))
        kafka.send(topic, values, keys)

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
        wait_for(lambda: len(listed(client)) == 2, "both sources")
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
        names(page).first.click()
        expect(page.locator("#light-curve .scatterlayer")).to_be_visible()
        page.goto("about:blank")
    assert list(tmp_path.iterdir()) == []
