"""Observe a made-up source on the nights, in the bands and at the depths of a real one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import FLUX_PER_MAG, FORCED, mag_of
from broker_module.training.augmentation import shapes
from broker_module.training.augmentation.shapes import Shape
from broker_module.training.augmentation.steady import steady_source
from broker_module.training.augmentation.views import View, detection_threshold, flux_limited_mag
from broker_module.training.datasets.templates import Templates

# The share of a class's views that are made up
MADE_UP_SHARES = {"ia": 0.14, "fast": 0.97, "agn": 0.35, "star": 0.5}
DWARF_NOVA_SHARE = 0.6  # of the made-up stars; the others are steady
NEARBY_SHARE = 0.1  # of the made-up transients
NEARBY_IA_SHARE = 0.35  # of the SNe Ia: only those are caught days after they explode
FOLLOWED_SHARE = 0.1  # of the transients are followed, after some days, with larger telescopes
SPAN_DAYS = (-40, 120)  # from a transient's start: the nights that are kept
FAINTEST_MAG = 8.0  # below the peak: no forecast is asked to follow a source further
TRIES = 5  # for a transient that is detected
_PEAK_GRID = np.geomspace(0.05, 50, 40)  # days after the start


def made_up_share(class_name: str, templates: Templates) -> float:
    return 0.0 if class_name == "ia" and not templates.salt3 else MADE_UP_SHARES.get(class_name, 0)


def made_up(
    class_name: str,
    nights: View,
    templates: Templates,
    faint: bool,
    ebv: float,
    rng: np.random.Generator,
) -> tuple[View, np.ndarray]:
    """A source of the class on the nights of a view, and its points with their true fluxes.

    A forecast learns from the true ones, since a fast transient is soon too faint for its survey.
    """
    is_steady = class_name == "agn" or (class_name == "star" and rng.random() > DWARF_NOVA_SHARE)
    if is_steady or not len(nights.points):
        view = steady_source(nights, class_name, rng)
        return view, view.points
    draw = _kind_of(class_name, templates, rng)
    for _ in range(TRIES):
        mag = flux_limited_mag(nights.depth, rng)
        if not faint:
            mag -= _brighter_by(class_name, rng)
        view, truth = _observed(draw(mag, rng), nights, ebv, rng)
        if view.points["detected"].any():
            break
    return view, truth


def _brighter_by(class_name: str, rng: np.random.Generator) -> float:
    """Magnitudes from a flux-limited source to one that is as bright as the labelled ones."""
    if rng.random() < (NEARBY_IA_SHARE if class_name == "ia" else NEARBY_SHARE):
        return rng.uniform(2, 8)
    return rng.uniform(0, 1.3 if class_name == "fast" else 2)


def _kind_of(
    class_name: str, templates: Templates, rng: np.random.Generator
) -> Callable[[float, np.random.Generator], Shape]:
    if class_name == "star":
        return shapes.dwarf_nova
    if class_name == "ia" and templates.salt3:
        return partial(shapes.type_ia, templates.salt3)
    kinds: list[Callable[[float, np.random.Generator], Shape]] = [shapes.fast_blue]
    if templates.kilonovae:
        kinds.append(partial(shapes.kilonova, templates.kilonovae))
    if templates.afterglows:
        kinds.append(partial(shapes.afterglow, templates.afterglows))
    return kinds[rng.integers(len(kinds))]


def _observed(
    shape: Shape, nights: View, ebv: float, rng: np.random.Generator
) -> tuple[View, np.ndarray]:
    """The transient, timed so that it is bright near one of the nights."""
    visit = nights.points["mjd"][rng.integers(len(nights.points))]
    start = visit - shape.bright_days * rng.lognormal(0.1, 0.5)
    days = nights.points["mjd"] - start
    points = nights.points[(days > SPAN_DAYS[0]) & (days < SPAN_DAYS[1])]
    if not len(points):
        return nights._replace(points=points), points
    days = points["mjd"] - start
    flux, peak_days, peak_flux = _true_fluxes(shape, days, points["band"], ebv)

    usual = nights.sky * rng.lognormal(0.2, 0.3, len(points))
    sky = np.where(points["detected"], np.minimum(points["flux_err"], usual), points["flux_err"])
    if rng.random() < FOLLOWED_SHARE and (flux > 5 * sky).any():
        found = days[np.argmax(flux > 5 * sky)]
        sky[days > found + 2] *= np.exp(-FLUX_PER_MAG * rng.uniform(1, 4))
    points["kind"] = FORCED
    truth = points.copy()
    points["flux_err"] = np.hypot(sky, rng.uniform(0.005, 0.06) * flux)
    points["flux"] = rng.normal(flux, rng.uniform(0.7, 1.15) * points["flux_err"])
    points["detected"] = points["flux"] > detection_threshold(rng) * points["flux_err"]

    least = peak_flux * np.exp(-FLUX_PER_MAG * FAINTEST_MAG)
    truth["flux"] = np.maximum(flux, least) * rng.lognormal(0, 0.04, len(points))
    truth["flux_err"] = 0.04 * truth["flux"]
    return View(points, start + peak_days, mag_of(peak_flux), nights.sky, shape.redshift), truth


def _true_fluxes(
    shape: Shape, days: np.ndarray, bands: np.ndarray, ebv: float
) -> tuple[np.ndarray, float, float]:
    """The flux at each visit, the days to the peak, and the greatest flux in any of the bands."""
    distinct = np.unique(bands)
    every_band = np.append(bands, distinct.repeat(len(_PEAK_GRID)))
    flux = shape.flux(np.append(days, np.tile(_PEAK_GRID, len(distinct))), every_band)
    flux *= np.exp(-ebv * DEFAULT_MODEL.extinction[every_band])
    on_grid = flux[len(days) :].reshape(len(distinct), -1)
    peak_days = shape.peak_days
    if np.isnan(peak_days):
        bluest = np.abs(shapes.WAVELENGTH[distinct] - shapes.G_WAVELENGTH).argmin()
        peak_days = _PEAK_GRID[on_grid[bluest].argmax()]
    return flux[: len(days)], peak_days, max(flux.max(), 1e-9)
