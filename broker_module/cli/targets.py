"""`rainbow-broker targets`: what to observe tonight."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

import click

from broker_module.cli.options import config_option, output_cluster, servers_option
from broker_module.cli.report import progress
from broker_module.errors import InputError
from broker_module.output import replacing
from broker_module.schema.classes import CLASSES
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.targets.choices import BANDS, DEFAULT_BAND, ORDERS

if TYPE_CHECKING:
    import pyarrow as pa

    from broker_module.settings.sections import Output


_TABLE_ROWS = 50

site_option = click.option(
    "--site",
    metavar="SITE",
    help="An observatory such as palomar, maunakea or la-silla, or LATITUDE,LONGITUDE (east).",
)
catalogue_option = click.option(
    "--catalogue",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A CSV of classified sources with ra and dec, such as TNS's.",
)
private_option = click.option(
    "--private", is_flag=True, help="Use packets that hold private photometry too, and mark them."
)


def _either(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def _number(flag: str, metavar: str, text: str) -> Callable:
    return click.option(flag, type=float, metavar=metavar, help=text)


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=Path)
@config_option
@servers_option
@click.option("--topic", metavar="NAME", help="The topic of packets, when no FILE is given.")
@site_option
@click.option("--night", metavar="DATE", help="The evening's local date.  [default: tonight]")
@click.option(
    "--at",
    metavar="WHEN",
    help="Plan as of now, latest (the newest packet's time), an MJD, or a UTC date and time.  "
    "[default: now; latest for files with nothing recent]",
)
@click.option(
    "--filter",
    multiple=True,
    metavar="FILTER",
    help="rising[:DAYS], young[:DAYS], class:NAME[:P], tde-like, tides, module:function, "
    "file.py:function or all. Repeat it for sources that pass any.  "
    "[default: rising, widened when you choose by class, peak or age]",
)
@_number("--max-age", "DAYS", "Leave out sources with no alert for this long.  [default: 4]")
@click.option(
    "--survey",
    multiple=True,
    metavar="NAME",
    help=f"Only sources seen by {_either(ALERT_SURVEYS)}.",
)
@click.option(
    "--class", "classes", multiple=True, metavar="NAME", help=f"Likely {_either(CLASSES)}."
)
@_number("--min-probability", "P", "How likely, summed over each --class.  [default: 0.5]")
@click.option("--unclassified", is_flag=True, help="Leave out what the alerts give a class for.")
@catalogue_option
@_number("--younger-than", "DAYS", "First detected at most this long before the night.")
@_number("--peak-from", "DAYS", "Peaking at least this long after the night; negative for before.")
@_number("--peak-to", "DAYS", "Peaking at most this long after the night.")
@_number("--mag-limit", "MAG", "The telescope's limit. Also gives each source's last night.")
@click.option(
    "--band",
    metavar="|".join(BANDS),
    help=f"Give the night's magnitude in the band nearest to this.  [default: {DEFAULT_BAND}]",
)
@_number("--max-airmass", "X", "Count the dark hours below this airmass.  [default: 2]")
@_number("--min-hours", "HOURS", "With a site, ask for this many.  [default: 0.5]")
@_number("--twilight", "DEGREES", "How far down the Sun is when it is dark.  [default: 18]")
@_number("--min-moon", "DEGREES", "At least this far from the Moon.")
@click.option(
    "--sort",
    metavar="ORDER",
    help="; ".join(f"{name} ({words.lower()})" for name, words in ORDERS.items())
    + "; or a class.  [default: peak]",
)
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"At most N rows.  [default: {_TABLE_ROWS} in a table, all in a file]",
)
@private_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with more columns.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "starlist", "tom"]),
    help="CSV, a telescope's starlist, or CSV for the TOM Toolkit.",
)
@click.option("-o", "--output", type=Path, help="Write the list to this file.")
def targets(
    files: tuple[Path, ...],
    config: Path | None,
    servers: str | None,
    topic: str | None,
    at: str | None,
    catalogue: Path | None,
    limit: int | None,
    private: bool,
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
    from broker_module.targets.request import request_of

    cluster = origin(files, config, servers, topic)
    form = form or ("csv" if as_csv or output else None)
    if output and form != "starlist" and output.suffix.lower() != ".csv":
        raise InputError(f"{output}: the list is written as .csv, or with --format starlist")
    request = request_of({**choices, "unclassified": choices["unclassified"] or bool(catalogue)})
    # A quiet topic may be a fault, and must not pass for tonight.
    at = at or (None if files else "now")

    def read() -> Iterator[pa.RecordBatch]:
        with progress("Reading packets") as advance:
            for packets in _from_topic(cluster, private) if cluster else batches_of(files):
                yield packets
                advance(len(packets))

    with ExitStack() as stack:
        inputs = [*files, catalogue] if catalogue else files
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


def _from_topic(cluster: Output, private: bool) -> Iterator[pa.RecordBatch]:
    from broker_module.targets.topics import every_packet

    with every_packet(cluster, follow=False, private=private) as packets:
        yield from packets.batches()
