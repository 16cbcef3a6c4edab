"""What every experiment is given: the data, which objects to score, and where things go."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from broker_module.training.datasets import load
from broker_module.training.datasets.sample import Sample
from validation.paper.peers import Cache


@dataclass
class Setting:
    data: Path
    page: Path
    cache: Cache
    tuning: bool = False  # score the training side, and leave the test objects unseen
    quick: bool = False  # a few objects and draws: it shows only that everything runs
    _loaded: dict[str, Sample] = field(default_factory=dict)

    def load(self, name: str) -> Sample:
        if name not in self._loaded:
            self._loaded[name] = load(self.data, name)
        return self._loaded[name]

    def is_scored(self, sample: Sample) -> np.ndarray:
        return (sample.objects["split"] == "test") != self.tuning

    def scored(self, sample: Sample) -> Sample:
        return self.usable(sample.select(self.is_scored(sample)))

    def usable(self, sample: Sample) -> Sample:
        """The objects that this run may look at."""
        if self.tuning:
            sample = sample.select(self.is_scored(sample))
        if self.quick:
            kinds = np.char.add(sample.objects["group"], self.is_scored(sample).astype(str))
            firsts = [np.flatnonzero(kinds == kind)[:4] for kind in np.unique(kinds)]
            sample = sample.select(np.sort(np.concatenate([*firsts, []])).astype(int))
        return sample

    def repeats(self, full: int) -> int:
        return 2 if self.quick and full > 2 else full
