"""Score the forecast on held-out objects: `python -m validation.forecast DATA`.

It rewrites the tables and the figure of docs/accuracy.md. A missing answer counts as a miss.
"""

from pathlib import Path

import click

from broker_module.forecast.weights import forecast_of
from broker_module.model.rainbow import Model
from validation import forecast_tables as tables
from validation.forecast_cases import (
    SCORED_SETS,
    ZTF_SETS,
    held_out,
    load_sets,
    observed_otherwise,
    score_all,
)
from validation.forecast_figure import draw
from validation.markdown import DOCS, publish

SECTIONS = (
    tables.magnitudes,
    tables.first_nights,
    tables.classes,
    tables.redshifts,
    tables.calibration,
    tables.peaks,
    tables.peak_mags,
)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--forecast", type=Path, help="Score this file instead, and only print.")
@click.option("--tune", is_flag=True, help="Score the tuning objects instead, and only print.")
def main(data, forecast, tune):
    split = "tune" if tune else "test"
    model = Model(calibration=forecast)
    sets = held_out(load_sets(data, SCORED_SETS), split)
    scored = score_all(sets, data, model, split)
    texts = {section.__name__: section(scored) for section in SECTIONS}
    ztf = [sets[name][0] for name in ZTF_SETS]
    texts["observing"] = tables.observing(observed_otherwise(ztf, split, model))
    texts["version"] = f"These figures are of forecast `{forecast_of(model).version()}`."
    click.echo("\n\n".join(texts.values()))
    if not (tune or forecast):
        publish(tables.PAGE, texts)
        draw(scored, DOCS / "images" / "forecast.png")


if __name__ == "__main__":
    main()
