"""Section 4.2, figures 4 and 5: the time of the peak, read off the fit and by regression."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning, curve_fit
from sklearn.linear_model import LinearRegression

from broker_module.training.sample import Sample
from validation.paper import page, samples
from validation.paper.methods import BASELINE, DEFAULT, METHODS, PAPER, SPECTRAL, fit_with
from validation.paper.page import Claim, Estimate, Section, prose, table
from validation.paper.peers import brightest_red
from validation.paper.setting import Setting

BOOTSTRAPS = 100
EDGES = np.arange(-25, 25.1, 1.0)
IA = samples.SUPERNOVAE[0]


def gaussian(errors: np.ndarray) -> tuple[float, float]:
    """Mean and width of a Gaussian fitted to the histogram, so that outliers count little."""
    inside = errors[abs(errors) < EDGES[-1]]
    if len(inside) < 3:
        return np.nan, np.nan
    counts, centres = np.histogram(inside, EDGES)[0], (EDGES[1:] + EDGES[:-1]) / 2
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
    random, fitted = np.random.default_rng(0), np.isfinite(features).all(axis=1)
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


def _cell(errors: np.ndarray) -> str:
    tried = errors[~np.isnan(errors)]
    typical = page.percentile(abs(tried), 50)
    return f"{gaussian(tried)[0]:+.1f} ± {width(errors):.1f}; {typical:.1f}"


def run(setting: Setting) -> Section:
    sample = setting.usable(
        samples.plasticc_cut(setting.load("plasticc"), samples.SUPERNOVAE, True)
    )
    curves, objects, scored = samples.curves_of(sample), sample.objects, setting.is_scored(sample)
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

    header = ["", *(f"{kind} ({direct[kind][DEFAULT].size})" for kind in samples.SUPERNOVAE)]
    blocks = [
        prose("""Fitted minus true peak, in days, on complete PLAsTiCC curves that pass the paper's
        cut. Each cell is the mean ± the width of a Gaussian fitted to the histogram within 25 days,
        as in the paper, then the median absolute error, which also counts outliers. A histogram
        that no Gaussian fits gives nan. Forecasts from rising curves are in
        [forecast.md](forecast.md)."""),
        prose("""**Direct**: the model's maximum in rest-frame B, at the true redshift, for SNe Ia,
        and its bolometric maximum for the others."""),
        table(
            header,
            [[m, *(_cell(direct[kind][m]) for kind in direct)] for m in SPECTRAL]
            + [["Rainbow in the paper", "about -3 ± 2.9", "about 0 ± 2.9", "about +3"]],
        ),
        prose(f"""**Regressed**: a linear regression on each method's features, per class, scored
        out of bag over {setting.repeats(BOOTSTRAPS)} bootstraps. It learns from all {len(objects)}
        supernovae, and predicts the peak from the brightest r point."""),
        table(
            header,
            [[m, *(_cell(regressed[kind][m]) for kind in regressed)] for m in METHODS]
            + [["Rainbow in the paper", "+0.8 ± 2.3", "wide", "a little under per band"]]
            + [["Per band in the paper", "± 8.9", "wide", ""]],
        ),
        prose(f"""In so small a sample, least squares is swayed by the
        {(abs(truth) >= EDGES[-1]).sum()} objects whose peak is over 25 days from their brightest r
        point, as when it falls between seasons. The same regression, **trimmed**: it does not learn
        from those, but is still scored on them."""),
        table(header, [[m, *(_cell(trimmed[kind][m]) for kind in trimmed)] for m in METHODS]),
        page.image(_figure(direct, regressed), setting.page, "peaks", "Errors of the peak time"),
    ]
    ours, theirs, baseline = (width(regressed[IA][m]) for m in (DEFAULT, PAPER, BASELINE))
    robust = width(trimmed[IA][DEFAULT])
    bias = gaussian(direct[IA][PAPER])[0]
    scatter = "The regressed SN Ia peak scatters by 2.3 days or less"
    claims = [
        Claim(scatter, f"{ours:.2f}", ours.value <= 2.3, False),
        Claim("The same, with the regression trimmed", f"{robust:.2f}", robust.value <= 2.3, False),
        Claim(scatter, f"{theirs:.2f}", theirs.value <= 2.3, True),
        Claim(
            "The baseline's scatters by about 8.9 days", f"{baseline:.2f}", baseline.high > 7, True
        ),
        Claim(
            "The direct SN Ia peak is about 3 days early", f"{bias:+.1f}", abs(bias + 3) < 1, True
        ),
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
