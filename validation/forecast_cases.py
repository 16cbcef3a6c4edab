"""The held-out objects' alerts, forecast with and without what a broker may know of them."""

import numpy as np
import pyarrow.parquet as pq

from broker_module.model.rainbow import DEFAULT_MODEL
from broker_module.photometry import DETECTION, flux_of
from broker_module.schema.classes import CLASSES
from broker_module.scoring.classes import NATURAL_MIX
from broker_module.scoring.outcomes import joined
from broker_module.training.augmentation.views import TO_RUBIN
from broker_module.training.cuts import alerts_of, early_alerts_of
from broker_module.training.datasets import HOSTS, load
from broker_module.training.datasets.sample import contexts_of, join, records
from broker_module.training.datasets.tables import columns_of
from broker_module.training.groups import class_of
from broker_module.training.hindcasts import hindcast
from broker_module.training.peaks import PEAK, true_peaks

ZTF_SETS = ("ztf_supernovae", "tde_forced", "tde_alerts", "ztf_agn", "ztf_non_ia", "ztf_windows")
OTHER_SURVEYS = {
    "PS1 with ZTF (YSE)": "yse",
    "PS1, SNLS, SDSS (SNe Ia)": "deep_snia",
    "Rubin (PLAsTiCC, simulated)": "plasticc",
}
SCORED_SETS = (*ZTF_SETS, *OTHER_SURVEYS.values())
ROUGH_ERROR = 0.025
WRONG_SHARE = 0.1
HOST_PHOTOMETRIC_ERROR = 0.04  # where the catalogue gives none


def load_sets(data, names):
    """Each set's sample and its true peaks, by name."""
    return {name: (sample := load(data, name), true_peaks(sample)) for name in names}


def _first_mentions(samples):
    """A mask for each sample, without the sources of an earlier one. Supernovae are of one set."""
    seen = set()
    masks = []
    not_supernovae = [name for name in CLASSES if name not in NATURAL_MIX]
    for sample in samples:
        wanted = np.array([name not in seen for name in sample.objects["name"]], bool)
        if sample.name != "ztf_supernovae":
            wanted &= np.isin(list(map(class_of, sample.objects["group"])), not_supernovae)
        masks.append(wanted)
        seen.update(sample.objects["name"][wanted])
    return masks


def each_source_once(samples):
    samples = list(samples)
    return [sample.select(mask) for sample, mask in zip(samples, _first_mentions(samples))]


def load_split(data, name, split):
    sample = load(data, name)
    return sample.select(sample.objects["split"] == split)


def chosen(sets, name, mask):
    sample, peaks = sets[name]
    return sample.select(mask), peaks[mask]


def held_out(sets, split="test"):
    """Of `sets`, a sample and its true peaks by name, the split's objects that are scored."""
    masks = dict(zip(ZTF_SETS, _first_mentions([sets[name][0] for name in ZTF_SETS])))
    return {
        name: chosen(sets, name, masks.get(name, True) & (sets[name][0].objects["split"] == split))
        for name in SCORED_SETS
        if name in sets
    }


def rough_redshifts(objects):
    """As photometric ones are: with an error, and one in ten wholly wrong."""
    rng = np.random.default_rng(0)
    true = objects["redshift"]
    is_wrong = rng.random(len(true)) < WRONG_SHARE
    contexts = contexts_of(objects)
    wrong = rng.uniform(0.005, 0.3, len(true))
    contexts["redshift"] = np.abs(rng.normal(np.where(is_wrong, wrong, true), ROUGH_ERROR))
    contexts["redshift_err"] = ROUGH_ERROR
    return contexts


def host_redshifts(objects, data):
    """As catalogues had them on the night of discovery, where ALeRCE reported one."""
    hosts = columns_of(pq.read_table(data / HOSTS))
    is_exact = hosts["alerce_host_z_is_spec"] == True  # noqa: E712 (some are None)
    stated = hosts["alerce_host_z_err"]
    errors = np.where(is_exact, np.nan, np.where(stated > 0, stated, HOST_PHOTOMETRIC_ERROR))
    _, ours, theirs = np.intersect1d(objects["object_id"], hosts["object_id"], return_indices=True)
    contexts = contexts_of(objects)
    contexts["redshift"][ours] = hosts["alerce_host_z"][theirs]
    contexts["redshift_err"][ours] = errors[theirs]
    return contexts


def score_all(sets, data, model, split="test"):
    """Outcomes by name: each set's, "first " and its name for its first detections, and these.

    "ztf" joins ZTF_SETS. The others are of ZTF's supernovae that have a redshift ("exact", "rough",
    "withheld") or that have their host's ("host", "host withheld").
    """
    sets = held_out(sets, split)
    scored = {}
    for name, pair in sets.items():
        scored[name] = hindcast(*pair, split, model)
        scored[f"first {name}"] = hindcast(*pair, split, model, choose=early_alerts_of)
    for prefix in ("", "first "):
        scored[f"{prefix}ztf"] = joined([scored[prefix + name] for name in ZTF_SETS])

    def supernovae(contexts, has_redshift):
        pair = chosen(sets, "ztf_supernovae", has_redshift)
        return hindcast(*pair, split, model, contexts[has_redshift], with_later=False)

    objects = sets["ztf_supernovae"][0].objects
    known = objects["redshift"] > 0
    of_hosts = host_redshifts(objects, data)
    scored["exact"] = supernovae(contexts_of(objects, redshift=True), known)
    scored["rough"] = supernovae(rough_redshifts(objects), known)
    scored["withheld"] = supernovae(contexts_of(objects), known)
    scored["host"] = supernovae(of_hosts, of_hosts["redshift"] > 0)
    scored["host withheld"] = supernovae(contexts_of(objects), of_hosts["redshift"] > 0)
    return scored


def _only_detections(points):
    points = points[points["detected"]] if points["detected"].any() else points[:1].copy()
    points["kind"] = DETECTION
    return points


def _at_rubins_depth(points):
    points = points.copy()
    points["band"] = TO_RUBIN[points["band"]]
    for column in ("flux", "flux_err"):
        points[column] *= flux_of(4) / flux_of(0)
    return points


def _last_alert(points, peak_mjd):
    return alerts_of(points, peak_mjd)[-1:]


def observed_otherwise(samples, split="test", model=DEFAULT_MODEL):
    """Each source's last alert, as it was observed and in other ways."""
    ways = {
        "As observed": (np.copy, {}),
        "With its position too": (np.copy, {"position": True}),
        "And its surroundings, where known": (np.copy, {"position": True, "surroundings": True}),
        "Without limits or forced non-detections": (_only_detections, {}),
        "In Rubin's bands, 4 mag fainter": (_at_rubins_depth, {}),
    }
    found = {}
    for title, (change, known) in ways.items():
        parts = []
        for sample in samples:
            curves = join([change(sample.curve(i)) for i in range(len(sample.objects))])
            no_peaks = records(PEAK, fitted=np.zeros(len(sample.objects)))
            contexts = contexts_of(sample.objects, **known)
            changed = sample._replace(curves=curves)
            parts.append(hindcast(changed, no_peaks, split, model, contexts, _last_alert, False))
        found[title] = joined(parts).alerts
    return found
