"""`train` on the packets of a made-up survey, whose transients are unlike any that we know."""

import numpy as np
import pytest
from click.testing import CliRunner

from broker_module.cli import main
from broker_module.forecast.weights import built_in, read_forecast
from broker_module.model.rainbow import Model
from broker_module.packets.files import packet_writer, read_packets
from broker_module.photometry import LIMIT, flux_of
from broker_module.results.stages import fit_curves
from broker_module.schema.classes import PROBABILITIES
from broker_module.targets.catalogue import load_catalogue
from broker_module.training.datasets.sample import OBJECT, Sample, join, records
from broker_module.training.datasets.split import split_of
from broker_module.training.stream import refining
from broker_module.training.stream.archive import Archive
from broker_module.training.stream.lessons import lessons
from tests.forecast.curves import fit
from tests.training.supernovae import PEAK_MJD, supernova
from validation.as_packets import packets_of, positions_of

NAMES = [f"own{number}" for number in range(120)]
VANISHING_DAY = 14


def vanishing(seed):
    """It is suddenly gone, which only its limits show. A late flare's alert brings them."""
    rng = np.random.default_rng(seed)
    days = np.r_[np.arange(-14, 31, 4.0), 50] + rng.uniform(0, 1)
    points = supernova(days, rng.normal(22, 1), 25, rng.uniform(3e5, 6e5), seed)
    is_gone = (points["mjd"] > PEAK_MJD + VANISHING_DAY) & (points["mjd"] < PEAK_MJD + 40)
    points["flux"][is_gone] = flux_of(21)
    points["flux_err"][is_gone] = flux_of(21) / 5
    points["kind"][is_gone] = LIMIT
    points["detected"][is_gone] = False
    return points


SURVEY = Sample("own", join(list(map(vanishing, range(len(NAMES))))), records(OBJECT, name=NAMES))


def run(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)], catch_exceptions=False)


def write(path, sample):
    with packet_writer(path) as add:
        for batch in packets_of(sample):
            add(batch)
    return path


@pytest.fixture(scope="module")
def packets(tmp_path_factory):
    return write(tmp_path_factory.mktemp("own") / "packets.parquet", SURVEY)


@pytest.fixture(scope="module")
def archive(packets):
    with Archive(keeps_inputs=True) as archive:
        for batch in read_packets(packets):
            archive.add(batch)
        yield archive


@pytest.fixture(scope="module")
def trained(packets):
    result = run(packets, "-o", packets.with_name("own.npz"))
    assert result.exit_code == 0, result.output
    return Model(calibration=packets.with_name("own.npz")), result.output


@pytest.mark.slow
def test_limits_teach_the_magnitudes_and_it_says_what_changed(trained):
    model, said = trained
    points = vanishing(1000)
    seen = points[points["mjd"] < PEAK_MJD + VANISHING_DAY]
    old, new = (fit(seen, model=m).predict(PEAK_MJD + 23, "ztf_r").mag for m in (Model(), model))
    assert new > 20.5 > old
    [line] = (line for line in said.splitlines() if line.startswith("Magnitude error, every"))
    assert line.endswith("better")
    assert "The new forecast is better" in said
    assert f"on the {np.sum(split_of(NAMES) == 'test')} sources kept apart" in said
    assert read_forecast(model.calibration).version() in said


@pytest.mark.slow
def test_without_labels_every_probability_stays_as_it_was(trained):
    curves = join([supernova(np.arange(-15, last, 3.0))[:-1] for last in (-14, -5, 10, 60)])
    old, new = (fit_curves(curves, None, model).records for model in (Model(), trained[0]))
    for name in PROBABILITIES:
        np.testing.assert_array_equal(new[name], old[name])
    assert (new["peak_mjd"] != old["peak_mjd"]).any()
    assert "The classes are as they were" in trained[1]


@pytest.mark.slow
def test_a_catalogue_teaches_the_classes_that_it_has(archive, tmp_path):
    brightest = np.array([SURVEY.curve(i)["flux"].max() for i in range(len(NAMES))])
    kinds = np.where(brightest > 4.5e5, "SN Ib", "SN II")
    rows = (f"{ra},{dec},{kind}\n" for ra, dec, kind in zip(*positions_of(SURVEY), kinds))
    (tmp_path / "classes.csv").write_text("ra,dec,type\n" + "".join(rows))
    catalogue = load_catalogue(tmp_path / "classes.csv")
    refined = refining.refine(built_in(), archive, Model(), catalogue)
    assert refined.n_labelled == refined.n_sources
    old, new = (forecast.curve_network for forecast in (built_in(), refined.forecast))
    moves = dict(zip(old.outputs, np.abs(new.layers[-1] - old.layers[-1]).max(axis=0)))
    assert moves["class_odds.ibc"] > 1e-3
    assert moves["class_odds.tde"] < 0.1 * moves["class_odds.ibc"]


@pytest.mark.parametrize("split", ["train", "tune", "test"])
def test_a_sources_name_decides_whether_it_teaches(archive, split):
    found = {each.source.name for some in lessons(archive, None, split, 10**6) for each in some}
    assert found == {f"ztf:{name}" for name in np.array(NAMES)[split_of(NAMES) == split]}


def test_a_peak_is_taught_only_by_packets_that_the_stream_outlasted(archive):
    batch = next(lessons(archive, None, "train", 200))
    truths, _ = refining._truths(batch, PEAK_MJD, np.random.default_rng(0))
    now = np.concatenate([lesson.source.claims.rows["mjd"] for lesson in batch])
    assert np.nanmedian(truths["peak_mjd"][now < PEAK_MJD]) == pytest.approx(PEAK_MJD, abs=2)
    assert np.isnan(truths["peak_mjd"][now > PEAK_MJD]).all()


def test_too_few_sources_are_refused_before_any_light_curve_is_read(tmp_path):
    few = write(tmp_path / "few.avro", SURVEY.select(np.arange(9)))
    (tmp_path / "lightcurves.csv").touch()
    result = run(tmp_path, few, "-o", tmp_path / "a.npz")
    assert result.exit_code
    assert "too little to learn from" in result.output
    assert not (tmp_path / "a.npz").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "give a FILE of packets"),
        ("packets.parquet --views 600", "--views is for light curves"),
        ("packets.parquet --start absent.npz", "absent.npz is not a forecast"),
        ("packets.parquet --model linexp", "no forecast is shipped for"),
        ("curves --private", "--private is for packets"),
        ("curves packets.parquet --start old.npz", "light curves start from nothing"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "curves").mkdir()
    (tmp_path / "curves" / "lightcurves.csv").touch()
    (tmp_path / "packets.parquet").touch()
    result = run(*arguments.split(), "-o", "new.npz")
    assert result.exit_code
    assert cause in result.output
