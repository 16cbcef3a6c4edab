"""Score the peak forecast on held-out objects: `python -m validation.forecast DATA`.

It rewrites the tables and the figure of docs/forecast.md. A missing answer counts as a miss.
"""

import re
from pathlib import Path

import click
import numpy as np
import platformdirs

from broker_module.forecast.weights import built_in
from broker_module.photometry import LIMIT
from broker_module.training.datasets import load
from broker_module.training.peaks import shared_noise, smoothed_peak, true_peaks
from broker_module.training.scores import coverage, forecast_alerts, median_error, object_mean
from validation.forecast_figure import draw
from validation.paper.peers import Cache, fit_light_curve

DOCS = Path(__file__).parents[1] / "docs"
REAL, SIMULATED = ("bts", "yse", "slsn", "hsf"), ("plasticc", "elasticc")
SURVEYS = {
    "ZTF (BTS)": ("bts",),
    "PS1 with ZTF (YSE)": ("yse",),
    "SLSN catalogue": ("slsn",),
    "Rubin (PLAsTiCC)": ("plasticc",),
    "Rubin (ELAsTiCC)": ("elasticc",),
}
PHASES = (-np.inf, -20, -10, -5, 0, 5, 15, np.inf)
# light-curve is slow: it gets this many of each class and bin of PHASES, and thrice before peak.
PEER_ALERTS = 25
FEWEST_PEER_ALERTS = 8
AGES = (0, 2, 4, 6, 8, 10, 13, 16, 20, 25, 32, 45, 70, 120)  # days since the first detection


class Scores:
    """Every alert of one split, with the answers of the forecast and of the baselines."""

    def __init__(self, data, split, cache):
        self.samples = {name: load(data, name) for name in (*REAL, *SIMULATED)}
        peaks = {name: true_peaks(sample) for name, sample in self.samples.items()}
        self.split = split
        self.alerts, self.training = (
            np.concatenate(
                [forecast_alerts(s, peaks[name], part) for name, s in self.samples.items()]
            )
            for part in (split, "train")
        )
        alerts = self.alerts
        self.before, self.late = alerts["phase"] < 0, alerts["phase"] >= 15
        ia, known = alerts["group"] == "Ia", alerts["group"] != "unknown"
        self.real_ia = ia & self.among(*REAL)
        self.classes = {
            "SN Ia, ZTF (BTS)": ia & self.among("bts"),
            "SN Ia, PS1 with ZTF (YSE)": ia & self.among("yse"),
            "Others, ZTF (BTS)": ~ia & self.among("bts"),
            "Others, PS1 with ZTF (YSE)": ~ia & known & self.among("yse"),
            "Unclassified (YSE)": ~known & self.among("yse"),
            "SLSN catalogue": self.among("slsn"),
            "SN Ia, Rubin (simulated)": ia & self.among(*SIMULATED),
            "Others, Rubin (simulated)": ~ia & self.among(*SIMULATED),
        }
        self.peer_weight = self._peer_sample()
        asked = np.flatnonzero(self.peer_weight)
        peer = np.full(len(alerts), np.nan)
        fits = fit_light_curve([self._curve(alert) for alert in alerts[asked]], cache)
        with np.errstate(all="ignore"):
            peer[asked] = [fit.bolometric_peak() for fit in fits]
        self.answers = {
            "Forecast": alerts["peak_mjd"],
            "Our fit's own peak": alerts["peak_blue_mjd"],
            "light-curve": peer,
            "Brightest so far": alerts["brightest_mjd"],
            "First + 12 d": alerts["first_mjd"] + 12,
        }

    def among(self, *sets):
        return np.isin(self.alerts["set"], sets)

    def _curve(self, alert):
        points = self.samples[alert["set"]].curve(alert["object"])[: alert["stop"]]
        return points[(points["kind"] != LIMIT) & (points["mjd"] > alert["first_mjd"] - 60)]

    def _peer_sample(self):
        """For each alert given to light-curve, how many it stands for; 0 for the others."""
        rng, weights = np.random.default_rng(0), np.zeros(len(self.alerts))
        bins = np.digitize(self.alerts["phase"], PHASES)
        for members in self.classes.values():
            for number in np.unique(bins):
                cell = np.flatnonzero(members & (bins == number))
                wanted = PEER_ALERTS * (3 if PHASES[number] <= 0 else 1)
                chosen = rng.permutation(cell)[:wanted]
                weights[chosen] = len(cell) / max(len(chosen), 1)
        # Few BTS objects have a fitted maximum, so their late alerts get a sample of their own.
        late = self.classes["SN Ia, ZTF (BTS)"] & self.late
        fitted, rest = (np.flatnonzero(late & (self.alerts["fitted"] == k)) for k in (True, False))
        weights[rest] *= len(rest) / weights[rest].sum()
        weights[fitted] = 0
        chosen = rng.permutation(fitted)[: 3 * PEER_ALERTS]
        weights[chosen] = len(fitted) / max(len(chosen), 1)
        return weights

    def error(self, method, which, answered_only=False):
        """The median error over alerts, in days; light-curve's is that of its weighted sample."""
        errors = np.abs(self.answers[method] - self.alerts["true_mjd"])
        weights = self.peer_weight if method == "light-curve" else np.ones(len(errors))
        which = which & (weights > 0) & (np.isfinite(errors) | (not answered_only))
        if which.sum() < (FEWEST_PEER_ALERTS if method == "light-curve" else 1):
            return np.nan
        errors = np.where(np.isnan(errors), np.inf, errors)[which]
        return np.quantile(errors, 0.5, weights=weights[which], method="inverted_cdf")

    def error_by_object(self, which):
        """The forecast's median error with every object counting the same."""
        alerts = self.alerts[which]
        _, owner, counts = np.unique(alerts[["set", "object"]], False, True, True)
        errors = np.nan_to_num(np.abs(alerts["peak_mjd"] - alerts["true_mjd"]), nan=np.inf)
        return np.quantile(errors, 0.5, weights=1 / counts[owner], method="inverted_cdf")

    def answered(self, method, which):
        weights = self.peer_weight if method == "light-curve" else np.ones(len(which))
        return np.average(np.isfinite(self.answers[method][which]), weights=weights[which])

    def by_age(self, which):
        """The baseline that knows only the days since first detection: p_rising, lo and hi.

        It is fitted to the training objects of the same sets.
        """
        alerts = self.alerts[which]
        known = self.training[np.isin(self.training["set"], np.unique(alerts["set"]))]
        ours, theirs = (np.digitize(a["mjd"] - a["first_mjd"], AGES) for a in (alerts, known))
        guesses = np.empty((len(alerts), 3))
        for number in np.unique(ours):
            like = known[theirs == number] if (theirs == number).any() else known
            rise = np.quantile(like["true_mjd"] - like["first_mjd"], (0.16, 0.84))
            guesses[ours == number] = (np.mean(like["phase"] < 0), *rise)
        return guesses[:, 0], *(alerts["first_mjd"] + guesses[:, 1:].T)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def days(value):
    return "-" if np.isnan(value) else "no answer" if np.isinf(value) else f"{value:.2f}"


def share(value):
    return "-" if np.isnan(value) else f"{value:.0%}"


def size(alerts):
    return f"{len(np.unique(alerts[['set', 'object']])):,} / {len(alerts):,}"


def error_rows(scores, classes):
    header = [
        "",
        "Objects / alerts",
        *scores.answers,
        "light-curve, where it answers",
        "Forecast, by object",
    ]
    rows = []
    for name, which in classes.items():
        errors = [days(scores.error(method, which)) for method in scores.answers]
        peer = days(scores.error("light-curve", which, answered_only=True))
        peer += f" ({scores.answered('light-curve', which):.0%})" if peer != "-" else ""
        rows.append(
            [
                name,
                size(scores.alerts[which]),
                f"**{errors[0]}**",
                *errors[1:],
                peer,
                days(scores.error_by_object(which)),
            ]
        )
    return table(header, rows)


def before_peak(scores):
    classes = {"SN Ia, all real": scores.real_ia, **scores.classes}
    classes["SN Ia, real, fitted maxima only"] = scores.real_ia & scores.alerts["fitted"]
    for group in ("II", "Ibc", "SLSN", "TDE"):
        classes[f"BTS, {group} only"] = scores.among("bts") & (scores.alerts["group"] == group)
    return error_rows(scores, {name: which & scores.before for name, which in classes.items()})


def after_peak(scores):
    fitted = scores.late & scores.alerts["fitted"]
    classes = {"SN Ia, all real": scores.real_ia, **scores.classes}
    classes["SN Ia, real, fit good to 1 d"] = scores.real_ia & (scores.alerts["true_mjd_err"] < 1)
    return error_rows(
        scores, {name: w & fitted for name, w in classes.items() if (w & fitted).any()}
    )


def by_phase(scores):
    bins = np.digitize(scores.alerts["phase"], PHASES)
    classes = dict(scores.classes)
    for group in ("II", "Ibc", "SLSN", "TDE"):
        classes[f"Real {group}"] = (scores.alerts["group"] == group) & scores.among(*REAL)
    header = [
        "",
        "Before -20 d",
        *(f"{a} to {b}" for a, b in zip(PHASES[1:-2], PHASES[2:])),
        "After 15",
    ]
    rows = []
    for name, which in classes.items():
        cells = [which & (bins == number) for number in range(1, len(PHASES))]
        enough = [len(np.unique(scores.alerts[cell][["set", "object"]])) >= 3 for cell in cells]
        errors = [scores.error("Forecast", c) if ok else np.nan for c, ok in zip(cells, enough)]
        rows.append([name, *map(days, errors)])
    return table(header, rows)


def covered(scores):
    alerts, rows = scores.alerts, []
    doubt = np.where(alerts["fitted"], 0, alerts["true_mjd_err"]) * shared_noise(alerts["phase"])
    drawn = np.random.default_rng(0).normal(alerts["true_mjd"], doubt)
    for name, sets in SURVEYS.items():
        own = scores.among(*sets)
        parts = (own, own & scores.before, own & ~scores.before, own & alerts["fitted"])
        cells = [share(coverage(alerts[part])) for part in parts]
        answered = f"{scores.answered('Forecast', own & scores.before):.1%}"
        rows.append(
            [name, size(alerts[own]), *cells, share(coverage(alerts[own], drawn[own])), answered]
        )
    header = ["", "Objects / alerts", "Inside", "Before peak", "After peak", "Fitted maxima only"]
    return table([*header, "With the smoother's error", "Rising alerts answered"], rows)


def reliability(scores):
    rows = []
    fifths = np.minimum(scores.alerts["p_rising"] * 5 // 1, 4)
    kinds = {"Real": scores.among(*REAL), **{k: scores.among(*v) for k, v in SURVEYS.items()}}
    for name, which in kinds.items():
        cells = [scores.alerts[which & (fifths == k)] for k in range(5)]
        pairs = [f"{c['p_rising'].mean():.2f} / {np.mean(c['phase'] < 0):.2f}" for c in cells]
        rows.append([name, *pairs])
    return table(["Said / happened", *(f"{k / 5:g} to {(k + 1) / 5:g}" for k in range(5))], rows)


def proper_scores(scores):
    """Brier and interval scores. Where there is no answer, the first is 1, the second infinite."""
    rows = []
    for name, sets in SURVEYS.items():
        alerts = scores.alerts[scores.among(*sets)]
        ours = (alerts["p_rising"], alerts["peak_mjd_lo"], alerts["peak_mjd_hi"])
        brier, typical, mean = [], [], []
        for rising, low, high in (ours, scores.by_age(scores.among(*sets))):
            outside = (low - alerts["true_mjd"]).clip(0) + (alerts["true_mjd"] - high).clip(0)
            interval = high - low + 2 / 0.32 * outside
            squares = np.nan_to_num((rising - (alerts["phase"] < 0)) ** 2, nan=1)
            answered = np.isfinite(ours[1])
            brier.append(f"{squares.mean():.3f}")
            typical.append(f"{median_error(interval, 0):.1f}")
            mean.append(f"{object_mean(interval[answered], alerts[answered]):.1f}")
        rows.append([name, *(" / ".join(pair) for pair in (brier, typical, mean))])
    header = ["Forecast / baseline", "Brier score", "Interval score, median (d)"]
    return table([*header, "Its mean by object, where answered (d)"], rows)


def magnitudes(scores):
    rows = []
    early = (scores.alerts["phase"] <= -5) & np.isfinite(scores.alerts["true_mag"])
    for name, which in {"All real": scores.among(*REAL), **scores.classes}.items():
        alerts = scores.alerts[which & early]
        ours, plain = (
            median_error(alerts[k], alerts["true_mag"]) for k in ("peak_mag", "brightest_mag")
        )
        rows.append([name, size(alerts), f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.2f}"])
    return table(["", "Objects / alerts", "`peak_mag`", "Brightest so far", "Ratio"], rows)


def smoother(scores):
    """The smoother against the published dates that it stands in for."""
    rows = []
    for name, title in (("bts", "BTS, BayeSN"), ("yse", "YSE, BayeSN"), ("plasticc", "PLAsTiCC")):
        sample = scores.samples[name]
        known = np.isfinite(sample.objects["fitted_peak_mjd"])
        sample = sample.select(known & (sample.objects["split"] == scores.split))
        found = [
            smoothed_peak(sample.curve(i), z, True)[0]
            for i, z in enumerate(sample.objects["redshift"])
        ]
        gaps = (found - sample.objects["fitted_peak_mjd"])[np.isfinite(found)]
        rows.append([title, len(gaps), f"{np.median(gaps):+.2f}", f"{np.median(np.abs(gaps)):.2f}"])
    return table(["SNe Ia", "Objects", "Median offset (d)", "Median difference (d)"], rows)


def version(scores):
    return f"These figures are of forecast `{built_in().version()}`."


SECTIONS = (
    version,
    smoother,
    before_peak,
    after_peak,
    by_phase,
    covered,
    reliability,
    proper_scores,
    magnitudes,
)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--tune", is_flag=True, help="Score the tuning objects instead, and only print.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_cache_path("rainbow-broker") / "validation",
    help="Where light-curve's fits are kept.",
)
def main(data, tune, cache):
    scores = Scores(data, "tune" if tune else "test", Cache(cache))
    texts = {section.__name__: section(scores) for section in SECTIONS}
    click.echo("\n\n".join(f"{name}\n{text}" for name, text in texts.items()))
    if not tune:
        page = DOCS / "forecast.md"
        marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
        text = marked.sub(lambda m: f"{m[1]}{texts[m[2]]}\n{m[3]}", page.read_text("utf-8"))
        page.write_text(text, "utf-8")
        draw(scores, PHASES, DOCS / "images" / "forecast.png")


if __name__ == "__main__":
    main()
