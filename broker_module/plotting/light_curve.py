"""A picture of one fit: its points, model and forecast by band, and the panels beside them."""

from __future__ import annotations

import io
from typing import Any, Callable

import numpy as np

from broker_module.errors import InputError
from broker_module.photometry import LIMIT, flux_of, mag_of
from broker_module.plotting.panels import (
    FLUX_LABEL,
    MICRO,
    draw_classes,
    draw_surface,
    draw_temperature,
)
from broker_module.results.curve import FittedCurve
from broker_module.results.prediction import model_flux
from broker_module.schema.surveys import SURVEY_OF_BAND

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
except ImportError as error:
    raise InputError("plots need matplotlib: install rainbow-broker's `plot` extra") from error

# By the last letter of a band's name, from Okabe and Ito's and Tol's colour-blind palettes.
_COLOURS = {
    "u": "#785ef0", "b": "#0072b2", "c": "#56b4e9", "g": "#009e73", "v": "#999933", "w": "#888888",
    "r": "#d55e00", "o": "#e69f00", "i": "#882255", "z": "#cc79a7", "y": "#332211",
}  # fmt: skip
_SPARE_COLOURS = ("#332288", "#44aa99", "#aa4499", "#ddcc77", "#117733", "#88ccee")
_GREY: dict[str, Any] = {"color": "0.45", "ls": ""}
AHEAD_DAYS = 21.0  # of the forecast are shown for a source that is still being detected

Scale = Callable[[Any], Any]  # from nJy to the axis's unit


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show it whether or not pyplot has been imported."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plot_result(
    result: FittedCurve,
    *,
    title: str = "",
    magnitudes: bool = False,
    mjd_range: tuple[float, float] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw a result. Without a fitted model, only the points are drawn.

    Parameters
    ----------
    result : Result
        What `fit` gave.
    title : str
        Put before the verdict in the heading.
    magnitudes : bool
        Draw AB magnitudes in place of flux densities.
    mjd_range : (float, float), optional
        The dates to show, MJD. By default, the fitted episode and three weeks of forecast.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw on.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = figure or Picture(figsize=(11, 5.8), dpi=130)
    figure.set_layout_engine("constrained")
    days = np.linspace(*(mjd_range or _span(result)), 500)
    if result.status == "ok":
        if not result.n_classes:
            panels = figure.subplot_mosaic("LT;LS", width_ratios=(3, 2))
        else:
            panels = figure.subplot_mosaic("LC;LT;LS", width_ratios=(3, 2), height_ratios=(2, 3, 4))
            draw_classes(panels["C"], result)
        curves = panels["L"]
        draw_temperature(panels["T"], result, days)
        draw_surface(panels["S"], result, days)
        panels["T"].sharex(panels["S"])
        panels["T"].tick_params(labelbottom=False)
        panels["S"].locator_params("x", nbins=5)
    else:
        curves = figure.subplots()
    _draw_curves(curves, result, days, magnitudes)
    heading = f"{title}: {_verdict(result)}" if title else _verdict(result)
    figure.suptitle(heading, x=0.01, ha="left", fontsize=12, parse_math=False)
    return figure


def _verdict(result: FittedCurve) -> str:
    flags = f"  [{', '.join(result.flags)}]" if result.flags else ""
    if result.status != "ok":
        return f"no fit ({result.status}){flags}"
    if result.peak_mjd and result.peak_mjd_lo and result.peak_mjd_hi:
        interval = f"{result.peak_mjd_lo:.1f} to {result.peak_mjd_hi:.1f}"
        return f"peak at MJD {result.peak_mjd:.1f} (68%: {interval}){flags}"
    if result.peak_blue_mjd is not None:
        return f"{result.model} peaks in blue light at MJD {result.peak_blue_mjd:.1f}{flags}"
    return f"{result.model}, with no peak{flags}"


def _span(result: FittedCurve) -> tuple[float, float]:
    """The fitted detections and the peak, with room on both sides."""
    nights = result.nights
    times = nights["mjd"][nights["detected"] & ~nights["rejected"]]
    if result.status != "ok" or not len(times):
        times = result.points["mjd"][np.isfinite(result.points["mjd"])]
    start, end = (times.min(), times.max()) if len(times) else (0.0, 1.0)
    if result.status == "ok" and result.peak_mjd_lo and result.peak_mjd_hi:
        start = min(start, max(result.peak_mjd_lo, start - 60))
        end = max(end, min(result.peak_mjd_hi, end + 100) + 15)
    if result.outlook and _now(result) < times.max() + AHEAD_DAYS:
        end = max(end, _now(result) + AHEAD_DAYS)
    return start - 6 - 0.12 * (end - start), end + 2 + 0.06 * (end - start)


def _now(result: FittedCurve) -> float:
    return result.fits.records[0]["latest_mjd"]


def _style(band: str, number: int) -> dict[str, Any]:
    letter = band.partition("_")[2]
    marker = SURVEY_OF_BAND[band].marker if band in SURVEY_OF_BAND else "X"
    spare = _SPARE_COLOURS[number % len(_SPARE_COLOURS)]
    return {"color": _COLOURS.get(letter, spare), "marker": marker}


def _draw_curves(axes: Axes, result: FittedCurve, days: np.ndarray, magnitudes: bool) -> None:
    def scaled(flux: Any) -> Any:
        return mag_of(np.maximum(flux, 1e-9)) if magnitudes else flux * MICRO

    model = result.fits.model
    points = _without_offsets(result)
    used = result.used
    shown = (points["mjd"] >= days[0]) & (points["mjd"] <= days[-1])
    shown &= np.isfinite(points["flux"]) & (points["flux_err"] > 0)
    if magnitudes:  # a flux that is not significant has no magnitude worth drawing
        shown &= (points["kind"] == LIMIT) | (points["flux"] > 2 * points["flux_err"])
    points = points[shown]
    used = used[shown]
    names = {number: model.band_names[number] for number in np.unique(points["band"])}
    handles: list[Any] = []
    levels = [points["flux"][used & (points["detected"] | (result.status != "ok"))]]
    for number in sorted(names, key=lambda n: model.bands[names[n]].effective_wavelength):
        own = points["band"] == number
        style = _style(names[number], number)
        _draw_points(axes, points[own & used], scaled, style, style["color"])
        _draw_points(axes, points[own & ~used], scaled, style, "none")
        if result.status == "ok" and (points["kind"][own] != LIMIT).any():
            levels.append(_draw_band(axes, result, days, names[number], scaled, style["color"]))
        handles.append(Line2D([], [], label=names[number].replace("$", r"\$"), ms=4.5, **style))

    if (points["kind"] == LIMIT).any():
        label = "5\N{GREEK SMALL LETTER SIGMA} limit"
        handles.append(Line2D([], [], marker="v", label=label, **_GREY))
    if not used.all():
        handles.append(Line2D([], [], marker="o", mfc="none", label="set aside", **_GREY))
    if result.outlook and days[-1] > _now(result):
        handles.append(Line2D([], [], color="0.45", ls="--", label="forecast, 68%"))
    if result.peak_mjd and result.peak_mjd_lo and result.peak_mjd_hi and result.peak_mag:
        axes.axvline(result.peak_mjd, color="0.3", lw=0.9, ls="--")
        interval = result.peak_mjd_lo, result.peak_mjd_hi
        handles.append(axes.axvspan(*interval, color="0.5", alpha=0.2, lw=0, label="peak, 68%"))
        levels.append(flux_of(np.array([result.peak_mag])))
        star: dict[str, Any] = {"color": "0.15", "ms": 11, "mec": "white", "label": "maximum"}
        handles += axes.plot([result.peak_mjd], scaled(levels[-1]), "*", **star)

    level = np.concatenate(levels)
    if magnitudes and (level > 0).any():
        axes.set_ylim(scaled(level[level > 0].min()) + 1, scaled(level.max()) - 0.4)
    elif level.any():
        low, high = min(level.min(), 0), max(level.max(), 0)
        axes.set_ylim(scaled(low - 0.07 * (high - low)), scaled(high + 0.15 * (high - low)))
        axes.axhline(0, color="0.75", lw=0.7, zorder=0)
    axes.set(xlim=days[[0, -1]], xlabel="MJD", ylabel="AB magnitude" if magnitudes else FLUX_LABEL)
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.legend(handles=handles, fontsize=9, frameon=False, ncols=1 + len(handles) // 9)


def _without_offsets(result: FittedCurve) -> np.ndarray:
    """The points, less the template offsets that cleaning took off their nights."""
    points = result.points.copy()
    nights = np.sort(result.nights, order="mjd")
    nights = nights[nights["kind"] != LIMIT]
    for band in np.unique(nights["band"]):
        own = nights[nights["band"] == band]
        measured = (points["band"] == band) & (points["kind"] != LIMIT)
        points["flux"][measured] -= np.interp(points["mjd"][measured], own["mjd"], own["offset"])
    return points


def _draw_points(
    axes: Axes, points: np.ndarray, scaled: Scale, style: dict[str, Any], face: str
) -> None:
    rows = points[points["kind"] != LIMIT]
    limits = points[points["kind"] == LIMIT]
    middle = scaled(rows["flux"])
    ends = np.sort([scaled(rows["flux"] + side * rows["flux_err"]) for side in (-1, 1)], axis=0)
    axes.errorbar(rows["mjd"], middle, abs(ends - middle), ls="", ms=4.5, lw=0.8, mfc=face, **style)
    axes.plot(
        limits["mjd"], scaled(limits["flux"]), "v", color=style["color"], mfc=face, alpha=0.45
    )


def _draw_band(
    axes: Axes, result: FittedCurve, days: np.ndarray, band: str, scaled: Scale, color: str
) -> np.ndarray:
    """The model until the last exposure, then the forecast. Returns the fluxes to keep in view."""
    flux = result.flux(days, band)
    error = model_flux(result.fits, days, band)[1]
    fitted = days <= (_now(result) if result.outlook else np.inf)
    shading: dict[str, Any] = {"color": color, "alpha": 0.12, "lw": 0}
    axes.plot(days, scaled(flux), color=color, lw=0.6, ls=":")
    axes.plot(days[fitted], scaled(flux[fitted]), color=color, lw=1.4)
    low, high = (flux - error).clip(flux.min(initial=0)), flux + error
    axes.fill_between(days[fitted], scaled(low[fitted]), scaled(high[fitted]), **shading)
    if fitted.all():
        return flux.max(keepdims=True)
    ahead, bright, faint = map(flux_of, result.predict(days[~fitted], band))
    axes.plot(days[~fitted], scaled(ahead), color=color, lw=1.4, ls="--")
    axes.fill_between(days[~fitted], scaled(faint), scaled(bright), **shading)
    return np.append(flux[fitted], ahead).max(keepdims=True)
