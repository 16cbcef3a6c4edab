"""Section 4.1 and table 1: how well each method predicts points that it was not shown."""

from __future__ import annotations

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


class Errors:
    """Every method's nRMSEo on the supernovae of some sets that pass a cut."""

    def __init__(
        self, setting: Setting, sets: tuple[str, ...], each_band: bool, draws: int
    ) -> None:
        splits, objects = [], []
        for name in sets:
            cut = samples.plasticc_cut(setting.load(name), samples.SUPERNOVAE, each_band)
            sample = setting.scored(cut)
            splits += (own := samples.plasticc_splits(sample, draws))
            objects.append(sample.objects[[split.owner for split in own]])
        self.objects = np.concatenate(objects)
        self.by_method = {m: errors_of(m, splits, samples.LSST_GRI, setting) for m in METHODS}

    def count(self, where: np.ndarray | slice = slice(None)) -> int:
        return len(set(self.objects["name"][where]))

    def level(self, method: str, which: float, less: str | None = None) -> Estimate:
        """A percentile of one method's errors, or its difference from another method's."""

        def statistic(rows: np.ndarray) -> float:
            other = percentile(self.by_method[less][rows], which) if less else 0
            return float(percentile(self.by_method[method][rows], which) - other)

        return estimate(statistic, self.objects["name"])

    def quartiles(self, method: str, kind: str) -> str:
        own = self.by_method[method][self.objects["label"] == kind]
        return "{:.2f} [{:.2f}, {:.2f}]".format(*percentile(own, [50, 25, 75]))

    def overall(self) -> list[list[str]]:
        return [
            [
                method,
                f"{percentile(errors, 25):.2f}",
                f"{self.level(method, 50):.2f}",
                f"{self.level(method, 75):.2f}",
                "{:.2f}, {:.2f}".format(*np.sqrt(2) * percentile(errors, [50, 75])),
                str(np.isinf(errors).sum()),
            ]
            for method, errors in self.by_method.items()
        ]


def run(setting: Setting) -> Section:
    main = Errors(setting, ("plasticc", "plasticc_test"), True, setting.repeats(DRAWS))
    sparse = Errors(setting, ("plasticc_test",), False, 1)
    header = ["", "25%", "Median", "75%", "Median, 75% without the 2", "No fit"]
    printed = [[name, row[4], row[3], row[5], "", ""] for name, row in IN_PAPER.items()]
    counts = [main.count(main.objects["label"] == kind) for kind in samples.SUPERNOVAE]
    blocks = [
        prose(f"""Two five-day bins that hold a detection are taken out of each gri curve, and the
        fit to the rest is scored on them by equation 5. Lower is better, and noise alone gives 0.71.
        The code that the paper cites for this metric omits the 2 under the root, and it is not known
        which made table 1, so both are given. A curve with no fit counts as the worst."""),
        prose(f"""The paper's cut (four detections in each band, the peak between detections) leaves
        {main.count()} PLAsTiCC supernovae, each drawn {setting.repeats(DRAWS)} times. The paper has
        2,468, all from the wide field; {main.count(main.objects["deep_field"])} of ours are in the
        deep fields, and are fainter and better sampled, so compare methods and not levels."""),
        table(header, main.overall() + printed),
        "By class, as median [25%, 75%]:",
        table(
            ["", *(f"{kind} ({n})" for kind, n in zip(samples.SUPERNOVAE, counts))],
            [[m, *(main.quartiles(m, kind) for kind in samples.SUPERNOVAE)] for m in METHODS]
            + [[name, *row[:3]] for name, row in IN_PAPER.items()],
        ),
        prose(f"""Sparse curves, as alerts have them: {sparse.count()} wide-field supernovae of the
        PLAsTiCC test set with seven detections in all."""),
        table(header, sparse.overall()),
    ]
    claims = []
    for method, other in ((DEFAULT, BASELINE), (DEFAULT, PEER), (PAPER, BASELINE)):
        for name, which in (("Median", 50), ("75th-percentile", 75)):
            gap = main.level(method, which, less=other)
            rival = "light-curve's" if other == PEER else "the baseline's"
            statement = f"{name} nRMSEo is below {rival}"
            claims.append(Claim(statement, f"{gap:+.2f}", gap.value < 0, method == PAPER))
    return Section("Held-out points", blocks, claims)
