"""Section 4.1 and table 1: how well each method predicts points that it was not shown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from broker_module.scoring.score import percentile
from validation.markdown import table
from validation.paper import samples
from validation.paper.methods import BASELINE, METHODS, PAPER, fit_with
from validation.paper.page import Claim, Estimate, Section, estimate, prose
from validation.paper.setting import Setting

DRAWS = 3
# The wide field's median and 75th percentile, and the median of each class of supernova
IN_PAPER = {"Rainbow": (4.7, 10.3, 6.8, 3.9, 2.8), "Per band": (5.6, 15.2, 7.9, 3.7, 4.9)}


def nrmseo(fit: Any, points: np.ndarray) -> float:
    """Equation 5; infinite where there is no fit."""
    with np.errstate(all="ignore"):
        residuals = (points["flux"] - fit.flux(points)) / points["flux_err"]
        error = np.sqrt(np.mean(residuals**2 / 2))
    return float(error) if np.isfinite(error) else np.inf


def errors_of(
    method: str, splits: list[samples.Split], colours: samples.Colours, setting: Setting
) -> np.ndarray:
    fits = fit_with(method, [split.kept for split in splits], colours, setting.cache)
    return np.array([nrmseo(fit, split.held_out) for fit, split in zip(fits, splits)])


@dataclass
class Errors:
    """Every method's nRMSEo on each split, and the object that the split is of."""

    objects: np.ndarray
    by_method: dict[str, np.ndarray]

    @classmethod
    def measure(
        cls, setting: Setting, sets: tuple[str, ...], each_band: bool, draws: int
    ) -> Errors:
        splits = []
        objects = []
        for name in sets:
            cut = samples.plasticc_cut(setting.load(name), samples.SUPERNOVAE, each_band)
            sample = setting.scored(cut)
            splits += (own := samples.plasticc_splits(sample, draws))
            objects.append(sample.objects[[split.owner for split in own]])
        errors = {m: errors_of(m, splits, samples.LSST_GRI, setting) for m in METHODS}
        return cls(np.concatenate(objects), errors)

    def where(self, mask: np.ndarray) -> Errors:
        return Errors(self.objects[mask], {m: own[mask] for m, own in self.by_method.items()})

    @property
    def count(self) -> int:
        return len(set(self.objects["name"]))

    def level(self, method: str, which: float, less: str | None = None) -> Estimate:
        """A percentile of one method's errors, or its difference from another method's."""

        def statistic(rows: np.ndarray) -> float:
            other = float(percentile(self.by_method[less][rows], which)) if less else 0
            return float(percentile(self.by_method[method][rows], which)) - other

        return estimate(statistic, self.objects["name"])

    def claim(self, sample: str) -> Claim:
        median = self.level(PAPER, 50, less=BASELINE)
        statement = f"Rainbow's nRMSEo beats the baseline's: {sample}"
        return Claim(statement, f"differs by {median:+.1f}", median.value < 0)


def run(setting: Setting) -> Section:
    draws = setting.repeats(DRAWS)
    cut = Errors.measure(setting, ("plasticc", "plasticc_test"), True, draws)
    wide = cut.where(~cut.objects["deep_field"])
    sparse = Errors.measure(setting, ("plasticc_test",), False, 1)
    kinds = {kind: cut.where(cut.objects["label"] == kind) for kind in samples.SUPERNOVAE}
    groups = {"The paper's cut": cut, "Wide field": wide, "Sparse": sparse}
    medians = [[m, *(f"{own.level(m, 50):.1f}" for own in groups.values())] for m in METHODS]
    medians += [[f"{m} in the paper", "", printed[0], ""] for m, printed in IN_PAPER.items()]
    details = [
        [m, *(f"{percentile(own.by_method[m], 75):.1f}" for own in groups.values())]
        + [f"{percentile(own.by_method[m], 50):.1f}" for own in kinds.values()]
        for m in METHODS
    ]
    details += [[f"{m} in the paper", "", p[1], "", *p[2:]] for m, p in IN_PAPER.items()]
    unfitted = [
        f"{m} leaves {count} {name.lower()} curves unfitted"
        for name, own in groups.items()
        for m in METHODS
        if (count := np.isinf(own.by_method[m]).sum())
    ]
    blocks = [
        prose(f"""Two five-day bins with a detection are taken out of each gri curve of PLAsTiCC's
        supernovae, and the fit to the rest is scored on them by equation 5: nRMSEo, the root mean
        of half the squared residuals, in units of their errors. Noise alone gives 0.71. The code
        that the paper cites omits the half; if that made its table, multiply ours by 1.41. A curve
        with no fit counts as the worst: {"; ".join(unfitted) or "all are fitted"}."""),
        prose(f"""The paper's cut (four detections in each band, the peak between detections) leaves
        {cut.count} objects, each drawn {draws} times. Only {wide.count} are in the wide field, the
        paper's population (2,468). The rest are sampled so well that twelve free parameters follow
        what a black body cannot. The {sparse.count} sparse curves need only seven detections in
        all."""),
        table(["Median nRMSEo", *groups], medians),
        table(
            ["nRMSEo"]
            + [f"{name}, 75th percentile" for name in groups]
            + [f"Median of {own.count} {kind}" for kind, own in kinds.items()],
            details,
        ),
    ]
    claims = [cut.claim("all fields"), wide.claim("wide field"), sparse.claim("sparse curves")]
    return Section("Held-out points", blocks, claims)
