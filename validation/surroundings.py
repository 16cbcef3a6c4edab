"""Made-up surroundings beside the real ones: `python -m validation.surroundings DATA`.

It rewrites one table of docs/training.md, from the objects that are not for testing.
"""

from pathlib import Path

import click
import numpy as np

from broker_module.photometry import CONTEXT
from broker_module.training.augmentation.surroundings import draw_surroundings
from broker_module.training.objects import training_objects
from validation.forecast_cases import ZTF_SETS, load_sets
from validation.forecast_tables import ZTF_CLASSES, label
from validation.markdown import DOCS, publish, table

DRAWS = 10_000
FEWEST = 10  # real values, to be worth showing
# A field of the context, and the figure that sums it up
FIGURES = {
    "Median offset (″)": ("nearest_source_arcsec", lambda arcsec: f"{np.median(arcsec):.1f}"),
    "Looks like a star": ("star_score", lambda score: f"{np.mean(score > 0.5):.0%}"),
    "Within 15° of the plane": ("galactic_latitude", lambda b: f"{np.mean(np.abs(b) < 15):.0%}"),
    "Seen a month before": ("earliest_mjd", lambda days: f"{np.mean(days < -30):.0%}"),
}


def summed_up(contexts, field, figure):
    known = contexts[field][np.isfinite(contexts[field])]
    return figure(known) if len(known) >= FEWEST else "-"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data):
    real = {name: {} for name in ZTF_CLASSES}
    for sample, peaks in load_sets(data, ZTF_SETS).values():
        for split in ("train", "tune"):
            for source in training_objects(sample, peaks, split):
                if source.surroundings is not None and source.class_name in real:
                    real[source.class_name][source.name] = source.surroundings
    rng = np.random.default_rng(0)
    rows = []
    for name, own in real.items():
        made_up = [draw_surroundings(name, False, rng)[0] for _ in range(DRAWS)]
        both = [np.array(list(contexts), CONTEXT) for contexts in (own.values(), made_up)]
        cells = (" / ".join(summed_up(c, *how) for c in both) for how in FIGURES.values())
        rows.append([label(name), f"{len(own):,}", *cells])
    click.echo(text := table(["Real / made up", "Real ones", *FIGURES], rows))
    publish(DOCS / "training.md", {"surroundings": text})


if __name__ == "__main__":
    main()
