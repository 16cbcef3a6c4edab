"""`rainbow-broker targets`: what to observe tonight."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

import click

from broker_module.cli.options import config_option, output_cluster, servers_option
from broker_module.cli.report import counted, printable, progress
from broker_module.errors import InputError
from broker_module.output import replacing

if TYPE_CHECKING:
    import pyarrow as pa

    from broker_module.targets.planning import Plan
    from broker_module.targets.request import Request

_TABLE_ROWS = 50
_CLASSES = "ia, ii, ibc, slsn, tde, agn or star"
_REASONS = {
    "max_age": "with no alert for {max_age:g} days (--max-age)",
    "survey": "of other surveys",
    "classes": "unlikely to be of that class (--min-probability)",
    "unclassified": "already classified",
    "younger_than": "too old",
    "peak_from": "not due to peak so late",
    "peak_to": "not due to peak so soon",
    "min_hours": "with under {min_hours:g} dark hours at airmass {max_airmass:g} (--min-hours)",
    "mag_limit": "fainter than {mag_limit}",
    "min_moon": "too near the Moon",
}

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
@click.option("--survey", multiple=True, metavar="NAME", help="Only sources seen by ztf, or lsst.")
@click.option("--class", "classes", multiple=True, metavar="NAME", help=f"Likely {_CLASSES}.")
@_number("--min-probability", "P", "How likely, summed over each --class.  [default: 0.5]")
@click.option("--unclassified", is_flag=True, help="Leave out what the alerts give a class for.")
@catalogue_option
@_number("--younger-than", "DAYS", "First detected at most this long before the night.")
@_number("--peak-from", "DAYS", "Peaking at least this long after the night; negative for before.")
@_number("--peak-to", "DAYS", "Peaking at most this long after the night.")
@_number("--mag-limit", "MAG", "The telescope's limit. Also gives each source's last night.")
@click.option("--band", metavar="g|r|i", help="The band of the night's magnitude.  [default: r]")
@_number("--max-airmass", "X", "Count the dark hours below this airmass.  [default: 2]")
@_number("--min-hours", "HOURS", "With a site, ask for this many.  [default: 0.5]")
@_number("--twilight", "DEGREES", "How far down the Sun is when it is dark.  [default: 18]")
@_number("--min-moon", "DEGREES", "At least this far from the Moon.")
@click.option(
    "--sort",
    metavar="ORDER",
    help="peak (soonest), nearest (to its peak), young, mag (brightest), hours, latest (alert), "
    "or a class.  [default: peak]",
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
    as_csv: bool,
    form: str | None,
    output: Path | None,
    **choices: Any,
) -> None:
    """Rank the sources to observe from a site on a night.

    It reads the FILEs that `enrich`, `tail` or `fit` wrote, or else a topic. Ids that were joined
    make one row. What a --catalogue has classified is left out.

    \b
      rainbow-broker targets packets.parquet --site palomar --mag-limit 20
    """
    from broker_module.packets.reading import to_dicts
    from broker_module.targets.exports import FORMATS
    from broker_module.targets.inputs import batches_of
    from broker_module.targets.planning import make_plan
    from broker_module.targets.request import request_of

    check_origin(files, config, servers, topic)
    form = form or ("csv" if as_csv or output else None)
    if output and form != "starlist" and output.suffix.lower() != ".csv":
        raise InputError(f"{output}: the list is written as .csv, or with --format starlist")
    request = request_of({**choices, "unclassified": choices["unclassified"] or bool(catalogue)})
    # A quiet topic may be a fault, and must not pass for tonight.
    at = at or (None if files else "now")

    def read() -> Iterator[pa.RecordBatch]:
        with progress("Reading packets") as advance:
            for packets in batches_of(files) if files else _from_topic(config, servers, topic):
                yield packets
                advance(len(packets))

    with ExitStack() as stack:
        inputs = [*files, catalogue] if catalogue else files
        partial = stack.enter_context(replacing(output, inputs)) if output else None
        plan = make_plan(read(), request, at, catalogue, limit or (None if form else _TABLE_ROWS))
        rows = (row for batch in plan.table.to_batches() for row in to_dicts(batch))
        if form and partial:
            partial.write_bytes(FORMATS[form](rows).encode())
        elif form:
            click.echo(FORMATS[form](rows), nl=False)
        elif len(plan.table):
            _print_table(list(rows), request)
    says = _account(plan, request) + [f"Wrote {output}"] * bool(output)
    click.echo(". ".join(says) + ".", err=True)


def check_origin(
    files: tuple[Path, ...], config: Path | None, servers: str | None, topic: str | None
) -> None:
    """Raise unless the packets are to come either from files or from a topic."""
    if files and (servers or topic):
        raise click.UsageError("give files or a topic, not both")
    if not (files or servers or config):
        raise click.UsageError("give a FILE of packets, or --servers for a topic")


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


def _account(plan: Plan, request: Request) -> list[str]:
    """Sentences on what the list is for, and on what is missing from it."""
    from broker_module.targets.dates import now, utc

    as_of, night = plan.when.as_of, plan.when.night
    passed = f"{counted(plan.choice.n_targets, 'target')} passed {' or '.join(request.filter)}"
    says = [f"{passed} as of {utc(as_of)} UTC"]
    if abs(as_of - now()) > 1:
        says[0] += f" (MJD {as_of:.2f}), which is not tonight"
    if night and night.dark:
        dark = " to ".join(utc(mjd)[-5:] for mjd in night.dark)
        says.append(
            f"The night of {night.evening} at {night.site.name} is dark from {dark} UTC, "
            f"with the Moon {night.moon_lit:.0%} lit"
        )
    elif night:
        says.append(
            f"On the night of {night.evening} at {night.site.name} the Sun is never "
            f"{night.twilight:g}° down (--twilight)"
        )
    if len(plan.table) < plan.choice.n_targets:
        says.append(f"Listed the first {len(plan.table):,}")
    values = {**request.model_dump(), "max_age": plan.max_age}
    cuts = [(n, _REASONS[cut]) for cut, n in plan.choice.left_out.items() if cut in _REASONS]
    if cuts:
        says.append("Left out " + "; ".join(f"{n:,} {why.format(**values)}" for n, why in cuts))
    if not len(plan.table) and (n_failed := plan.choice.left_out.get("filter")):
        says.append(f"{counted(n_failed, 'source')} failed the filter (--filter all)")
    if plan.newest_mjd is not None and as_of - plan.newest_mjd > plan.max_age:
        says.append(
            f"The newest packet is from {utc(plan.newest_mjd)}: --at latest gives that night"
        )
    if plan.n_filter_errors:
        says.append(f"A filter raised an error on {counted(plan.n_filter_errors, 'packet')}")
    return says


def _print_table(rows: list[dict[str, Any]], request: Request) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from broker_module.targets.dates import utc

    def number(name: str, form: str) -> Callable[[dict[str, Any]], str]:
        return lambda row: "-" if row[name] is None else format(row[name], form)

    def interval(row: dict[str, Any]) -> str:
        if row["peak_mjd"] is None or row["peak_mjd_lo"] is None:
            return "-"
        night = row["peak_mjd"] - row["days_to_peak"]
        return f"{row['peak_mjd_lo'] - night:+.1f} to {row['peak_mjd_hi'] - night:+.1f}"

    def brightness(row: dict[str, Any]) -> str:
        if row["night_mag_is"] == "forecast":
            return "{night_mag:.1f} ({night_mag_lo:.1f} to {night_mag_hi:.1f})".format(**row)
        return "-" if row["night_mag"] is None else f"{row['night_mag']:.1f} (last seen)"

    def odds(row: dict[str, Any]) -> str:
        name = row["likeliest_class"]
        return f"{name} {row[f'p_{name}']:.0%}" if name else "-"

    def last_night(row: dict[str, Any]) -> str:
        return (row["last_night"] or "-") + "+" * bool(row["outlasts_forecast"])

    at_site = {
        "hours": number("hours", ".1f"),
        "best (UTC)": lambda row: (row["best_time"] or "-")[-5:],
        "airmass": number("best_airmass", ".2f"),
        "Moon": number("moon_distance", ".0f"),
    }
    columns = {
        "#": lambda row: str(row["rank"]),
        "object": lambda row: ":".join(filter(None, (row["survey"], row["object_id"]))),
        "ra": number("ra", ".5f"),
        "dec": number("dec", "+.5f"),
        "mag": number("mag", ".2f"),
        "band": lambda row: row["band"] or "-",
        "days ago": number("days_since_alert", ".1f"),
        "peak (UTC)": lambda row: utc(row["peak_mjd"])[:10] if row["peak_mjd"] else "-",
        "in days": number("days_to_peak", "+.1f"),
        "68%": interval,
        "peak mag": number("peak_mag", ".1f"),
        "class": odds,
        "age": number("age", ".1f"),
        f"{request.band} that night": brightness,
        **({"last night": last_night} if request.mag_limit else {}),
        **(at_site if request.site else {}),
        "flags": lambda row: " ".join(row["flags"]),
    }
    words = ("object", "band", "class", f"{request.band} that night", "last night", "flags")
    heads = [Column(name, justify="left" if name in words else "right") for name in columns]
    table = Table(*heads, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(printable(cell(row)) for cell in columns.values()))
    # Wider than any row: a narrow terminal may fold a line, but no digit is ever cut.
    console = Console(width=500, markup=False, emoji=False, color_system=None)
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(map(str.rstrip, capture.get().splitlines())))
