"""The page in Chromium, served by the real command."""

import csv
import io
import random
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect

from broker_module.schema.classes import CLASS_NAMED, CLASSES
from broker_module.schema.surveys import ALERT_SURVEYS, SURVEY_NAMED
from tests.targets.packets import (
    JULY_4,
    LONG_ID,
    odds,
    outlook,
    packet,
    rising_curve,
    written,
)
from tests.web.chance import DAYS, random_choices, random_sky
from tests.web.servers import running
from tests.web.tabs import names, settled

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


def test_the_list_sorts_cuts_and_keeps_its_state_in_the_address(page, files):
    page.goto(f"{files.base_url}?night=2021-07-04")
    expect(names(page)).to_have_text(["ZTF21a", LONG_ID[5:], MARKUP, "new"])
    for words in ("SN Ia 80%", "7 Jul2 d after that night", "18.6 r", "Nuclear", "Moon"):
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
    page.get_by_role("button", name="1 with under 0.5 dark hours").click()
    expect(names(page)).to_have_text([LONG_ID[5:], "south", "ZTF21a"])
    page.go_back()
    page.get_by_label("Likely class").select_option("tde")
    expect(names(page)).to_have_text([LONG_ID[5:]])
    page.get_by_label("Search").fill("16:40:00 -70:00:00")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["south"])


def test_the_page_shows_the_apis_rows_whatever_is_asked(page, tmp_path):
    rng = random.Random(0)
    with running("serve", written(tmp_path / "sky.parquet", *random_sky(rng))) as client:

        def shown():
            """How many rows there are, once they are known to be the API's for the address."""
            settled(page)
            query = page.url.partition("?")[2]
            rows = client.get(f"/api/targets?{query}&limit=50").raise_for_status().json()["targets"]
            assert names(page).all_inner_texts() == [row["object_id"] for row in rows], query
            cells = page.locator("td.brightness b").all_inner_texts()
            mags = [row["night_mag"] for row in rows]
            assert list(map(float, cells)) == pytest.approx(mags, abs=0.051)
            return len(rows)

        counts = []
        for _ in range(10):
            choices = random_choices(rng, JULY_4 - rng.uniform(0, DAYS))
            page.goto(f"{client.base_url}?{urlencode(choices, doseq=True)}")
            counts.append(shown())
        assert sum(map(bool, counts)) >= 5

        page.goto(f"{client.base_url}?site=palomar")
        assert shown()
        first = page.locator("#night").inner_text(), names(page).all_inner_texts()
        for step in ("The night after", "The night before"):
            page.get_by_label(step).click()
            shown()
        assert (page.locator("#night").inner_text(), names(page).all_inner_texts()) == first

        page.get_by_label("Order").first.select_option("tde")
        shown()
        every = client.get("/api/targets?site=palomar&filter=all&sort=tde").json()["targets"]
        assert names(page).first.inner_text() == every[0]["object_id"]
        page.get_by_label("Likely class").select_option("ia")
        before = shown(), page.url
        for choice in ("young", ""):
            page.locator("[name=filter]").select_option(choice)
            shown()
        assert (shown(), page.url) == before
        page.goto("about:blank")


def test_the_address_alone_decides_the_list(page, files):
    page.goto(str(files.base_url))
    page.get_by_label("Site", exact=True).select_option("paranal")
    expect(names(page)).to_contain_text(["south"])
    page.goto(f"{files.base_url}?mag_limit=19&utm_source=mail")
    expect(names(page)).to_have_text(["ZTF21a", LONG_ID[5:]])
    assert "site=palomar" in page.url

    evening = page.get_by_label("Evening's date").input_value()
    page.get_by_label("The night after").click()
    settled(page)
    page.go_back()
    expect(page.get_by_label("Evening's date")).to_have_value(evening)

    page.goto(f"{files.base_url}?site=atlantis&mag_limit=19")
    page.get_by_role("button", name="Go on without site=atlantis").click()
    expect(names(page)).to_have_text(["ZTF21a", LONG_ID[5:]])
    assert "400" in page.errors.pop()


def test_a_search_takes_a_papers_position_and_shows_its_radius(page, files):
    page.goto(str(files.base_url))
    page.get_by_label("Search").fill("RA 16:40:00, Dec. +30:00:20 (J2000)")
    page.keyboard.press("Enter")
    expect(page.locator(".empty")).to_contain_text("larger radius")
    page.get_by_label("Radius in arcseconds").fill("30")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["ZTF21a"])


def test_the_fast_the_odd_and_the_search_after_a_trigger(page, tmp_path):
    host = {"redshift": 0.0098, "host_name": "NGC 4993", "host_offset_arcsec": 10.2}
    young = {"status": "too_few_points", "first_detection_mjd": JULY_4 - 0.5, **host}
    path = written(
        tmp_path / "packets.parquet",
        july("ztf:plain", 0, 1, 18.0, ra=251.0, oddity=0.3, **odds(ia=1.0)),
        july("ztf:odd", 0, -9, 18.0, oddity=0.995, oddity_reason="too blue", **odds(ii=1.0)),
        july("ztf:fast", 0, -1, 18.0, ra=252.0, **young, **odds(fast=0.7, ia=0.3)),
    )
    with running("serve", path) as client:
        page.goto(str(client.base_url))
        expect(names(page)).to_have_text(["fast", "plain", "odd"])
        for words in ("May be fast (70%)", "No fit yet", "3 Jul", "18.0 r", "from NGC 4993"):
            expect(page.locator("tbody tr").first).to_contain_text(words)
        page.locator("[name=sort]").select_option("odd")
        expect(page.locator("tbody tr").first).to_contain_text("Oddity 0.995 · Odd: too blue")

        page.get_by_role("button", name="More cuts").click()
        page.get_by_role("textbox", name="Near").fill("16:48:00 +30:00:00")
        page.keyboard.press("Enter")
        expect(names(page)).to_have_text(["plain", "fast"])
        page.get_by_label("First seen after").fill("2021-07-03 06:00")
        page.keyboard.press("Enter")
        expect(names(page)).to_have_text(["fast"])
        names(page).click()
        expect(page.locator(".remarks")).to_contain_text("The forecast is made without one")
        expect(page.get_by_role("link", name="Finder chart")).to_be_visible()
        settled(page)
        page.goto("about:blank")


def test_on_a_phone_a_tap_and_a_table_say_why_a_point_was_set_aside(browser, tmp_path):
    curve = rising_curve(JULY_4)
    curve["flux"][10] *= 6
    path = written(tmp_path / "packets.parquet", july("ztf:a", 0, 3, 17.5, photometry=curve))
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    with running("serve", path) as client, browser.new_context(**phone) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{client.base_url}?mag_limit=20&sort=mag")
        expect(page.locator("#more")).to_have_text("Cuts and order (2)")
        names(page).tap()
        expect(page.locator("#light-curve")).to_be_visible()
        settled(page)
        reason = client.get("/api/source?id=a").json()["set_aside"][10]
        page.locator("#light-curve").scroll_into_view_if_needed()
        markers = page.locator("#light-curve .scatterlayer .point").all()
        top = min((marker.bounding_box() for marker in markers), key=lambda box: box["y"])
        page.touchscreen.tap(top["x"] + 8, top["y"] + 8)
        expect(page.locator("#light-curve .hovertext")).to_contain_text(reason)

        page.locator("#points summary").focus()
        page.keyboard.press("Enter")
        expect(page.locator("#points tr.aside")).to_contain_text([reason])
        rows = csv.DictReader(io.StringIO(client.get("/api/photometry?id=a").text))
        assert list(rows)[10]["set_aside"] == reason


def test_a_second_tab_sees_the_shortlist_change(page, files):
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(str(files.base_url))
        settled(tab)
    page.get_by_label("Shortlist ZTF21a").click()
    expect(other.get_by_label("Shortlist ZTF21a")).to_have_text("★")
    other.get_by_label("Shortlist new").click()
    expect(page.locator("#shortlist b")).to_have_text("2")


def test_a_server_that_hangs_is_noticed(page, files):
    page.goto(str(files.base_url))
    settled(page)
    held = []
    page.route("**/api/status?*", lambda request: held.append(request))
    expect(page.locator("#notices")).to_contain_text("has not answered for 8 seconds")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#troubles")).to_be_empty()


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
    expect(page.locator("#view")).to_contain_text("No fit yet")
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
        expect(page.locator(".across dl")).to_contain_text("0.0300 (tns)")
        expect(page.locator("section table.numbers tr")).to_have_count(
            len(CLASSES)
        )  # a heading, no AGN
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
    expect(page.locator("#view")).to_contain_text("4 fainter than 10")
    page.goto(f"{files.base_url}?mag_limit=bright")
    expect(page.get_by_role("alert")).to_contain_text("mag_limit")
    assert "400" in page.errors.pop()  # the browser notes each refusal


def test_on_loopback_it_answers_only_to_loopbacks_names(files):
    assert files.base_url.host == "127.0.0.1"
    assert files.get("/api/status", headers={"Host": "localhost:1234"}).status_code == 200
    assert "--allow-host" in files.get("/api/status", headers={"Host": "elsewhere.invalid"}).text
    assert files.post("/api/targets").status_code == httpx.codes.METHOD_NOT_ALLOWED
