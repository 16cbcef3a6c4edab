"""Time each interface beside light-curve, in the same run. Linux only.

uv run python -m benchmarks.speed DATA_FOLDER
"""

import tempfile
import warnings
from pathlib import Path

import click

from benchmarks import alerts, files, fits, worker
from benchmarks.catalogue import usual_catalogue
from benchmarks.other_release import OtherRelease
from benchmarks.timing import AGAINST, against, heading, on_cores, row

PARTS = ("fits", "models", "enrich", "run", "growth", "floors", "start-up")


def _running(data, size, checkout):
    """Per CPU second of the worker's process, so the broker may have the other cores."""
    kinds = (
        ("ZTF", alerts.ztf_messages, 4 * size),
        ("Rubin deep field", alerts.rubin_messages, size),
    )
    setups = [worker.Setup(settings={"galaxies": usual_catalogue()})]
    setups += [worker.Setup(checkout=checkout)] if checkout else []
    notes = []
    with worker.local_kafka() as kafka:
        for name, make, count in kinds:
            ours, *others = worker.speeds_in_turn(kafka, make(data, count), setups, floor=True)
            theirs = worker.peer_speed(kafka, make(data, max(count // 50, 5)))
            peer = 1 / theirs.per_cpu_second, 1 / theirs.mean_per_cpu_second
            others = [1 / each.per_cpu_second for each in others]
            against("`run`", name, 1 / ours.per_cpu_second, peer, others, ours.floor_seconds)
            speed = f"{ours.per_second:,.0f} alerts a second in {ours.peak_bytes / 1e6:.0f} MB"
            notes.append((f"One worker, {name}", speed))
    return notes


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--only", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--smoke", is_flag=True, help="Tiny inputs, only to see that it runs.")
@click.option("--beside", type=Path, help="The checkout of another release, to time in turn.")
def main(data, only, smoke, beside):
    warnings.filterwarnings("ignore", module="light_curve")
    size, notes = 100 if smoke else 5000, []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        heading(*AGAINST)
        with on_cores(1), OtherRelease(beside) as other:
            if "fits" in only:
                fits.default_model(data, size, other)
            if "models" in only:
                fits.other_models(data, size)
            if "enrich" in only:
                files.enriching(data, size, scratch, other)
        if "run" in only:
            notes = _running(data, size, beside)

        heading("Measure", "Result")
        for note in notes:
            row(*note)
        with on_cores(1):
            if "growth" in only:
                fits.scaling(data, size)
                files.growth(data, size, scratch)
            if "floors" in only:
                fits.floor(data, size)
                files.floor(data, size, scratch)
            if "start-up" in only:
                files.start_up(data, scratch, not smoke, beside)


if __name__ == "__main__":
    main()
