"""Retraining on a user's own small survey, whose transients rise three times as long as ours."""

import csv

import numpy as np
import pytest
from click.testing import CliRunner

from broker_module.cli import main
from broker_module.forecast.weights import built_in, read_forecast
from broker_module.model.rainbow import Model
from broker_module.photometry import BANDS, mag_of
from broker_module.results.stages import fit_curves
from broker_module.tables.conventions import Conventions
from broker_module.training.augmentation.surroundings import ENVIRONMENTS
from broker_module.training.datasets.sample import join
from broker_module.training.datasets.split import split_of
from broker_module.training.datasets.surveys import load_folders
from broker_module.training.objects import training_objects
from broker_module.training.peaks import true_peaks
from broker_module.training.trainer import train_forecast
from tests.forecast.curves import fit
from tests.training.supernovae import PEAK_MJD, supernova

pytestmark = pytest.mark.slow
NANOJANSKY = Conventions(flux_unit="nJy")


def slow(seed, last=80):
    rng = np.random.default_rng(seed)
    days = np.arange(-50, last, 5.0) + rng.uniform(0, 5)
    return supernova(days, rng.normal(54, 2), 40, rng.uniform(1e5, 5e5), seed)


def write_survey(folder, count, curve=slow):
    with (folder / "lightcurves.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["object_id", "mjd", "band", "flux", "flux_err"])
        for seed in range(count):
            rows = curve(seed)[["mjd", "band", "flux", "flux_err"]].tolist()
            writer.writerows((f"slow{seed}", t, BANDS[band], *fluxes) for t, band, *fluxes in rows)
    return folder


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    folder = write_survey(tmp_path_factory.mktemp("survey"), 90)
    (folder / "objects.csv").write_text(
        f"object_id,class,redshift,peak_mjd\nslow1,SLSN-I,0.1,\nslow2,,,{PEAK_MJD}\nabsent,TDE,1,\n"
    )
    return folder


@pytest.fixture(scope="module")
def trained(survey):
    path = survey / "slow.npz"
    result = run("train", survey, "-o", path, "--views", 3000, "--flux-unit", "nJy")
    assert result.exit_code == 0, result.output
    assert survey.name in result.output
    return path


def test_a_retrained_forecast_knows_its_own_survey(trained):
    curves = join([slow(seed, last=-20) for seed in range(1000, 1040)])
    own, stock = (fit_curves(curves, None, m) for m in (Model(calibration=trained), Model()))
    own_error, stock_error = (
        np.median(np.abs(f.records["peak_mjd"] - PEAK_MJD)) for f in (own, stock)
    )
    assert own_error < min(4, stock_error)
    assert own.forecast_version == read_forecast(trained).version() != built_in().version()


def test_with_no_classes_to_learn_from_there_are_none(trained):
    result = fit(slow(1000, last=-20), model=Model(calibration=trained))
    assert (result.p_ia, result.class_peaks) == (None, None)
    later = slow(1000, last=-5)[-2]
    assert result.predict(later["mjd"], "ztf_g").mag == pytest.approx(
        mag_of(later["flux"]), abs=0.15
    )


def test_classes_are_learned_from_a_users_labels(tmp_path, monkeypatch):
    def quick(seed, last=50):
        return supernova(np.arange(-12, last, 3.0), flux=2e5 + 100 * seed, seed=seed)

    write_survey(tmp_path, 120, lambda seed: slow(seed) if seed % 2 else quick(seed))
    labels = [f"slow{seed},{'TDE' if seed % 2 else 'SN Ic'}\n" for seed in range(100)]
    # These are of a class that has no entry for its surroundings.
    names = np.array([f"slow{seed}" for seed in range(100, 120)])
    labels += [f"{name},SN Ia\n" for name in names[split_of(names) != "test"]]
    monkeypatch.delitem(ENVIRONMENTS, "ia")
    (tmp_path / "objects.csv").write_text("object_id,class\n" + "".join(labels))
    result = run(
        "train", tmp_path, "-o", tmp_path / "own.npz", "--views", 2000, "--flux-unit", "nJy"
    )
    assert result.exit_code == 0, result.output
    assert result.stdout.splitlines()[-1].endswith("100% ± 0%")
    model = Model(calibration=tmp_path / "own.npz")
    assert fit(slow(1001, last=0), model=model).p_tde > 0.9
    found = fit(quick(1002, last=3), model=model)
    assert found.p_ibc > 0.9
    # Nothing is made up for the classes that could not be learned.
    assert found.p_ibc + found.p_tde == pytest.approx(1)
    assert (found.p_ia, found.p_star) == (None, None)
    assert found.peak_mjd == pytest.approx(PEAK_MJD, abs=3)
    assert "Not learned, and so null: p_ia, p_ii, p_slsn," in result.stderr


def test_commands_take_the_file_and_name_its_version(survey, trained, tmp_path):
    table, output = survey / "lightcurves.csv", tmp_path / "fits.csv"
    result = run("fit", table, "--flux-unit", "nJy", "--model", f"forecast={trained}", "-o", output)
    assert result.exit_code == 0, result.output
    assert read_forecast(trained).version() in output.read_text()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_the_objects_table_is_joined_by_id(tmp_path, separator):
    lines = (
        f"My survey\nObject_ID,Class,Redshift,Peak MJD\nslow1,SLSN-I,0.1,\n\nslow2,,,{PEAK_MJD}\n"
    )
    (write_survey(tmp_path, 3) / "objects.csv").write_text(lines.replace(",", separator))
    (sample,) = load_folders([tmp_path], NANOJANSKY)
    first, second = (sample.objects[sample.objects["name"] == n][0] for n in ("slow1", "slow2"))
    assert (first["group"], first["redshift"]) == ("SLSN", 0.1)
    assert (second["group"], second["fitted_peak_mjd"]) == ("unknown", PEAK_MJD)


def test_a_users_own_surroundings_reach_the_training(tmp_path):
    lines = "object_id,ra,dec,star_score,nearest_source_arcsec\nslow1,192.86,27.13,0.98,0.2\n"
    (write_survey(tmp_path, 3) / "objects.csv").write_text(lines)
    (sample,) = load_folders([tmp_path], NANOJANSKY)
    sample.objects["split"] = "train"
    found = {s.name: s.surroundings for s in training_objects(sample, true_peaks(sample), "train")}
    assert found["slow0"] is None
    assert (found["slow1"]["star_score"], found["slow1"]["nearest_source_arcsec"]) == (0.98, 0.2)
    assert found["slow1"]["galactic_latitude"] == pytest.approx(90, abs=0.1)


def test_the_seed_decides_the_result_and_test_objects_do_not(survey):
    (sample,) = load_folders([survey], NANOJANSKY)
    peaks, model = true_peaks(sample), Model.named("linexp+constant")
    seen = sample.objects["split"] != "test"
    whole = train_forecast([(sample, peaks)], model, 1, 500)
    without = train_forecast([(sample.select(seen), peaks[seen])], model, 1, 500)
    reseeded = train_forecast([(sample, peaks)], model, 2, 500)
    assert whole.version() == without.version() != reseeded.version()
    assert whole.model == "linexp+constant+planck"


@pytest.mark.parametrize(
    ("count", "objects", "options", "message"),
    [
        (0, None, [], "neither a lightcurves table"),
        (8, None, [], "objects with a known peak"),
        (8, "object_id,class\nother,Ia\n", [], "objects.csv: it has none of the objects"),
        (8, "object_id,colour\nslow1,2\n", [], "one of class, redshift, peak_mjd"),
        (8, None, ["--model", "paper"], "takes no forecast"),
    ],
)
def test_what_cannot_be_learned_from_is_refused(tmp_path, count, objects, options, message):
    if count:
        write_survey(tmp_path, count)
    if objects:
        (tmp_path / "objects.csv").write_text(objects)
    result = run("train", tmp_path, "-o", tmp_path / "out.npz", "--flux-unit", "nJy", *options)
    assert result.exit_code == 1
    assert message in result.output
    assert not list(tmp_path.glob("*.npz"))
