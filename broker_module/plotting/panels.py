"""The small panels beside a light curve: classes, temperature, and the fitted surface."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from broker_module.fitting.solutions import COORDINATES
from broker_module.model.passbands import Passband
from broker_module.photometry import LIMIT
from broker_module.results.curve import FittedCurve
from broker_module.schema.classes import CLASS_TABLE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MICRO = 1e-3  # microjanskys in a nanojansky
FLUX_LABEL = "Flux density (\N{MICRO SIGN}Jy)"


def draw_classes(axes: Axes, result: FittedCurve) -> None:
    """A bar for each class's probability."""
    given = {entry.short_label: getattr(result, f"p_{entry.name}") for entry in CLASS_TABLE}
    labels = [label for label, chance in given.items() if chance is not None]
    chances = [given[label] for label in labels]
    bars = axes.bar(labels, chances)
    for bar, chance in zip(bars, chances):
        bar.set_color("#0072b2" if chance == max(chances) else "0.7")
    axes.bar_label(bars, [f"{chance:.0%}" for chance in chances], fontsize=8)
    axes.set(ylabel="Probability", ylim=(0, 1.3), yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw_temperature(axes: Axes, result: FittedCurve, days: np.ndarray) -> None:
    """Solid where there are detections, and dotted where the model is on its own."""
    kelvin = result.temperature_at(days)
    nights = result.nights
    seen = nights["mjd"][nights["detected"] & ~nights["rejected"]]
    covered = (days >= seen.min(initial=np.inf)) & (days <= seen.max(initial=-np.inf))
    axes.plot(days, kelvin, color="0.2", lw=1, ls=":")
    axes.plot(days[covered], kelvin[covered], color="0.2", lw=1.8)
    axes.set(ylabel="Temperature (K)", ylim=(0, 1.15 * kelvin.max()))
    axes.grid(alpha=0.25)


def draw_surface(axes: Axes, result: FittedCurve, days: np.ndarray) -> None:
    """The model at every wavelength, before Milky Way extinction, with a dot for each night."""
    model = result.fits.model
    nights = result.nights[~result.nights["rejected"]]
    sampled = np.array([band.effective_wavelength for band in model.bands.values()])[nights["band"]]
    reach = min(3500, 0.9 * sampled.min()), max(9000, 1.05 * sampled.max())
    wavelengths = np.linspace(max(reach[0], 1000), min(reach[1], 60_000), 80)
    lines = {str(w): Passband(np.array([w]), np.ones(1)) for w in wavelengths}
    terms: dict[str, Any] = dict(zip(("bolometric", "temperature", "spectrum"), model.terms))
    prism = dataclasses.replace(model, passbands=lines, **terms)
    coordinates = result.fits.solutions[0, COORDINATES]
    flux = prism.evaluate(coordinates, days[::2], np.array(list(lines))[:, None]).flux
    flux = flux * result.flux_norm * MICRO
    mesh = axes.pcolormesh(days[::2], wavelengths, flux, cmap="magma", vmin=0, rasterized=True)
    measured = nights["kind"] != LIMIT
    axes.plot(nights["mjd"][measured], sampled[measured], ".", color="#7fdfff", ms=2.5)
    axes.set(xlim=days[[0, -1]], xlabel="MJD", ylabel="Wavelength (Å)")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.figure.colorbar(mesh, ax=axes, label=FLUX_LABEL, pad=0.02)
