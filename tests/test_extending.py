"""A copy of the package gains a survey, classes, an input and a column, by the manual's steps."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import broker_module as rb
from broker_module.photometry import BANDS, flux_of, mag_of
from broker_module.schema.surveys import ALERT_SURVEYS
from tests.alerts.samples import container
from tests.pages import ROOT, blocks_of, examples_of
from tests.web.servers import COMMAND, running

NEW_CLASSES = """
    SourceClass("kilonova", "Kilonova", "KN", "a kilonova", 0.01, "#112233", "#223344"),
    SourceClass("lens", "Lens", "lens", "a microlensed star", 0.01, "#445566", "#556677", False),
"""
# The shipped forecast with outputs for the two: a kilonova is three times as likely as a SN Ia and
# peaks as a SN II does, and a lens is twice as likely as a star.
SMALL_FORECAST = """
import numpy as np
from pathlib import Path
from broker_module.forecast.weights import built_in

network = built_in().curve_network
like = {"class_odds.kilonova": "class_odds.ia", "class_odds.lens": "class_odds.star"}
for name in network.outputs:
    if name.split(".")[1:2] == ["ii"] and not name.startswith("class_odds"):
        like[name.replace(".ii", ".kilonova")] = name
added = network.layers[-1][:, [network.outputs.index(name) for name in like.values()]]
added[-1, :2] += np.log([3, 2])
layers = [*network.layers[:-1], np.hstack([network.layers[-1], added])]
wider = network._replace(outputs=(*network.outputs, *like), layers=layers)
built_in()._replace(curve_network=wider).save(Path("nine.npz"))
"""
ROW = {"id": "long", "mjd": "double", "band": "string", "ujy": "double", "dujy": "double"}
ROW |= {"ra": "double", "dec": "double"}
DAYS = np.arange(-12.0, 1, 2)
PEAK_MJD = 61000.0


def flux(days, band):
    """A supernova that is 0.2 mag fainter in red, in nJy."""
    return float(flux_of(18.0 + 0.2 * (band == "r")) * np.exp(-0.5 * (days / 8) ** 2))


def alerts():
    def record(name, fields):
        listed = [{"name": key, "type": kind} for key, kind in fields.items()]
        return {"type": "record", "name": name, "fields": listed}

    rows = [
        {"id": 2 * k + j + 1, "mjd": PEAK_MJD + days + 0.01 * j, "band": band, "ra": 150.0}
        | {"dec": 30.0, "ujy": flux(days, band) / 1000, "dujy": 3.0}
        for k, days in enumerate(DAYS)
        for j, band in enumerate("br")
    ]
    unusable = rows[0] | {"band": "H"}
    records = [{"name": "2025abc", "now": rows[-1], "earlier": [*rows[:-1], unusable]}]
    parts = {"now": record("row", ROW), "earlier": {"type": "array", "items": "row"}}
    return container(records, record("alert", {"name": "string", **parts}))


def contributed_edits():
    """Each diff of the contributing guide: its file, and the text before and after."""
    for language, file, text in blocks_of(ROOT / "CONTRIBUTING.md"):
        if language == "diff":
            lines = text.splitlines(keepends=True)
            old = "".join(line[1:] for line in lines if not line.startswith("+"))
            new = "".join(line[1:] for line in lines if not line.startswith("-"))
            yield file.removeprefix("broker_module/"), old, new


class Clone:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {"PYTHONPATH": str(folder)}
        package = Path(rb.__file__).parent
        shutil.copytree(package, folder / package.name, ignore=shutil.ignore_patterns("*.pyc"))

    def edit(self, name, old, new):
        path = self.folder / "broker_module" / name
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))

    def run(self, *command):
        environment = os.environ | self.environment
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def answer(self, expression):
        code = f"import json, broker_module as rb; print(json.dumps({expression}))"
        return json.loads(self.run(sys.executable, "-c", code))

    def packets(self, name, *options):
        self.run(*COMMAND, "enrich", "alerts.avro", "-o", name, *options)
        return pq.read_table(self.folder / name).to_pylist()

    def page(self, name):
        return running("serve", name, cwd=self.folder, **self.environment)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = Clone(tmp_path_factory.mktemp("clone"))
    entry, reader = examples_of("new-survey.md")
    clone.edit("schema/surveys.py", ")\n\nSURVEY_NAMED", f"{entry},)\n\nSURVEY_NAMED")
    (clone.folder / "broker_module" / "alerts" / "example.py").write_text(reader)
    known = "from broker_module.alerts.example import EXAMPLE\nKNOWN = "
    clone.edit("alerts/surveys.py", "KNOWN = ", known)
    clone.edit("alerts/surveys.py", "ELASTICC)", "ELASTICC, EXAMPLE)")
    for edit in contributed_edits():
        clone.edit(*edit)
    clone.edit("schema/classes.py", ")\n# fmt: on", f"{NEW_CLASSES})\n# fmt: on")

    (clone.folder / "alerts.avro").write_bytes(alerts())
    clone.run(sys.executable, "-c", SMALL_FORECAST)
    for name, labels in (("own.csv", ("blue", "red")), ("bare.csv", "gr")):
        lines = [
            f"{PEAK_MJD + days},{label},{mag_of(flux(days, band))},0.03"
            for days in DAYS
            for band, label in zip("br", labels)
        ]
        (clone.folder / name).write_text("\n".join(["mjd,band,mag,mag_err", *lines]))
    return clone


@pytest.mark.slow
def test_a_new_surveys_alerts_get_a_colour_an_outlook_and_a_page(clone):
    [packet] = clone.packets("packets.parquet")
    assert (packet["survey"], packet["object_id"]) == ("example", "2025abc")
    assert (packet["status"], packet["n_points"], packet["n_bad_rows"]) == ("ok", 14, 1)
    assert packet["color"] == pytest.approx(-0.2, abs=0.01)
    now = {row["band"]: row["mag"] for row in reversed(packet["outlook"])}
    assert now == pytest.approx({"example_blue": 18.0, "example_red": 18.2}, abs=0.1)

    with clone.page("packets.parquet") as page:
        query = {"filter": "all", "survey": "example"}
        [target] = page.get("/api/targets", params=query).json()["targets"]
        assert target["object_id"] == "2025abc"
        assert target["night_mag"] == pytest.approx(18.2, abs=0.15)


@pytest.mark.slow
def test_tables_are_read_in_the_new_bands_and_in_the_old(clone):
    fitted = "rb.fit(rb.read_table({!r}, {})).to_dict()".format
    own = clone.answer(fitted("own.csv", "survey='example'"))
    assert {row["band"] for row in own["outlook"]} == {"example_blue", "example_red"}
    assert own["color"] == pytest.approx(-0.2, abs=0.01)
    bare = clone.answer(fitted("bare.csv", "survey='ztf'"))
    assert {row["band"] for row in bare["outlook"]} == {"ztf_g", "ztf_r"}
    unnamed = subprocess.run(
        [*COMMAND, "fit", "bare.csv"],
        cwd=clone.folder,
        env=os.environ | clone.environment,
        capture_output=True,
        text=True,
    )
    assert "name the survey with --survey" in unnamed.stderr


@pytest.mark.slow
def test_classes_that_the_forecast_lacks_are_null_and_change_nothing(clone):
    ours = rb.fit(rb.read_table(clone.folder / "bare.csv", survey="ztf")).to_dict()
    theirs = clone.answer("rb.fit(rb.read_table('bare.csv', survey='ztf')).to_dict()")
    assert (theirs["p_kilonova"], theirs["p_lens"]) == (None, None)
    for name in ("p_ia", "p_tde", "p_agn", "p_star", "peak_mjd", "peak_mjd_hi", "p_rising"):
        assert theirs[name] == pytest.approx(ours[name], rel=1e-9)


@pytest.mark.slow
def test_new_classes_have_their_own_names_in_a_result_a_filter_and_the_page(clone):
    fitted = "rb.fit(rb.read_table('own.csv', survey='example'), model='forecast=nine.npz')"
    result = clone.answer(f"{fitted}.to_dict()")
    assert result["p_kilonova"] == pytest.approx(3 * result["p_ia"], rel=1e-4)
    assert result["p_lens"] == pytest.approx(2 * result["p_star"], rel=1e-4)
    classes = ("ia", "ii", "ibc", "slsn", "tde", "fast", "agn", "star", "kilonova", "lens")
    assert sum(result[f"p_{name}"] for name in classes) == pytest.approx(1)
    peaks = {row["name"]: row["mjd"] for row in result["class_peaks"]}
    assert peaks["kilonova"] == pytest.approx(peaks["ii"], abs=1e-4)
    assert "lens" not in peaks

    model = ("--model", "forecast=nine.npz")
    kilonovae = ("--filter", "class:kilonova:0.3", "kilonovae.parquet")
    lenses = ("--filter", "class:lens:0.3", "lenses.parquet")
    [packet] = clone.packets("all.parquet", *model, *kilonovae, *lenses)
    assert pq.read_table(clone.folder / "kilonovae.parquet").to_pylist() == [packet]
    assert len(pq.read_table(clone.folder / "lenses.parquet")) == 0
    with clone.page("kilonovae.parquet") as page:
        query = {"filter": "all", "classes": "kilonova", "min_probability": 0.3, "sort": "kilonova"}
        [target] = page.get("/api/targets", params=query).json()["targets"]
        assert target["likeliest_class"] == "kilonova"
        assert target["p_lens"] == pytest.approx(packet["p_lens"], rel=1e-5)


@pytest.mark.slow
def test_the_contributing_guides_class_input_and_column_are_there(clone):
    names = "__import__('broker_module.forecast.inputs').forecast.inputs.FEATURES.names"
    assert "first_error" in clone.answer(names)
    (clone.folder / "galaxies.csv").write_text("ra,dec,z_spec\n150.0,30.0,0.04\n")
    [packet] = clone.packets("hosted.parquet", "--galaxies", "galaxies.csv")
    assert packet["p_nova"] is None
    assert packet["peak_abs_mag"] == pytest.approx(-18.3, abs=0.5)
    with clone.page("hosted.parquet") as page:
        [target] = page.get("/api/targets", params={"filter": "all"}).json()["targets"]
        assert target["peak_abs_mag"] == pytest.approx(packet["peak_abs_mag"], abs=1e-3)


def test_the_contributing_guides_edits_have_one_place_each():
    edits = list(contributed_edits())
    assert edits
    for name, old, _ in edits:
        assert (ROOT / "broker_module" / name).read_text("utf-8").count(old) == 1, name


def test_the_positions_that_histories_store_have_not_moved():
    assert ALERT_SURVEYS[:3] == ("ztf", "lsst", "elasticc")
    released = {"ztf": "g r i", "lsst": "u g r i z y", "ps1": "g r i z y w", "atlas": "c o"}
    released |= {"bessell": "u b v r i", "sdss": "u g r i z", "des": "u g r i z y"}
    released |= {"megacam": "u g r i z", "uvot": "uvw2 uvm2 uvw1 u b v", "2mass": "j h ks"}
    names = [f"{survey}_{band}" for survey, bands in released.items() for band in bands.split()]
    assert list(BANDS[: len(names)]) == names
