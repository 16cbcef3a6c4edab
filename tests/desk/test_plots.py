import importlib.util
import io

import numpy as np
import pytest

import broker_module as rb
from tests.desk.photometry import run, supernova, write_supernovae
from tests.needs import missing

PNG = b"\x89PNG"


@pytest.fixture(autouse=True)
def _matplotlib():
    if not importlib.util.find_spec("matplotlib"):
        missing("matplotlib is not installed")


def panel(figure, ylabel):
    return next(axes for axes in figure.axes if axes.get_ylabel().startswith(ylabel))


def test_the_picture_shows_the_model_the_interval_the_temperature_and_the_surface():
    result = rb.fit(*supernova())
    figure = result.plot(title="$bad_{math$")
    figure.savefig(io.BytesIO())
    curves = panel(figure, "Flux")
    days, drawn = next(line for line in curves.lines if len(line.get_xdata()) > 100).get_data()
    np.testing.assert_allclose(drawn, result.flux(days, "ztf_g") / 1000)
    [interval] = curves.patches
    ends = interval.get_patch_transform().transform(interval.get_path().vertices)[:, 0]
    assert (ends.min(), ends.max()) == pytest.approx((result.peak_mjd_lo, result.peak_mjd_hi), 1e-9)
    kelvin = panel(figure, "Temperature").lines[0].get_ydata()
    np.testing.assert_allclose(kelvin, result.temperature_at(days))
    surface = panel(figure, "Wavelength").collections[0].get_array()
    assert drawn.max() <= surface.max() < 1.5 * drawn.max()
    assert figure._repr_png_().startswith(PNG)


def test_a_young_source_shows_its_forecast_and_its_classes():
    result = rb.fit(*(column[:8] for column in supernova()))
    figure = result.plot(magnitudes=True)
    curves = panel(figure, "AB")
    days, drawn = next(line for line in curves.lines if line.get_ls() == "--").get_data()
    forecast = result.predict(days, "ztf_g")
    assert days[0] > result.points["mjd"][-1]
    np.testing.assert_allclose(drawn, forecast.mag)
    outlines = [fill.get_paths()[0].vertices for fill in curves.collections if fill.get_alpha()]
    shaded = next(outline for outline in outlines if outline[:, 0].max() > days[0])[:, 1]
    assert (shaded.min(), shaded.max()) == pytest.approx((min(forecast[1]), max(forecast[2])))
    bars = [bar.get_height() for bar in panel(figure, "Probability").patches]
    assert (bars[0], bars[-1], sum(bars)) == pytest.approx((result.p_ia, result.p_star, 1))


def test_a_point_that_the_fit_set_aside_is_hollow():
    mjd, flux, error, band = supernova()
    flux[20] *= 6
    curves = panel(rb.fit(mjd, flux, error, band).plot(magnitudes=True), "AB")
    hollow = [x for line in curves.lines if line.get_mfc() == "none" for x in line.get_xdata()]
    assert hollow == [mjd[20]]
    assert curves.yaxis_inverted()


@pytest.mark.parametrize("model", ["paper", "sigmoid+constant+baselines+effective"])
def test_other_models_are_drawn_without_a_forecast(model):
    figure = rb.fit(*supernova(), model=model).plot()
    assert not panel(figure, "Flux").patches
    assert figure._repr_png_().startswith(PNG)


@pytest.mark.parametrize("count", [0, 2])
def test_without_a_fit_only_the_points_are_drawn(count):
    figure = rb.fit(*(column[:count] for column in supernova())).plot()
    assert len(figure.axes) == 1
    assert "too_few_points" in figure.texts[0].get_text()


def test_the_command_asks_which_object_and_keeps_an_earlier_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = write_supernovae(tmp_path / "sne.csv", ["../one", "two"])
    assert "--object with one of '../one', 'two'" in run("plot", table).output
    assert "no object 'three'" in run("plot", table, "--object", "three").output
    assert run("plot", table, "--object", "../one").exit_code == 0
    assert (tmp_path / "___one.png").read_bytes().startswith(PNG)
    assert "exists" in run("plot", table, "--object", "../one").output


@pytest.mark.parametrize("suffix", [".parquet", ".avro", ".jsonl"])
def test_the_command_draws_the_forecast_that_a_packet_published(data, tmp_path, suffix):
    from broker_module.packets.files import read_packets

    packets, picture = tmp_path / f"packets{suffix}", tmp_path / "sn.svg"
    run("enrich", data / "ztf_alerts" / "sequence_ZTF21abiuvdk", "-o", packets)
    rows = [row for batch in read_packets(packets) for row in batch.to_pylist()]
    rising = max((row for row in rows if row["mjd"] < 59404), key=lambda row: row["mjd"])
    options = ("--object", "ZTF21abiuvdk", "--mjd-range", 0, 59404)
    assert run("plot", packets, *options, "-o", picture).exit_code == 0
    assert f"{rising['peak_mjd_lo']:.1f} to {rising['peak_mjd_hi']:.1f}" in picture.read_text()
    assert "--zp is for tables" in run("plot", packets, "--zp", 25, "-o", picture).output
