"""A file that is read in many blocks gives what it does in one."""

import gzip

import numpy as np
import pytest
from astropy import units
from astropy.table import MaskedColumn, Table
from astropy.time import Time

import broker_module as rb
from broker_module.tables.formats import fits, parquet, text

COUNT = 50


def in_small_blocks(path, monkeypatch):
    monkeypatch.setattr(fits, "BLOCK_ROWS", 12)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 12)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 700)
    return rb.read_table(path)


@pytest.mark.parametrize("suffix", ["fits", "fits.gz", "ecsv", "parquet"])
def test_times_masks_and_units_of_astropys(tmp_path, monkeypatch, suffix):
    rows = np.arange(COUNT)
    table = Table(
        {
            "object_id": (2**63 + rows.astype("u8") // 20),
            "time": Time(60_000 + rows, format="mjd", scale="utc"),
            "band": np.where(rows % 2, "ztf_g", "atlas_o"),
            "flux": MaskedColumn(10.0 + rows, mask=rows % 7 == 3, unit="uJy"),
            "flux_err": np.ones(COUNT) * units.uJy,
        }
    )
    path = tmp_path / f"points.{suffix.removesuffix('.gz')}"
    table.write(path)
    if suffix.endswith(".gz"):
        (tmp_path / f"points.{suffix}").write_bytes(gzip.compress(path.read_bytes()))
    whole = rb.read_table(path)
    assert whole["flux"].to_pylist() == pytest.approx(1e3 * (10 + rows[rows % 7 != 3]))
    assert in_small_blocks(tmp_path / f"points.{suffix}", monkeypatch).equals(whole)


def test_snanas_two_files(tmp_path, monkeypatch):
    rows = np.arange(COUNT)
    points = {"MJD": 60_000.0 + rows, "BAND": ["g"] * COUNT, "FLUXCAL": 1.0 + rows}
    Table({**points, "FLUXCALERR": np.ones(COUNT)}).write(tmp_path / "s_PHOT.FITS", format="fits")
    pointers = {"PTROBS_MIN": [31, 1, 4, 4], "PTROBS_MAX": [50, 3, 3, 29]}
    head = Table({"SNID": list("abcd"), **pointers}, meta={"SURVEY": "LSST"})
    head.write(path := tmp_path / "s_HEAD.FITS", format="fits")
    whole = rb.read_table(path)
    assert whole["object_id"].to_pylist() == ["a"] * 20 + ["b"] * 3 + ["d"] * 26
    assert whole["mjd"].to_pylist() == (60_000 + np.r_[30:50, :29]).tolist()
    assert in_small_blocks(path, monkeypatch).equals(whole)
