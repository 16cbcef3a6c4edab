"""What each service is sent. Slack's and Discord's addresses are replaced by one on loopback."""

import base64
import csv
import io
import re
from urllib.parse import parse_qs, urlsplit

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from hypothesis import given
from hypothesis import strategies as st

from broker_module.forecast.oddity import REASONS
from broker_module.notify.inert import inert
from tests.desk.photometry import write_supernovae
from tests.notify.receivers import SECRET, MailServer
from tests.notify.sources import many, rising
from tests.targets.packets import JULY_4, LONG_ID, odds, outlook, packet
from tests.worker.harness import invoke

PNG = b"\x89PNG"
HOSTILE = "@everyone <!channel> <@U1> [x](http://evil.com) www.evil.com *b* _i_ `c` :+1: ~x #y\n/z"
SUPERNOVA = packet(
    "ztf:ZTF21abiuvdk",
    peak_in=5,
    now=JULY_4 + 0.3,
    mag=18.52,
    peak_mag=17.9,
    first_detection_mjd=JULY_4 - 2,
    matched_ids=[LONG_ID, "ztf:ZTF21abiuvdk"],
    outlook=outlook(JULY_4, {"ztf_r": 18.3}),
    flags=["nuclear"],
    **odds(ia=0.92, ii=0.08),
)


@pytest.fixture
def urls(webhook, monkeypatch):
    here = f"http://{webhook.host}"
    monkeypatch.setattr(NotifySlack, "webhook_url", here)
    monkeypatch.setattr(NotifyDiscord, "notify_url", here)
    # Should apprise stop heeding those attributes, it meets a proxy that is not there.
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return {
        "slack": f"slack://T0000/B0000/{SECRET}",
        "discord": f"discord://1234/{SECRET}",
        "mattermost": f"mmost://{webhook.host}/{SECRET}",
        "json": webhook.url,
    }


def text_of(post):
    """All that a reader sees of a post to any of the services."""
    sent = post.json
    if "targets" in sent:
        return f"{sent['title']}\n{sent['message']}"
    if "attachments" in sent:
        return "{title}\n{text}".format_map(sent["attachments"][0])
    return sent.get("content") or sent["text"]


def test_a_message_has_what_it_takes_to_decide(notify, webhook):
    options = "--site=palomar", "--mag-limit=20", "--page=https://example.org/sky/"
    notify([SUPERNOVA], "--to", webhook.url, *options)
    [post] = webhook.posts
    assert text_of(post).splitlines() == [
        "ZTF21abiuvdk: SN Ia 92%, 18.3 mag",
        "Position: 16:40:00.00 +30:00:00.0 (250.00000 +30.00000)",
        "Class: SN Ia 92%",
        "Age: 2.3 days from the first detection to this night",
        "Peak: 2021-07-09, +5.0 days (68%: +4.0 to +7.0), 17.9 mag",
        "Night of 2021-07-03: ztf_r 18.3 (18.2 to 18.5)",
        "Observable: 5.7 dark hours, best at 05:38 UTC (airmass 1.00), Moon down",
        "Last alert: 2021-07-04 07:12 UTC, ztf_r 18.52",
        "Note: Nuclear",
        "Also called: 288230376151711745",
        "Page: https://example.org/sky/?source=ztf%3AZTF21abiuvdk&site=palomar&mag_limit=20.0",
        "Fink (ZTF): https://ztf.fink-portal.org/ZTF21abiuvdk",
    ]
    link = urlsplit(post.json["targets"][0]["links"]["Page"])
    assert parse_qs(link.query)["source"] == ["ztf:ZTF21abiuvdk"]


def test_a_first_night_gives_its_forecast_and_why_it_is_of_interest(notify, webhook):
    young = {
        **SUPERNOVA,
        **odds(ia=0.25, ii=0.3, fast=0.4, star=0.05),
        "status": "too_few_points",
        "flags": [],
        "oddity": 0.995,
        "oddity_reason": "fades fast",
        "host_name": "NGC 4993",
        "host_offset_arcsec": 10.3,
        "redshift": 0.0098,
        "redshift_err": 0.001,
        "redshift_origin": "host",
    }
    notify([young], "--to", webhook.url)
    assert set(text_of(webhook.posts[0]).splitlines()) >= {
        "ZTF21abiuvdk: Fast 40%, 18.3 mag, may be fast, odd",
        "Class: Fast 40%, SN II 30%, SN Ia 25%",
        "Peak: 2021-07-09, +5.0 days (68%: +4.0 to +7.0), 17.9 mag",
        "Host: NGC 4993, 10.3 arcsec away",
        "Redshift: 0.0098 \N{PLUS-MINUS SIGN} 0.0010, from host",
        "Oddity: 0.995 (fades fast)",
        "Note: May be fast. Odd. No fit yet",
    }


def test_our_own_words_are_untouched():
    assert [inert(reason) for reason in REASONS] == list(REASONS)


def test_each_service_gets_every_message(notify, webhook, urls):
    ntfy = f"ntfy://{webhook.host}/ours?mode=private"
    with MailServer() as server:
        notify(many(2), *(f"--to={url}" for url in (*urls.values(), ntfy, server.url)))
    assert len(server.mails) == 2
    for name in (b"ZTF27a000000", b"ZTF27a000001"):
        assert sum(name in post.body for post in webhook.posts) == len(urls) + 1


def test_a_source_of_which_little_is_known_says_no_more(notify, webhook):
    notify([packet("ztf:A")], "--to", webhook.url, "--filter=all")
    text = text_of(webhook.posts[0])
    assert "Class: no forecast" in text
    assert not re.search("None|nan|Peak|Age", text)


@pytest.mark.parametrize("service", ["slack", "discord", "mattermost", "json"])
@pytest.mark.parametrize("count", [1, 7])
def test_names_from_alerts_stay_text(notify, webhook, urls, service, count):
    texts = dict.fromkeys(("known_class", "host_name", "oddity_reason", "band"), HOSTILE)
    packets = [rising(f"ztf:{n}{HOSTILE}", ra=float(n), **texts) for n in range(count)]
    notify(packets, "--to", urls[service])
    [post] = webhook.posts
    lines = text_of(post).splitlines()
    assert "?everyone" in text_of(post)
    assert not any(line.startswith("/") for line in lines)
    ours = [line for line in lines if line.startswith("Fink: https://ztf.fink-portal.org/0%40")]
    assert len(ours) == (count == 1)
    for line in set(lines).difference(ours):
        assert not re.search(r"[@<>\[\]*`~#]|://|\.com|:\+1:| _i", line)
    if service == "json":
        assert post.json["targets"][0]["known_class"] == HOSTILE


@pytest.mark.parametrize(
    "name", ["ZTF21abiuvdk", "SN Ib/c", "SN Ia-91bg", "2MASX J12345678+0123.4", "lsst_r", "SN IIn?"]
)
def test_usual_names_are_untouched(name):
    assert inert(name) == name


@given(st.text(st.sampled_from("@<>&#*_~`[]()\\:/.\n\r\u202e\uff20 a1") | st.characters()))
def test_inert_text_is_one_printable_line_without_markup(text):
    made = inert(text)
    assert made.isprintable()
    assert not re.search(r"[@<>&#*~`\[\]\\|\uff20]|:\D|\D:|\.[a-z]{2}|(^| )[_/]", made)


@pytest.mark.parametrize(("count", "all_named"), [(12, True), (90, True), (900, False)])
def test_a_digest_fits_in_one_message_of_discords(notify, webhook, urls, count, all_named):
    notify(many(count), "--to", urls["discord"], "--page=https://example.org", "--sort=mag")
    [post] = webhook.posts
    text = text_of(post)
    assert len(text) <= 2000
    assert text.startswith(f"{count} new targets")
    assert (len(set(re.findall(r"ZTF27a\d{6}", text))) == count) == all_named
    assert "https://example.org/?" in text.splitlines()[-1]
    assert "sort=mag" in text


def test_a_digest_brings_a_table_of_every_source(notify, webhook):
    notify(many(30), "--to", webhook.url, attach=True)
    [file] = webhook.posts[0].json["attachments"]
    rows = csv.DictReader(io.StringIO(base64.b64decode(file["base64"]).decode()))
    assert [row["object_id"] for row in rows] == webhook.names
    assert len(webhook.names) == 30


@pytest.mark.slow
def test_the_light_curve_goes_where_pictures_are_taken(notify, webhook, urls):
    with MailServer() as server:
        everywhere = [f"--to={url}" for url in (*urls.values(), server.url)]
        notify([SUPERNOVA], *everywhere, attach=True)
    [mail] = server.mails
    [picture] = mail.iter_attachments()
    assert picture.get_content().startswith(PNG)
    assert "Position: 16:40:00.00" in mail.get_body().get_content()
    [upload] = [post for post in webhook.posts if PNG in post.body]
    assert upload.path == f"/1234/{SECRET}"
    texts = [post for post in webhook.posts if post is not upload]
    assert ["SN Ia 92%" in text_of(post) for post in texts] == [True] * 4
    [plain] = [post.json for post in texts if "targets" in post.json]
    assert base64.b64decode(plain["attachments"][0]["base64"]) == picture.get_content()


@pytest.mark.slow
def test_a_picture_that_is_refused_or_cannot_be_drawn_costs_no_message(
    notify, webhook, urls, short_pauses
):
    webhook.usual = lambda body: 413 if PNG in body else 200
    notify([SUPERNOVA], "--to", urls["discord"], attach=True)
    assert [post.answer for post in webhook.posts] == [200, 413, 200]
    said = notify([rising("ztf:B", model="mine.py:term")], "--to", urls["discord"], attach=True)
    assert "could not be drawn" in said
    assert text_of(webhook.posts[-1]).startswith("B")


@pytest.mark.slow
def test_a_picture_that_always_fails_does_not_repeat_its_text_for_ever(
    notify, webhook, urls, short_pauses
):
    webhook.usual = lambda body: 503 if PNG in body else 200
    notify([SUPERNOVA], "--to", urls["discord"], attach=True)
    assert [post.answer for post in webhook.posts] == [200, 503] * 3 + [200]


@pytest.mark.slow
def test_results_of_fit_are_announced_too(webhook, tmp_path):
    write_supernovae(tmp_path / "sne.csv", ["one", "two"])
    assert invoke("fit", tmp_path / "sne.csv", "-o", tmp_path / "fits.parquet").exit_code == 0
    options = "--to", webhook.url, "--state", tmp_path / "state", "--filter=all", "--max-age=inf"
    for _ in range(2):
        assert invoke("notify", tmp_path / "fits.parquet", *options).exit_code == 0
    assert sorted(webhook.names) == ["one", "two"]
    assert "None" not in text_of(webhook.posts[0])
