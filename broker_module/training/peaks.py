"""The true peak of a complete light curve: what the forecast is trained and scored against.

A fitted B maximum is used where one is published. Otherwise a Gaussian process in time and
wavelength smooths the curve, knowing nothing of the Rainbow model, and its maximum is read at the
observed wavelength nearest to rest-frame B.
"""

from __future__ import annotations

import numpy as np

from broker_module.model.passbands import built_in
from broker_module.photometry import BANDS, LIMIT, mag_of
from broker_module.schema.dtypes import dtype_of
from broker_module.training.datasets.sample import Sample
from broker_module.training.groups import class_of, is_variable


class Peak:
    """An object's true peak; NaN where the curve does not show its maximum."""

    mjd: float
    mjd_err: float
    mag: float  # AB, at maximum in the band that gets brightest
    fitted: bool  # the date is a published one


PEAK = dtype_of(Peak)

B_WAVELENGTH = 4400.0  # Å
LOG_WAVELENGTH = np.log([band.effective_wavelength for band in built_in().values()])

_FARTHEST_BAND = 0.22  # in ln wavelength: ZTF r does not stand in for B below redshift 0.15
_COLOR_LENGTH = 0.5  # in ln wavelength
_ERROR_FLOOR = 0.02
SEASON_GAP = 70.0
# A transient changes ever more slowly, so the process runs in asinh(age / knee). Each pair is a
# knee and a correlation time at the first detection, in days; the likeliest pair is used.
_CLOCKS = np.array(
    [(6, 7), (6, 14), (20, 10), (20, 20), (20, 40), (60, 20), (60, 40), (60, 90), (200, 150)], float
)
_IA_CLOCK = np.array([(60.0, 28.0)])  # rest frame; SNe Ia are alike enough to need no search
_GRID = 64
_DRAWS = np.random.default_rng(0).standard_normal((_GRID, 100))


def true_peaks(sample: Sample) -> np.ndarray:
    """A PEAK for each object; stars and AGN have none."""
    peaks = np.zeros(len(sample.objects), PEAK)
    for index, known in enumerate(sample.objects):
        found = (np.nan, np.nan, np.nan)
        if not is_variable(known["group"]):
            is_ia = class_of(known["group"]) == "ia"
            found = smoothed_peak(sample.curve(index), known["redshift"], is_ia)
        peaks[index] = (*found, False)
    fitted = np.isfinite(sample.objects["fitted_peak_mjd"])
    peaks["mjd"][fitted] = sample.objects["fitted_peak_mjd"][fitted]
    peaks["mjd_err"][fitted] = sample.objects["fitted_peak_err"][fitted]
    peaks["fitted"] = fitted
    return peaks


def shared_noise(phase: np.ndarray) -> np.ndarray:
    """How much of the smoother's error a forecast made `phase` days after the peak shares, 0 to 1.

    Once both have seen the same points, they agree more closely than either agrees with the truth.
    Training adds that part of the error back, for all but SNe Ia.
    """
    return np.minimum(np.maximum(phase / 10, 0), 1)


def _nightly(points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Time, band, flux, error and whether detected, of the weighted mean of each night and band."""
    points = points[points["kind"] != LIMIT]
    night = np.cumsum(np.diff(points["mjd"], prepend=-np.inf) > 0.4)
    # A run of points with no gap to end its night is split into days.
    day = np.floor(points["mjd"] - points["mjd"][np.searchsorted(night, night)]).astype(int)
    epoch = night * (day.max() + 1) + day
    keys, group = np.unique(epoch * len(BANDS) + points["band"], return_inverse=True)
    weight = points["flux_err"] ** -2.0
    total = np.bincount(group, weight)
    time, flux = (np.bincount(group, weight * points[name]) / total for name in ("mjd", "flux"))
    detected = (np.bincount(group, points["detected"]) > 0) & (flux > 0)
    order = np.argsort(time)
    return tuple(x[order] for x in (time, keys % len(BANDS), flux, total**-0.5, detected))


def _episode(time: np.ndarray, strength: np.ndarray) -> tuple[float, float]:
    """First and last of the run of detections that holds the most light."""
    run = np.cumsum(np.diff(time, prepend=time[0]) > SEASON_GAP)
    chosen = time[run == np.bincount(run, strength).argmax()]
    return chosen[0], chosen[-1]


def _covariance(lag: np.ndarray, color: np.ndarray) -> np.ndarray:
    """Matérn 5/2 in `lag`, Gaussian in `color`; fluxes are in units of the peak."""
    lag = np.sqrt(5) * np.abs(lag)
    return 0.4 * (1 + lag + lag**2 / 3) * np.exp(-lag - 0.5 * (color / _COLOR_LENGTH) ** 2)


def _clock(age: np.ndarray, clock: np.ndarray) -> np.ndarray:
    knee = clock[..., :1]
    length = clock[..., 1:]
    return np.arcsinh(age / knee) * knee / length


def smoothed_peak(points: np.ndarray, redshift: float, is_ia: bool) -> tuple[float, float, float]:
    """The date of maximum near rest-frame B, its error, and the peak magnitude."""
    unknown = (np.nan, np.nan, np.nan)
    if np.count_nonzero(points["detected"] & (points["flux"] > 0)) < 5:
        return unknown
    time, band, flux, error, detected = _nightly(points)
    if detected.sum() < 5:
        return unknown
    first, last = _episode(time[detected], (flux - 2 * error).clip(0)[detected])
    inside = (time >= first - 20) & (time <= last + 20)
    unit = (flux - error)[inside & detected].max()
    bright = time[inside & detected & (flux - error > 0.7 * unit)]
    if unit <= 0:
        return unknown
    inside &= (time <= bright[-1] + 40 + 0.5 * (bright[-1] - first)) & (error < 0.5 * unit)
    counts = np.bincount(band[inside & detected], minlength=len(BANDS))
    seen = LOG_WAVELENGTH[counts >= 2]
    stretch = 1 + (redshift if redshift > 0 else 0.05)
    wanted = np.log(B_WAVELENGTH * stretch)
    if counts.sum() < 5 or not len(seen) or np.abs(seen - wanted).min() > _FARTHEST_BAND:
        return unknown

    age = time[inside] - first
    color = LOG_WAVELENGTH[band[inside]]
    flux = flux[inside] / unit
    variance = (error[inside] / unit) ** 2 + (_ERROR_FLOOR * flux) ** 2
    clock, inverse = _condition(
        _IA_CLOCK * stretch if is_ia else _CLOCKS, age, color, flux, variance
    )
    ticks = _clock(age, clock)

    def at(ages: np.ndarray, wavelength: float) -> np.ndarray:
        return _covariance(_clock(ages, clock)[:, None] - ticks, wavelength - color)

    start, stop = np.arcsinh(age[[0, -1]] / clock[0])
    grid = clock[0] * np.sinh(np.linspace(start, stop, _GRID))
    wanted = np.clip(wanted, seen.min(), seen.max())
    cross = at(grid, wanted)
    weights = inverse @ flux
    grid_ticks = _clock(grid, clock)
    scatter = _covariance(grid_ticks[:, None] - grid_ticks, np.zeros(1)) - cross @ inverse @ cross.T
    draws = (cross @ weights)[:, None] + np.linalg.cholesky(scatter + 1e-7 * np.eye(_GRID)) @ _DRAWS
    tops = draws.argmax(axis=0)
    low, middle, high = np.percentile(grid[tops], (16, 50, 84))
    spacing = np.interp(middle, grid, np.gradient(grid))
    near = np.linspace(low - spacing, high + spacing, 61).clip(age[0], age[-1])
    peak = near[(at(near, wanted) @ weights).argmax()]
    peak_err = max((high - low) / 2, spacing / 3)

    # The curve must be seen to rise to the peak and to fall from it, with no long gap between.
    rise = max(peak - grid[np.argmax(cross @ weights > 0.3 * (cross @ weights).max())], 0)
    before = age[age < peak - 1]
    after = age[age > peak + 1]
    if np.mean((tops == 0) | (tops == _GRID - 1)) > 0.1 or not len(before) or len(after) < 2:
        return unknown
    if after[0] - before[-1] > max(15, rise) or peak_err > max(2.5, 0.25 * rise):
        return unknown
    brightest = max((at(grid, wavelength) @ weights).max() for wavelength in np.unique(seen))
    return first + peak, peak_err, mag_of(brightest * unit)


def _condition(
    clocks: np.ndarray, age: np.ndarray, color: np.ndarray, flux: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest clock, and the inverse covariance of the points with outliers disarmed."""
    ticks = _clock(age, clocks)
    priors = _covariance(ticks[:, :, None] - ticks[:, None, :], color[:, None] - color)

    def disarmed(prior: np.ndarray) -> np.ndarray:
        """The noise, widened for points that the others contradict, the worst first."""
        noise = np.diag(variance)
        for _ in range(1 + len(flux) // 8):
            inverse = np.linalg.inv(prior + noise)
            surprise = (inverse @ flux) ** 2 / inverse.diagonal()  # left out, in sigma squared
            worst = surprise.argmax()
            if surprise[worst] < 14:
                break
            noise[worst, worst] += surprise[worst] / inverse[worst, worst]
        return noise

    noisy = priors + disarmed(priors[0])
    misfit = np.linalg.solve(noisy, np.broadcast_to(flux[:, None], (*ticks.shape, 1)))
    best = (misfit[..., 0] @ flux + np.linalg.slogdet(noisy)[1]).argmin()
    return clocks[best], np.linalg.inv(priors[best] + disarmed(priors[best]))
