"""`rainbow-broker simulate`"""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click

from broker_module.cli.report import counted, progress
from broker_module.output import replacing

SURVEYS = ("ztf", "lsst")


@click.command()
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for ztf.avro, lsst.avro and truth.parquet.",
)
@click.option("--alerts", default=2000, show_default=True, type=click.IntRange(1, 1_000_000))
@click.option("--nights", default=60, show_default=True, type=click.IntRange(1, 3650))
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
@click.option(
    "--survey",
    "surveys",
    multiple=True,
    default=SURVEYS,
    type=click.Choice(SURVEYS),
    help="Only this survey; lsst is Rubin.  [default: both]",
)
@click.option("--clean", is_flag=True, help="Only transients, with nothing but their noise.")
@click.option("--rare", is_flag=True, help="End with three fast transients and an odd supernova.")
def simulate(
    output: Path,
    alerts: int,
    nights: int,
    seed: int,
    surveys: tuple[str, ...],
    clean: bool,
    rare: bool,
) -> None:
    """Write simulated ZTF and Rubin alerts, and the truth about their objects.

    Besides supernovae and tidal disruptions there are variable stars, AGN, asteroids and bogus
    alerts, and the photometry has spurious limits, outliers and offsets.
    """
    import pyarrow.parquet as pq

    from broker_module.alerts import minimal
    from broker_module.alerts.surveys import KNOWN
    from broker_module.avro import containers
    from broker_module.simulation import stream

    output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        truth = stack.enter_context(replacing(output / "truth.parquet"))
        files = {}
        for name in SURVEYS:  # both, so that none is left from an earlier run
            path = stack.enter_context(replacing(output / f"{name}.avro"))
            files[name] = stack.enter_context(path.open("wb"))
            files[name].write(containers.container_header(minimal.schema(KNOWN[name])))
        advance = stack.enter_context(progress("Simulating", alerts))
        simulation = stream.simulate(
            alerts, nights=nights, seed=seed, surveys=surveys, dirty=not clean, rare=rare
        )
        pq.write_table(simulation.truth, truth, data_page_version="1.0")  # as old pyarrow reads
        for _, survey, record in simulation.records():
            files[survey].write(containers.container_block(record))
            advance(1)

    kinds = Counter(simulation.truth["kind"].to_pylist())
    click.echo(
        f"Wrote {counted(alerts, 'simulated alert')} of {counted(len(simulation.truth), 'object')} "
        f"to {output}: " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common()),
        err=True,
    )
