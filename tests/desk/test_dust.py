import importlib.util
import json

import numpy as np
import pytest

import broker_module as rb
from broker_module.desk.dust import DustMap
from tests.desk.dust_maps import ebv_at, write_dust_map
from tests.desk.photometry import run, supernova, write_supernovae
from tests.needs import missing


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not importlib.util.find_spec("dustmaps"):
        missing("dustmaps is not installed")
    return write_dust_map(tmp_path_factory.mktemp("maps") / "sfd")


def test_both_hemispheres_are_read_and_recalibrated(folder):
    # The two Galactic poles, M31 and the Large Magellanic Cloud, then no position.
    ra = np.array([192.8595, 12.8595, 10.6847, 80.894, np.nan])
    dec = np.array([27.1283, -27.1283, 41.2688, -69.756, 0])
    expected = ebv_at(np.array([0, 0, 121.174, 280.465, 0]), [90, -90, -21.573, -32.888, np.nan])
    np.testing.assert_allclose(DustMap(folder)(ra, dec), 0.86 * expected, atol=1e-4)
    assert DustMap(folder.parent)(np.empty(0), np.empty(0)).shape == (0,)


def test_a_folder_without_the_map_is_refused(tmp_path):
    with pytest.raises(rb.InputError, match=r"SFD_dust_4096_ngp\.fits"):
        DustMap(tmp_path)


@pytest.mark.parametrize("position", ["192.8595,27.1283", "12:51:26.3,+27:07:42"])
def test_the_command_dereddens_by_position(folder, tmp_path, position):
    table = write_supernovae(tmp_path / "sn.csv", ["one"])
    assert "needs positions" in run("fit", table, "--dust-map", folder).output
    (tmp_path / "where.csv").write_text(f"name,RA,Dec\none,{position}")
    output = tmp_path / "out.jsonl"
    run("fit", table, "--metadata", tmp_path / "where.csv", "--dust-map", folder, "-o", output)
    expected = rb.fit(*supernova(), ebv=0.86 * 0.4).temp_min
    assert json.loads(output.read_text())["temp_min"] == pytest.approx(expected, rel=1e-3)


def test_a_given_ebv_is_never_replaced_by_the_full_map(folder):
    curve = {"mjd": [1.0, 3.0, 5.0], "flux": [1e4, 2e4, 3e4], "flux_err": [1e3] * 3}
    place = {"band": "ztf_g", "ra": 150.0, "dec": 2.0}
    with pytest.raises(rb.InputError, match="not both"):
        rb.fit(**curve, **place, ebv=0, dust_map=folder)
    assert rb.fit(**curve, **place, ebv=0.1, dust_map="none").ebv == 0.1
