"""`rainbow-broker targets`: what to observe tonight."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.list_options import list_options, wanted_by
from broker_module.cli.options import config_option, output_cluster, servers_option
from broker_module.cli.report import progress
from broker_module.errors import InputError
from broker_module.output import replacing

if TYPE_CHECKING:
    import pyarrow as pa

    from broker_module.settings.sections import Output


_TABLE_ROWS = 50


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=Path)
@config_option
@servers_option
@click.option("--topic", metavar="NAME", help="The topic of packets, when no FILE is given.")
@list_options
@click.option(
    "--at",
    metavar="WHEN",
    help="Plan as of now, latest (the newest packet's time), an MJD, or a UTC date and time.  "
    "[default: now; latest for files with nothing recent]",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"At most N rows.  [default: {_TABLE_ROWS} in a table, all in a file]",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with more columns.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "spreadsheet", "starlist", "tom"]),
    help="CSV; CSV whose long ids survive a spreadsheet; a starlist for Keck or Lick; or CSV for "
    "the TOM Toolkit.",
)
@click.option("-o", "--output", type=Path, help="Write the list to this file.")
def targets(
    files: tuple[Path, ...],
    config: Path | None,
    servers: str | None,
    topic: str | None,
    at: str | None,
    limit: int | None,
    as_csv: bool,
    form: str | None,
    output: Path | None,
    **choices: Any,
) -> None:
    """Rank the sources to observe from a site on a night.

    It reads the FILEs that `enrich`, `tail` or `fit` wrote, or else a topic. Ids that are matched
    make one row. What a --catalogue has classified is left out.

    \b
      rainbow-broker targets packets.parquet --site palomar --mag-limit 20
    """
    from broker_module.cli.target_table import account, print_table
    from broker_module.packets.reading import to_dicts
    from broker_module.targets.exports import FORMATS
    from broker_module.targets.inputs import batches_of
    from broker_module.targets.planning import make_plan

    cluster = origin(files, config, servers, topic)
    form = form or ("csv" if as_csv or output else None)
    if output and form != "starlist" and output.suffix.lower() != ".csv":
        raise InputError(f"{output}: the list is written as .csv, or with --format starlist")
    request, catalogue, private = wanted_by(choices)
    # A quiet topic may be a fault, and must not pass for tonight.
    at = at or (None if files else "now")

    def read() -> Iterator[pa.RecordBatch]:
        with progress("Reading packets") as advance:
            for packets in from_topic(cluster, private) if cluster else batches_of(files):
                yield packets
                advance(len(packets))

    with ExitStack() as stack:
        inputs = [*files, choices["catalogue"]] if catalogue else files
        partial = stack.enter_context(replacing(output, inputs)) if output else None
        plan = make_plan(
            read(), request, at, catalogue, limit or (None if form else _TABLE_ROWS), private
        )
        rows = (row for batch in plan.table.to_batches() for row in to_dicts(batch))
        if form and partial:
            partial.write_bytes(FORMATS[form](rows).encode())
        elif form:
            click.echo(FORMATS[form](rows), nl=False)
        elif len(plan.table):
            print_table(list(rows), request)
    says = account(plan, request)
    if plan.newest_mjd is None and not private:
        says.append("Asteroids are never listed, nor private packets without --private")
    if output:
        says.append(f"Wrote {output}")
    click.echo(". ".join(says) + ".", err=True)


def origin(
    files: tuple[Path, ...], config: Path | None, servers: str | None, topic: str | None
) -> Output | None:
    """The topic that packets are to come from; None if they come from files."""
    if files and (servers or topic):
        raise click.UsageError("give files or a topic, not both")
    try:
        return None if files else output_cluster(config, servers, topic)
    except click.UsageError as error:
        raise click.UsageError(f"give a FILE of packets, or {error.message}") from None


def from_topic(cluster: Output, private: bool) -> Iterator[pa.RecordBatch]:
    from broker_module.targets.topics import every_packet

    with every_packet(cluster, follow=False, private=private) as packets:
        yield from packets.batches()
