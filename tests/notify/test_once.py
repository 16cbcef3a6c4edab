"""Which sources are announced: the targets, and each of them once."""

import sqlite3
from contextlib import closing

import pytest

import broker_module as rb
from tests.notify.receivers import Webhook
from tests.notify.sources import many, rising
from tests.targets.packets import JULY_4, LONG_ID, odds, outlook, packet, written
from tests.worker.harness import invoke

RUBIN = LONG_ID.partition(":")[2]
BOTH = [LONG_ID, "ztf:A"]


def test_a_source_is_announced_once_for_all_its_packets_and_runs(notify, webhook):
    packets = [rising("ztf:A", ago / 10) for ago in range(30, 0, -1)]
    for count in (10, 10, 30):
        notify(packets[:count], "--to", webhook.url)
    notify([*packets, rising("ztf:B", ra=10.0)], "--to", webhook.url)
    assert [post.names for post in webhook.posts] == [["A"], ["B"]]


def test_a_second_survey_brings_no_second_message_even_if_the_match_lapses(notify, webhook):
    notify([rising("ztf:A", 2)], "--to", webhook.url)
    notify([rising(LONG_ID, 1, matched_ids=BOTH)], "--to", webhook.url)
    notify([rising(LONG_ID, 0)], "--to", webhook.url)
    assert webhook.names == ["A"]


def test_a_misplaced_alert_does_not_silence_its_source(notify, webhook):
    notify([rising("ztf:A", 2)], "--to", webhook.url)
    notify([rising(LONG_ID, 1, matched_ids=BOTH)], "--to", webhook.url)
    for _ in range(2):
        notify([rising(LONG_ID, 0, ra=100.0)], "--to", webhook.url)
    assert webhook.names == ["A", RUBIN]


def test_a_backlog_gives_only_what_is_current(notify, webhook):
    overruled = [rising("ztf:faded", 2, ra=1.0), packet("ztf:faded", 1, peak_in=-3, ra=1.0)]
    notify([rising("ztf:old", 9, ra=2.0), *overruled, rising("ztf:new")], "--to", webhook.url)
    assert webhook.names == ["new"]


def test_a_source_that_comes_into_reach_is_announced_then(notify, webhook):
    forecast = outlook(JULY_4, {"ztf_r": 20.4}, per_day=-0.2)
    packets = [packet("ztf:A", 0, peak_in=9, now=JULY_4, mag=20.4, outlook=forecast)]
    for days in (0.1, 0.9, 1.9, 2.9):
        notify(
            packets, "--to", webhook.url, "--site=palomar", "--mag-limit=20", "--at", JULY_4 + days
        )
    [post] = webhook.posts
    assert post.json["targets"][0]["night"] == "2021-07-05"


@pytest.mark.parametrize(
    "choices",
    [{}, {"classes": "tde"}, {"filter": "all", "sort": "mag", "limit": 7}, {"site": "palomar"}],
    ids=str,
)
def test_plain_json_carries_the_rows_of_the_list(notify, webhook, tmp_path, choices):
    packets = [
        packet(f"ztf:{n}", 1, n - 5, JULY_4, ra=17.0 * n, mag=20 - n / 9, **odds(tde=n / 20))
        for n in range(20)
    ]
    options = [f"--{name.removesuffix('es')}={value}" for name, value in choices.items()]
    notify(packets, "--to", webhook.url, *options)
    sent = [target for post in webhook.posts for target in post.json["targets"]]
    assert all(target.pop("links") for target in sent)
    assert sent == rb.plan(tmp_path / "packets.parquet", **choices).to_pylist()
    assert sent


@pytest.mark.parametrize(("count", "sizes"), [(5, [1] * 5), (6, [6]), (1500, [1500])])
def test_a_burst_is_one_digest(notify, webhook, count, sizes):
    notify(many(count), "--to", webhook.url)
    assert [len(post.names) for post in webhook.posts] == sizes
    assert len(set(webhook.names)) == count


def test_a_dry_run_prints_what_would_be_sent_and_changes_nothing(notify, webhook, tmp_path):
    first, second = many(2)
    assert "ZTF27a000000" in notify([first], "--dry-run")
    assert [path.name for path in tmp_path.iterdir()] == ["packets.parquet"]
    notify([first], "--to", webhook.url)
    before = (tmp_path / "state").read_bytes()
    for options in ([], ["--to", webhook.url]):
        printed = notify([first, second], "--dry-run", *options)
        assert "ZTF27a000001" in printed
        assert "ZTF27a000000" not in printed
    assert (tmp_path / "state").read_bytes() == before
    assert len(webhook.posts) == 1


def test_private_sources_are_sent_only_on_request_and_marked(notify, webhook):
    packets = [rising("ztf:hidden", public=False), rising("ztf:open", ra=5.0, public=True)]
    said = notify(packets, "--to", webhook.url)
    assert webhook.names == ["open"]
    said += notify(packets, "--to", webhook.url, "--private")
    assert webhook.names == ["open", "hidden"]
    sent = webhook.posts[-1].json
    assert "private" in sent["title"]
    assert "http" not in sent["message"]
    assert "hidden" not in said


def test_a_queued_private_source_waits_until_it_is_asked_for_again(notify, webhook):
    packets = [rising("ztf:hidden", public=False)]
    webhook.usual = 503
    notify(packets, "--to", webhook.url, "--private", "--patience=0.1", status=1)
    webhook.usual = 200
    notify(packets, "--to", webhook.url)
    assert webhook.names == []
    notify([], "--to", webhook.url, "--private")
    assert webhook.names == ["hidden"]


def test_a_renewed_url_goes_on_and_an_added_one_starts_afresh(notify, webhook):
    packets = many(2)
    notify(packets[:1], "--to", webhook.url)
    webhook.usual = 403
    notify(packets, "--to", webhook.url, "--patience=0.1", status=1)
    with Webhook() as renewed, Webhook() as added:
        notify(packets, "--to", renewed.url)
        notify(packets, "--to", added.url, "--to", renewed.url)
        assert renewed.names == ["ZTF27a000001"]
        assert sorted(added.names) == ["ZTF27a000000", "ZTF27a000001"]


@pytest.mark.parametrize("kind", ["text", "database", "folder"])
def test_another_file_is_not_taken_for_the_state(webhook, tmp_path, kind):
    other = tmp_path / "other"
    if kind == "text":
        other.write_text("my thesis\n" * 100)
    elif kind == "folder":
        other.mkdir()
    else:
        with closing(sqlite3.connect(other)) as database:
            database.execute("CREATE TABLE mine (x)")
    before = other.is_file() and other.read_bytes()
    packets = written(tmp_path / "packets.parquet", rising("ztf:A"))
    result = invoke("notify", packets, "--to", webhook.url, "--state", other)
    assert result.exit_code == 1
    assert str(other) in result.output
    assert (other.is_file() and other.read_bytes()) == before
    assert not webhook.posts
