import csv
import io

import pytest
from click.testing import CliRunner

from broker_module.cli import main
from broker_module.packets.framing import Framer
from tests.targets.packets import JULY_4, LONG_ID, TODAY, made, odds, outlook, packet, written


@pytest.fixture
def targets(tmp_path):
    def run(packets, *options, fails=False):
        arguments = list(options)
        if packets:
            arguments.append(written(tmp_path / "packets.parquet", *packets))
        result = CliRunner().invoke(main, ["targets", *map(str, arguments)], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run


@pytest.fixture
def listed(targets, tmp_path):
    def run(packets, *options, column="object_id"):
        targets(packets, "-o", tmp_path / "out.csv", *options)
        return [
            row[column] for row in csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text()))
        ]

    return run


def test_the_soonest_peak_comes_first_and_past_ones_last(listed):
    packets = [packet("ztf:past", 3, -1, mag=15.0), packet("ztf:b", 1, 6, mag=17.0)]
    packets += [packet("ztf:a", 1, 2), {"name": "ztf:new", "mjd": TODAY, "mag": 20.0}]
    assert listed(packets) == ["a", "b", "past"]
    assert listed(packets, "--filter", "all") == ["a", "b", "new", "past"]
    assert listed(packets, "--sort", "mag", "--limit", "2") == ["past", "b"]


@pytest.mark.parametrize("order", [1, -1])
def test_only_the_latest_packet_of_an_object_counts(listed, order):
    packets = [packet("ztf:a", 3, 2, mag=19.5), packet("ztf:a", 1, 3, mag=18.5)]
    packets += [packet("ztf:star", 3, 2), packet("ztf:star", 1, 2, flags=["stellar"])]
    assert listed(packets[::order], column="mag") == ["18.5"]


def test_joined_ids_are_one_target_in_the_state_of_the_latest(listed):
    both = [LONG_ID, "ztf:a"]
    first = packet("ztf:a", 2, 5)
    assert listed([first, packet(LONG_ID, 1, 3, matched_ids=both)]) == [LONG_ID[5:]]
    assert listed([first, packet(LONG_ID, 1, -9, matched_ids=both)]) == []


def test_an_asteroid_is_no_target_and_hides_none(listed):
    passing = {"name": "ztf:a", "mjd": TODAY, "status": "solar_system", "mag": 12.0}
    assert listed([packet("ztf:a", 1, 3, mag=18.0), passing], "--filter", "all", column="mag") == [
        "18.0"
    ]


def test_stale_objects_are_left_out_and_counted(listed, targets):
    packets = [packet("ztf:fresh", 3.5, 2), packet("ztf:stale", 4.5, 2)]
    assert listed(packets) == ["fresh"]
    assert "Left out 1 with no alert for 4 days" in targets(packets)
    assert sorted(listed(packets, "--max-age", "5")) == ["fresh", "stale"]
    assert len(listed(packets, "--max-age", "inf")) == 2


def test_an_old_file_is_listed_as_of_its_own_night_and_says_so(listed, targets):
    packets = [packet("ztf:a", 2, 5, now=59400), packet("ztf:b", 0, 3, now=59400)]
    assert "as of 2021-07-05 00:00 UTC (MJD 59400.00), which is not tonight" in targets(packets)
    assert listed(packets, column="days_to_peak") == ["3.0", "5.0"]
    assert listed(packets, "--at", "now") == []
    for earlier in ("59399", "2021-07-03", "2021-07-04T05:00+05:00"):
        assert listed(packets, "--at", earlier, column="days_to_peak") == ["6.0"]


def test_the_table_shows_every_digit_and_flag(targets):
    fields = {"ra": 150.123456, "dec": -2.5, "mag": 18.257, "flags": ["few_detections", "nuclear"]}
    heading, row, _ = targets([packet(LONG_ID, 1, 3, **fields)]).splitlines()
    assert heading.split()[:5] == ["#", "object", "ra", "dec", "mag"]
    assert row.split()[:5] == ["1", LONG_ID, "150.12346", "-2.50000", "18.26"]
    assert "+3.0  +2.0 to +5.0" in row
    assert row.endswith("few_detections nuclear")


def test_an_id_stays_text(listed, targets):
    assert listed([packet("ztf:=1+1", 1, 3)]) == ["'=1+1"]
    assert "ztf:[red]\\x1b[2J" in targets([packet("ztf:[red]\x1b[2J", 1, 3)])


def test_the_columns_of_the_first_release_come_first(targets):
    assert targets([packet("ztf:a", 1, 3)], "--csv").startswith(
        "rank,survey,object_id,ra,dec,mjd,days_since_alert,band,mag,rise_rate,color,days_to_peak,"
        "peak_mjd,peak_mjd_lo,peak_mjd_hi,peak_mag,p_rising,temperature,first_detection_mjd,"
        "n_detections,status,flags,matched_ids,alert_id,"
    )


def test_a_night_at_a_site_says_what_was_left_out(targets):
    forecast = {"outlook": outlook(JULY_4, {"ztf_r": 18.0}), **odds(ia=0.8, ii=0.2)}
    packets = [packet("ztf:a", 0, 3, JULY_4, **forecast), packet("ztf:new", 0, 4, JULY_4, mag=19.0)]
    packets += [
        packet("ztf:south", 0, 3, JULY_4, dec=-70.0),
        packet("ztf:dim", 0, 3, JULY_4, mag=22.0),
    ]
    options = "--site", "palomar", "--night", "2021-07-04", "--mag-limit", "20"
    _, first, second, account = targets(packets, *options).splitlines()
    assert "ia 80%" in first
    assert "18.0 (17.9 to 18.2)" in first
    assert "19.0 (last seen)" in second
    assert "at Palomar is dark from 04:4" in account
    assert "1 with under 0.5 dark hours at airmass 2 (--min-hours); 1 fainter than 20" in account
    assert "never 18° down" in targets(packets, "--site", "65,20", "--night", "2021-07-04")


def test_a_starlist_has_fixed_columns_and_one_line_for_each(targets, tmp_path):
    packets = [
        packet(LONG_ID, 1, 2, ra=359.9999999, dec=-0.5, mag=18.26),
        packet("ztf:a b\n#c", 1, 3),
    ]
    targets(packets, "--format", "starlist", "-o", tmp_path / "list.txt")
    first, second = (tmp_path / "list.txt").read_text().splitlines()
    assert first.startswith(f"{LONG_ID[-15:]} 00 00 00.00 -00 30 00.0 2000.0 # {LONG_ID[5:]}, ")
    assert "ztf_r=18.3 (last seen)" in first
    assert second.startswith("a_b__c          16 40 00.00 +30 00 00.0 2000.0 # peak ")


def test_the_tom_toolkit_gets_sidereal_targets(listed):
    for column, value in {"name": "a", "type": "SIDEREAL", "ra": "250.0", "dec": "-3.5"}.items():
        assert listed([packet("ztf:a", 1, 3, dec=-3.5)], "--format", "tom", column=column) == [
            value
        ]


def test_private_packets_leave_no_trace_unless_asked_for_and_then_are_marked(targets, listed):
    public = packet("ztf:a", 1, 3, JULY_4)
    packets = [public, packet("ztf:b", 0, 4, JULY_4, public=False)]
    for form in ([], ["--csv"], ["--format=starlist"], ["--format=tom"]):
        assert targets(packets, *form) == targets([public], *form)
    for form in ([], ["--format=starlist"]):
        *_, first, second, _ = targets(packets, "--private", *form).splitlines()
        assert ("private" in first, "private" in second) == (False, True)
    for form in ("csv", "tom"):
        assert listed(packets, "--private", "--format", form, column="public") == ["True", "False"]


def test_a_known_class_outlasts_the_alert_that_gave_it_in_every_export(targets):
    packets = [packet("ztf:a", 2, 3, known_class="SN Ia"), packet("ztf:a", 1, 3)]
    assert "1 already classified" in targets(packets, "--unclassified")
    for form, words in {"csv": ",SN Ia,", "tom": ",SN Ia,", "starlist": "known SN_Ia"}.items():
        assert words in targets(packets, "--format", form)


def test_from_a_topic_which_is_never_tonights_when_it_has_gone_quiet(listed, targets, kafka):
    topic = kafka.topic(partitions=2)
    source = ("--servers", kafka.servers, "--topic", topic)

    def send(*packets):
        keys, values = Framer().frame(made(*packets))
        kafka.send(topic, values, keys)

    send(packet("ztf:old", 30, -27, alert_id=7))
    assert listed([], *source) == []
    assert "--at latest" in targets([], *source)
    assert listed([], *source, "--at", "latest") == ["old"]
    send(packet("ztf:b", 1, 4), packet("ztf:a", 1, 2))
    assert listed([], *source) == ["a", "b"]
    send(packet("ztf:a", -365), packet("ztf:secret", 1, 3, public=False))
    assert listed([], *source) == listed([], *source, "--at", "latest") == ["a", "b"]
    assert listed([], *source, "--private") == ["a", "secret", "b"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--at tomorrow", "--at tomorrow"),
        ("--at 2459400.5", "an MJD"),
        ("--filter rising:soon", "rising:soon"),
        ("-o out.parquet", ".csv"),
        ("absent.avro", "absent.avro"),
        ("--site atlantis", "unknown site 'atlantis'"),
        ("--site 155,19", "latitude"),
        ("--night 4/7/2021", "like 2021-07-04"),
        ("--class kilonova", "'tde'"),
        ("--sort hours", "need a site"),
        ("--survey gaia", "choose from ztf"),
        ("--max-airmass 0.5", "greater than 1"),
        ("--max-age nan", "max_age"),
        ("--mag-limit nan", "finite"),
        ("--catalogue absent.csv", "absent.csv"),
    ],
)
def test_a_mistake_is_one_line(targets, options, cause):
    [line] = targets([packet("ztf:a", 1, 3)], *options.split(), fails=True).splitlines()
    assert cause in line


def test_sources_that_fail_the_filter_are_counted_beside_those_that_pass(targets):
    said = targets([packet("ztf:rising", 1, 2), packet("ztf:past", 1, -9)])
    assert "1 target passed" in said
    assert "1 source failed the filter" in " ".join(said.split())
