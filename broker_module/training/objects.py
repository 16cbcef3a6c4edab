"""The objects to learn from, and how often each is shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from broker_module.photometry import LIMIT
from broker_module.training.augmentation.surroundings import relative_surroundings
from broker_module.training.augmentation.views import DEEP_SKY, ZTF_SKY, View
from broker_module.training.cuts import detections_of, pivot_of
from broker_module.training.datasets import SIMULATED
from broker_module.training.datasets.sample import Sample
from broker_module.training.groups import class_of, is_variable

WORST_PEAK_ERR = 2.0  # days: a published date that is less sure than this teaches little
DEEP_SHARE = 0.25  # of every class's views are at Rubin's depth
SIMULATED_SIZE = 0.02  # what a simulated object adds to the size of its class
UNLABELLED_WEIGHT = 0.3  # of the objects of no class, where there are classes to learn

# What an object counts beside the others of its class and depth
SET_WEIGHTS = {
    "deep_snia": 2.0,
    "slsn": 0.3,
    "bts": 0.5,
    "plasticc": 0.25,
    "elasticc": 0.1,
    "mallorn": 0.4,
}


class TrainingObject(NamedTuple):
    """An object to learn from."""

    view: View
    has_peak: bool  # whether the view's date is the true peak
    smoothing_err: float  # days: the error of a peak that was read off this very curve
    ebv: float  # that is in the fluxes; NaN if unknown
    group: str
    name: str
    sample: str
    redshift_err: float = np.nan  # NaN if the view's redshift is exact
    surroundings: np.void | None = None  # the real ones, from `relative_surroundings`

    @property
    def class_name(self) -> str:
        """One of CLASSES, or empty."""
        return class_of(self.group)

    @property
    def is_variable(self) -> bool:
        return is_variable(self.group)


def training_objects(sample: Sample, peaks: np.ndarray, split: str) -> list[TrainingObject]:
    """The objects of one split that raise alerts."""
    found = []
    for i in np.flatnonzero(sample.objects["split"] == split).tolist():
        points = sample.curve(i)
        known = sample.objects[i]
        peak = peaks[i]
        date = pivot_of(points, peak["mjd"])
        if not len(detections_of(points, date)):
            continue
        group = str(known["group"])
        is_unsure = peak["fitted"] and peak["mjd_err"] > WORST_PEAK_ERR
        has_peak = np.isfinite(peak["mjd"]) and not is_unsure
        # For SNe Ia the smoother is as close to a template fit as the forecast itself gets.
        is_smoothed = has_peak and not peak["fitted"] and class_of(group) != "ia"
        is_star = class_of(group) == "star"
        redshift = known["redshift"] if known["redshift"] > 0 and not is_star else np.nan
        found.append(
            TrainingObject(
                view=View(points, date, peak["mag"], _sky(points, sample), redshift),
                has_peak=has_peak,
                smoothing_err=peak["mjd_err"] if is_smoothed else 0.0,
                ebv=np.nan if is_star else known["ebv"],
                group=group,
                name=str(known["name"]),
                sample=sample.name,
                redshift_err=known["redshift_err"],
                surroundings=relative_surroundings(sample.objects[i : i + 1], points),
            )
        )
    return found


def _sky(points: np.ndarray, sample: Sample) -> float:
    """The noise of a typical exposure, in nJy: ZTF's, unless the curve is deep or simulated."""
    error = np.median(points["flux_err"][points["kind"] != LIMIT])
    is_deep = error < DEEP_SKY and sample.name != "slsn"
    return min(error, ZTF_SKY / 8) if is_deep or sample.name in SIMULATED else ZTF_SKY


def group_shares(
    objects: Sequence[TrainingObject], made_up: Mapping[str, float] | None = None
) -> dict[str, float]:
    """How often each group is shown: as the root of its number of real objects.

    `made_up` says how many objects a group's made-up sources count as.
    """
    sizes = dict(made_up or {})
    real = {(source.name, source.group): source.sample not in SIMULATED for source in objects}
    for (_, group), is_real in real.items():
        sizes[group] = sizes.get(group, 0) + (1 if is_real else SIMULATED_SIZE)
    n_classes = sum(1 for group in sizes if class_of(group))
    unlabelled = UNLABELLED_WEIGHT if n_classes > 1 else 1.0
    roots = {group: n**0.5 * (1 if class_of(group) else unlabelled) for group, n in sizes.items()}
    return {group: root / sum(roots.values()) for group, root in roots.items()}


def draw_chances(
    objects: Sequence[TrainingObject], shares: dict[str, float], deep: bool
) -> np.ndarray:
    """Each object's chance to be drawn for a view at one depth, at which the groups have `shares`.

    Objects that were observed at that depth are preferred.
    """
    copies = Counter(source.name for source in objects)
    weights = np.array([SET_WEIGHTS.get(s.sample, 1.0) / copies[s.name] for s in objects])
    groups = np.array([source.group for source in objects])
    is_deep = np.array([source.view.is_deep for source in objects])
    for group in sorted(set(groups.tolist())):
        own = groups == group
        native = own & (is_deep == deep)
        moved = own & ~native
        if native.any() and moved.any():
            wanted = 0.5 * weights[native].sum() if deep else 6.0  # as many as six real objects
            weights[moved] *= wanted / weights[moved].sum()
        weights[own] *= shares.get(group, 0) / weights[own].sum()
    return weights / weights.sum()
