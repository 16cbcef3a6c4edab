"""Time each interface beside light-curve, in the same run. Linux only.

uv run python -m benchmarks.speed DATA_FOLDER
"""

import tempfile
import warnings
from pathlib import Path

import click

from benchmarks import alerts, files, fits, worker
from benchmarks.timing import against, heading, on_cores, row

PARTS = ("fits", "models", "enrich", "run", "growth", "floors", "start-up")


def _running(data, size):
    """Per CPU second of the worker's process, so the broker may have the other cores."""
    kinds = (
        ("ZTF", alerts.ztf_messages, 4 * size),
        ("Rubin deep field", alerts.rubin_messages, size),
    )
    notes = []
    with worker.local_kafka() as kafka:
        for name, make, count in kinds:
            ours = worker.worker_speed(kafka, make(data, count))
            theirs = worker.peer_speed(kafka, make(data, max(count // 50, 5)))
            peer = 1 / theirs.per_cpu_second, 1 / theirs.mean_per_cpu_second
            against("`run`", name, 1 / ours.per_cpu_second, peer)
            speed = f"{ours.per_second:,.0f} alerts a second in {ours.peak_bytes / 1e6:.0f} MB"
            notes.append((f"One worker, {name}", speed))
    return notes


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--only", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--smoke", is_flag=True, help="Tiny inputs, only to see that it runs.")
@click.option("--beside", type=Path, help="Time the first use of this checkout too.")
def main(data, only, smoke, beside):
    warnings.filterwarnings("ignore", module="light_curve")
    size, notes = 100 if smoke else 5000, []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        heading("Through", "Input", "Our mean", "Peer's median (mean)", "Times")
        with on_cores(1):
            if "fits" in only:
                fits.default_model(data, size)
            if "models" in only:
                fits.other_models(data, size)
            if "enrich" in only:
                files.enriching(data, size, scratch)
        if "run" in only:
            notes = _running(data, size)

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
