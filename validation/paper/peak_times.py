"""Section 4.2, figures 4 and 5: the time of the peak, read off the fit and by regression."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning, curve_fit
from sklearn.linear_model import LinearRegression

from broker_module.scoring.score import percentile
from broker_module.training.datasets.sample import Sample
from validation.markdown import table
from validation.paper import page, samples
from validation.paper.methods import BASELINE, DEFAULT, METHODS, PAPER, SPECTRAL, fit_with
from validation.paper.page import Claim, Estimate, Section, prose
from validation.paper.peers import brightest_red
from validation.paper.setting import Setting

BOOTSTRAPS = 100
EDGES = np.arange(-25, 25.1, 1.0)
IA, II, IBC = samples.SUPERNOVAE
DIRECT_IN_PAPER = [["Rainbow in the paper", "-3 ± 2.9", "0 ± 2.9", "+3", "", ""]]
REGRESSED_IN_PAPER = [
    ["Rainbow in the paper", "+0.8 ± 2.3", "", "", "", ""],
    ["Per band in the paper", "± 8.9", "", "", "", ""],
]


def gaussian(errors: np.ndarray) -> tuple[float, float]:
    """Mean and width of a Gaussian fitted to the histogram, so that outliers count little."""
    inside = errors[abs(errors) < EDGES[-1]]
    if len(inside) < 3:
        return np.nan, np.nan
    counts = np.histogram(inside, EDGES)[0]
    centres = (EDGES[1:] + EDGES[:-1]) / 2
    start = counts.max(), np.median(inside), inside.std() / 2 + 0.5
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OptimizeWarning)
        try:
            _, mean, width = curve_fit(
                lambda x, a, m, s: a * np.exp(-(((x - m) / s) ** 2) / 2), centres, counts, start
            )[0]
        except RuntimeError:
            return np.nan, np.nan
    return (mean, abs(width)) if abs(mean) < EDGES[-1] > abs(width) else (np.nan, np.nan)


def width(errors: np.ndarray) -> Estimate:
    """Of errors [bootstrap, object], pooled, with its interval over objects."""
    return page.estimate(
        lambda rows: gaussian(errors[:, rows].ravel())[1], np.arange(errors.shape[1]), 200
    )


def direct_errors(sample: Sample, fits: list[Any]) -> np.ndarray:
    peaks = [
        fit.blue_peak(source["redshift"]) if source["label"] == IA else fit.bolometric_peak()
        for fit, source in zip(fits, sample.objects)
    ]
    return np.array(peaks) - sample.objects["catalog_peak_mjd"]


def regressed_errors(
    features: np.ndarray, truth: np.ndarray, bootstraps: int, reach: float = np.inf
) -> np.ndarray:
    """[bootstrap, object]: the error of a regression on the objects drawn; NaN for those.

    It learns only from peaks within `reach` of the origin, and is tried on all.
    """
    random = np.random.default_rng(0)
    fitted = np.isfinite(features).all(axis=1)
    errors = np.full((bootstraps, len(truth)), np.nan)
    for row in errors:
        drawn = random.integers(0, len(truth), len(truth))
        learned = drawn[(fitted & (abs(truth) < reach))[drawn]]
        if len(learned):
            regression = LinearRegression().fit(features[learned], truth[learned])
            row[:] = np.inf
            row[fitted] = regression.predict(features[fitted]) - truth[fitted]
            row[drawn] = np.nan
    return errors


def _table(errors: dict[str, dict[str, np.ndarray]], printed: list[list[str]]) -> str:
    """A row for each method, then the paper's rows."""
    rows = []
    for method, ia in errors[IA].items():
        tried = [own[method][~np.isnan(own[method])] for own in errors.values()]
        spread = width(ia)
        typical = percentile(abs(tried[0]), 50)
        cells = ["{:+.1f} ± {:.1f}".format(*gaussian(each)) for each in tried]
        rows.append([method, *cells, f"{spread.low:.1f} to {spread.high:.1f}", f"{typical:.1f}"])
    kinds = [f"{own[DEFAULT].shape[1]} {kind}" for kind, own in errors.items()]
    header = ["Bias ± scatter, days", *kinds, "Interval of Ia scatter", "Median Ia error"]
    return table(header, rows + printed)


def run(setting: Setting) -> Section:
    sample = setting.usable(
        samples.plasticc_cut(setting.load("plasticc"), samples.SUPERNOVAE, True)
    )
    curves = samples.curves_of(sample)
    objects = sample.objects
    scored = setting.is_scored(sample)
    truth = objects["catalog_peak_mjd"] - [brightest_red(curve)[0] for curve in curves]
    direct, regressed, trimmed = ({kind: {} for kind in samples.SUPERNOVAE} for _ in range(3))
    for method in METHODS:
        fits = fit_with(method, curves, samples.LSST_GRI, setting.cache, objects["redshift"])
        features = np.array([fit.features for fit in fits])
        with np.errstate(all="ignore"):
            read_off = direct_errors(sample, fits) if method in SPECTRAL else None
        for kind in samples.SUPERNOVAE:
            own = objects["label"] == kind
            for results, reach in ((regressed, np.inf), (trimmed, EDGES[-1])):
                given = (features[own], truth[own], setting.repeats(BOOTSTRAPS), reach)
                results[kind][method] = regressed_errors(*given)[:, scored[own]]
            if read_off is not None:
                direct[kind][method] = np.nan_to_num(read_off[None, own & scored], nan=np.inf)

    blocks = [
        prose("""Fitted minus true peak, on complete PLAsTiCC curves that pass the paper's cut. Bias
        and scatter are those of a Gaussian fitted to the histogram within 25 days, as in the paper.
        Forecasts from rising curves are in [accuracy.md](accuracy.md)."""),
        prose("""**Direct**: the model's maximum in rest-frame B, at the true redshift, for SNe Ia,
        and its bolometric maximum for the others."""),
        _table(direct, DIRECT_IN_PAPER),
        prose(f"""**Regressed**: a linear regression on each method's features, per class, scored
        out of bag over {setting.repeats(BOOTSTRAPS)} bootstraps. It learns from all {len(objects)}
        supernovae, and predicts the peak from the brightest r point."""),
        _table(regressed, REGRESSED_IN_PAPER),
        prose(f"""The {(abs(truth) >= EDGES[-1]).sum()} objects that peak over 25 days from that
        point sway so small a regression. Without learning from them, SNe Ia scatter by
        {width(trimmed[IA][DEFAULT]).value:.1f} days for Rainbow and
        {width(trimmed[IA][BASELINE]).value:.1f} for the baseline."""),
        page.image(_figure(direct, regressed), setting.page, "peaks", "Errors of the peak time"),
    ]
    rainbow, baseline = (width(regressed[IA][method]) for method in (PAPER, BASELINE))
    bias = gaussian(direct[IA][PAPER])[0]
    claims = [
        Claim("Regressed SN Ia peaks scatter by 2.3 days", f"{rainbow:.1f}", rainbow.value <= 2.3),
        Claim("The baseline's scatter by 8.9 days", f"{baseline:.1f}", baseline.high > 7),
        Claim("Direct SN Ia peaks are about 3 days early", f"{-bias:.1f}", abs(bias + 3) < 1),
    ]
    return Section("Peak times", blocks, claims)


def _figure(*experiments: dict[str, dict[str, np.ndarray]]) -> Any:
    figure = page.new_figure(10, 5)
    grid = figure.subplots(2, 3, sharex=True)
    for name, panels, experiment in zip(("direct", "regressed"), grid, experiments):
        for axes, (kind, by_method) in zip(panels, experiment.items()):
            for method, errors in by_method.items():
                tried = errors[~np.isnan(errors)]
                share = np.histogram(tried[np.isfinite(tried)], EDGES)[0] / max(len(tried), 1)
                axes.stairs(share, EDGES, color=page.COLOURS[method], label=page.label(method))
            axes.set_title(f"{kind}, {name}", fontsize=10)
        panels[0].set_ylabel("Share of objects")
    grid[1, 1].set_xlabel("Fitted minus true peak (days)")
    figure.legend(*grid[1, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
