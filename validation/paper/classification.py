"""Section 4.3: random forests on each method's features, for complete and for rising curves."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import chi2
from sklearn.ensemble import RandomForestClassifier

from broker_module.training.datasets.sample import Sample
from validation.markdown import table
from validation.paper import page, samples
from validation.paper.methods import BASELINE, DEFAULT, FEATURES, METHODS, PAPER, PEER, fit_with
from validation.paper.page import Claim, Estimate, Section, prose
from validation.paper.samples import CLASSES
from validation.paper.setting import Setting

BOOTSTRAPS = 100
DRAWN = -1  # in place of a prediction, for an object that the forest learned from


class Printed(NamedTuple):
    """The paper's figures for one exercise."""

    rainbow: float  # accuracy, per cent
    per_band: float
    only_per_band: int  # objects that only this method got right
    only_rainbow: int
    mcnemar: float


IN_PAPER = {
    "complete": Printed(88.4, 81.9, 35, 71, 13),
    "rising": Printed(59.5, 50.9, 65, 113, 10.7),
}


def mcnemar(only_first: float, only_second: float) -> float:
    """Equation 6."""
    return max(abs(only_first - only_second) - 1, 0) ** 2 / max(only_first + only_second, 1)


def _forests(features: np.ndarray, classes: np.ndarray, bootstraps: int) -> tuple[np.ndarray, ...]:
    """Predictions [bootstrap, object] and mean importances. Every method gets the same draws."""
    random = np.random.default_rng(0)
    members = [np.flatnonzero(classes == k) for k in set(classes)]
    size = min(map(len, members))
    features = np.where(abs(features) < 1e30, features, np.nan)  # trees work in single precision
    predictions = []
    importances = []
    for seed in range(bootstraps):
        balanced = [random.choice(own, size, replace=False) for own in members]
        drawn = np.concatenate([random.choice(own, size) for own in balanced])
        forest = RandomForestClassifier(random_state=seed).fit(features[drawn], classes[drawn])
        predictions.append(forest.predict(features))
        predictions[-1][drawn] = DRAWN
        importances.append(forest.feature_importances_)
    return np.array(predictions), np.mean(importances, axis=0)


class Exercise:
    """Every method's forests on one sample, judged by the scored objects that they did not see."""

    def __init__(self, sample: Sample, setting: Setting) -> None:
        classes = np.array([CLASSES.index(label) for label in sample.objects["label"]])
        scored = setting.is_scored(sample)
        curves = samples.curves_of(sample)
        self.size = np.bincount(classes).min()
        self.classes = classes[scored]
        self.predictions = {}
        self.importances = {}
        self.unfitted = {}
        for method in METHODS:
            fits = fit_with(method, curves, samples.LSST_GRI, setting.cache)
            features = np.array([fit.features for fit in fits])
            call = (features, classes, setting.repeats(BOOTSTRAPS))
            [(said, importances)] = setting.cache.each(_forests, version("scikit-learn"), [call])
            self.predictions[method] = said[:, scored]
            self.importances[method] = importances
            self.unfitted[method] = np.isnan(features[scored]).any(axis=1)

    def accuracy(self, method: str, less: str | None = None, among: Any = True) -> Estimate:
        """Per cent, with every class counting alike; or one method's less another's."""
        right = (self.predictions[method] == self.classes).sum(axis=0)
        if less:
            right = right - (self.predictions[less] == self.classes).sum(axis=0)
        tried = (self.predictions[method] != DRAWN).sum(axis=0) * among

        def statistic(rows: np.ndarray) -> float:
            rows = rows[tried[rows] > 0]
            counts = np.bincount(self.classes[rows])
            sums = np.bincount(self.classes[rows], right[rows] / tried[rows])
            return 100 * float(np.mean(sums[counts > 0] / counts[counts > 0]))

        return page.estimate(statistic, np.arange(len(self.classes)))

    def confusion(self, method: str) -> np.ndarray:
        """[true, predicted], in per cent of the true class."""
        counts = np.array(
            [
                [
                    (self.predictions[method][:, self.classes == k] == j).sum()
                    for j in range(len(CLASSES))
                ]
                for k in range(len(CLASSES))
            ]
        )
        return 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)

    def disagreements(self, method: str, other: str) -> list[float]:
        """The mean numbers of objects that only `method`, and only `other`, got right."""
        first, second = (self.predictions[m] == self.classes for m in (method, other))
        return [float(cell.sum(axis=1).mean()) for cell in (first & ~second, ~first & second)]


def run(setting: Setting) -> Section:
    complete = samples.plasticc_cut(setting.load("plasticc"), CLASSES, each_band=False)
    exercises = {
        "complete": Exercise(setting.usable(complete), setting),
        "rising": Exercise(setting.usable(samples.rising(complete)), setting),
    }
    full, early = exercises.values()
    scored = [
        ", ".join(map(str, np.bincount(e.classes, minlength=len(CLASSES)))) for e in (full, early)
    ]
    rows = [
        [
            m,
            *(f"{e.accuracy(m):.1f}" for e in (full, early)),
            f"{early.accuracy(m, among=~early.unfitted[DEFAULT]):.1f}",
        ]
        for m in METHODS
    ]
    rows.append(["Rainbow in the paper", *(printed.rainbow for printed in IN_PAPER.values()), ""])
    rows.append(["Per band in the paper", *(printed.per_band for printed in IN_PAPER.values()), ""])

    tests = [
        [method, other, *(_duel(exercise, method, other) for exercise in (full, early))]
        for method, other in ((DEFAULT, BASELINE), (DEFAULT, PEER), (PAPER, BASELINE))
    ]
    claims = []
    for name, exercise in exercises.items():
        printed = IN_PAPER[name]
        gain = exercise.accuracy(PAPER, less=BASELINE)
        margin = round(printed.rainbow - printed.per_band, 1)
        statement = f"Accuracy on {name} curves beats the baseline's by {margin:g} points"
        claims.append(Claim(statement, f"by {gain:.1f}", gain.value >= margin))
        implied = mcnemar(printed.only_per_band, printed.only_rainbow)
        statement = f"McNemar's χ² for {name} curves is {printed.mcnemar}"
        found = f"the paper's own table gives {implied:.1f}"
        claims.append(Claim(statement, found, abs(implied - printed.mcnemar) < 0.5))
    ranked = [FEATURES[j] for j in np.argsort(-full.importances[PAPER])[:3]]
    expected = ["temp_min", "t_fall", "t_rise"]
    statement = f"The most important features are {', '.join(expected)}"
    claims.append(Claim(statement, ", ".join(ranked), set(ranked) == set(expected)))

    blocks = [
        prose(f"""A default scikit-learn random forest tells {", ".join(CLASSES)} apart from the
        nine Rainbow features or the baseline's sixteen, over {setting.repeats(BOOTSTRAPS)}
        bootstraps. Curves need seven detections in gri, since the paper's cut would leave under 50
        of the rarer classes. Rising ones end at the true peak. Each forest learns from {full.size}
        objects a class ({early.size} rising), where the paper has 300 (250), and is scored on
        unseen ones, every class counting alike: {scored[0]} ({scored[1]} rising). An object with no
        fit stays in, except in the last column: {early.unfitted[DEFAULT].sum()} rising curves
        get no default fit, which needs three detections."""),
        table(["Accuracy, %", "Complete", "Rising", "Rising, with a default fit"], rows),
        page.image(_confusions(exercises), setting.page, "confusion", "Confusion matrices"),
        page.image(_importances(exercises), setting.page, "importances", "Feature importances"),
        prose("""McNemar's test (equation 6) compares the mean numbers of objects that only one of
        two methods gets right. SNe Ia weigh most."""),
        table(["Method", "Against", "Complete", "Rising"], tests),
    ]
    return Section("Classification", blocks, claims)


def _duel(exercise: Exercise, method: str, other: str) -> str:
    wins, losses = exercise.disagreements(method, other)
    return f"{wins:.0f} to {losses:.0f} (p={chi2.sf(mcnemar(wins, losses), 1):.1g})"


def _confusions(exercises: dict[str, Exercise]) -> Any:
    figure = page.new_figure(12, 6)
    names = [name.removeprefix("SN ").removesuffix("-I") for name in CLASSES]
    for panels, (curves, exercise) in zip(figure.subplots(2, len(METHODS)), exercises.items()):
        for axes, method in zip(panels, METHODS):
            matrix = exercise.confusion(method)
            axes.imshow(matrix, cmap="Blues", vmin=0, vmax=100)
            for (row, column), share in np.ndenumerate(matrix):
                colour = "white" if share > 55 else "black"
                axes.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour)
            axes.set(
                xticks=range(len(CLASSES)),
                yticks=range(len(CLASSES)),
                xticklabels=names,
                yticklabels=names,
            )
            axes.set_title(f"{page.label(method)}, {curves}", fontsize=10)
    figure.supxlabel("Predicted class, % of the true one", fontsize=10)
    figure.supylabel("True class", fontsize=10)
    return figure


def _importances(exercises: dict[str, Exercise]) -> Any:
    figure = page.new_figure(10, 3.4)
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (curves, exercise) in zip(panels, exercises.items()):
        for shift, method in ((-0.2, DEFAULT), (0.2, PAPER)):
            places = np.arange(len(FEATURES)) + shift
            style = {"color": page.COLOURS[method]}
            axes.barh(places, exercise.importances[method], 0.4, label=page.label(method), **style)
        axes.set(yticks=range(len(FEATURES)), yticklabels=FEATURES)
        axes.set_xlabel(f"Mean importance, {curves} curves")
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
