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
from broker_module.output import replacing

if TYPE_CHECKING:
    import pyarrow as pa

_SHOWN = {
    "object_id": "",
    "status": "",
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
@click.argument("tables", metavar="TABLE...", nargs=-1, required=True, type=shared.FILE)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .parquet, .csv or .jsonl file. Without it, the main results are printed.",
)
@shared.table_options
def fit(tables: tuple[Path, ...], output: Path | None, **options: Any) -> None:
    """Fit the light curves in CSV, ECSV, Parquet or text tables.

    A table has a row per measurement, with a time, a band, a magnitude or flux and its error, and
    an object id if there is more than one. Where units or bands are ambiguous, the command stops
    and names the option to give.
    """
    from rich.console import Console
    from rich.progress import Progress

    from broker_module.desk.engines import fit_objects
    from broker_module.desk.results import format_of, write_results
    from broker_module.desk.spool import CHUNK_OBJECTS, Spool

    model, engine = shared.chosen_model(options), options["engine"]
    reader, statuses = shared.table_reader(options, model), Counter[str]()
    console = Console(stderr=True)
    with ExitStack() as stack:
        if output:
            format_of(output)
            partial = stack.enter_context(
                replacing(output, [*tables, *shared.input_files(options)])
            )
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            task = bar.add_task("Reading", total=None)
            spool = Spool(reader.read(tables), stack.enter_context(tempfile.TemporaryFile()))
            shared.add_corrections(reader, options)
            bar.update(task, description="Fitting", total=len(reader.objects.ids))

            def results() -> Iterator[pa.Table]:
                for points in spool.chunks(10 if engine == "minuit" else CHUNK_OBJECTS):
                    fitted = fit_objects(points, reader, model, engine)
                    statuses.update(fitted["status"].to_pylist())
                    bar.advance(task, len(fitted))
                    yield fitted

            if output:
                bands = [band for band in model.band_names if band in reader.labels]
                baselines = [f"baseline_{band}" for band in bands if model.baselines]
                write_results(results(), partial, bands, [*model.parameter_names, *baselines])
            else:
                shown = _first_rows(results())
    for line in reader.account():
        click.echo(line, err=True)
    if not output:
        _show(shown)
    total = sum(statuses.values())
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    where = f"Wrote {output}." if output else "Give -o FILE for every field and object."
    objects = f"{total:,} object{'s' * (total != 1)}"
    click.echo(f"{objects} from {reader.n_rows:,} rows: {tally}. {where}", err=True)


def _first_rows(chunks: Iterable[pa.Table]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for chunk in chunks:
        rows += chunk.slice(0, MOST_SHOWN - len(rows)).to_pylist()
    return rows


def _show(rows: list[dict[str, Any]]) -> None:
    lines = [[*_SHOWN, "flags"]]
    for row in rows:
        row["object_id"] = repr(row["object_id"])[1:-1]  # control characters stay text
        cells = ["-" if row[name] is None else format(row[name], f) for name, f in _SHOWN.items()]
        lines.append([*cells, " ".join(row["flags"])])
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
