"""A picture of one fit: points and model by band, the temperature, and the surface."""

from __future__ import annotations

import dataclasses
import io
from typing import Any

import numpy as np

from broker_module.errors import InputError
from broker_module.fitting.solutions import COORDINATES, COVARIANCE
from broker_module.model.passbands import Passband
from broker_module.photometry import AB_ZERO_POINT, LIMIT
from broker_module.results.curve import FittedCurve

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
_MARKERS = {"ztf": "o", "lsst": "s", "ps1": "D", "atlas": "P", "bessell": "p"}
_MICRO = 1e-3  # microjanskys in a nanojansky
_FLUX_LABEL = "Flux density (\N{MICRO SIGN}Jy)"


class _Picture(Figure):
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
    """Draw a result, on `figure` if given. Without a fitted model, only the points are drawn."""
    figure = figure or _Picture(figsize=(11, 5.2), dpi=130)
    figure.set_layout_engine("constrained")
    days = np.linspace(*(mjd_range or _span(result)), 500)
    if result.status == "ok":
        panels = figure.subplot_mosaic("LT;LS", width_ratios=(3, 2))
        curves = panels["L"]
        _draw_temperature(panels["T"], result, days)
        _draw_surface(panels["S"], result, days)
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
    return start - 6 - 0.12 * (end - start), end + 2 + 0.06 * (end - start)


def _style(band: str, number: int) -> dict[str, Any]:
    survey, _, letter = band.partition("_")
    spare = _SPARE_COLOURS[number % len(_SPARE_COLOURS)]
    return {"color": _COLOURS.get(letter, spare), "marker": _MARKERS.get(survey, "X")}


def _was_fitted(result: FittedCurve, points: np.ndarray) -> np.ndarray:
    """Which of one band's points lie in a night that the fit used."""
    nights = result.nights
    used = nights["mjd"][(nights["band"] == points["band"][0]) & ~nights["rejected"]]
    later = np.searchsorted(used, points["mjd"] - 0.5)
    return (np.append(used, np.inf)[later] <= points["mjd"] + 0.5) | (result.status != "ok")


def _model_error(result: FittedCurve, days: np.ndarray, band: str) -> np.ndarray:
    """The model's 1-sigma error in nJy, from the covariance."""
    solution = result.fits.solutions[0]
    model = result.fits.model.evaluate(solution[COORDINATES], days, band)
    slopes = model.jacobian * result.flux_norm
    return np.sqrt(abs(np.einsum("jt,jk,kt->t", slopes, solution[COVARIANCE:], slopes)))


def _draw_curves(axes: Axes, result: FittedCurve, days: np.ndarray, magnitudes: bool) -> None:
    def scaled(flux: Any) -> Any:
        return AB_ZERO_POINT - 2.5 * np.log10(flux.clip(1e-9)) if magnitudes else flux * _MICRO

    model, points = result.fits.model, result.points
    shown = (points["mjd"] >= days[0]) & (points["mjd"] <= days[-1])
    points = points[shown & np.isfinite(points["flux"]) & (points["flux_err"] > 0)]
    if magnitudes:  # a flux that is not significant has no magnitude worth drawing
        points = points[(points["kind"] == LIMIT) | (points["flux"] > 2 * points["flux_err"])]
    names = {number: model.band_names[number] for number in np.unique(points["band"])}
    handles: list[Any] = []
    levels, any_aside = [], False
    for number in sorted(names, key=lambda n: model.bands[names[n]].effective_wavelength):
        own, style = points[points["band"] == number], _style(names[number], number)
        limit, fitted = own["kind"] == LIMIT, _was_fitted(result, own)
        for used, face in ((fitted, style["color"]), (~fitted, "none")):
            rows, limits = own[used & ~limit], own[used & limit]
            middle = scaled(rows["flux"])
            ends = [abs(scaled(rows["flux"] + s * rows["flux_err"]) - middle) for s in (-1, 1)]
            bars = ends[::-1] if magnitudes else ends
            axes.errorbar(rows["mjd"], middle, bars, ls="", ms=4.5, lw=0.8, mfc=face, **style)
            faint = {"color": style["color"], "mfc": face, "alpha": 0.45}
            axes.plot(limits["mjd"], scaled(limits["flux"]), "v", **faint)
        any_aside |= not fitted.all()
        levels.append(own["flux"][fitted & (own["detected"] | (result.status != "ok"))])
        if result.status == "ok" and not limit.all():
            flux = result.flux(days, names[number])
            error = _model_error(result, days, names[number])
            axes.plot(days, scaled(flux), color=style["color"], lw=1.4)
            band = scaled((flux - error).clip(flux.min(initial=0))), scaled(flux + error)
            axes.fill_between(days, *band, color=style["color"], alpha=0.12, lw=0)
            levels.append(flux.max(keepdims=True))
        handles.append(Line2D([], [], label=names[number].replace("$", r"\$"), ms=4.5, **style))

    grey: dict[str, Any] = {"color": "0.45", "ls": ""}
    if (points["kind"] == LIMIT).any():
        handles.append(
            Line2D([], [], marker="v", label="5\N{GREEK SMALL LETTER SIGMA} limit", **grey)
        )
    if any_aside:
        handles.append(Line2D([], [], marker="o", mfc="none", label="set aside", **grey))
    if result.peak_mjd and result.peak_mjd_lo and result.peak_mjd_hi:
        axes.axvline(result.peak_mjd, color="0.3", lw=0.9, ls="--")
        interval = result.peak_mjd_lo, result.peak_mjd_hi
        handles.append(axes.axvspan(*interval, color="0.5", alpha=0.2, lw=0, label="peak, 68%"))
    if result.peak_mjd and result.peak_mag is not None:
        levels.append(np.array([10 ** (0.4 * (AB_ZERO_POINT - result.peak_mag))]))
        star: dict[str, Any] = {
            "color": "0.15",
            "ms": 11,
            "mec": "white",
            "label": "forecast maximum",
        }
        handles += axes.plot([result.peak_mjd], scaled(levels[-1]), "*", **star)

    level = np.concatenate([*levels, np.empty(0)])
    if magnitudes and (level > 0).any():
        axes.set_ylim(scaled(level[level > 0].min()) + 1, scaled(level.max()) - 0.4)
    elif level.any():
        low, high = min(level.min(), 0), max(level.max(), 0)
        axes.set_ylim(scaled(low - 0.07 * (high - low)), scaled(high + 0.15 * (high - low)))
        axes.axhline(0, color="0.75", lw=0.7, zorder=0)
    axes.set(xlim=days[[0, -1]], xlabel="MJD", ylabel="AB magnitude" if magnitudes else _FLUX_LABEL)
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.legend(handles=handles, fontsize=9, frameon=False, ncols=1 + len(handles) // 9)


def _draw_temperature(axes: Axes, result: FittedCurve, days: np.ndarray) -> None:
    """Solid where there are detections, and dotted where the model is on its own."""
    kelvin, nights = result.temperature_at(days), result.nights
    seen = nights["mjd"][nights["detected"] & ~nights["rejected"]]
    covered = (days >= seen.min(initial=np.inf)) & (days <= seen.max(initial=-np.inf))
    axes.plot(days, kelvin, color="0.2", lw=1, ls=":")
    axes.plot(days[covered], kelvin[covered], color="0.2", lw=1.8)
    axes.set(ylabel="Temperature (K)", ylim=(0, 1.15 * kelvin.max()))
    axes.grid(alpha=0.25)


def _draw_surface(axes: Axes, result: FittedCurve, days: np.ndarray) -> None:
    """The model at every wavelength, before Milky Way extinction, with a dot for each night."""
    model, nights = result.fits.model, result.nights[~result.nights["rejected"]]
    sampled = np.array([band.effective_wavelength for band in model.bands.values()])[nights["band"]]
    reach = min(3500, 0.9 * sampled.min()), max(9000, 1.05 * sampled.max())
    wavelengths = np.linspace(max(reach[0], 1000), min(reach[1], 60_000), 80)
    lines = {str(w): Passband(np.array([w]), np.ones(1)) for w in wavelengths}
    terms: dict[str, Any] = dict(zip(("bolometric", "temperature", "spectrum"), model.terms))
    prism = dataclasses.replace(model, passbands=lines, **terms)
    coordinates = result.fits.solutions[0, COORDINATES]
    flux = prism.evaluate(coordinates, days[::2], np.array(list(lines))[:, None]).flux
    flux = flux * result.flux_norm * _MICRO
    mesh = axes.pcolormesh(days[::2], wavelengths, flux, cmap="magma", vmin=0, rasterized=True)
    measured = nights["kind"] != LIMIT
    axes.plot(nights["mjd"][measured], sampled[measured], ".", color="#7fdfff", ms=2.5)
    axes.set(xlim=days[[0, -1]], xlabel="MJD", ylabel="Wavelength (Å)")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.figure.colorbar(mesh, ax=axes, label=_FLUX_LABEL, pad=0.02)
