"""The tables of docs/accuracy.md, each from the held-out objects' alerts."""

import re
from pathlib import Path

import numpy as np

from broker_module.forecast.outputs import CLASS_MIX
from broker_module.training.scores import (
    NATURAL_MIX,
    called,
    coverage,
    f1_scores,
    latest,
    mag_coverage,
    median_error,
    mix_weights,
)
from broker_module.training.teachers import GROUPS

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
HORIZONS = {"1-2": (0.5, 2.5), "3-5": (2.5, 5.5), "6-9": (5.5, 9.5), "10-14": (9.5, 14.5)}
SURVEYS = {
    "ZTF": "ztf_supernovae",
    "PS1 with ZTF (YSE)": "yse",
    "PS1, SNLS, SDSS (SNe Ia)": "deep_snia",
    "Rubin (PLAsTiCC, simulated)": "plasticc",
}


def table(header, rows):
    top, *body = (f"| {' | '.join(map(str, line))} |" for line in (header, *rows))
    return "\n".join([top, "|---" * len(header) + "|", *body])


def publish(texts):
    """Put each text between its marks on the page."""
    marked = re.compile(r"(<!-- (\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
    page = marked.sub(
        lambda m: f"{m[1]}{texts[m[2]]}\n{m[4]}" if m[2] in texts else m[0], PAGE.read_text("utf-8")
    )
    PAGE.write_text(page, "utf-8")


def shown(value, form=".2f"):
    return format(value, form) if np.isfinite(value) else "-"


def count(alerts):
    return len(np.unique(alerts[["set", "object"]]))


def date_error(alerts):
    return median_error(alerts["peak_mjd"], alerts["true_mjd"])


def mag_errors(later, column="mag"):
    parts = (later[(later["days"] > a) & (later["days"] <= b)] for a, b in HORIZONS.values())
    return [median_error(part[column], part["true_mag"]) for part in parts]


def epochs(alerts):
    """Each object's last alert until 100 days past its peak, before its peak, and by day 10."""
    phase = np.where(np.isnan(alerts["phase"]), alerts["age"] - 15, alerts["phase"])
    return {
        "Complete": latest(alerts[phase < 100]),
        "Last alert before the peak": latest(alerts[alerts["phase"] < 0]),
        "Day 10": latest(alerts[alerts["age"] <= 10]),
    }


def right_share(alerts):
    """The share called right. A star or an AGN may be called either, or get no fit."""
    calls, steady = called(alerts), np.isin(alerts["group"], ("AGN", "star"))
    right = np.where(steady, np.isin(calls, ("AGN", "star", "")), calls == alerts["group"])
    return right.mean() if len(right) else np.nan


def magnitudes(scored):
    alerts, later = scored["ztf_supernovae"]
    of = alerts[later["alert"]]
    parts = {
        "**ZTF's supernovae**": later,
        "… before the peak": later[of["phase"] < 0],
        **{f"… {group}": later[of["group"] == group] for group in NATURAL_MIX},
        "ZTF's TDEs": scored["tde_forced"].later,
        **{title: scored[name].later for title, name in list(SURVEYS.items())[1:]},
    }
    rows = [
        [
            title,
            *map(shown, mag_errors(part)),
            shown(mag_coverage(part[part["days"] < 14.5]), ".0%"),
        ]
        for title, part in parts.items()
    ]
    for title, column in (("the fitted model", "model_mag"), ("last seen", "last_seen_mag")):
        rows.append([f"*Baseline on ZTF: {title}*", *map(shown, mag_errors(later, column)), ""])
    return table(["Days ahead", *HORIZONS, "Inside the interval"], rows)


def classes(scored):
    cases = epochs(scored["ztf_supernovae"].alerts)
    cases["Complete, PLAsTiCC"] = epochs(scored["plasticc"].alerts)["Complete"]
    rows = []
    for title, alerts in cases.items():
        scores, weights = f1_scores(alerts, NATURAL_MIX), mix_weights(alerts, NATURAL_MIX)
        accuracy = np.average(called(alerts) == alerts["group"], weights=weights)
        figures = [*map(shown, scores), f"**{scores.mean():.2f}**", f"{accuracy:.0%}"]
        rows.append([title, f"{np.count_nonzero(weights):,}", *figures])
    return table(["F1", "Sources", *NATURAL_MIX, "Macro", "Accuracy"], rows)


def reliability(alerts, mix=None):
    """Each class's fifths, with the sources weighted to a mix: by default, the forecast's own.

    Alerts are chosen by age alone, since a choice by the true peak would tell of the class.
    """
    sources = latest(alerts)
    weights = mix_weights(sources, mix or dict(zip(GROUPS, CLASS_MIX.values())))
    of_group = dict(zip(sources["group"], weights))
    alerts = alerts[np.isfinite(alerts["p_rising"])]
    alerts = np.concatenate([latest(alerts[alerts["age"] <= age]) for age in (5, 10, 20, 100)])
    weights = np.array([of_group[group] for group in alerts["group"]])
    return {
        group: _fifths(chances, alerts["group"] == group, weights, alerts)
        for group, chances in zip(GROUPS, alerts["chances"].T)
    }


def _fifths(said, happened, weights, alerts):
    """In each fifth: the mean probability, how often it came true, and the sources behind that."""
    found = np.full((5, 3), np.nan)
    for fifth in range(5):
        own = (np.minimum(said * 5 // 1, 4) == fifth) & (weights > 0)
        if own.any():
            means = (np.average(x[own], weights=weights[own]) for x in (said, happened))
            # Unequal weights leave fewer sources' worth than there are.
            evenness = weights[own].mean() ** 2 / np.mean(weights[own] ** 2)
            found[fifth] = (*means, count(alerts[own]) * evenness)
    return found


def calibration(scored):
    fifths = reliability(scored["ztf"].alerts)
    alerts = scored["ztf_supernovae"].alerts
    natural = reliability(alerts, NATURAL_MIX)
    fifths.update({f"{group}, natural mix": natural[group] for group in ("Ia", "Ibc")})
    alerts = alerts[np.isfinite(alerts["phase"] + alerts["p_rising"])]
    fifths["`p_rising`"] = _fifths(
        alerts["p_rising"], alerts["phase"] < 0, np.ones(len(alerts)), alerts
    )
    header = ["Said / happened (sources)", *(f"{k / 5:g} to {(k + 1) / 5:g}" for k in range(5))]
    rows = [
        [title, *(f"{a:.2f} / {b:.2f} ({n:,.0f})" if n >= 5 else "-" for a, b, n in cells)]
        for title, cells in fifths.items()
    ]
    return table(header, rows)


def peaks(scored):
    ztf = scored["ztf"].alerts
    parts = {f"ZTF, {group}": ztf[ztf["group"] == group] for group in GROUPS[:5]}
    parts.update({title: scored[name].alerts for title, name in list(SURVEYS.items())[1:]})
    rows = []
    for title, alerts in parts.items():
        rising = alerts[(alerts["phase"] < 0) & np.isin(alerts["group"], GROUPS)]
        early = rising[(rising["phase"] <= -5) & np.isfinite(rising["true_mag"])]
        inside = (early["peak_mag_lo"] <= early["true_mag"]) & (
            early["true_mag"] <= early["peak_mag_hi"]
        )
        guesses = rising["peak_blue_mjd"], rising["mjd"] - rising["age"] + 12
        errors = date_error(rising), *(median_error(x, rising["true_mjd"]) for x in guesses)
        mag = f"{median_error(early['peak_mag'], early['true_mag']):.2f} ({inside.mean():.0%})"
        own = f"{coverage(rising, own_class=True):.0%}"
        rows.append([title, count(rising), *(shown(x, ".1f") for x in errors), own, mag])
    header = ["While rising", "Sources", "`peak_mjd`", "The model's peak", "First + 12 d"]
    return table([*header, "Inside its class's interval", "`peak_mag` (inside)"], rows)
