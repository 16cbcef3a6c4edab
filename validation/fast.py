"""Test the filter `fast` on sources that training never saw: `python -m validation.fast DATA`.

Every detection is an alert, from the first on. Beside the filter stands the rule that observers
use: the source has faded by 0.3 mag a day, and by 3 sigma, since its brightest point in a band.
It rewrites tables of docs/oddity.md, unless it is given an option.
"""

from pathlib import Path
from typing import NamedTuple, Optional

import click
import numpy as np
import pyarrow as pa

from broker_module import filters
from broker_module.cleaning.nights import NIGHT_DAYS
from broker_module.forecast.outlook import MAG, MAG_HI, MAG_LO
from broker_module.forecast.outputs import OUTLOOK_DAYS
from broker_module.model.rainbow import Model
from broker_module.photometry import FLUX_PER_MAG, mag_of
from broker_module.results.columns import fit_columns
from broker_module.results.stages import fit_curves
from broker_module.training.datasets import load
from broker_module.training.datasets.sample import join
from validation import fast_surveys as surveys
from validation.fast_sources import afterglow, fast_blue, kilonova
from validation.markdown import DOCS, publish, table

FADING = 0.3  # mag a day
KINDS = {"Kilonovae": (kilonova, 4), "Afterglows": (afterglow, 4), "Fast blue": (fast_blue, 10)}
FAINTEST_PEAK = {"ZTF": 20.3, "Rubin": 23.8}  # mag, of the made-up sources
BRIGHT_MARGIN = 1.5  # mag: most of them stay closer than this to the limit
DAYS_AHEAD = np.array([1.0, 2.0, 4.0])
SOURCES_AT_ONCE = 100
FALSE_SHARE = 0.01  # of the supernovae may ever pass
COUNT = 400  # made-up sources of each kind, for each survey
SUPERNOVAE = ("Ia", "II", "Ibc", "SLSN")
# For each real fast transient, the magnitudes by which it is dimmed to peak near 21
REAL = {"AT2017gfo": 3.5, "AT2018cow": 7.5, "AT2020xnd": 1.5}

ALERT = np.dtype(
    [
        ("source", "i8"),
        ("mjd", "f8"),
        ("age", "f8"),  # days since the first detection
        ("band", "i8"),
        ("mag", "f8"),
        ("p_fast", "f8"),  # 0 if no threshold would pass it
        ("passes", "?"),
        ("fades", "?"),
        ("ahead", "f8", (MAG_HI + 1, len(DAYS_AHEAD))),  # the outlook in the alert's band
    ]
)


class Trial(NamedTuple):
    """What is tested."""

    model: Model
    threshold: Optional[float] = None  # by default the filter's own


def _fades(detections):
    """For each detection, whether the rule passes it."""
    mag = mag_of(detections["flux"])
    error = detections["flux_err"] / detections["flux"] / FLUX_PER_MAG
    passes = np.zeros(len(mag), bool)
    brightest = {}
    for i, band in enumerate(detections["band"].tolist()):
        top = brightest.setdefault(band, i)
        days = detections["mjd"][i] - detections["mjd"][top]
        passes[i] = mag[i] - mag[top] > max(FADING * days, 3 * np.hypot(error[i], error[top]))
        if mag[i] < mag[top]:
            brightest[band] = i
    return passes


def _contexts(source, detections, surrounded):
    contexts = source.place.repeat(len(detections))
    if surrounded:
        past = {"earliest_mjd": detections["mjd"][0], "n_earlier": len(detections)}
        for name, value in {**past, **source.surroundings}.items():
            contexts[name] = value
        contexts["n_earlier"] = np.maximum(contexts["n_earlier"] - len(detections), 0)
        contexts["n_earlier"] += 1 + np.arange(len(detections))
    return contexts


def _ahead(outlooks, bands):
    ahead = np.full((len(bands), MAG_HI + 1, len(DAYS_AHEAD)), np.nan)
    owners = np.arange(len(bands)).repeat(outlooks.n_bands)
    rows = np.flatnonzero(outlooks.bands[: len(owners)] == bands[owners])
    shares = [np.interp(DAYS_AHEAD, OUTLOOK_DAYS, unit) for unit in np.eye(len(OUTLOOK_DAYS))]
    ahead[owners[rows]] = (outlooks.values[:, rows] @ np.array(shares)).transpose(1, 0, 2)
    return ahead


def alerts_of(sources, trial, surrounded, days=np.inf):
    """An ALERT for each detection within `days` of a source's first."""
    found = []
    for done in range(0, len(sources), SOURCES_AT_ONCE):
        curves = []
        contexts = []
        rows = []
        for number, source in enumerate(sources[done : done + SOURCES_AT_ONCE], done):
            places = np.flatnonzero(source.points["detected"] & (source.points["flux"] > 0))
            if not len(places):
                continue
            detections = source.points[places]
            own = np.zeros(len(places), ALERT)
            own["source"] = number
            own["mjd"] = detections["mjd"]
            own["age"] = detections["mjd"] - detections["mjd"][0]
            own["band"] = detections["band"]
            own["mag"] = mag_of(detections["flux"])
            own["fades"] = _fades(detections)
            early = own["age"] <= days
            curves += [source.points[: place + 1] for place in places[early]]
            contexts += [*_contexts(source, detections, surrounded)[early].tolist()]
            rows.append(own[early])
        alerts = np.concatenate(rows)
        fits = fit_curves(join(curves), np.array(contexts, source.place.dtype), trial.model)
        packets = pa.RecordBatch.from_pydict({**fit_columns(fits), "mjd": alerts["mjd"].copy()})
        alerts["passes"] = filters.fast(packets, trial.threshold)
        alerts["p_fast"] = np.where(filters.fast(packets, 0), fits.records["p_fast"], 0)
        alerts["ahead"] = _ahead(fits.outlooks, alerts["band"])
        found.append(alerts)
    return np.concatenate(found)


def share_passed(alerts, column):
    return len(set(alerts["source"][alerts[column]])) / len(set(alerts["source"]))


def _row(title, alone, surrounded, form=".0%"):
    shares = [share_passed(alone, "passes"), share_passed(surrounded, "passes")]
    shares.append(share_passed(alone, "fades"))
    counts = dict.fromkeys(f"{len(set(alerts['source'])):,}" for alerts in (alone, surrounded))
    return [title, " / ".join(counts), *(format(share, form) for share in shares)]


def _header(title):
    return [title, "Sources", "`fast`, by position", "With surroundings", "Fades 0.3 mag a day"]


def impostors(groups, trial):
    """The share of each group of real sources that passes at any alert."""
    rows = []
    for title, sources in groups.items():
        surrounded = [source for source in sources if source.surroundings] or sources
        alerts = alerts_of(sources, trial, False), alerts_of(surrounded, trial, True)
        rows.append(_row(title, *alerts, ".1%"))
    return table(_header("Ever pass"), rows)


def _magnitude_rows(title, sources, alerts):
    """The median errors of the outlook and of "last seen", and how often the interval is right."""
    truth = [sources[a["source"]].true_flux(a["mjd"] + DAYS_AHEAD, a["band"]) for a in alerts]
    truth = mag_of(np.fmax(truth, 1e-9))
    ahead = alerts["ahead"]
    answered = np.isfinite(ahead[:, MAG, 0])
    for which, rows in (("all", answered), ("that pass", answered & alerts["passes"])):
        if rows.any():
            ours = np.median(abs(ahead[:, MAG] - truth)[rows], axis=0)
            last_seen = np.median(abs(alerts["mag"][:, None] - truth)[rows], axis=0)
            covered = ((ahead[:, MAG_LO] < truth) & (truth < ahead[:, MAG_HI]))[rows].mean()
            errors = (f"{a:.2f} ({b:.2f})" for a, b in zip(ours, last_seen))
            yield [f"{title}, {which}", f"{rows.sum():,}", *errors, f"{covered:.0%}"]


def made_up_tables(calendars, trial, rng):
    """How many of each kind are caught in time, and how well their magnitudes are forecast."""
    caught = []
    magnitudes = []
    for survey, nights in calendars.items():
        pooled = ([], [])
        for number, (kind, (recipe, days)) in enumerate(KINDS.items()):
            is_rubin = survey == "Rubin"
            sources = surveys.made_up(recipe, nights, FAINTEST_PEAK[survey], is_rubin, COUNT, rng)
            if recipe is afterglow and not is_rubin:
                sources = [surveys.without_host(source, rng) for source in sources]
            alone, surrounded = (alerts_of(sources, trial, given, days) for given in (False, True))
            caught.append(_row(f"{survey}: {kind.lower()}, in {days} days", alone, surrounded))
            magnitudes += _magnitude_rows(f"{survey}: {kind.lower()}", sources, surrounded)
            for pool, alerts in zip(pooled, (alone, surrounded)):
                alerts["source"] += number * COUNT
                pool.append(alerts)
        alone, surrounded = map(np.concatenate, pooled)
        bright = FAINTEST_PEAK[survey] - BRIGHT_MARGIN
        for which, telling in (
            ("all three", alone["age"] >= 0),
            ("those detected on two nights", alone["age"] > NIGHT_DAYS),
            (f"those that reach {bright:.1f} mag", alone["mag"] < bright),
        ):
            own = np.isin(alone["source"], alone["source"][telling])
            caught.append(_row(f"{survey}: {which}", alone[own], surrounded[own]))
    days = (f"Day {days:.0f} (last seen)" for days in DAYS_AHEAD)
    header = ["Median error, mag", "Alerts", *days, "Within the 68% interval"]
    return table(_header("Caught"), caught), table(header, magnitudes)


def real_table(data, trial):
    """The days from each real fast transient's first detection until it passes."""
    rows = []
    for name, dimming in REAL.items():
        replays = (
            surveys.replayed(data, name, "ztf", "gr", 20.5),
            surveys.replayed(data, name, "ztf", "gri", 20.5),
            surveys.replayed(data, name, "lsst", "ugrizy", 24.0),
            surveys.replayed(data, name, "lsst", "ugrizy", 24.0, dimming),
        )
        cells = []
        for source in replays:
            alerts = alerts_of([source], trial, False, 7)
            ages = alerts["age"][alerts["passes"]]
            when = f"day {ages[0]:.1f}" if len(ages) else "no"
            cells.append(f"{when} ({alerts['p_fast'].max():.2f})")
        rows.append([name, *cells])
    header = ["Passes in a week (highest `p_fast`)", "ZTF g, r", "ZTF g, r, i", "Rubin"]
    return table([*header, "Rubin, dimmed to 21 mag"], rows)


def _supernovae(sample, split, surroundings):
    known = sample.objects
    wanted = (known["split"] == split) & np.isin(known["group"], SUPERNOVAE) & ~known["deep_field"]
    return surveys.real_sources(sample, wanted, surroundings)


def least_threshold(supernovae, model, surrounded):
    """The `p_fast` that only FALSE_SHARE of them ever exceed."""
    alerts = alerts_of(supernovae, Trial(model), surrounded)
    highest = np.zeros(len(supernovae))
    np.maximum.at(highest, alerts["source"], alerts["p_fast"])
    return np.quantile(highest, 1 - FALSE_SHARE, method="higher")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--weights", type=click.Path(exists=True, path_type=Path), help="From `train`.")
@click.option("--threshold", type=float, help="Of p_fast, in place of the filter's own.")
@click.option("--tune", is_flag=True, help="Score the tuning objects, at their own threshold.")
def main(data, weights, threshold, tune):
    model = Model(calibration=weights)
    surroundings = surveys.surroundings_by_id(data)
    sample = load(data, "ztf_supernovae")
    tuning = _supernovae(sample, "tune", surroundings)
    alone, surrounded = (least_threshold(tuning, model, given) for given in (False, True))
    click.echo(
        f"{FALSE_SHARE:.0%} of the tuning split's {len(tuning)} ZTF supernovae ever exceed "
        f"p_fast = {alone:.3f} by position, and {surrounded:.3f} with their surroundings.\n"
    )
    trial = Trial(model, threshold or (max(alone, surrounded) if tune else None))
    split = "tune" if tune else "test"
    ztf = _supernovae(sample, split, surroundings)
    rubin = _supernovae(load(data, "plasticc"), split, {})
    groups = {
        "Real ZTF supernovae": ztf,
        "PLAsTiCC's supernovae, in Rubin's wide survey": rubin,
        "Real dwarf novae": surveys.dwarf_novae(data, surroundings, [split]),
        "The same, with those trained on": surveys.dwarf_novae(
            data, surroundings, ["train", "tune", split]
        ),
    }
    texts = {"impostors": impostors(groups, trial)}
    calendars = {"ZTF": [source for source in ztf if source.surroundings], "Rubin": rubin}
    rng = np.random.default_rng(int(tune))
    texts["made_up"], texts["magnitudes"] = made_up_tables(calendars, trial, rng)
    if not tune:
        texts["real_fast"] = real_table(data, trial)
    click.echo("\n\n".join(texts.values()))
    if not (weights or threshold or tune):
        publish(DOCS / "oddity.md", texts)


if __name__ == "__main__":
    main()
