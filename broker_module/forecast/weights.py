"""What training learns for one model (a prior and a network), and the file that holds it."""

from __future__ import annotations

import hashlib
import zipfile
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.fitting.priors import stated_prior
from broker_module.forecast.features import N_FEATURES
from broker_module.forecast.network import WIDTHS, Network
from broker_module.model.rainbow import DEFAULT_MODEL, Model

FORMAT = 1  # raise it whenever a feature or an output changes its meaning
BUILT_IN = Path(__file__).with_name("weights.npz")
MAX_BYTES = 2**20  # unpacked; a real one holds a tenth of that


class Calibration(NamedTuple):
    model: str  # the name of the model that it was trained for
    prior_mean: np.ndarray
    prior_covariance: np.ndarray
    network: Network

    def version(self) -> str:
        """The format, and a digest of the numbers: each training gets a version of its own."""
        numbers = (self.prior_mean, self.prior_covariance, self.network.packed())
        digest = hashlib.sha256(b"".join(array.tobytes() for array in numbers))
        return f"{FORMAT}.{digest.hexdigest()[:8]}"

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez(
                file,
                *self.network.layers,
                format=FORMAT,
                model=self.model,
                prior_mean=self.prior_mean,
                prior_covariance=self.prior_covariance,
                low=self.network.low,
                high=self.network.high,
            )


def read_calibration(path: str | Path) -> Calibration:
    """The contents of a file that `rainbow-broker train` wrote."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError("it is too large")
        with np.load(path, allow_pickle=False) as file:
            if file["format"] != FORMAT:
                raise ValueError(f"it has format {file['format']}, not {FORMAT}: train it again")
            layers = [file[f"arr_{k}"] for k in range(len(WIDTHS) - 1)]
            mean, covariance = file["prior_mean"], file["prior_covariance"]
            network = Network(file["low"], file["high"], layers)
            found = Calibration(str(file["model"]), mean, covariance, network)
        shapes = [(N_FEATURES,)] * 2 + [(n + 1, m) for n, m in zip(WIDTHS, WIDTHS[1:])]
        arrays = (network.low, network.high, *layers, mean, covariance)
        if [array.shape for array in arrays] != [*shapes, (mean.size,), (mean.size,) * 2]:
            raise ValueError("its arrays have the wrong shapes")
        if not all(np.isfinite(array).all() for array in arrays):
            raise ValueError("it holds values that are not finite")
        np.linalg.cholesky(covariance)
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        MemoryError,
        zipfile.BadZipFile,
        np.linalg.LinAlgError,
    ) as error:
        raise InputError(
            f"{path} is not a forecast from `rainbow-broker train`: {error}"
        ) from error
    return found


@cache
def built_in() -> Calibration:
    return read_calibration(BUILT_IN)


@lru_cache(maxsize=32)
def calibration_of(model: Model) -> Calibration | None:
    """The model's own file, else the built-in one if that was trained for this model."""
    if model.calibration is None:
        return built_in() if model.is_default else None
    own = read_calibration(model.calibration)
    if own.model != model.name or len(own.prior_mean) != len(model.parameter_names) - 1:
        raise InputError(f"{model.calibration} was trained for {own.model}, not for {model.name}")
    return own


def prior(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The prior learned for the model or for its terms, else the one that the terms state."""
    learned = calibration_of(model) or (built_in() if model.terms == DEFAULT_MODEL.terms else None)
    return (learned.prior_mean, learned.prior_covariance) if learned else stated_prior(model)
