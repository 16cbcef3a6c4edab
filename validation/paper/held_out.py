"""Section 4.1 and table 1: how well each method predicts points that it was not shown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from validation.paper import samples
from validation.paper.methods import BASELINE, METHODS, PAPER, fit_with
from validation.paper.page import Claim, Estimate, Section, estimate, percentile, prose, table
from validation.paper.setting import Setting

DRAWS = 3
IN_PAPER = [["Rainbow in the paper", 4.7, 10.3, ""], ["Per band in the paper", 5.6, 15.2, ""]]
BY_CLASS_IN_PAPER = [
    ["Rainbow in the paper", 6.8, 3.9, 2.8],
    ["Per band in the paper", 7.9, 3.7, 4.9],
]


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
        splits, objects = [], []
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

    def rows(self) -> list[list[str]]:
        return [
            [
                method,
                f"{self.level(method, 50):.1f}",
                f"{self.level(method, 75):.1f}",
                f"{np.isinf(errors).sum()} of {len(errors)}",
            ]
            for method, errors in self.by_method.items()
        ]

    def claim(self, sample: str) -> Claim:
        median = self.level(PAPER, 50, less=BASELINE)
        statement = f"Rainbow's median nRMSEo is below the baseline's: {sample}"
        return Claim(statement, f"it differs by {median:+.1f}", median.value < 0)


def run(setting: Setting) -> Section:
    draws = setting.repeats(DRAWS)
    cut = Errors.measure(setting, ("plasticc", "plasticc_test"), True, draws)
    wide = cut.where(~cut.objects["deep_field"])
    sparse = Errors.measure(setting, ("plasticc_test",), False, 1)
    kinds = {kind: cut.where(cut.objects["label"] == kind) for kind in samples.SUPERNOVAE}
    header = ["", "Median nRMSEo", "75th percentile", "No fit"]
    blocks = [
        prose("""Two five-day bins that hold a detection are taken out of each gri curve, and the
        fit to the rest is scored on them by equation 5: nRMSEo, the root mean of half the
        squared residuals, in units of their errors.
        Lower is better, and noise alone gives 0.71. The code that the paper cites omits the 2; if
        that made its table 1, multiply our figures by 1.41 to compare.
        A curve with no fit counts as the
        worst."""),
        prose(f"""**The paper's cut** (four detections in each band, the peak between detections)
        leaves {cut.count} PLAsTiCC supernovae, each drawn {draws} times. Most are in the deep
        fields, which the paper left out: on such well-sampled curves twelve free parameters can
        follow what a black body cannot."""),
        table(header, cut.rows()),
        "The median for each class:",
        table(
            ["", *(f"{own.count} {kind}" for kind, own in kinds.items())],
            [
                [m, *(f"{percentile(own.by_method[m], 50):.1f}" for own in kinds.values())]
                for m in METHODS
            ]
            + BY_CLASS_IN_PAPER,
        ),
        prose(f"""**The wide field** alone is the paper's population, but only {wide.count} of these
        objects are in it, against the paper's 2,468."""),
        table(header, wide.rows() + IN_PAPER),
        prose(f"""**Sparse curves**, as alerts have them: {sparse.count} wide-field supernovae of
        the PLAsTiCC test set with seven detections in all."""),
        table(header, sparse.rows()),
    ]
    claims = [cut.claim("all fields"), wide.claim("wide field"), sparse.claim("sparse curves")]
    return Section("Held-out points", blocks, claims)
