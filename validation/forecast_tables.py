"""The tables of docs/accuracy.md. `scored` holds the Outcomes of each set's held-out objects."""

import numpy as np

from broker_module.forecast.outputs import CLASS_MIX
from broker_module.schema.classes import CLASS_NAMED, CLASSES, TRANSIENTS
from broker_module.scoring.calibration import (
    N_BINS,
    class_calibration,
    ia_calibration,
    rising_calibration,
)
from broker_module.scoring.classes import NATURAL_MIX, accuracy, called_right, f1, macro_f1
from broker_module.scoring.magnitudes import (
    HORIZONS,
    by_horizon,
    mag_bias,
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
from broker_module.scoring.peaks import (
    date_coverage,
    date_error,
    peak_mag_bias,
    peak_mag_coverage,
    peak_mag_error,
)
from validation.forecast_cases import OTHER_SURVEYS, ROUGH_ERROR
from validation.markdown import DOCS, table

PAGE = DOCS / "accuracy.md"
ZTF_CLASSES = [name for name in CLASSES if name != "fast"]  # the held-out sets have no fast ones
FEWEST_IN_A_BIN = 5  # sources
GUESSED_RISE_DAYS = 12  # a baseline for the peak: so long after the first detection
PEAK_MAG_PHASE = -7  # `peak_mag` is scored until then
PEAK_MAG_EDGES = (-np.inf, 16, 17, 18, 19, np.inf)
SPARSE = 12  # a sparse curve has fewer detections


def label(class_name):
    return CLASS_NAMED[class_name].short_label


def shown(score, form=".2f"):
    return format(score.value, form) if np.isfinite(score.value) else "-"


def with_error(score, form=".2f"):
    return f"{shown(score, form)} ± {score.error:{form}}" if np.isfinite(score.error) else "-"


def epochs(alerts):
    """Each source's last alert at four stages of its life."""
    return {
        "Complete": when_complete(alerts),
        "Last alert before the peak": latest(rising(alerts)),
        "Day 10": at_age(alerts, 10),
        "Day 4": at_age(alerts, 4),
    }


def _mag_errors(later, answer="mag", show=shown, form=".2f"):
    return [show(mag_error(part, answer), form) for part in by_horizon(later).values()]


def _inside(later):
    return with_error(mag_coverage(within_horizons(later)), ".0%")


def magnitudes(scored):
    alerts, later = scored["ztf_supernovae"]
    their_alerts = alerts[later["alert"]]
    parts = {
        "… before the peak": later[phases(their_alerts) < 0],
        **{f"… {label(name)}": later[their_alerts["true_class"] == name] for name in NATURAL_MIX},
        "ZTF's TDEs": scored["tde_forced"].later,
        **{title: scored[name].later for title, name in OTHER_SURVEYS.items()},
    }
    rows = [["**ZTF's supernovae**", *_mag_errors(later, "mag", with_error, ".3f"), _inside(later)]]
    rows += [[title, *_mag_errors(part), _inside(part)] for title, part in parts.items()]
    for title, answer in (("the fitted model", "model_mag"), ("last seen", "last_seen_mag")):
        rows.append([f"*Baseline on ZTF: {title}*", *_mag_errors(later, answer), ""])
    return table(["Days ahead", *HORIZONS, "Inside the interval"], rows)


def at_detection(outcomes, rank, is_wanted=True):
    """What followed the first or the second detection of the wanted alerts."""
    alerts, later = outcomes
    return later[((alerts["rank"] == rank) & is_wanted)[later["alert"]]]


def first_nights(scored):
    yse = scored["first yse"]
    groups = {
        "YSE's unclassified sources": (yse, yse.alerts["true_class"] == ""),
        "ZTF's classified supernovae": (scored["first ztf_supernovae"], True),
        "SNe Ia of PS1, SNLS and SDSS": (scored["first deep_snia"], True),
    }
    rows = []
    for rank, ordinal in ((1, "first"), (2, "second")):
        for title, (outcomes, is_wanted) in groups.items():
            later = at_detection(outcomes, rank, is_wanted)
            bias = with_error(mag_bias(within_horizons(later)))
            rows.append([f"{title}, {ordinal}", *_mag_errors(later), bias, _inside(later)])
        later = at_detection(scored["first ztf_supernovae"], rank)
        later = later[np.isfinite(later["last_seen_mag"])]
        rows.append(["*Baseline on ZTF: last seen*", *_mag_errors(later, "last_seen_mag"), "", ""])
    return table(["Days ahead of a detection", *HORIZONS, "Bias", "Inside the interval"], rows)


def macro_f1s(alerts):
    return [with_error(macro_f1(chosen, NATURAL_MIX)) for chosen in epochs(alerts).values()]


def redshifts(scored):
    cases = {
        "With the final redshift": "exact",
        f"… off by {ROUGH_ERROR}, and one in ten wholly wrong": "rough",
        "… the same sources with none": "withheld",
        "With the host's, as known at discovery": "host",
        "… those sources with none": "host withheld",
    }
    parts = {title: scored[name].alerts for title, name in cases.items()}
    rows = [[title, f"{count_sources(own):,}", *macro_f1s(own)] for title, own in parts.items()]
    return table(["Macro F1", "Sources", *epochs(scored["exact"].alerts)], rows)


def observing(last_alerts):
    rows = []
    for title, last in last_alerts.items():
        shares = [called_right(of_classes(last, name)) for name in ZTF_CLASSES]
        rows.append([title, *(shown(share, ".0%") for share in shares)])
    header = [f"{label(name)} ({share.count:,})" for name, share in zip(ZTF_CLASSES, shares)]
    return table(["Called right (sources)", *header], rows)


def classes(scored):
    cases = epochs(scored["ztf_supernovae"].alerts)
    complete = cases["Complete"]
    cases[f"Complete, under {SPARSE} detections"] = complete[complete["rank"] < SPARSE]
    cases["Complete, PLAsTiCC"] = when_complete(scored["plasticc"].alerts)
    rows = []
    for title, alerts in cases.items():
        by_class = [shown(f1(alerts, NATURAL_MIX, name)) for name in NATURAL_MIX]
        macro = macro_f1(alerts, NATURAL_MIX)
        right = shown(accuracy(alerts, NATURAL_MIX), ".0%")
        rows.append([title, f"{macro.n_sources:,}", *by_class, f"**{with_error(macro)}**", right])
    return table(["F1", "Sources", *map(label, NATURAL_MIX), "Macro", "Accuracy"], rows)


def calibration(scored):
    supernovae = scored["ztf_supernovae"].alerts
    stated = class_calibration(scored["ztf"].alerts, CLASS_MIX)
    cases = {
        "Ia among supernovae, unweighted": ia_calibration(supernovae),
        **{label(name): bins for name, bins in stated.items() if name in ZTF_CLASSES},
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
    transients = [name for name in TRANSIENTS if name in ZTF_CLASSES]
    parts = {f"ZTF, {label(name)}": of_classes(scored["ztf"].alerts, name) for name in transients}
    parts["ZTF's supernovae, before a fit"] = scored["first ztf_supernovae"].alerts
    parts.update({title: scored[name].alerts for title, name in OTHER_SURVEYS.items()})
    rows = []
    for title, every in parts.items():
        alerts = rising(of_classes(every, *CLASSES))
        guess = alerts["mjd"] - alerts["age"] + GUESSED_RISE_DAYS
        dates = (alerts["peak_mjd"], alerts["peak_blue_mjd"], guess)
        errors = [shown(date_error(alerts, answers), ".1f") for answers in dates]
        inside = with_error(date_coverage(alerts, own_class=True), ".0%")
        early = alerts[phases(alerts) <= PEAK_MAG_PHASE]
        mag = f"{shown(peak_mag_error(early))} ({shown(peak_mag_coverage(early), '.0%')})"
        rows.append([title, count_sources(alerts), *errors, inside, mag])
    answers = ["`peak_mjd`", "The model's peak", f"First + {GUESSED_RISE_DAYS} d"]
    intervals = ["Inside its class's interval", "`peak_mag` (inside)"]
    return table(["While rising", "Sources", *answers, *intervals], rows)


def peak_mags(scored):
    rows = []
    for title, name in (("With a fit", "ztf_supernovae"), ("Before", "first ztf_supernovae")):
        alerts = scored[name].alerts
        alerts = alerts[phases(alerts) <= PEAK_MAG_PHASE]
        place = np.digitize(alerts["peak_mag"], PEAK_MAG_EDGES)
        biases = [peak_mag_bias(alerts[place == k]) for k in range(1, len(PEAK_MAG_EDGES))]
        rows.append([title, *(f"{shown(bias, '+.2f')} ({bias.n_sources})" for bias in biases)])
    edges = PEAK_MAG_EDGES[1:-1]
    ranges = [f"Under {edges[0]}", *(f"{a} to {a + 1}" for a in edges[:-1]), f"Over {edges[-1]}"]
    return table(["Bias of `peak_mag` (sources)", *ranges], rows)
