"""The objects to learn from, and how often each is shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker_module.photometry import LIMIT
from broker_module.training.cuts import alerts_of, pivot_of
from broker_module.training.datasets import SIMULATED
from broker_module.training.datasets.sample import Sample
from broker_module.training.views import ZTF_SKY, View

# The broad classes of `datasets.group_of`, in the order of the forecast's CLASSES
GROUPS = ("Ia", "II", "Ibc", "SLSN", "TDE", "AGN", "star")
WORST_PEAK_ERR = 2.0  # days: a published date that is less sure than this teaches little
DEEP_SHARE = 0.25  # of every class's views are at Rubin's depth

# What an object counts beside the others of its class and depth
SET_WEIGHTS = {
    "deep_snia": 2.0,
    "slsn": 0.3,
    "bts": 0.5,
    "plasticc": 0.25,
    "elasticc": 0.1,
    "mallorn": 0.4,
}


class Teacher(NamedTuple):
    """An object to learn from."""

    view: View
    has_peak: bool  # whether the view's date is the true peak
    doubt: float  # days: the error of a peak that was read off this very curve
    ebv: float  # that is in the fluxes; NaN if unknown
    group: str
    name: str
    sample: str

    @property
    def is_steady(self) -> bool:
        """Whether it is a star or an AGN, which has no peak."""
        return self.group in ("AGN", "star")


def teachers(sample: Sample, peaks: np.ndarray, split: str) -> list[Teacher]:
    """The objects of one split that raise alerts."""
    found = []
    for i in np.flatnonzero(sample.objects["split"] == split).tolist():
        points, known, peak = sample.curve(i), sample.objects[i], peaks[i]
        group = str(known["group"])
        has_peak = np.isfinite(peak["mjd"])
        has_peak &= not (peak["fitted"] and peak["mjd_err"] > WORST_PEAK_ERR)
        date = pivot_of(points, peak["mjd"])
        if not len(alerts_of(points, date)):
            continue
        errors = points["flux_err"][points["kind"] != LIMIT]
        is_deep = np.median(errors) < ZTF_SKY / 5 and sample.name != "slsn"
        sky = (
            min(np.median(errors), ZTF_SKY / 8) if is_deep or sample.name in SIMULATED else ZTF_SKY
        )
        view = View(points, date, peak["mag"], sky, 1 + known["redshift"])
        # For SNe Ia the smoother is as close to a template fit as the forecast itself gets.
        doubt = 0.0 if peak["fitted"] or group == "Ia" or not has_peak else peak["mjd_err"]
        ebv = np.nan if group == "star" else known["ebv"]
        found.append(Teacher(view, has_peak, doubt, ebv, group, str(known["name"]), sample.name))
    return found


def group_shares(objects: Sequence[Teacher]) -> dict[str, float]:
    """How often each broad class is shown: as the root of its number of real objects."""
    sizes: dict[str, float] = {}
    real = {(teacher.name, teacher.group): teacher.sample not in SIMULATED for teacher in objects}
    for (_, group), is_real in real.items():
        sizes[group] = sizes.get(group, 0) + (1 if is_real else 0.02)
    unlabelled = 0.3 if len(sizes.keys() & GROUPS) > 1 else 1.0
    roots = {group: n**0.5 * (1 if group in GROUPS else unlabelled) for group, n in sizes.items()}
    return {group: root / sum(roots.values()) for group, root in roots.items()}


def chances(objects: Sequence[Teacher], shares: dict[str, float], deep: bool) -> np.ndarray:
    """Each object's chance to be drawn for a view at one depth, at which the classes have `shares`.

    Objects that were observed at that depth are preferred.
    """
    copies = Counter(teacher.name for teacher in objects)
    weights = np.array([SET_WEIGHTS.get(t.sample, 1.0) / copies[t.name] for t in objects])
    groups = np.array([teacher.group for teacher in objects])
    is_deep = np.array([teacher.view.is_deep for teacher in objects])
    for group in set(groups.tolist()):
        native, moved = ((groups == group) & (is_deep == side) for side in (deep, not deep))
        if native.any() and moved.any():
            wanted = 0.5 * weights[native].sum() if deep else 6.0  # as many as six real objects
            weights[moved] *= wanted / weights[moved].sum()
        weights[native | moved] *= shares.get(group, 0) / weights[native | moved].sum()
    return weights / weights.sum()
