"""Test `oddity` on held-out sources: `python -m validation.oddity DATA`.

It rewrites the tables of docs/oddity.md, unless other weights or the tuning objects are scored.
"""

import dataclasses
import tempfile
from pathlib import Path

import click
import numpy as np

from broker_module.filters import ODD
from broker_module.forecast.oddity import REASONS
from broker_module.forecast.weights import forecast_of
from broker_module.model.rainbow import Model
from broker_module.photometry import CONTEXT
from broker_module.results.stages import fit_curves
from broker_module.training.datasets import common_names, load, present
from broker_module.training.datasets.sample import join
from broker_module.training.datasets.tables import read_set
from broker_module.training.oddity import learn_oddity, sampled_alerts
from validation import oddity_bends as bends
from validation.fast_surveys import real_sources, surroundings_by_id
from validation.forecast_cases import ZTF_SETS, each_source_once
from validation.markdown import DOCS, publish, table

SUPERNOVAE = ("Ia", "II", "Ibc")
FEWEST_TO_BEND = 10  # detections
AGES = {"To day 6": (0, 6), "6 to 24": (6, 24), "24 to 96": (24, 96), "Later": (96, np.inf)}
SURVEYS = {
    "ZTF": "ztf_supernovae",
    "PS1, SDSS and SNLS (SNe Ia)": "deep_snia",
    "Rubin (PLAsTiCC)": "plasticc",
    "Rubin (MALLORN)": "mallorn",
}
RARE = {  # how the published classes of each begin
    "Superluminous": ("SLSN",),
    "Tidal disruptions": ("TDE",),
    "IIn and Ia-CSM": ("SN IIn", "SN Ia-CSM"),
    "IIb": ("SN IIb",),
    "Ibn and Icn": ("SN Ibn", "SN Icn"),
    "Ic-BL": ("SN Ic-BL",),
    "Iax and peculiar Ia": ("SN Iax", "SN Ia-pec", "SN Ia-SC"),
}


def sources_of(sample, wanted, surroundings=None):
    """Those with a detection, each with its position and any redshift."""
    sources = real_sources(sample, wanted, surroundings or {})
    for source, known in zip(sources, sample.objects[wanted]):
        source.place["redshift"] = known["redshift"]
        source.place["ebv"] = known["ebv"]
    return sources


def supernovae(sample, split):
    known = sample.objects
    return sources_of(sample, (known["split"] == split) & np.isin(known["group"], SUPERNOVAE))


def _fitted(curves, sources, model, with_redshift):
    context = np.array([source.place.item() for source in sources], CONTEXT)
    for row, source in zip(context, sources):
        for name, value in source.surroundings.items():
            row[name] = value
    if not with_redshift:
        context["redshift"] = np.nan
    return fit_curves(join(curves), context, model)


def at_last_alert(sources, model, with_redshift=True):
    curves = [source.points[: bends.detections(source).max(initial=0) + 1] for source in sources]
    return _fitted(curves, sources, model, with_redshift)


def last_oddities(sources, model, with_redshift=True):
    """A source that has none is given 0."""
    return np.nan_to_num(at_last_alert(sources, model, with_redshift).records["oddity"])


def calibration(samples, split, model, rng):
    rows = []
    for title, name in SURVEYS.items():
        sources = supernovae(samples[name], split)
        cuts = [
            (s, s.points[: alert + 1]) for s in sources for alert in sampled_alerts(s.points, rng)
        ]
        owners, curves = zip(*cuts)
        for with_redshift in (False, True):
            found = _fitted(curves, owners, model, with_redshift).records
            found = found[np.isfinite(found["oddity"])]
            age = found["latest_mjd"] - found["first_detection_mjd"]
            cells = []
            for youngest, oldest in AGES.values():
                own = found["oddity"][(age > youngest) & (age <= oldest)]
                shares = (np.mean(own >= least) for least in (0.5, 0.9, ODD))
                cells.append("{:.0%}, {:.0%}, {:.1%}".format(*shares) if len(own) > 100 else "-")
            rows.append([title + (", with redshifts" if with_redshift else ""), *cells])
    return table(["Supernovae over 0.5, 0.9 and 0.98", *AGES], rows)


def changed(ways, title, sources, model, rng):
    """The share of the sources, changed in each way, above the oddity that 2% of them reach."""
    bars = {z: np.quantile(last_oddities(sources, model, z), 0.98) for z in (False, True)}
    rows = []
    shares = []
    for way, change in ways.items():
        bent = [change(source, rng) for source in sources]
        shares.append([np.mean(last_oddities(bent, model, z) > bar) for z, bar in bars.items()])
        rows.append([way, *(f"{share:.0%}" for share in shares[-1])])
    rows.append(["Mean", *(f"{share:.0%}" for share in np.mean(shares, axis=0))])
    return table([f"{title} ({len(sources):,} supernovae)", "No redshift", "With one"], rows)


def left_out(data, samples, model, rng):
    """Learn oddity again without each rare class, and see how much of it then stands out."""
    published = {}
    for name in ZTF_SETS:
        meta, _ = read_set(data / "labelled" / name)
        names = (common_names(data).get(own, own) for own in meta["object_id"])
        published = {**dict(zip(names, meta["class"])), **published}
    ordinary = supernovae(samples["ztf_supernovae"], "test")
    rows = []
    for title, starts in RARE.items():
        members = [name for name, label in published.items() if label.startswith(starts)]
        others = [
            sample.select(
                ~np.isin(sample.objects["name"], members)
                & ~np.array([label.startswith(starts) for label in sample.objects["label"]])
            )
            for sample in samples.values()
        ]
        rare = [
            source
            for sample in each_source_once(samples[name] for name in ZTF_SETS)
            for source in sources_of(sample, np.isin(sample.objects["name"], members))
        ]
        with tempfile.TemporaryDirectory() as folder:
            without = dataclasses.replace(model, calibration=Path(folder, "without.npz"))
            learn_oddity(others, model, forecast_of(model), rng).save(without.calibration)
            bars = {
                z: np.quantile(last_oddities(ordinary, without, z), 0.95) for z in (False, True)
            }
            shares = [np.mean(last_oddities(rare, without, z) > bar) for z, bar in bars.items()]
        rows.append([title, len(rare), *(f"{share:.0%}" for share in shares)])
    return table(["In the top 5%", "Sources", "No redshift", "With one"], rows)


def held_out_sky(data, samples):
    """Each held-out ZTF source of any class, with its surroundings, and what is known of it."""
    surroundings = surroundings_by_id(data)
    sources = []
    known = []
    for sample in each_source_once(samples[name] for name in ZTF_SETS):
        wanted = sample.objects["split"] == "test"
        sources += sources_of(sample, wanted, surroundings)
        known += list(sample.objects[wanted])
    return sources, known


def oddest(sources, known, model):
    fits = at_last_alert(sources, model)
    oddity = fits.records["oddity"]
    reasons = fits.outlooks.verdicts["reason"]
    rows = [
        [known[i]["object_id"], known[i]["label"], f"{oddity[i]:.4f}", REASONS[reasons[i]]]
        for i in np.argsort(-oddity)[:30]
    ]
    return table([f"The oddest of {len(sources):,}", "Class", "Oddity", "Reason"], rows)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--weights", type=click.Path(exists=True, path_type=Path), help="From `train`.")
@click.option("--tune", is_flag=True, help="Score the tuning objects, in the usual bends alone.")
@click.option("--rare", is_flag=True, help="Leave out each rare class too, which takes a minute.")
def main(data, weights, tune, rare):
    model = Model(calibration=weights)
    split = "tune" if tune else "test"
    rng = np.random.default_rng(0)
    samples = {name: load(data, name) for name in present(data)}
    sources = [
        source
        for source in supernovae(samples["ztf_supernovae"], split)
        if len(bends.detections(source)) >= FEWEST_TO_BEND and source.place["redshift"] > 0
    ]
    texts = {
        "calibration": calibration(samples, split, model, rng),
        "bends": changed(bends.BENDS, "Caught", sources, model, rng),
        "faults": changed(bends.FAULTS, "Called odd", sources, model, rng),
    }
    if not tune:
        texts["fresh_bends"] = changed(bends.FRESH_BENDS, "Caught", sources, model, rng)
        texts["oddest"] = oddest(*held_out_sky(data, samples), model)
    if rare:
        texts["rare"] = left_out(data, samples, model, rng)
    click.echo("\n\n".join(texts.values()))
    if not (weights or tune):
        publish(DOCS / "oddity.md", texts)


if __name__ == "__main__":
    main()
