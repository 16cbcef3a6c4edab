import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest

import broker_module as rb
from broker_module.errors import InputError
from broker_module.photometry import AB_ZERO_POINT
from broker_module.tables.conventions import Conventions
from broker_module.training.datasets import SETS, group_of, load
from broker_module.training.datasets.surveys import load_folders
from broker_module.training.objects import training_objects
from broker_module.training.peaks import true_peaks


@pytest.mark.parametrize(
    ("name", "typical_mag"),
    [
        *{"bts": 19, "yse": 20, "slsn": 19.5, "hsf": 18, "elasticc": 23, "plasticc": 22}.items(),
        *{"ztf_supernovae": 19, "tde_forced": 19.5, "deep_snia": 22.5, "mallorn": 22}.items(),
    ],
)
def test_curves_are_in_time_order_and_in_nanojansky(public, name, typical_mag):
    points, offsets = public(name).curves
    steps = np.diff(points["mjd"])
    assert (np.delete(steps, offsets[1:-1] - 1) >= 0).all()
    assert (points["flux_err"] > 0).all()
    flux = np.median(points["flux"][points["detected"] & (points["flux"] > 0)])
    assert AB_ZERO_POINT - 2.5 * np.log10(flux) == pytest.approx(typical_mag, abs=1.5)


def test_an_object_has_one_split_in_every_set(public):
    splits = defaultdict(list)
    for name in SETS:
        for object_name, split in public(name).objects[["name", "split"]].tolist():
            splits[object_name].append(split)
    shared = [found for found in splits.values() if len(found) > 1]
    assert len(shared) > 100
    assert all(len(set(found)) == 1 for found in shared)


@pytest.mark.parametrize(
    "pair",
    [
        ("bts", "yse"),
        ("bts", "slsn"),
        ("yse", "slsn"),
        ("slsn", "ztf_supernovae"),
        ("slsn", "ztf_non_ia"),
        ("tde_forced", "tde_alerts"),
        ("tde_forced", "ztf_non_ia"),
    ],
)
def test_objects_at_one_position_share_their_split(public, pair):
    a, b = (public(name).objects for name in pair)
    east = (a["ra"][:, None] - b["ra"]) * np.cos(np.radians(b["dec"]))
    i, k = np.nonzero(np.hypot(east, a["dec"][:, None] - b["dec"]) < 2 / 3600)
    assert len(i)
    assert (a["split"][i] == b["split"][k]).all()


def test_half_of_yses_type_ia_are_never_trained_or_tuned_on(public):
    objects = public("yse").objects
    assert np.mean(objects["split"][objects["group"] == "Ia"] == "test") >= 0.5


def test_training_is_offered_no_test_object(public):
    sample = public("slsn")
    sample = sample.select(sample.objects["split"] == "test")
    peaks = true_peaks(sample)
    assert training_objects(sample, peaks, "test")
    assert not training_objects(sample, peaks, "train") + training_objects(sample, peaks, "tune")


def test_a_sample_becomes_a_table_for_fit_table(public):
    sample = public("hsf")
    assert rb.fit_table(sample.table())["object_id"].to_pylist() == list(
        sample.objects["object_id"]
    )


def test_classes_fall_into_broad_groups():
    labels = ["SN Ia-91T", "SNIa", "ia", "SN IIn", "SN Ic-BL", "SLSN-II", "nova", "ILRT", ""]
    assert group_of(labels) == ["Ia"] * 3 + ["II", "Ibc", "SLSN", "star", "other", "unknown"]


def test_a_folder_may_hold_any_of_the_sets(data, tmp_path):
    (tmp_path / "labelled").mkdir()
    (tmp_path / "elasticc").mkdir()
    (tmp_path / "labelled" / "tde_alerts").symlink_to(data / "labelled" / "tde_alerts")
    [sample] = load_folders([tmp_path], Conventions())
    assert (sample.name, set(sample.objects["group"])) == ("tde_alerts", {"TDE"})


def test_a_missing_set_is_named(tmp_path):
    with pytest.raises(InputError, match="real_sne/ztf_bts"):
        load(tmp_path, "bts")


def test_a_class_added_to_the_table_is_found_by_any_of_its_names():
    program = """
from broker_module.schema import classes
added = classes.SourceClass("iin", "SN IIn", "IIn", "a type IIn supernova", 0.02, "#000", "#fff")
classes.CLASS_TABLE += (added,)
from broker_module.training.datasets import group_of
print(*group_of(["SN IIn", "iin", "SN IIb"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["IIn", "IIn", "II"], done.stderr
