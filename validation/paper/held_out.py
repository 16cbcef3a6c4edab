"""Section 4.1 and table 1: how well each method predicts points that it was not shown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from validation.paper import samples
from validation.paper.methods import BASELINE, DEFAULT, METHODS, PAPER, PEER, fit_with
from validation.paper.page import Claim, Estimate, Section, estimate, percentile, prose, table
from validation.paper.setting import Setting

DRAWS = 3
IN_PAPER = {
    "Rainbow in the paper": ("6.8 [3.4, 14.3]", "3.9 [2.0, 8.0]", "2.8 [1.5, 6.9]", 4.7, 2.3, 10.3),
    "Per band in the paper": (
        "7.9 [3.3, 20.3]",
        "3.7 [1.4, 12.2]",
        "4.9 [1.7, 12.5]",
        5.6,
        2.1,
        15.2,
    ),
}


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

    def quartiles(self, method: str) -> str:
        return "{:.2f} [{:.2f}, {:.2f}]".format(*percentile(self.by_method[method], [50, 25, 75]))

    def rows(self) -> list[list[str]]:
        return [
            [
                method,
                f"{percentile(errors, 25):.2f}",
                f"{self.level(method, 50):.2f}",
                f"{self.level(method, 75):.2f}",
                "{:.2f}, {:.2f}".format(*np.sqrt(2) * percentile(errors, [50, 75])),
                f"{np.isinf(errors).sum()} of {len(errors)}",
            ]
            for method, errors in self.by_method.items()
        ]

    def claim(self, method: str, other: str, sample: str) -> Claim:
        median, upper = (self.level(method, which, less=other) for which in (50, 75))
        rival = "light-curve's" if other == PEER else "the baseline's"
        statement = f"Median and 75% nRMSEo are below {rival}, {sample}"
        holds = median.value < 0 and upper.value < 0
        return Claim(statement, f"{median:+.2f}; {upper:+.2f}", holds, method == PAPER)


def run(setting: Setting) -> Section:
    draws = setting.repeats(DRAWS)
    cut = Errors.measure(setting, ("plasticc", "plasticc_test"), True, draws)
    wide = cut.where(~cut.objects["deep_field"])
    sparse = Errors.measure(setting, ("plasticc_test",), False, 1)
    kinds = {kind: cut.where(cut.objects["label"] == kind) for kind in samples.SUPERNOVAE}
    header = ["", "25%", "Median", "75%", "Median, 75% without the 2", "No fit"]
    printed = [[name, row[4], row[3], row[5], "", ""] for name, row in IN_PAPER.items()]
    blocks = [
        prose("""Two five-day bins that hold a detection are taken out of each gri curve, and the
        fit to the rest is scored on them by equation 5. Lower is better, and noise alone gives
        0.71. The code that the paper cites for this metric omits the 2 under the root, and it is
        not known which made table 1, so both are given. A curve with no fit counts as the
        worst."""),
        prose(f"""**The paper's cut** (four detections in each band, the peak between detections)
        leaves {cut.count} PLAsTiCC supernovae, each drawn {draws} times. Most are in the deep
        fields, which the paper left out: on such well-sampled curves twelve free parameters can
        follow what a black body cannot."""),
        table(header, cut.rows()),
        "By class, as median [25%, 75%]:",
        table(
            ["", *(f"{kind} ({own.count})" for kind, own in kinds.items())],
            [[m, *(own.quartiles(m) for own in kinds.values())] for m in METHODS]
            + [[name, *row[:3]] for name, row in IN_PAPER.items()],
        ),
        prose(f"""**The wide field** alone is the paper's population, but only {wide.count} of these
        objects are in it, against the paper's 2,468."""),
        table(header, wide.rows() + printed),
        prose(f"""**Sparse curves**, as alerts have them: {sparse.count} wide-field supernovae of
        the PLAsTiCC test set with seven detections in all."""),
        table(header, sparse.rows()),
    ]
    parts = {
        f"on the {cut.count} that pass the paper's cut": cut,
        f"on the {wide.count} of those in the wide field": wide,
        f"on {sparse.count} sparse wide-field curves": sparse,
    }
    claims = [
        errors.claim(method, other, name)
        for method, other in ((DEFAULT, BASELINE), (DEFAULT, PEER), (PAPER, BASELINE))
        for name, errors in parts.items()
    ]
    return Section("Held-out points", blocks, claims)
