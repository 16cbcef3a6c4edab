import zipfile

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner

import broker_module as rb
from broker_module.cli import main
from broker_module.schema.classes import CLASSES
from broker_module.targets.nights import Night
from broker_module.targets.planning import plan
from broker_module.targets.sites import SITES
from tests.targets.packets import JULY_4, made, odds, outlook, packet, rising_curve, written

NIGHT = {"site": "palomar", "night": "2021-07-04", "filter": "all"}
TNS = """2021-07-04 00:00:00 - 23:59:59
"objid","name_prefix","name","ra","declination","redshift","typeid","type"
"1","SN","2021abc","250.0005","30.0004","0.03","3","SN Ia"
"2","AT","2021abd","251.0","30.0","","",""
"3","SN","2021abe","252.002","30.0","0.03","3","SN II"
"""


def july(name, peak_in=3, **fields):
    return packet(f"ztf:{name}", 0, peak_in, JULY_4, **fields)


def names(*packets, **choices):
    return plan(made(*packets), **{**NIGHT, **choices})["object_id"].to_pylist()


def test_the_nights_magnitude_is_the_outlook_at_its_middle():
    bands = {"lsst_r": 25.0, "ztf_g": 17.0, "ztf_r": 18.0}
    packets = made(july("a", mag=19.0, outlook=outlook(JULY_4, bands, per_day=-0.1)))
    [row] = plan(packets, **NIGHT).to_pylist()
    ahead = Night(SITES["palomar"], row_date(row)).middle - JULY_4
    assert ahead == pytest.approx(1.33, abs=0.01)
    expected = 18 - 0.1 * ahead + np.array([0, -0.1, 0.2])
    assert [row[f"night_mag{end}"] for end in ("", "_lo", "_hi")] == pytest.approx(
        expected, abs=2e-3
    )
    assert (row["night_band"], row["night_mag_is"], row["mag"]) == ("ztf_r", "forecast", 19.0)
    assert plan(packets, **NIGHT, band="g")["night_band"].to_pylist() == ["ztf_g"]
    assert plan(packets, **NIGHT, band="i")["night_band"].to_pylist() == ["ztf_r"]


def row_date(row):
    return np.datetime64(row["night"]).item()


def test_with_no_forecast_for_the_night_the_last_magnitude_is_marked():
    expired = packet(
        "ztf:old", 40, -30, JULY_4, mag=17.0, outlook=outlook(JULY_4 - 40, {"ztf_r": 15.0})
    )
    rows = plan(made(july("new", None, mag=19.5), expired), **NIGHT, max_age=50).to_pylist()
    marked = [(row["night_mag"], row["night_mag_is"], row["night_mag_lo"]) for row in rows]
    assert marked == [(19.5, "last seen", None), (17.0, "last seen", None)]


def test_the_last_night_within_the_limit():
    fading, steady = (outlook(JULY_4, {"ztf_r": 19.0}, rate) for rate in (0.1, 0.0))
    packets = made(
        july("a", 2, outlook=fading), july("b", 3, outlook=steady), july("c", 4, mag=19.0)
    )
    table = plan(packets, **NIGHT, mag_limit=20)
    # It reaches 20 at the start of July 14, UTC, before the middle of the night of the 13th.
    assert table["last_night"].to_pylist() == ["2021-07-12", "2021-08-01", None]
    assert table["outlasts_forecast"].to_pylist() == [False, True, None]


SKY = [
    july(
        "ia",
        2,
        first_detection_mjd=JULY_4 - 12,
        mag=17.0,
        known_class="SN Ia",
        **odds(ia=0.9, ii=0.1),
    ),
    july("tde", 25, first_detection_mjd=JULY_4 - 30, mag=20.0, ra=330.0, **odds(tde=0.7, ia=0.3)),
    july(
        "past",
        1,
        first_detection_mjd=JULY_4 - 20,
        mag=18.0,
        ra=200.0,
        **odds(ii=0.4, ibc=0.3, ia=0.3),
    ),
    packet("lsst:new", 0, None, JULY_4, first_detection_mjd=JULY_4, mag=21.0, ra=280.0),
]


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({}, "past ia tde new"),  # `past` peaks at dusk
        ({"night": "2021-07-05"}, "ia tde new past"),
        ({"sort": "nearest"}, "past ia tde new"),
        ({"sort": "young"}, "new ia past tde"),
        ({"sort": "mag"}, "ia past tde new"),
        ({"sort": "hours"}, "new ia tde past"),
        ({"sort": "tde", "limit": 1}, "tde"),
        ({"classes": "TDE", "min_probability": 0.7}, "tde"),
        ({"classes": ["ii", "ibc"]}, "past"),
        ({"survey": "Rubin"}, "new"),
        ({"unclassified": True}, "past tde new"),
        ({"younger_than": 15}, "ia new"),
        ({"peak_from": -1, "peak_to": 5}, "past ia"),
        ({"mag_limit": 18}, "past ia"),
        ({"min_hours": 5}, "ia new"),
        ({"min_moon": 90}, "past ia tde new"),  # `tde` is up before the Moon rises
        ({"min_moon": 90, "night": "2021-07-23", "max_age": 30}, "past"),
        ({"site": "sutherland"}, ""),
    ],
)
def test_cuts_and_orders(choices, expected):
    assert names(*SKY, **choices) == expected.split()


def test_the_default_filter_does_not_hide_what_is_asked_for():
    fresh = july("new", None, first_detection_mjd=JULY_4, rise_rate=0.5)
    assert names(*SKY[:3], fresh, filter=None) == ["past", "ia", "tde", "new"]
    assert names(*SKY[:3], fresh, filter=None, classes="tde") == ["tde"]
    assert names(*SKY[:3], fresh, filter=None, sort="young") == ["new", "ia", "past", "tde"]


@pytest.mark.parametrize("sort", ["peak", "nearest"])
def test_a_likely_stars_peak_does_not_rank_it(sort):
    star = july("star", 2, **odds(star=0.4, agn=0.3, ia=0.3))
    past, steady = july("past", -20, **odds(ia=1.0)), july("steady", None, status="not_transient")
    assert names(steady, star, past, sort=sort) == ["past", "star", "steady"]


@pytest.mark.parametrize("name", CLASSES)
def test_every_class_can_be_asked_for(name):
    assert names(july("a", **odds(**{name: 1.0})), july("b"), classes=name, sort=name) == ["a"]


def test_a_class_that_the_forecast_lacks_hides_none_of_the_others():
    star = july("star", 2, **{**odds(star=0.9, ia=0.1), "p_agn": None})
    ia = july("ia", 5, **{**odds(ia=0.9, star=0.1), "p_agn": None})
    assert plan(made(star, ia), **NIGHT)["likeliest_class"].to_pylist() == ["ia", "star"]
    assert names(star, ia, classes="agn,star") == ["star"]


def test_bands_of_any_name_give_the_nights_magnitude():
    packets = made(july("a", outlook=outlook(JULY_4, {"atlas_c": 17.0, "atlas_o": 18.0})))
    for band, expected in {"g": 17.0, "r": 18.0, "i": 18.0}.items():
        assert plan(packets, **NIGHT, band=band)["night_mag"].to_pylist() == [expected]


def test_private_packets_are_left_out_unless_asked_for_and_then_marked():
    packets = made(
        packet("ztf:a", 2, 3, mag=19.0),
        packet("ztf:a", 1, 3, mag=18.0, public=False),
        packet("ztf:b", 2, 4, public=False, known_class="SN Ia"),
        packet("ztf:b", 1, 4, mag=17.0),
        packet("ztf:c", 1, 5, public=False),
        packet("ztf:d", 1, 6, public=True),
    )
    columns = ["object_id", "mag", "known_class", "public"]

    def rows(**choices):
        return [tuple(row.values()) for row in plan(packets, **choices).select(columns).to_pylist()]

    assert rows() == [("a", 19.0, None, True), ("b", 17.0, None, True), ("d", None, None, True)]
    assert rows(private=True) == [
        ("a", 18.0, None, False),
        ("b", 17.0, "SN Ia", False),
        ("c", None, None, False),
        ("d", None, None, True),
    ]


def test_a_past_night_is_planned_from_what_was_known_by_its_end():
    later = packet("ztf:a", -20, -5, JULY_4, mag=20.0)
    assert plan(made(july("a", mag=18.0), later), **NIGHT)["mag"].to_pylist() == [18.0]


def test_a_packet_dated_in_the_future_does_not_make_the_rest_stale():
    packets = made(packet("ztf:a", 1, 3), packet("ztf:wrong", -4000))
    assert plan(packets)["object_id"].to_pylist() == ["a"]


@pytest.mark.parametrize("form", ["tns.csv", "tns.csv.zip", "mine.csv"])
def test_what_a_catalogue_classifies_is_left_out(tmp_path, form):
    path = tmp_path / form
    if form.endswith("zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("tns.csv", TNS)
    else:
        own = "\ufeffMine\r\n\r\nName;RA (deg);DEC\r\nSN 2021abc;16:40:00,1;+30:00:01\r\n;;\r\n"
        path.write_bytes((TNS if form == "tns.csv" else own).encode())
    sources = [july(name, ra=ra) for name, ra in (("on", 250.0), ("at", 251.0), ("near", 252.0))]
    assert names(*sources, catalogue=path) == ["at", "near"]
    table = plan(made(*sources), **NIGHT, catalogue=path, unclassified=False)
    assert table["catalogue_name"].to_pylist()[::2] == ["SN 2021abc", None]


@pytest.mark.parametrize(
    ("text", "cause"), [("x,y\n1,2\n", "columns ra and dec"), ("ra,dec\n1,2\n400,2\n", "line 3")]
)
def test_a_bad_catalogue_is_refused(tmp_path, text, cause):
    (tmp_path / "mine.csv").write_text(text)
    with pytest.raises(rb.InputError, match=cause):
        names(july("a"), catalogue=tmp_path / "mine.csv")


def test_every_form_of_input_gives_the_same_list(tmp_path):
    sky = [{**source, "outlook": outlook(JULY_4, {"ztf_r": 18.0})} for source in SKY[:2]] + SKY[2:]
    batch, expected = made(*sky), plan(made(*sky), **NIGHT)
    table = pa.Table.from_batches([batch])
    files = [written(tmp_path / f"packets.{form}", *sky) for form in ("parquet", "avro", "jsonl")]
    packets = [rb.Packet.from_dict(row) for row in batch.to_pylist()]
    for source in (table, table.to_pandas(), [batch[:1], batch[1:]], packets, *files, files):
        assert plan(source, **NIGHT).equals(expected)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_the_results_of_fit(tmp_path, suffix):
    points = pa.table(
        {**rising_curve(JULY_4), "object_id": ["007"] * 18, "ra": [250.0] * 18, "dec": [30.0] * 18}
    )
    points.to_pandas().to_csv(tmp_path / "points.csv", index=False)
    results = tmp_path / f"fits.{suffix}"
    done = CliRunner().invoke(
        main, ["fit", str(tmp_path / "points.csv"), "--flux-unit=nJy", "-o", str(results)]
    )
    assert done.exit_code == 0, done.output
    [row], [same] = (plan(fits, **NIGHT).to_pylist() for fits in (results, rb.fit_table(points)))
    assert (row["object_id"], row["survey"], row["night_mag_is"]) == ("007", None, "forecast")
    assert row["night_mag"] == pytest.approx(same["night_mag"], abs=0.002)
    assert row["night_mag"] == pytest.approx(17.45, abs=0.3)
    assert row["hours"] > 5
    with pytest.raises(rb.InputError, match="run `enrich` or `fit` first"):
        plan(tmp_path / "points.csv")
