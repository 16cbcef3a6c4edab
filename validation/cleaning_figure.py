"""The picture in docs/method.md: `python -m validation.cleaning_figure DATA PICTURE`."""

from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from broker_module.photometry import BANDS, LIMIT
from broker_module.training.datasets import load
from validation.unusual import curves_in, fitted

COLOURS = {"g": "#009e73", "r": "#d55e00", "c": "#56b4e9", "o": "#e69f00", "i": "#7f3b08"}
RINGS = {
    "a limit that detections contradict": "s",
    "a lone spike": "o",
    "far from the model": "D",
    "part of another episode": "p",
}
RING = {"ls": "", "mfc": "none", "mec": "black", "mew": 0.9, "ms": 10}
MICROJANSKY = 1000.0  # in nJy
MARGIN_DAYS = 12.0


def examples(data):
    """Each panel's title and points."""
    ztf = load(data, "ztf_supernovae")
    names = ztf.objects["object_id"].tolist()
    titles = {
        "ZTF20abjpvce": "False limits",
        "ZTF21abienbe": "Bad images",
        "ZTF19abtcapa": "An old detection",
    }
    panels = {f"{title}: {name}": ztf.curve(names.index(name)) for name, title in titles.items()}
    double = curves_in(data / "rare/iib_double_peaked")["2022qzr"]
    panels["A first peak in two bands is kept: SN 2022qzr"] = double[double["detected"]]
    return panels


def draw(axes, title, points):
    result = fitted(points)
    start = result.first_detection_mjd
    days = points["mjd"] - start
    flux = points["flux"] / MICROJANSKY
    error = points["flux_err"] / MICROJANSKY
    is_limit = points["kind"] == LIMIT
    seen = days[points["detected"]]
    grid = np.linspace(-MARGIN_DAYS, seen[-1] + MARGIN_DAYS, 300)
    for band in np.unique(points["band"]):
        colour = COLOURS[BANDS[band][-1]]
        own = points["band"] == band
        measured = own & ~is_limit
        axes.errorbar(days[measured], flux[measured], error[measured], fmt=".", color=colour)
        axes.plot(days[own & is_limit], flux[own & is_limit], "v", color=colour, ms=4, alpha=0.6)
        model = result.flux(start + grid, BANDS[band]) / MICROJANSKY
        axes.plot(grid, model, color=colour, lw=1, label=BANDS[band])
    for reason, marker in RINGS.items():
        ringed = np.array(result.set_aside) == reason
        axes.plot(days[ringed], flux[ringed], marker=marker, **RING)
    axes.set(xlabel="Days since the episode's first detection", ylabel="Flux (µJy)", title=title)
    axes.set(xlim=(seen[0] - MARGIN_DAYS, grid[-1]), ylim=(0, 1.15 * flux[~is_limit].max()))
    axes.legend(frameon=False)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("picture", type=click.Path(path_type=Path))
def main(data, picture):
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    for axes, (title, points) in zip(figure.subplots(2, 2).flat, examples(data).items()):
        draw(axes, title, points)
    keys = [Line2D([], [], marker="v", ls="", color="0.5", label="a limit")]
    keys += [Line2D([], [], marker=mark, label=reason, **RING) for reason, mark in RINGS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main()
