import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import broker_module as rb
from broker_module.desk.packets import result_of
from broker_module.model.dust import coarse_ebv
from broker_module.model.passbands import built_in
from broker_module.packets.files import RESULT_FORMATS, has_results, read_results
from broker_module.tables import spool
from broker_module.tables.formats import text as text_format
from tests.desk.photometry import TRUTH, run, supernova, write_supernovae


@pytest.fixture
def table(tmp_path):
    return write_supernovae(tmp_path / "sne.csv", ["one", "two"])


def fitted(folder, *arguments):
    outcome = run("fit", *arguments, "-o", folder / "out.parquet")
    assert outcome.exit_code == 0, outcome.output
    return pq.read_table(folder / "out.parquet").to_pylist()


def test_the_command_gives_what_the_function_gives(table, tmp_path):
    one, two = fitted(tmp_path, table)
    assert (one["object_id"], two["object_id"]) == ("one", "two")
    assert one["t_fall"] == pytest.approx(rb.fit(*supernova()).t_fall, rel=1e-6)
    assert two["t0"] == pytest.approx(TRUTH["t0"] + 1, abs=1)


def test_small_blocks_and_chunks_change_nothing(tmp_path, monkeypatch):
    table = write_supernovae(tmp_path / "sne.csv", [f"sn{i}" for i in range(12)])
    whole = fitted(tmp_path, table)
    monkeypatch.setattr(text_format, "BLOCK_CHARACTERS", 500)
    monkeypatch.setattr(spool, "CHUNK_POINTS", 100)
    assert fitted(tmp_path, table) == whole
    assert [row["object_id"] for row in whole] == [f"sn{i}" for i in range(12)]


def test_without_an_output_it_prints_results_and_an_account(table):
    with table.open("a") as file:
        file.write("\n60000,,,ztf_g,three")
    output = run("fit", table).output
    assert "left out: 1 row without a measurement" in output
    assert "3 objects from 93 rows: 2 ok, 1 too_few_points" in output
    assert any(line.split()[:2] == ["three", "too_few_points"] for line in output.splitlines())


def test_csv_has_a_column_for_every_number_and_no_formula(tmp_path):
    table = write_supernovae(tmp_path / "sne.csv", ["=1+1"])
    model = ("--model", "bazin+constant+baselines")
    [expected] = fitted(tmp_path, table, *model)
    run("fit", table, *model, "-o", tmp_path / "out.csv")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["object_id"], row["model"]) == ("'=1+1", expected["model"])
    assert float(row["peak_mjd_ztf_r"]) == expected["band_peaks"][1]["mjd"]
    assert float(row["baseline_ztf_i_err"]) == expected["parameters"][-1]["error"]
    run("fit", table, *model, "-o", tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == expected


@pytest.mark.parametrize("suffix", RESULT_FORMATS)
def test_every_format_keeps_what_choosing_targets_needs(tmp_path, suffix):
    mjd, flux, error, band = supernova()
    rows = [f"=sn,{m},{f},{e},{b},150.5,-2.5,-Ia" for m, f, e, b in zip(mjd[:8], flux, error, band)]
    rows += [f"=sn,{mjd[8]},0,1e6,ztf_g,,,", "bare,60000,0,1,ztf_g,,,"]
    (tmp_path / "sn.csv").write_text("name,mjd,nJy,flux_err,band,ra,dec,class\n" + "\n".join(rows))
    expected = fitted(tmp_path, tmp_path / "sn.csv")
    run("fit", tmp_path / "sn.csv", "-o", output := tmp_path / f"results{suffix}")
    assert has_results(output)
    assert not has_results(tmp_path / "sn.csv")
    row, bare = next(read_results(output)).to_pylist()
    assert (row["object_id"], row["known_class"], row["ra"], row["dec"]) == (
        "=sn",
        "-Ia",
        150.5,
        -2.5,
    )
    assert (row["mjd"], row["last_detection_mjd"], row["band"]) == (mjd[8], mjd[7], band[7])
    assert (bare["ra"], bare["band"], bare["outlook"], bare["class_peaks"]) == (None,) * 4
    for name in ("flags", "peak_mjd", "n_points", "dereddened", "class_peaks"):
        assert row[name] == expected[0][name]
    assert len(row["outlook"] or ()) == len(expected[0]["outlook"] or ())
    for point, exact in zip(row["outlook"] or (), expected[0]["outlook"] or ()):
        assert point == pytest.approx(exact, abs=1e-3)


def test_nothing_is_dereddened_twice(table, tmp_path):
    (tmp_path / "objects.csv").write_text("name,ra,dec,ebv\none,60,20,\ntwo,60,20,0.5\n")
    placed, mapped = ("--metadata", tmp_path / "objects.csv"), float(coarse_ebv(60, 20))
    for options, expected in [
        ((), [mapped, 0.5]),
        (("--dust-map", "none"), [None, 0.5]),
        (("--column", "ebv="), [None, None]),
        (("--ebv", 0), [None, None]),
    ]:
        rows = fitted(tmp_path, table, *placed, *options)
        assert [row["ebv"] for row in rows] == expected
        assert [row["dereddened"] for row in rows] == list(map(bool, expected))
    points = rb.read_table(table, metadata=placed[1], column={"ebv": ""})
    assert rb.fit_table(points)["dereddened"].to_pylist() == [False, False]
    table.write_text("# dereddened: yes\n" + table.read_text())
    assert [row["ebv"] for row in fitted(tmp_path, table, *placed)] == [None, None]


@pytest.mark.slow
def test_a_history_and_its_packets_give_the_packets_fit(tmp_path):
    alerts, packets, history = (tmp_path / name for name in ("a.avro", "p.parquet", "h.db"))
    assert run("simulate", "--alerts", 150, "-o", alerts).exit_code == 0
    assert run("enrich", alerts, "--history", history, "-o", packets).exit_code == 0
    fits = [row for row in pq.read_table(packets).to_pylist() if row["status"] == "ok"]
    packet = max(fits, key=lambda row: row["mjd"])
    again = rb.fit(**packet["photometry"], ebv=packet["ebv"])
    assert again.t0 == result_of(packet, rb.Model()).t0 == packet["t0"]
    place = ("--position", packet["ra"], packet["dec"])
    for choice in (("--object", packet["object_id"]), place):
        [row] = fitted(tmp_path, history, *choice)
        assert (row["n_points"], row["t0"]) == (
            packet["n_points"],
            pytest.approx(packet["t0"], abs=0.01),
        )
    assert "ok. Wrote" in run("plot", history, *place, "-o", tmp_path / "h.png").output
    assert "--object ID or --position" in run("fit", history).output
    assert "it holds packets" in run("fit", packets).output


def test_minuit_adds_minos_errors(table, tmp_path):
    run("fit", table, "--engine", "minuit", "-o", tmp_path / "out.csv")
    one, _ = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert float(one["t_rise_err_lo"]) < 0 < float(one["t_rise_err_hi"])
    assert float(one["t_rise"]) == pytest.approx(TRUTH["t_rise"], rel=0.1)


def test_redshift_and_reddening_from_a_table_of_objects(table, tmp_path):
    (tmp_path / "objects.txt").write_text("Name zhost E(B-V)\ntwo 0.3 0.2\nother 1 1\n")
    options = ("--metadata", tmp_path / "objects.txt", "--column", "redshift=zhost")
    one, two = fitted(tmp_path, table, *options)
    plain, same = fitted(tmp_path, table), fitted(tmp_path, table, "--redshift", 0.3, "--ebv", 0.2)
    assert (one, two) == (plain[0], same[1])
    assert two["dereddened"]
    assert two["temp_min"] > 1.1 * plain[1]["temp_min"]


def test_own_passbands_and_effective_wavelengths(table, tmp_path):
    [expected, _] = fitted(tmp_path, table)
    table.write_text(table.read_text().replace("ztf_i", "mine"))
    band = built_in()["ztf_i"]
    curve = tmp_path / "mine.dat"
    np.savetxt(curve, np.c_[band.wavelength, band.transmission], header="Angstrom T")
    [own, _] = fitted(tmp_path, table, "--passband", f"mine={curve}")
    assert own["temp_min"] == pytest.approx(expected["temp_min"], rel=1e-4)
    assert own["band_peaks"][-1]["band"] == "mine"
    [rough, _] = fitted(tmp_path, table, "--passband", "mine=7850", "--effective")
    assert rough["model"].endswith("+effective")
    assert rough["temp_min"] == pytest.approx(expected["temp_min"], rel=0.03)
    curve.write_text("wavelength_nm,T\n1200,1\n1300,1\n")
    assert "Angstrom" in run("fit", table, "--passband", f"mine={curve}").output


def test_a_failure_leaves_no_output_and_never_replaces_an_input(table, tmp_path):
    text = table.read_text()
    assert "is an input" in run("fit", table, "-o", table).output
    assert "cannot tell the format" in run("fit", table, "-o", tmp_path / "out.xlsx").output
    assert table.read_text() == text
    table.write_text(text + "\nsoon,1,1,ztf_g,one")
    outcome = run("fit", table, "-o", tmp_path / "out.csv")
    assert (outcome.exit_code, outcome.output.count("\n")) == (1, 1)
    assert "line 94: 'soon'" in outcome.output
    assert list(tmp_path.iterdir()) == [table]


# Each set's options and size; then the catalogue's own peaks, and the days that we may differ by.
ONLY_OPTICAL = "--survey ps1 --survey bessell --skip-unknown-bands --column ebv="
PUBLIC = {
    "ztf_bts": ("--survey ztf", 2926, "peak_mjd", 2.5),
    "yse_dr1": ("--zp 27.5 --band X=ztf_g --band Y=ztf_r", 1975, "bayesn_t0", 1.5),
    "slsn_catalog": (ONLY_OPTICAL, 262, "peak_mjd", 8),
}


@pytest.mark.skipif(pa.__version__.startswith("9."), reason="it cannot read these files' booleans")
@pytest.mark.parametrize("name", PUBLIC)
def test_public_tables_load_with_options_alone(data, tmp_path, name):
    options, count, column, days = PUBLIC[name]
    folder = data / "real_sne" / name
    assert run("fit", folder / "lightcurves.parquet").exit_code == 1
    arguments = (folder / "lightcurves.parquet", "--metadata", folder / "metadata.parquet")
    rows = {row["object_id"]: row for row in fitted(tmp_path, *arguments, *options.split())}
    ids = pq.read_table(folder / "lightcurves.parquet")["object_id"].unique()
    assert len(rows) == len(ids) >= count
    assert np.mean([row["status"] == "ok" for row in rows.values()]) > 0.9
    pairs = [
        (rows[known["object_id"]]["peak_mjd"], known[column])
        for known in pq.read_table(folder / "metadata.parquet").to_pylist()
        if known["object_id"] in rows
    ]
    assert np.nanmedian(abs(np.diff(np.array(pairs, float)))) < days


def test_public_text_files_load_with_options_alone(data, tmp_path):
    tables = sorted(data.glob("real_sne/hsf_atlas_ztf/*/all.phot"))
    options = ("--survey", "atlas", "--band", "g=ps1_g", "--skip-unknown-bands")
    rows = fitted(tmp_path, *tables, *options)
    assert [row["object_id"] for row in rows] == ["2019agl", "2019dwz", "2020aai"]
    assert rows[0]["peak_mjd"] == pytest.approx(58520.2, abs=3)  # the SALT fit
