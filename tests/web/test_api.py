import csv
import gzip
import io
import json
import re
from pathlib import Path

import fastavro
import numpy as np
import pytest
from click.testing import CliRunner

import broker_module as rb
from broker_module.cli import main
from broker_module.packets.reading import to_dicts
from broker_module.schema.classes import CLASS_TABLE, CLASSES, PROBABILITIES
from broker_module.schema.surveys import BAND_NAMED, SURVEY_NAMED, SURVEY_TABLE
from broker_module.targets.catalogue import load_catalogue
from broker_module.targets.dates import date_of
from broker_module.targets.planning import plan
from broker_module.web import answers
from broker_module.web.cutouts import MAX_BYTES, grey_levels
from broker_module.web.feeds import load_files
from broker_module.web.reader import PageOptions
from tests.packets.samples import full_messages
from tests.targets.packets import JULY_4, LONG_ID, TODAY, made, odds, outlook, packet
from tests.targets.test_plan import SKY, TNS
from tests.web.servers import listed

RELEASED = Path(__file__).parents[2] / "schemas" / "released" / "0.1.0.avsc"


@pytest.fixture
def client(opened):
    store, client = opened()
    store.add(made(*SKY))
    return client


@pytest.mark.parametrize(
    "choices",
    [
        {"filter": "all", "site": "palomar", "night": "2021-07-04", "mag_limit": 20, "sort": "mag"},
        {"filter": ["rising:5", "young"], "site": "-30,-70", "max_airmass": 3},
        {"filter": "class:tde:0.5"},
        {"filter": "tde-like"},
        {},
    ],
)
def test_the_list_is_plans_with_ids_as_text(client, choices):
    expected = plan(made(*SKY), **choices).to_pylist()
    rows = client.get("/api/targets", params=choices).json()["targets"]
    assert len(rows) == len(expected)
    for row, same in zip(rows, expected):
        assert {name: row[name] for name in same} == {**same, "alert_id": str(same["alert_id"])}


def test_filters_with_a_number_see_the_flags(opened):
    store, client = opened()
    store.add(
        made(
            packet("ztf:a", 1, 3, flags=["nuclear"]),
            packet("ztf:b", 1, 3, flags=["one_band", "stellar"]),
        )
    )
    assert listed(client, filter="rising:5") == ["a"]
    assert listed(client, filter="rising:2") == []


def test_answers_are_as_the_openapi_description_says(opened):
    store, client = opened()
    forecast = {"outlook": outlook(TODAY, {"lsst_r": 18.0}), "alert_id": 2**60 + 1, **odds(ia=1.0)}
    store.add(made(packet(LONG_ID, 0, 3, **forecast), packet("ztf:new")))
    query = {"site": "palomar", "min_hours": 0, "filter": "all"}
    found = answers.TargetList(
        **client.get("/api/targets", params={**query, "pictures": True}).json()
    )
    assert (found.targets[0].object_id, found.targets[0].alert_id) == (LONG_ID[5:], str(2**60 + 1))
    assert answers.Status(**client.get("/api/status").json()).n_sources == 2
    fitted, new = (
        answers.Source(**client.get("/api/source", params={**query, "id": name}).json())
        for name in (LONG_ID, "new")
    )
    assert (new.model, fitted.packet["alert_id"]) == (None, str(2**60 + 1))
    assert fitted.model.bands[1].flux[-1] == pytest.approx(
        fitted.packet["photometry"]["flux"][-1], rel=0.05
    )
    assert f"https://lsst.fink-portal.org/{LONG_ID[5:]}" in [link.url for link in fitted.links]
    paths = client.get("/api/openapi.json").json()["paths"]
    assert {method for path in paths.values() for method in path} == {"get"}
    assert "mag_limit" in [each["name"] for each in paths["/api/targets"]["get"]["parameters"]]


def test_an_outlier_is_shown_as_set_aside(opened):
    store, client = opened()
    [fields] = to_dicts(made(packet("ztf:a", 0, 3)))
    fields["photometry"]["flux"][10] *= 6
    store.add(made({**fields, "name": "ztf:a"}))
    used = client.get("/api/source?id=a").json()["used"]
    assert [k for k in range(2, 18) if not used[k]] == [10]


def test_a_model_that_names_a_file_is_not_loaded(opened, tmp_path):
    (tmp_path / "term.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    store, client = opened()
    store.add(made(packet("ztf:a", 0, 3, model=f"{tmp_path}/term.py:term")))
    assert client.get("/api/source?id=a").json()["model"] is None
    for spec in (f"{tmp_path}/term.py:term", "rising:term", "young:1:term"):
        assert "unknown filter" in client.get("/api/targets", params={"filter": spec}).text
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("site=atlantis", "site: unknown site"),
        ("night=tomorrow", "like 2021-07-04"),
        ("night=9999-12-31", "like 2021-07-04"),
        ("mag_limit=nan", "mag_limit"),
        ("limit=0", "limit"),
        ("maglimit=20", "no parameter 'maglimit'"),
        ("classes=kilonova", "'tde'"),
        ("filter=class:kilonova", "kilonova"),
        ("filter=rising:-1", "positive"),
        ("sort=hours", "need a site"),
        ("survey=gaia", "choose from ztf"),
    ],
)
def test_a_bad_parameter_gets_a_clear_message(client, query, cause):
    answer = client.get(f"/api/targets?{query}")
    assert answer.status_code == 400
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"filter": [f"rising:{days}" for days in range(1, 3001)]}, "such as 'filter'"),
        ({"filter": [f"rising:{days}" for days in range(1, 40)]}, "filter: give at most 32"),
        ({"filter": [f"rising:{days}" for days in range(1, 10)]}, "filter: give at most 8"),
        ({"filter": "rising:" + "1" * 2000}, "filter: "),
        ({"survey": ["ztf"] * 33}, "survey: give at most 32"),
        ({"classes": ",".join(["ia"] * 5000)}, "classes: give at most 32"),
        ({"id": list(map(str, range(2001)))}, "id: give at most 2,000"),
        ({"id": "a" * 201}, "id: "),
        ({"site": "1" * 201}, "site: "),
        ({"search": "a" * 201}, "search: "),
        ({f"p{number}": 1 for number in range(1000)}, "too many parameters"),
    ],
)
def test_too_much_of_any_parameter_is_refused(client, query, cause):
    for path in ("targets", "export"):
        answer = client.get(f"/api/{path}", params=query)
        assert answer.status_code == 400
        assert cause in answer.json()["detail"]
        assert len(answer.text) < 200


def test_the_scripts_get_their_names_from_the_tables(client):
    vocabulary = answers.Vocabulary(**client.get("/api/vocabulary").json())
    assert tuple(vocabulary.classes) == CLASSES
    assert list(vocabulary.bands) == list(BAND_NAMED)
    for survey in SURVEY_TABLE:
        colours = [b.colours.light for b in vocabulary.bands.values() if b.survey == survey.name]
        assert len(set(colours)) == len(survey.bands)

    # "star" is also the shortlist's button.
    words = [entry.label for entry in (*CLASS_TABLE, *SURVEY_TABLE)]
    words += [*set(CLASSES) - {"star"}, *PROBABILITIES, *SURVEY_NAMED, *BAND_NAMED, "40587"]
    restated = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b|[\"'][ugrizy][\"']")
    for path in (Path(answers.__file__).parent / "static").iterdir():
        assert not restated.search(path.read_text()), path


def test_search_by_name_or_position_sets_the_cuts_aside(opened, tmp_path):
    (tmp_path / "tns.csv").write_text(TNS)
    store, client = opened(PageOptions(catalogue=load_catalogue(tmp_path / "tns.csv")))
    store.add(made(packet("ztf:ZTF21abc", 50), packet("ztf:ZTF21abd", ra=10.0)))
    for text in ("ztf21ABC", "1abc", "250.001 30", "16:40:00 +30:00:05", "SN2021abc"):
        assert listed(client, search=text, filter="rising") == ["ZTF21abc"], text
    assert len(listed(client, search="ZTF21")) == 2
    assert listed(client, search="%") == listed(client, search="250.01 30") == []
    assert listed(client, max_age=99, unclassified=True) == ["ZTF21abd"]


def test_pages_of_the_list_follow_on(client):
    assert listed(client, limit=3) + listed(client, limit=3, offset=3) == listed(client)
    assert listed(client, "rank", offset=3) == [4]


def test_an_archive_lists_its_last_night_and_offers_its_nights(opened):
    store, client = opened()
    store.add(made(*SKY, packet("ztf:older", 700, -690, JULY_4)))
    status = client.get("/api/status").json()
    assert status["archive"]
    assert status["busiest_nights"] == {"2019-08-04": 1, "2021-07-04": 3}
    assert client.get("/api/targets?night=2021-07-04").json()["count"] == 3
    assert len(listed(client)) == 4
    assert listed(client, night="2019-08-04") == ["older"]


def test_a_stream_that_stopped_is_not_taken_for_an_archive_but_a_replay_is(opened):
    store, client = opened(PageOptions(topic="rainbow"))
    store.add(made(packet("ztf:a", 20, -15)))
    answer = client.get("/api/targets?filter=all").json()
    assert (answer["left_out"], answer["evening"]) == (
        {"max_age": 1},
        str(date_of(answer["as_of_mjd"])),
    )
    store.add(made(packet("ztf:a", 19, -15, processed_at=round((TODAY - 40587) * 86_400_000))))
    assert listed(client) == ["a"]


def test_exports_keep_text_as_text(opened):
    store, client = opened()
    store.add(
        made(packet('ztf:=cmd("x")\r\n', 1, 3, known_class="@SUM(1)"), packet("ztf:other", 1, 3))
    )
    name = {"id": 'ztf:=cmd("x")\r\n'}
    [row] = csv.DictReader(io.StringIO(client.get("/api/export", params=name).text))
    assert (row["object_id"].strip(), row["known_class"]) == ('\'=cmd("x")', "'@SUM(1)")
    assert client.get("/api/export", params={**name, "format": "starlist"}).text.count("\n") == 1
    disposition = client.get("/api/photometry", params=name).headers["content-disposition"]
    assert disposition == 'attachment; filename="_cmd__x____.csv"'


def test_the_photometry_download_can_be_fitted_again(client, tmp_path):
    (tmp_path / "ia.csv").write_text(client.get("/api/photometry?id=ia").text)
    done = CliRunner().invoke(
        main, ["fit", str(tmp_path / "ia.csv"), "-o", str(tmp_path / "ia.jsonl")]
    )
    assert done.exit_code == 0, done.output
    again = json.loads((tmp_path / "ia.jsonl").read_text())
    [fields] = to_dicts(made(SKY[0]))
    assert again["mag"] == pytest.approx(rb.fit(**fields["photometry"]).mag)
    assert (again["n_detections"], again["ra"]) == (16, 250.0)


def test_packets_of_the_first_release(opened, tmp_path):
    with (tmp_path / "old.avro").open("wb") as file:
        fastavro.writer(file, json.loads(RELEASED.read_text()), to_dicts(made(*SKY)))
    store, client = opened()
    load_files(store, [tmp_path / "old.avro"], TODAY, lambda _: None)
    assert listed(client, "night_mag_is", site="palomar") == ["last seen"] * 4
    assert listed(client, "likeliest_class") == [None] * 4
    assert (
        listed(client, filter="rising")
        == plan(tmp_path / "old.avro", filter="rising")["object_id"].to_pylist()
        != []
    )
    assert client.get("/api/source?id=ia").json()["model"]


@pytest.mark.parametrize("survey", ["ztf", "rubin"])
def test_cutouts_of_real_alerts_in_a_file_of_full_packets(opened, data, tmp_path, survey):
    folder = {"ztf": "ztf_alerts/as_issued", "rubin": "rubin_alerts/fink_avro"}[survey]
    with max((data / folder).rglob("*.avro")).open("rb") as file:
        reader, alert = fastavro.reader(file), io.BytesIO()
        fastavro.writer(alert, reader.writer_schema, [next(reader)])
    packets, _, [value] = full_messages([alert.getvalue()])
    (tmp_path / "full.avro").write_bytes(value)
    store, client = opened(private=True)
    load_files(store, [tmp_path / "full.avro"], TODAY, lambda _: None)
    cutouts = client.get(f"/api/source?id={packets['object_id'][0]}").json()["cutouts"]
    for name in ("science", "template", "difference"):
        assert min(np.shape(cutouts[name])) >= 30
        assert np.ptp(cutouts[name]) > 100


def test_a_cutout_that_is_not_an_image_is_left_out():
    assert grey_levels(b"SIMPLE  = nothing") is None
    assert grey_levels(gzip.compress(bytes(10 * MAX_BYTES))) is None


def test_an_export_is_whole_or_refused_unless_a_part_is_asked_for(opened):
    store, client = opened()
    sources = [packet(f"ztf:source{n}", 1, 2) for n in range(2001)]
    store.add(made(*sources[:600]))
    assert client.get("/api/export?format=starlist").text.count("\n") == 600
    store.add(made(*sources[600:]))
    assert "2,001 rows" in client.get("/api/export?format=starlist").json()["detail"]
    assert client.get("/api/export?format=starlist&limit=7").text.count("\n") == 7
