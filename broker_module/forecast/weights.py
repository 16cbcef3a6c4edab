"""What training learns for one model (a prior and its networks), and the file that holds it."""

from __future__ import annotations

import hashlib
import zipfile
import zlib
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from broker_module.errors import InputError
from broker_module.fitting.priors import stated_prior
from broker_module.forecast.format_1 import migrated_network
from broker_module.forecast.inputs import BAND_FEATURES, FEATURES
from broker_module.forecast.network import Network
from broker_module.forecast.oddity_traits import ODDITY_INPUTS, ODDITY_OUTPUTS, checked_scores
from broker_module.forecast.outputs import BAND_OUTPUTS, OUTPUTS
from broker_module.model.rainbow import DEFAULT_MODEL, Model

FORMAT = 2
BUILT_IN = Path(__file__).with_name("weights.npz")
MAX_BYTES = 2**22  # unpacked; a real one holds a tenth of that
_TABLES = {
    "curve": (FEATURES, OUTPUTS),
    "band": (BAND_FEATURES, BAND_OUTPUTS),
    "early_curve": (FEATURES, OUTPUTS),
    "early_band": (BAND_FEATURES, BAND_OUTPUTS),
    "oddity": (ODDITY_INPUTS, ODDITY_OUTPUTS),
}


class TrainedForecast(NamedTuple):
    """The contents of a forecast file."""

    model: str  # the name of the model that it was trained for
    prior_mean: np.ndarray
    prior_covariance: np.ndarray
    curve_network: Network
    band_network: Network | None  # without one there is no outlook
    # The same two for a source with too few points for a fit. Without them it has no forecast.
    early_curve_network: Network | None = None
    early_band_network: Network | None = None
    format_1_version: str | None = None  # what release 0.1.0 called it, if it made it
    oddity_network: Network | None = None  # without these two there is no oddity
    usual_scores: np.ndarray | None = None

    def _networks(self) -> dict[str, Network]:
        networks = {role: getattr(self, f"{role}_network") for role in _TABLES}
        return {role: network for role, network in networks.items() if network}

    def version(self) -> str:
        """The format, and a digest of the numbers: each training gets a version of its own."""
        layers = [layer for network in self._networks().values() for layer in network.layers]
        digest = _digest(self.prior_mean, self.prior_covariance, *layers)
        return self.format_1_version or f"{FORMAT}.{digest}"

    def save(self, path: Path) -> None:
        """Write the numbers, and the name, unit and meaning of each input and output."""
        arrays: dict[str, Any] = {"format": FORMAT, "model": self.model}
        arrays.update(prior_mean=self.prior_mean, prior_covariance=self.prior_covariance)
        for role, network in self._networks().items():
            inputs, outputs = _TABLES[role]
            arrays[f"{role}_inputs"] = inputs.legend(network.inputs)
            arrays[f"{role}_outputs"] = outputs.legend(network.outputs)
            arrays[f"{role}_range"] = np.array([network.low, network.high])
            arrays.update({f"{role}_layer_{k}": layer for k, layer in enumerate(network.layers)})
        if self.usual_scores is not None:
            arrays["oddity_scores"] = self.usual_scores
        with path.open("wb") as file:
            np.savez_compressed(file, **arrays)


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]


def _read_network(file: Mapping[str, np.ndarray], role: str) -> Network:
    inputs, outputs = (
        tuple(file[f"{role}_{side}"][:, 0].astype(str).tolist()) for side in ("inputs", "outputs")
    )
    n_layers = sum(name.startswith(f"{role}_layer_") for name in file)
    low, high = file[f"{role}_range"]
    return Network(inputs, outputs, low, high, [file[f"{role}_layer_{k}"] for k in range(n_layers)])


def _with_oddity(found: TrainedForecast, file: Mapping[str, np.ndarray]) -> TrainedForecast:
    if "oddity_inputs" not in file:
        return found
    scores = checked_scores(file["oddity_scores"])
    return found._replace(oddity_network=_read_network(file, "oddity"), usual_scores=scores)


def _read(file: Mapping[str, np.ndarray]) -> TrainedForecast:
    model = str(file["model"])
    mean = file["prior_mean"]
    covariance = file["prior_covariance"]
    if file["format"] == 1:
        parts = [file[name].ravel() for name in ("low", "high", *(f"arr_{k}" for k in range(4)))]
        version = f"1.{_digest(mean, covariance, np.concatenate(parts).astype(np.float32))}"
        return TrainedForecast(
            model, mean, covariance, migrated_network(file), None, format_1_version=version
        )
    if file["format"] != FORMAT:
        raise ValueError(f"it has format {file['format']}, not {FORMAT}: train it again")
    networks: dict[str, Any] = {
        f"{role}_network": _read_network(file, role) if f"{role}_inputs" in file else None
        for role in _TABLES
    }
    if not networks["curve_network"]:
        raise ValueError("it has no curve network")
    return TrainedForecast(model, mean, covariance, **networks)


def read_forecast(path: str | Path) -> TrainedForecast:
    """The contents of a file that `rainbow-broker train` wrote, in this release or an earlier."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError("it is too large")
        with np.load(path, allow_pickle=False) as file:
            found = _with_oddity(_read(file), file)
        for role, network in found._networks().items():
            network.check(*_TABLES[role])
        mean = found.prior_mean
        covariance = found.prior_covariance
        if (mean.shape, covariance.shape) != ((mean.size,), (mean.size,) * 2):
            raise ValueError("its arrays have the wrong shapes")
        if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
            raise ValueError("it holds values that are not finite")
        np.linalg.cholesky(covariance)
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
        np.linalg.LinAlgError,
    ) as error:
        raise InputError(
            f"{path} is not a forecast from `rainbow-broker train`: {error}"
        ) from error
    return found


@cache
def built_in() -> TrainedForecast:
    return read_forecast(BUILT_IN)


@lru_cache(maxsize=32)
def forecast_of(model: Model) -> TrainedForecast | None:
    """The model's own file, else the built-in one if that was trained for this model."""
    if model.calibration is None:
        return built_in() if model.is_default else None
    own = read_forecast(model.calibration)
    if own.model != model.name or len(own.prior_mean) != len(model.parameter_names) - 1:
        raise InputError(f"{model.calibration} was trained for {own.model}, not for {model.name}")
    return own


def prior(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The prior learned for the model or for its terms, else the one that the terms state."""
    learned = forecast_of(model) or (built_in() if model.terms == DEFAULT_MODEL.terms else None)
    return (learned.prior_mean, learned.prior_covariance) if learned else stated_prior(model)
