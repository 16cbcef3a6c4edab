"""`rainbow-broker fit`: a table of light curves to a table of results."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli import table_options as shared
from broker_module.cli.options import opened_galaxies
from broker_module.cli.report import counted, printable, progress
from broker_module.output import replacing
from broker_module.schema.classes import CLASSES

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN = {
    "object_id": "",
    "status": "",
    "class": "",
    "peak_mjd": ".1f",
    "peak_mjd_lo": ".1f",
    "peak_mjd_hi": ".1f",
    "peak_mag": ".2f",
    "t_rise": ".1f",
    "t_fall": ".1f",
    "temperature": ".0f",
}
MOST_SHOWN = 40


@click.command()
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .parquet, .csv or .jsonl file. Without it, the main results are printed.",
)
@shared.table_options
def fit(tables: tuple[str, ...], output: Path | None, **options: Any) -> None:
    """Fit the light curves in tables, or an object of a history.

    A TABLE is text, ECSV, Parquet, FITS or JSON: a service's download, or a row per measurement
    with a time, a band, a magnitude or flux and its error, and an id if there are several objects.
    Where units or bands are ambiguous, the command stops and names the option to give.

    For a history's file or URL, give --object or --position.
    """
    from broker_module.desk.object_fits import fit_objects
    from broker_module.packets.files import RESULT_FORMATS, format_of, write_results
    from broker_module.tables.spool import CHUNK_OBJECTS, Spool

    sources = shared.sources_of(tables, options)
    model = shared.chosen_model(options)
    engine = options["engine"]
    reader = shared.table_reader(options, model)
    galaxies = opened_galaxies(options["galaxies"])
    statuses = Counter[str]()
    flags = Counter[str]()
    n_hosts = 0

    def results() -> Iterator[pa.Table]:
        nonlocal n_hosts
        ids = reader.objects.ids
        chunks = spool.chunks(10 if engine == "minuit" else CHUNK_OBJECTS)
        if options["wanted"]:
            number = ids.index(shared.choose(ids, options["wanted"]))
            chunks = iter([spool.points(number, number + 1)])
        with progress("Fitting objects", len(ids)) as advance:
            for points in chunks:
                fitted = fit_objects(points, reader, model, engine, galaxies)
                statuses.update(fitted["status"].to_pylist())
                for lists in fitted["flags"].chunks:
                    flags.update(lists.flatten().to_pylist())
                n_hosts += len(fitted) - fitted["host_offset_arcsec"].null_count
                advance(len(fitted))
                yield fitted

    with ExitStack() as stack:
        if output:
            format_of(output, RESULT_FORMATS)
            partial = stack.enter_context(replacing(output, shared.input_files(sources, options)))
        spool = Spool(shared.blocks(reader, sources), stack.enter_context(tempfile.TemporaryFile()))
        if output:
            bands = [band for band in model.band_names if band in reader.labels.taken]
            baselines = [f"baseline_{band}" for band in bands if model.baselines]
            write_results(results(), partial, bands, [*model.parameter_names, *baselines])
        else:
            _show(_first_rows(results()))

    if galaxies:
        click.echo(f"hosts: found for {counted(n_hosts, 'object')}", err=True)
    if flags:
        click.echo(f"flags: {_tally(flags)}", err=True)
    if flags["multiple_episodes"]:
        click.echo("Of several episodes one is fitted: --mjd-range picks another.", err=True)
    counts = f"{counted(sum(statuses.values()), 'object')} from {counted(reader.n_rows, 'row')}"
    where = f"Wrote {output}." if output else "Give -o FILE for every field and object."
    click.echo(f"{counts}: {_tally(statuses)}. {where}", err=True)


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def _first_rows(chunks: Iterable[pa.Table]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for chunk in chunks:
        rows += chunk.slice(0, MOST_SHOWN - len(rows)).to_pylist()
    return rows


def _show(rows: list[dict[str, Any]]) -> None:
    lines = [[*_SHOWN, "flags"]]
    for row in rows:
        row["object_id"] = printable(row["object_id"])
        odds = {name: row[f"p_{name}"] for name in CLASSES if row[f"p_{name}"] is not None}
        likeliest = max(odds, key=odds.__getitem__, default=None)
        row["class"] = likeliest and f"{likeliest}:{odds[likeliest]:.2f}"
        cells = ["-" if row[name] is None else format(row[name], f) for name, f in _SHOWN.items()]
        lines.append([*cells, " ".join(row["flags"])])
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
