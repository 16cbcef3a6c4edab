"""The objects and points of each experiment, cut as the paper and its code cut them."""

from __future__ import annotations

import zlib
from typing import NamedTuple

import numpy as np

from broker_module.photometry import BANDS, FORCED, POINT
from broker_module.training.datasets.sample import Sample, join

CLASSES = ("SN Ia", "SN II", "SN Ibc", "SLSN-I", "TDE")
SUPERNOVAE = CLASSES[:3]
BIN_DAYS = 5
FEWEST_ROWS = 4  # in each band: the baseline's four parameters

# For the baseline, the bands that it fits as one.
Colours = dict[str, tuple[str, ...]]
LSST_GRI: Colours = {name: (f"lsst_{name}",) for name in "gri"}
YSE_GR: Colours = {name: (f"ztf_{name}", f"ps1_{name}") for name in "gr"}


class Split(NamedTuple):
    """A curve with two five-day bins taken out of it."""

    owner: int  # its position in the sample
    kept: np.ndarray
    held_out: np.ndarray


def curves_of(sample: Sample) -> list[np.ndarray]:
    return [sample.curve(i) for i in range(len(sample.objects))]


def with_curves(sample: Sample, curves: list[np.ndarray]) -> Sample:
    return Sample(sample.name, join(curves), sample.objects)


def is_in(curve: np.ndarray, bands: tuple[str, ...]) -> np.ndarray:
    return np.isin(curve["band"], [BANDS.index(name) for name in bands])


def in_colours(curve: np.ndarray, colours: Colours) -> np.ndarray:
    return is_in(curve, sum(colours.values(), ()))


def fewest(curve: np.ndarray, colours: Colours) -> int:
    """The number of rows in the colour that has fewest."""
    return min(int(is_in(curve, bands).sum()) for bands in colours.values())


def generator(*keys: object) -> np.random.Generator:
    """Random numbers that depend on the object and the draw, never on the rest of the sample."""
    return np.random.default_rng(zlib.crc32(" ".join(map(str, keys)).encode()))


def plasticc_cut(sample: Sample, classes: tuple[str, ...], each_band: bool) -> Sample:
    """gri curves with the true peak, if known, between detections.

    The paper asks for four detections in each band; without `each_band`, seven in all will do.
    """
    sample = sample.select(np.isin(sample.objects["label"], classes))
    passed = []
    curves = []
    for curve, peak in zip(curves_of(sample), sample.objects["catalog_peak_mjd"]):
        seen = curve[curve["detected"]]
        count = fewest(seen, LSST_GRI) if each_band else in_colours(seen, LSST_GRI).sum()
        enough = count >= (FEWEST_ROWS if each_band else 7)
        passed.append(enough and not (peak <= seen["mjd"][0] or peak >= seen["mjd"][-1]))
        curves.append(curve[in_colours(curve, LSST_GRI)])
    return with_curves(sample, curves).select(np.array(passed, bool))


def rising(sample: Sample) -> Sample:
    """Rows up to the true peak: four in each band, one more after it, and one detection."""
    passed = []
    curves = []
    for curve, peak in zip(curves_of(sample), sample.objects["catalog_peak_mjd"]):
        before = curve[curve["mjd"] <= peak]
        after = curve[curve["mjd"] > peak]
        covered = fewest(before, LSST_GRI) >= FEWEST_ROWS and fewest(after, LSST_GRI) >= 1
        passed.append(covered and before["detected"].any())
        curves.append(before)
    return with_curves(sample, curves).select(np.array(passed, bool))


def hold_out(
    owner: int, curve: np.ndarray, colours: Colours, random: np.random.Generator
) -> Split | None:
    """Take out two of the whole bins that hold a detection, if there are three such bins."""
    scored = in_colours(curve, colours)
    if not scored.any():
        return None
    bins = (curve["mjd"] - curve["mjd"][scored][0]) // BIN_DAYS
    eligible = np.unique(bins[scored & curve["detected"] & (bins < bins[scored][-1])])
    if len(eligible) < 3:
        return None
    hidden = np.isin(bins, random.choice(eligible, 2, replace=False))
    if fewest(curve[~hidden], colours) < FEWEST_ROWS:
        return None
    return Split(owner, curve[~hidden], curve[hidden & scored])


def plasticc_splits(sample: Sample, draws: int) -> list[Split]:
    splits = [
        hold_out(i, sample.curve(i), LSST_GRI, generator(name, draw))
        for i, name in enumerate(sample.objects["name"])
        for draw in range(draws)
    ]
    return [split for split in splits if split]


def yse_splits(sample: Sample, percent: int, seed: int) -> list[Split]:
    """A random share of each curve's g, r and i points, with the two artificial non-detections."""
    splits = []
    for i, name in enumerate(sample.objects["name"]):
        curve = sample.curve(i)
        random = generator(name, percent, seed)
        curve = curve[in_colours(curve, YSE_GR) | is_in(curve, ("ps1_i",))]
        chosen = random.choice(len(curve), round(len(curve) * percent / 100), replace=False)
        if split := hold_out(i, curve[np.sort(chosen)], YSE_GR, random):
            splits.append(split._replace(kept=_with_quiet_past(split.kept)))
    return splits


def _with_quiet_past(curve: np.ndarray) -> np.ndarray:
    """Zero flux in ZTF g and r, 400 and 300 days before the brightest point, at the usual error."""
    shared = curve[in_colours(curve, YSE_GR)]
    peak = shared["mjd"][shared["flux"].argmax()]
    error = np.median(shared["flux_err"])
    quiet = np.zeros(4, POINT)
    quiet["mjd"] = peak - np.repeat([400, 300], 2)
    quiet["flux_err"] = error
    quiet["kind"] = FORCED
    quiet["band"] = [BANDS.index("ztf_g"), BANDS.index("ztf_r")] * 2
    points = np.concatenate([quiet, curve], dtype=POINT)
    return points[np.argsort(points["mjd"], kind="stable")]
