"""Services that refuse, throttle or hang, and the secrecy of their URLs."""

import logging
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from broker_module.notify import pace
from broker_module.notify.failures import Failure
from broker_module.notify.messages import TEST
from broker_module.notify.pace import Pace
from broker_module.notify.services import Service
from broker_module.notify.urls import Address
from broker_module.settings.loading import URLS_VARIABLE, read_values
from tests.kafka import free_ports
from tests.notify.receivers import DROP, HANG, SECRET, TRICKLE, MailServer, Webhook
from tests.notify.sources import many, rising
from tests.worker.harness import invoke

NAMES = [f"ZTF27a{number:06}" for number in range(40)]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (500, "it answered 500 Internal Server Error"),
        (403, "it answered 403 Forbidden"),
        (429, "it answered 429 Too Many Requests"),
        ((302, {"Location": "/login"}), "it answered 302 Found"),
        (DROP, "ConnectionError"),
        (HANG, "ReadTimeout"),
        (TRICKLE, "it had not finished"),
    ],
    ids=str,
)
def test_a_failure_is_named_and_tried_again(notify, short_pauses, answer, reason):
    with Webhook(200, answer) as webhook:
        timeout = "?rto=0.3" if answer in (HANG, TRICKLE) else ""
        said = notify(many(3), "--to", webhook.url + timeout)
    assert sorted(set(webhook.names)) == NAMES[:3]
    assert timeout or len(webhook.names) == 3  # on a busy machine, a good answer can be late too
    assert f"Could not tell JSON (--to number 1): {reason}" in said


def test_a_service_that_hangs_holds_up_no_other_and_loses_nothing(notify, webhook):
    with Webhook(usual=HANG) as hung:
        both = ["--to", hung.url + "?rto=0.2", "--to", webhook.url]
        said = notify(many(3), *both, "--patience=0.5", status=1)
        assert "Kept for the next run: 3 sources for JSON (--to number 1)" in said
        assert sorted(webhook.names) == NAMES[:3]
        hung.usual = 200
        notify([], *both)
    assert sorted(set(hung.names)) == NAMES[:3]
    assert len(webhook.posts) == 3


def test_a_service_that_throttles_is_left_alone_for_as_long_as_it_asks(notify, short_pauses):
    with Webhook((429, {"Retry-After": "1"})) as webhook:
        notify(many(1), "--to", webhook.url)
    refused, taken = webhook.posts
    assert taken.time - refused.time >= 1


def test_retry_after_may_be_a_date_or_nonsense():
    later = format_datetime(datetime.now(timezone.utc) + timedelta(minutes=30), usegmt=True)
    with Webhook(*((503, {"Retry-After": text}) for text in (later, "soon", "nan"))) as webhook:
        service = Service(Address(SecretStr(webhook.url), "here"))
        asked = [service.send(TEST).retry_after for _ in range(3)]
    assert asked == [pytest.approx(1800, abs=300), 0, 0]


@pytest.mark.parametrize("answers", [[429] * 3, [503] * 7, [500] * 5], ids=str)
def test_an_outage_does_not_cost_the_attachment(notify, short_pauses, answers):
    with Webhook(*answers) as webhook:
        notify(many(6), "--to", webhook.url, attach=True)
    [post] = webhook.taken
    assert len(post.json["attachments"]) == 1


@pytest.mark.parametrize("url", ["json://{}", "mailto://{}?from=a@example.org&to=b@example.org"])
def test_a_closed_port_is_an_outage(url):
    [closed] = free_ports(1)
    failure = Service(Address(SecretStr(url.format(f"127.0.0.1:{closed}")), "here")).send(TEST)
    assert failure == Failure("it cannot be reached (ConnectionRefusedError)", is_outage=True)


def test_a_digest_that_is_too_large_goes_without_its_table_and_then_in_parts(notify, short_pauses):
    with Webhook(usual=lambda body: 413 if body.count(b'"object_id"') > 12 else 200) as webhook:
        notify(many(40), "--to", webhook.url, attach=True)
    assert [len(post.json["attachments"]) for post in webhook.posts[:2]] == [1, 0]
    assert [len(post.names) for post in webhook.taken] == [10] * 4
    assert sorted(webhook.names) == NAMES


def test_a_message_that_is_always_refused_lets_the_others_pass(notify, short_pauses):
    with Webhook(usual=lambda body: 400 if NAMES[0].encode() in body else 200) as webhook:
        said = notify(many(3), "--to", webhook.url, "--patience=1", status=1)
    assert sorted(webhook.names) == NAMES[1:3]
    assert "Kept for the next run: 1 source" in said


def test_mail_is_tried_again(notify, short_pauses):
    with MailServer("451 Try again later") as server:
        said = notify([rising("ztf:ZTF27abc")], "--to", server.url)
    [mail] = server.mails
    assert mail["Subject"].startswith("ZTF27abc")
    assert "SMTPDataError" in said


def test_urls_come_from_a_file_or_the_environment(webhook, tmp_path, monkeypatch):
    file = tmp_path / "urls.txt"
    text = f'# ours\r\n\r\n  "{webhook.url}/a"  # a channel\r\n{webhook.url}/b\r\n{webhook.url}/b'
    file.write_bytes(text.encode("utf-8-sig"))
    monkeypatch.setenv(URLS_VARIABLE, f"{webhook.url}/c\n {webhook.url}/d")
    for options in (["--to-file", file], []):
        assert invoke("notify", "--test", *options).exit_code == 0
    assert [post.path[-1] for post in webhook.posts] == list("abcd")
    assert read_values(None) == {}  # so a worker can share the environment


def test_no_url_is_said_logged_or_stored(notify, tmp_path, short_pauses, caplog):
    caplog.set_level(logging.DEBUG)
    [closed] = free_ports(1)
    with Webhook((500, {"Bad Header": "x"}), DROP, usual=404) as webhook:
        urls = [
            webhook.url,
            f"mmost://{webhook.host}/{SECRET}",
            f"json://user:{SECRET}@127.0.0.1:{closed}/{SECRET}",
            f"mailto://user:{SECRET}@127.0.0.1:{closed}?from=a@example.org&to=b@example.org",
        ]
        options = [f"--to={url}" for url in urls]
        said = notify(many(1), *options, "--patience=0.5", status=1)
        tested = invoke("notify", "--test", *options)
    assert tested.exit_code == 1
    assert tested.output.count("could not tell") == 4
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("state*")).decode("latin-1")
    for text in (said, tested.output, caplog.text, stored):
        assert SECRET not in text
        assert "127.0.0.1" not in text
    assert (tmp_path / "state").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--to", f"nonsense://127.0.0.1/{SECRET}"], "--to number 1 is not a URL"),
        (["--to", f"http://127.0.0.1/{SECRET}"], "jsons://"),
        (["--to", f"json://127.0.0.1:1/?method={SECRET}"], "--to number 1 is not a URL"),
        ([f"json://127.0.0.1:1/{SECRET}"], "put --to before"),
        (["--to-file", f"json://127.0.0.1:1/{SECRET}"], "cannot read --to-file"),
        ([], "say where to send"),
    ],
)
def test_a_mistake_is_explained_without_the_url(words, advice):
    result = invoke("notify", "--test", *words)
    assert result.exit_code != 0
    assert advice in result.output
    assert SECRET not in result.output


def test_pauses_double_up_to_a_limit_and_start_again_after_a_success():
    paced = Pace(5)
    pauses = [paced.failed(0, Failure("down")) for _ in range(11)]
    assert pauses == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert [paced.n_due(now, 1, True) for now in (299, 300)] == [0, 1]
    paced.sent(300, 1, 0)
    assert paced.failed(301, Failure("down")) == 1


def messages_for(arrivals):
    """When each message goes, and the arrival times of its sources. Times count in tenths."""
    paced = Pace(5)
    waiting = []
    messages = []
    for step in range(max(arrivals) + 700):
        now = step / 10
        if step in arrivals:
            waiting += [now] * arrivals.count(step)
            paced.source_came(now)
        if count := paced.n_due(now, len(waiting), True):
            messages.append((now, waiting[:count]))
            del waiting[:count]
            paced.sent(now, count, len(waiting))
    return messages


def test_a_lone_source_goes_at_once_and_a_drawn_out_burst_as_one():
    assert messages_for([0]) == [(pace.GATHER, [0])]
    assert [len(sources) for _, sources in messages_for(list(range(300)))] == [300]


def test_a_steady_flood_gives_few_messages():
    assert len(messages_for(list(range(0, 3000, 5)))) < 5 * 12


@given(st.lists(st.integers(0, 1500), min_size=1, max_size=150))
def test_every_source_goes_once_and_within_about_a_minute(arrivals):
    messages = messages_for(arrivals)
    assert [came for _, sources in messages for came in sources] == [
        t / 10 for t in sorted(arrivals)
    ]
    assert max(sent - sources[0] for sent, sources in messages) <= pace.MINUTE + 1
