"""Forecasts side by side on the same packets, of sources that did not teach them."""

from __future__ import annotations

from collections.abc import Sequence

from broker_module.alerts.batch import join
from broker_module.fitting.solutions import Batch
from broker_module.forecast.batch import forecaster_of, run_forecast
from broker_module.forecast.weights import TrainedForecast
from broker_module.model.rainbow import Model
from broker_module.results.columns import fit_columns
from broker_module.scoring.outcomes import Outcomes, joined
from broker_module.targets.catalogue import Catalogue
from broker_module.training.stream.archive import Archive
from broker_module.training.stream.claims import CLAIM, claims_of
from broker_module.training.stream.grading import outcomes_of
from broker_module.training.stream.lessons import lessons, refitted

MOST_PACKETS = 40_000


def outcomes_apart(
    forecasts: Sequence[TrainedForecast],
    archive: Archive,
    model: Model,
    catalogue: Catalogue | None = None,
    split: str = "test",
) -> list[Outcomes]:
    """What each forecast says of the split's packets. They must all have the same prior."""
    forecasters = [forecaster_of(model, trained) for trained in forecasts]
    parts: list[list[Outcomes]] = [[] for _ in forecasts]
    for batch in lessons(archive, catalogue, split, MOST_PACKETS):
        fits = refitted(batch, model, forecasts[0])
        packets = join([lesson.source.claims.rows for lesson in batch], CLAIM)
        counts = [len(lesson.source.curves) for lesson in batch]
        for forecaster, own in zip(forecasters, parts):
            fits.outlooks = run_forecast(Batch.of(fits), forecaster)
            claims = claims_of(fit_columns(fits), packets["mjd"], packets["latest_mjd"])
            own += map(outcomes_of, (lesson.truth for lesson in batch), claims.split(counts))
    return list(map(joined, parts))
