"""Figure 2: fitted temperatures against independent black-body ones."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq
from scipy.optimize import least_squares

from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import LIMIT
from broker_module.scoring.score import percentile
from broker_module.training.datasets.tables import columns_of
from validation.markdown import table
from validation.paper import page
from validation.paper.methods import DEFAULT, SPECTRAL, fit_with
from validation.paper.page import Section, prose
from validation.paper.setting import Setting

TABLE = "expected/slsn_extrabol_blackbody.parquet"
LARGEST_ERROR = 0.25  # of extrabol's temperature
GAP_DAYS = 5.0  # an epoch counts if the source was detected this near it


class Source(NamedTuple):
    name: str
    curve: np.ndarray  # detections, dereddened
    redshift: float
    peak_mjd: float
    phase: np.ndarray  # rest-frame days from the catalogue's peak
    kelvin: np.ndarray  # rest frame

    def fitted(self, fit: Any) -> np.ndarray:
        stretch = 1 + self.redshift
        return stretch * fit.temperature(self.peak_mjd + stretch * self.phase)


def sources(setting: Setting) -> list[Source]:
    sample = setting.load("slsn")
    rows = columns_of(pq.read_table(setting.data / TABLE))
    sample = setting.scored(sample.select(np.isin(sample.objects["name"], rows["object_id"])))
    found = []
    for index, source in enumerate(sample.objects):
        curve = sample.curve(index)
        curve = curve[curve["kind"] != LIMIT]
        gain = np.exp(source["ebv"] * DEFAULT_MODEL.extinction[curve["band"]])
        curve["flux"] *= gain
        curve["flux_err"] *= gain
        own = rows["object_id"] == source["name"]
        phase, kelvin, error = (rows[n][own] for n in ("Time (MJD)", "Temp./1e3 (K)", "Temp. Err."))
        peak = source["catalog_peak_mjd"]
        redshift = source["redshift"]
        gaps = abs((peak + (1 + redshift) * phase)[:, None] - curve["mjd"]).min(axis=1, initial=99)
        good = (gaps < GAP_DAYS) & (error < LARGEST_ERROR * kelvin)
        if good.sum() >= 10:
            found.append(
                Source(source["name"], curve, redshift, peak, phase[good], 1e3 * kelvin[good])
            )
    return found


def logistic_misfit(source: Source) -> float:
    """The median fractional residual of equation 4 itself, fitted to extrabol's temperatures."""

    def residuals(p: np.ndarray) -> np.ndarray:
        share = 0.5 - 0.5 * np.tanh((source.phase - p[2]) / (2 * np.exp(p[3])))
        return (p[0] + p[1] * share) * 1e3 / source.kelvin - 1

    late, early = source.kelvin[[-1, 0]] / 1e3
    best = least_squares(residuals, [late, early - late, np.median(source.phase), 2.5])
    return float(np.median(abs(best.fun)))


def run(setting: Setting) -> Section:
    found = sources(setting)
    fitted = {}
    rows = []
    for method in SPECTRAL:
        fits = fit_with(method, [source.curve for source in found], {}, setting.cache)
        with np.errstate(all="ignore"):
            fitted[method] = [source.fitted(fit) for source, fit in zip(found, fits)]
        ratios = [kelvin / source.kelvin - 1 for kelvin, source in zip(fitted[method], found)]
        offsets = 100 * np.array([np.median(ratio) for ratio in ratios])
        misses = 100 * np.array([np.median(abs(ratio)) for ratio in ratios])
        offset, miss = (
            page.estimate(lambda i, v=values: float(percentile(v[i], 50)), np.arange(len(found)))
            for values in (offsets, misses)
        )
        rows.append([method, f"{offset:+.1f}", f"{miss:.1f}", f"{np.mean(misses < 20):.0%}"])
    misfit = np.median([logistic_misfit(source) for source in found])
    blocks = [
        prose(f"""In place of the paper's SUGAR model stand {len(found)} superluminous supernovae,
        whose temperatures Gomez et al. (2024) found epoch by epoch with extrabol. Equation 4 fits
        those to {misfit:.1%}. The methods get the dereddened optical detections, largely the
        photometry that extrabol had, so this checks the method and not the data. Rest-frame
        temperatures are compared within {GAP_DAYS:g} days of a detection, where extrabol's error is
        under {LARGEST_ERROR:.0%}. The table gives the median of the objects' medians."""),
        table(["", "Offset, %", "Absolute difference, %", "Objects within 20%"], rows),
        page.image(_figure(found, fitted), setting.page, "temperatures", "Temperatures"),
    ]
    return Section("Temperatures", blocks, [])


def _figure(found: list[Source], fitted: dict[str, list[np.ndarray]]) -> Any:
    """All objects on the left, and the four with most points on the right."""
    figure = page.new_figure(11, 4.4)
    panels = figure.subplot_mosaic("aabc;aade")
    for source, kelvin in zip(found, fitted[DEFAULT]):
        panels["a"].plot(source.kelvin[::8], kelvin[::8], ".", ms=3, color=page.COLOURS[DEFAULT])
    span = (3000, 22_000)
    panels["a"].plot(span, span, color="0.3", lw=1)
    panels["a"].set(xlim=span, ylim=span, xlabel="extrabol (K)", ylabel="Rainbow (K)")
    for key, index in zip("bcde", np.argsort([-len(source.curve) for source in found])):
        axes = panels[key]
        source = found[index]
        axes.plot(source.phase, source.kelvin, ".", ms=3, color="0.6", label="extrabol")
        for method, kelvins in fitted.items():
            style = {"color": page.COLOURS[method], "label": page.label(method)}
            axes.plot(source.phase, kelvins[index], **style)
        axes.set_title(source.name, fontsize=10)
        axes.set_ylim(0, 1.6 * source.kelvin.max())
    panels["d"].set(xlabel="Rest-frame days from peak", ylabel="K")
    figure.legend(*panels["b"].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
