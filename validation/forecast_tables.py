"""The tables of docs/accuracy.md. `scored` holds the Outcomes of each set's held-out objects."""

import numpy as np

from broker_module.forecast.outputs import CLASS_MIX
from broker_module.schema.classes import CLASS_NAMED, CLASSES, TRANSIENTS
from broker_module.scoring.calibration import N_BINS, class_calibration, rising_calibration
from broker_module.scoring.classes import NATURAL_MIX, accuracy, f1, macro_f1
from broker_module.scoring.magnitudes import (
    HORIZONS,
    by_horizon,
    mag_coverage,
    mag_error,
    within_horizons,
)
from broker_module.scoring.outcomes import (
    at_age,
    count_sources,
    latest,
    of_classes,
    phases,
    rising,
    when_complete,
)
from broker_module.scoring.peaks import date_coverage, date_error, peak_mag_coverage, peak_mag_error
from validation.markdown import DOCS, table

PAGE = DOCS / "accuracy.md"
OTHER_SURVEYS = {
    "PS1 with ZTF (YSE)": "yse",
    "PS1, SNLS, SDSS (SNe Ia)": "deep_snia",
    "Rubin (PLAsTiCC, simulated)": "plasticc",
}
FEWEST_IN_A_BIN = 5  # sources
GUESSED_RISE_DAYS = 12  # a baseline for the peak: so long after the first detection
PEAK_MAG_PHASE = -5  # `peak_mag` is scored until then


def label(class_name):
    return CLASS_NAMED[class_name].short_label


def shown(score, form=".2f"):
    return format(score.value, form) if np.isfinite(score.value) else "-"


def epochs(alerts):
    """Each source's last alert at three stages of its life."""
    return {
        "Complete": when_complete(alerts),
        "Last alert before the peak": latest(rising(alerts)),
        "Day 10": at_age(alerts, 10),
    }


def _mag_errors(later, answer="mag"):
    return [shown(mag_error(part, answer)) for part in by_horizon(later).values()]


def magnitudes(scored):
    alerts, later = scored["ztf_supernovae"]
    their_alerts = alerts[later["alert"]]
    parts = {
        "**ZTF's supernovae**": later,
        "… before the peak": later[phases(their_alerts) < 0],
        **{f"… {label(name)}": later[their_alerts["true_class"] == name] for name in NATURAL_MIX},
        "ZTF's TDEs": scored["tde_forced"].later,
        **{title: scored[name].later for title, name in OTHER_SURVEYS.items()},
    }
    rows = [
        [title, *_mag_errors(part), shown(mag_coverage(within_horizons(part)), ".0%")]
        for title, part in parts.items()
    ]
    for title, answer in (("the fitted model", "model_mag"), ("last seen", "last_seen_mag")):
        rows.append([f"*Baseline on ZTF: {title}*", *_mag_errors(later, answer), ""])
    return table(["Days ahead", *HORIZONS, "Inside the interval"], rows)


def classes(scored):
    cases = epochs(scored["ztf_supernovae"].alerts)
    cases["Complete, PLAsTiCC"] = when_complete(scored["plasticc"].alerts)
    rows = []
    for title, alerts in cases.items():
        by_class = [shown(f1(alerts, NATURAL_MIX, name)) for name in NATURAL_MIX]
        macro = macro_f1(alerts, NATURAL_MIX)
        right = shown(accuracy(alerts, NATURAL_MIX), ".0%")
        rows.append([title, f"{macro.n_sources:,}", *by_class, f"**{shown(macro)}**", right])
    return table(["F1", "Sources", *map(label, NATURAL_MIX), "Macro", "Accuracy"], rows)


def calibration(scored):
    supernovae = scored["ztf_supernovae"].alerts
    stated = class_calibration(scored["ztf"].alerts, CLASS_MIX)
    natural = class_calibration(supernovae, NATURAL_MIX)
    cases = {
        **{label(name): bins for name, bins in stated.items()},
        **{f"{label(name)}, natural mix": natural[name] for name in ("ia", "ibc")},
        "`p_rising`": rising_calibration(supernovae),
    }
    ranges = [f"{k / N_BINS:g} to {(k + 1) / N_BINS:g}" for k in range(N_BINS)]
    rows = [[title, *map(_bin_text, bins)] for title, bins in cases.items()]
    return table(["Said / happened (sources)", *ranges], rows)


def _bin_text(found):
    if found.effective_sources >= FEWEST_IN_A_BIN:
        return f"{found.said:.2f} / {shown(found.happened)} ({found.effective_sources:,.0f})"
    return "-"


def peaks(scored):
    parts = {f"ZTF, {label(name)}": of_classes(scored["ztf"].alerts, name) for name in TRANSIENTS}
    parts.update({title: scored[name].alerts for title, name in OTHER_SURVEYS.items()})
    rows = []
    for title, every in parts.items():
        alerts = rising(of_classes(every, *CLASSES))
        guess = alerts["mjd"] - alerts["age"] + GUESSED_RISE_DAYS
        dates = (alerts["peak_mjd"], alerts["peak_blue_mjd"], guess)
        errors = [shown(date_error(alerts, answers), ".1f") for answers in dates]
        inside = shown(date_coverage(alerts, own_class=True), ".0%")
        early = alerts[phases(alerts) <= PEAK_MAG_PHASE]
        mag = f"{shown(peak_mag_error(early))} ({shown(peak_mag_coverage(early), '.0%')})"
        rows.append([title, count_sources(alerts), *errors, inside, mag])
    answers = ["`peak_mjd`", "The model's peak", f"First + {GUESSED_RISE_DAYS} d"]
    intervals = ["Inside its class's interval", "`peak_mag` (inside)"]
    return table(["While rising", "Sources", *answers, *intervals], rows)
