"""The night that is left, the Moon, triggers, and the sources that a list must not lose."""

import csv
import io
from datetime import date

import numpy as np
import pytest
from astropy.coordinates import SkyCoord

import broker_module as rb
from broker_module.targets.catalogue import load_catalogue
from broker_module.targets.dates import cutoff
from broker_module.targets.exports import FORMATS
from broker_module.targets.nights import MOONSET_DEGREES, Night
from broker_module.targets.planning import make_plan, plan
from broker_module.targets.positions import directions
from broker_module.targets.reasons import REASONS, reason_in_words
from broker_module.targets.request import request_of
from broker_module.targets.sites import SITES
from tests.targets.packets import JULY_4, LONG_ID, made, odds, outlook, packet
from tests.targets.test_plan import NIGHT, july, names


def left_out(*packets, **choices):
    request = request_of({**NIGHT, **choices})
    made_plan = make_plan([made(*packets)], request, None, None, None, False)
    counts = made_plan.choice.left_out.items()
    return {reason_in_words(name, request, made_plan.when): count for name, count in counts}


def test_a_source_that_has_set_has_no_hours_left():
    def hours(at, **choices):
        packets = made(packet("ztf:a", 1, 3, cutoff("2025-11-26T00:00"), ra=0.5, dec=-0.5))
        return plan(packets, "palomar", at=at, **choices)["hours"].to_pylist()

    assert hours("2025-11-26T00:00") == [pytest.approx(4.9, abs=0.1)]
    assert hours("2025-11-26T05:00") == [pytest.approx(2.0, abs=0.2)]
    assert hours("2025-11-26T11:00") == []
    assert hours("2025-11-26T11:00", min_hours=0) == [0]
    assert hours("2025-11-26T13:30", min_hours=0) == [0]  # in the morning's twilight
    assert hours("2025-11-26T17:00", night="2025-11-25") == hours("2025-11-26T00:00")


def test_a_moon_that_is_down_excludes_nothing():
    packets = made(packet("ztf:a", 1, 3, cutoff("2025-11-21"), ra=310.0, dec=10.0))
    [row] = plan(packets, "palomar", "2025-11-21", min_moon=70).to_pylist()
    assert row["moon_distance"] < 70
    assert row["moon_is_up"] is False


@pytest.mark.parametrize("seed", range(8))
def test_hours_are_those_counted_minute_by_minute(seed):
    rng = np.random.default_rng(seed)
    site = rng.choice(sorted(SITES))
    night = Night(SITES[site], date(2025, 3, 1 + 4 * seed))
    at = rng.uniform(night.dark.start - 0.2, night.dark.end - 0.1)
    ra, dec = rng.uniform(0, 360, 60), rng.uniform(-70, 70, 60)
    packets = made(*(packet(f"ztf:{k}", 1, 3, at, ra=ra[k], dec=dec[k]) for k in range(60)))
    rows = plan(packets, site, night.evening, at=at, min_moon=80).to_pylist()
    found = {int(row["object_id"]): row for row in rows}

    minutes = np.arange(max(at, night.dark.start), night.dark.end, 1 / 1440)
    is_high = night.airmass(directions(ra, dec)[:, None], minutes) <= 2
    is_moonless = np.interp(minutes, night.mjd, night.moon_altitude) < MOONSET_DEGREES
    distance = night.moon_distance(directions(ra, dec), np.full(60, minutes.mean()))
    for k in np.flatnonzero(abs(distance - 80) > 4):
        hours = (is_high[k] & (is_moonless | (distance[k] > 80))).sum() / 60
        if abs(hours - 0.5) > 0.05:
            assert (k in found) == (hours > 0.5)
        if k in found:
            assert found[k]["hours"] == pytest.approx(hours, abs=0.05)
            assert distance[k] > 80 or found[k]["moon_is_up"] is False


def test_an_archives_last_night_is_the_same_whether_or_not_it_is_named():
    packets = made(*(packet(f"ztf:{ago}", ago, 3, JULY_4 + 0.4) for ago in (0, 2, 3.9, 5)))
    unnamed = plan(packets, "palomar")
    assert len(unnamed) == 3
    assert plan(packets, "palomar", unnamed["night"][0].as_py()).equals(unnamed)
    assert plan(packets, "palomar", max_age=float("inf"))["night"][0] == unnamed["night"][0]


def test_the_usual_list_has_the_fast_first_and_keeps_the_odd():
    fading = july("fading", -9, **odds(ia=1.0))
    fast = july("fast", -2, status="too_few_points", **odds(fast=0.4, star=0.6))
    odd = july("odd", -30, oddity=0.999, oddity_reason="too bright", **odds(ia=1.0))
    rising = july("rising", 2, oddity=0.5, **odds(ia=1.0))
    assert names(fading, odd, rising, fast, filter=None) == ["fast", "rising", "odd"]
    for order in ("odd", "oddity"):
        assert names(fading, odd, rising, filter=None, sort=order) == ["odd", "rising", "fading"]


def test_flags_do_not_overrule_probabilities():
    nucleus = july("nucleus", 2, flags=["stellar"], **odds(ia=0.97, star=0.03))
    [row, _] = plan(made(nucleus, july("b", 5)), "palomar", "2021-07-04").to_pylist()
    assert (row["object_id"], row["warnings"]) == ("nucleus", None)


def test_a_first_nights_forecast_is_listed_like_any_other():
    fields = {"status": "too_few_points", "first_detection_mjd": JULY_4, "rise_rate": 0.5}
    new = july("new", 14, outlook=outlook(JULY_4, {"ztf_r": 19.0}), **fields, **odds(ia=1.0))
    [row] = plan(made(new), "palomar", "2021-07-04", mag_limit=20).to_pylist()
    assert (row["likeliest_class"], row["night_mag_is"]) == ("ia", "forecast")
    assert "ia 100%, peak 2021-07-18" in FORMATS["starlist"]([row])


@pytest.mark.parametrize("seed", range(5))
def test_after_a_trigger_the_list_is_what_first_appeared_in_the_circle(seed):
    rng = np.random.default_rng(seed)
    ra, dec = rng.uniform(0, 360, 200), np.degrees(np.arcsin(rng.uniform(-1, 1, 200)))
    first = JULY_4 - rng.uniform(0, 3, 200)
    packets = made(
        *(
            july(k, -5, ra=ra[k], dec=dec[k], first_detection_mjd=first[k], mag=19.0)
            for k in range(200)
        )
    )
    centre = [(0.0, 0.0), (359.0, 89.0), (197.45, -23.38), (10.0, -90.0), (100.0, 45.0)][seed]
    degrees = 30 + 25 * seed
    away = SkyCoord(ra, dec, unit="deg").separation(SkyCoord(*centre, unit="deg")).deg
    table = plan(packets, near=centre, within=degrees, first_after="2021-07-02T12:00Z")
    expected = np.flatnonzero((away <= degrees) & (first >= JULY_4 - 1.5))
    assert sorted(map(int, table["object_id"].to_pylist())) == expected.tolist() != []


def test_a_source_with_nothing_to_judge_by_is_not_said_to_fail():
    bare = july("bare", None)
    assert left_out(bare, july("dim", mag=21.0), mag_limit=20) == {
        "with no magnitude in the 30 days before": 1,
        "fainter than 20": 1,
    }
    assert left_out(bare, classes="ia") == {"with no class forecast": 1}
    assert left_out(bare, younger_than=3) == {"with no first detection": 1}
    assert left_out(bare, july("star", **odds(star=1.0)), peak_to=9) == {"with no peak forecast": 2}
    ancient = packet("ztf:old", 400, -390, JULY_4, mag=15.0)
    assert names(ancient, july("a", mag=19.0), mag_limit=20, max_age=999) == ["a"]


def test_every_reason_names_options_that_exist():
    for reason in REASONS.values():
        request_of(reason.lift)
        assert set(reason.lift) <= set(type(request_of({})).model_fields)


def test_exports_give_no_peak_for_a_star_and_warn_of_the_bogus():
    star = july("star", peak_mag=17.0, **odds(star=0.9, ia=0.1))
    bogus = july("bogus", flags=["likely_bogus"], **odds(ia=1.0))
    rows = plan(made(star, bogus), **NIGHT).to_pylist()
    for form in ("csv", "tom"):
        first, second = csv.DictReader(io.StringIO(FORMATS[form](rows)))
        assert (first["warnings"], second["warnings"]) == ("may be bogus", "likely a star or AGN")
        assert first["peak_mjd"]
        assert not any(cell for name, cell in second.items() if "peak" in name)
    first, second = FORMATS["starlist"](rows).splitlines()
    assert "# may be bogus" in first
    assert "peak" not in second


def test_a_long_id_survives_a_spreadsheet():
    packets = made(packet(LONG_ID, 1, 3, alert_id=2**60), packet("ztf:=1", 1, 4))
    rows = plan(packets).to_pylist()
    plain, _ = csv.DictReader(io.StringIO(FORMATS["csv"](rows)))
    assert (plain["object_id"], plain["id"]) == (LONG_ID[5:], LONG_ID)
    long, other = csv.DictReader(io.StringIO(FORMATS["spreadsheet"](rows)))
    assert (long["object_id"], long["alert_id"]) == (f'="{LONG_ID[5:]}"', f'="{2**60}"')
    assert other["object_id"] == "'=1"


TWO = july("typed"), july("waiting", 4, ra=251.0)


@pytest.mark.parametrize(
    "text",
    [
        "name,type,ra,dec,epoch,classification\na,SIDEREAL,250,30,2000,Ia\nb,SIDEREAL,251,30,2000,",
        "name,ra,dec,type,class\na,250,30,SN Ia,Ia\nb,251,30,,unknown",
        *(
            f"Name,R.A.,Dec.,Type\na,16:40:00,+30:00:00,IIn\nb,16:44:00,+30:00:00,{word}"
            for word in ("Candidate", "SN candidate", "Ia?", "TBD", "unclassified", "--", "not yet")
        ),
    ],
)
def test_a_catalogue_keeps_what_is_not_classified_yet(tmp_path, text):
    (tmp_path / "mine.csv").write_text(text + "\n")
    assert names(*TWO, catalogue=tmp_path / "mine.csv") == ["waiting"]


@pytest.mark.parametrize("form", ["csv", "tom"])
def test_our_own_export_is_a_catalogue(tmp_path, form):
    rows = plan(made({**TWO[0], "known_class": "SN Ia"}, TWO[1]), **NIGHT).to_pylist()
    (tmp_path / "mine.csv").write_text(FORMATS[form](rows))
    assert names(*TWO, catalogue=tmp_path / "mine.csv") == ["waiting"]


@pytest.mark.parametrize("cells", ["n/a,n/a", "TBD,TBD", "12.5,", ","])
def test_a_row_without_a_position_is_counted(tmp_path, cells):
    (tmp_path / "mine.csv").write_text(f"name,ra,declination,type\na,250,30,Ia\nc,{cells},II\n")
    with pytest.warns(UserWarning, match="Skipped 1 of the catalogue's rows"):
        assert names(*TWO, catalogue=tmp_path / "mine.csv") == ["waiting"]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("ra,dec,spectral type\n250,30,Ia\n251,30,\n", "spectral type"),
        ("ra,dec,type,class\n250,30,SN,Ia\n251,30,SN,\n", "class"),
        ("ra,dec,type,result\n250,30,ToO,Ia\n251,30,ToO,\n", "result"),
        ("ra,dec,type\n250,30,SIDEREAL\n", "all"),
    ],
)
def test_a_class_column_in_doubt_is_asked_for(tmp_path, text, column):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(rb.InputError, match="--catalogue-class COLUMN"):
        load_catalogue(tmp_path / "mine.csv")
    assert names(*TWO, catalogue=tmp_path / "mine.csv", catalogue_class=column) == ["waiting"]
