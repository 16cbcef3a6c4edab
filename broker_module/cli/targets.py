"""`rainbow-broker targets`: what to observe tonight."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.options import config_option, output_cluster, servers_option
from broker_module.cli.report import counted, printable, progress
from broker_module.errors import InputError
from broker_module.output import replacing, spreadsheet_text

if TYPE_CHECKING:
    import pyarrow as pa

_MJD_ZERO = datetime(1858, 11, 17, tzinfo=timezone.utc)
_MJD_RANGE = (15_000, 100_000)  # the years 1900 to 2132
_TABLE_ROWS = 50


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=Path)
@config_option
@servers_option
@click.option("--topic", metavar="NAME", help="The topic of packets, when no FILE is given.")
@click.option(
    "--filter",
    "specs",
    multiple=True,
    default=["rising"],
    metavar="FILTER",
    help="rising[:DAYS], young[:DAYS], tde-like, module:function, file.py:function or all. "
    "Repeat it for sources that pass any.  [default: rising]",
)
@click.option(
    "--at",
    metavar="WHEN",
    help="now, latest (the newest packet's time), an MJD, or a UTC date and time.  "
    "[default: now; latest for files with nothing recent]",
)
@click.option(
    "--max-age",
    default=4.0,
    show_default=True,
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Leave out sources with no alert for this long.",
)
@click.option(
    "--sort",
    type=click.Choice(["peak", "mag"]),
    default="peak",
    show_default=True,
    help="Soonest peak first, or brightest.",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"At most N rows.  [default: {_TABLE_ROWS} in a table, all in CSV]",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with more columns.")
@click.option("-o", "--output", type=Path, help="Write the CSV to this file.")
def targets(
    files: tuple[Path, ...],
    config: Path | None,
    servers: str | None,
    topic: str | None,
    specs: tuple[str, ...],
    at: str | None,
    max_age: float,
    sort: str,
    limit: int | None,
    as_csv: bool,
    output: Path | None,
) -> None:
    """Rank the sources whose latest packet passes a filter.

    Packets come from the FILEs that `enrich` or `tail` wrote, or else from a topic. Ids that were
    joined make one row.
    """
    from broker_module import filters
    from broker_module.targets.latest import Targets

    if files and (servers or topic):
        raise click.UsageError("give files or a topic, not both")
    if not (files or servers or config):
        raise click.UsageError("give a FILE of packets, or --servers for a topic")
    if output and output.suffix.lower() != ".csv":
        raise InputError(f"{output}: the list of targets is written as .csv")
    until = math.inf if at in (None, "now", "latest") else _mjd_of(str(at))
    found = Targets([] if "all" in specs else [filters.load(spec) for spec in specs], until)

    with ExitStack() as stack:
        partial = stack.enter_context(replacing(output, files)) if output else None
        with progress("Reading packets") as advance:
            for packets in _from_files(files) if files else _from_topic(config, servers, topic):
                found.add(packets)
                advance(len(packets))

        clock, newest = _mjd(datetime.now(timezone.utc)), found.newest_mjd()
        now = clock if math.isinf(until) else until
        behind = newest is not None and abs(now - newest) > max_age
        # A quiet topic may be a fault, and must not pass for tonight. An old file is an archive.
        if newest is not None and (at == "latest" or (at is None and files and behind)):
            now = newest
        rows, n_stale = found.ranked(now, max_age, sort)
        shown = rows[: limit or (None if as_csv or output else _TABLE_ROWS)]
        if partial:
            partial.write_bytes(_csv(shown).encode())
        elif as_csv:
            click.echo(_csv(shown), nl=False)
        elif shown:
            _print_table(shown)

    says = [f"{counted(len(rows), 'target')} passed {' or '.join(specs)} as of {_date(now)} UTC"]
    if abs(now - clock) > 1:
        says[0] += f" (MJD {now:.2f}), which is not tonight"
    if len(shown) < len(rows):
        says.append(f"Listed the first {len(shown):,}")
    if n_stale:
        says.append(f"Left out {n_stale:,} with no alert for {max_age:g} days (--max-age)")
    if newest is not None and now - newest > max_age:
        says.append(f"The newest packet is from {_date(newest)}: --at latest gives that night")
    if found.n_errors:
        says.append(f"A filter raised an error on {counted(found.n_errors, 'packet')}")
    if output:
        says.append(f"Wrote {output}")
    click.echo(". ".join(says) + ".", err=True)


def _from_files(files: tuple[Path, ...]) -> Iterator[pa.RecordBatch]:
    from broker_module.packets.files import read_packets

    for path in files:
        yield from read_packets(path)


def _from_topic(
    config: Path | None, servers: str | None, topic: str | None
) -> Iterator[pa.RecordBatch]:
    from broker_module.kafka.subscription import subscribe
    from broker_module.settings.sections import reveal

    cluster = output_cluster(config, servers, topic)
    with subscribe(
        cluster.servers,
        cluster.topic,
        follow=False,
        registry=reveal(cluster.registry_url),
        config=cluster.client_config(),
    ) as packets:
        yield from packets.batches()


def _mjd(moment: datetime) -> float:
    """TAI is 37 seconds ahead of this, which no schedule notices."""
    return (moment - _MJD_ZERO) / timedelta(days=1)


def _mjd_of(text: str) -> float:
    try:
        mjd = float(text)
    except ValueError:
        try:
            moment = datetime.fromisoformat(text.removesuffix("Z"))
            mjd = _mjd(moment.replace(tzinfo=moment.tzinfo or timezone.utc))
            mjd += len(text) == len("2021-07-04")  # a date alone includes its own alerts
        except ValueError:
            mjd = math.nan
    if not _MJD_RANGE[0] < mjd < _MJD_RANGE[1]:
        raise InputError(f"--at {text}: give now, latest, an MJD, or a time like 2021-07-04T22:00")
    return mjd


def _date(mjd: float) -> str:
    if not _MJD_RANGE[0] < mjd < _MJD_RANGE[1]:
        return f"MJD {mjd:.1f}"
    return f"{_MJD_ZERO + timedelta(days=mjd):%Y-%m-%d %H:%M}"


def _csv(rows: list[dict[str, Any]]) -> str:
    from broker_module.targets.latest import COLUMNS

    def cell(name: str, value: Any) -> Any:
        if isinstance(value, float):
            return round(value, 6 if name in ("ra", "dec") else 3)
        value = " ".join(value) if isinstance(value, list) else value
        return spreadsheet_text(value) if isinstance(value, str) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([cell(name, row[name]) for name in COLUMNS] for row in rows)
    return text.getvalue()


def _print_table(rows: list[dict[str, Any]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    def number(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    def interval(row: dict[str, Any]) -> str:
        if row["peak_mjd"] is None:
            return "-"
        now = row["peak_mjd"] - row["days_to_peak"]
        return f"{row['peak_mjd_lo'] - now:+.1f} to {row['peak_mjd_hi'] - now:+.1f}"

    columns = {
        "#": lambda row: str(row["rank"]),
        "object": lambda row: f"{row['survey']}:{row['object_id']}",
        "ra": lambda row: f"{row['ra']:.5f}",
        "dec": lambda row: f"{row['dec']:+.5f}",
        "mag": lambda row: number(row["mag"], ".2f"),
        "band": lambda row: row["band"] or "-",
        "days ago": lambda row: f"{row['days_since_alert']:.1f}",
        "peak (UTC)": lambda row: _date(row["peak_mjd"])[:10] if row["peak_mjd"] else "-",
        "in days": lambda row: number(row["days_to_peak"], "+.1f"),
        "68%": interval,
        "peak mag": lambda row: number(row["peak_mag"], ".1f"),
        "flags": lambda row: " ".join(row["flags"]),
    }
    words = ("object", "band", "flags")
    heads = [Column(name, justify="left" if name in words else "right") for name in columns]
    table = Table(*heads, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(printable(cell(row)) for cell in columns.values()))
    # Wider than any row: a narrow terminal may fold a line, but no digit is ever cut.
    console = Console(width=400, markup=False, emoji=False, color_system=None)
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(map(str.rstrip, capture.get().splitlines())))
