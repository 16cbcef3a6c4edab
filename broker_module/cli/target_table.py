"""A night's list as `targets` prints it: the table, and the closing line."""

from __future__ import annotations

from typing import Any, Callable

import click
from rich.console import Console
from rich.table import Column, Table

from broker_module.cli.report import counted, printable
from broker_module.filters import ODD
from broker_module.schema.classes import CLASS_NAMED
from broker_module.targets import words
from broker_module.targets.dates import now, utc
from broker_module.targets.planning import Plan
from broker_module.targets.reasons import REASONS, reason_in_words
from broker_module.targets.request import Request


def account(plan: Plan, request: Request) -> list[str]:
    """Sentences on what the list is for, and on what is missing from it."""
    as_of = plan.when.as_of
    night = plan.when.night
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
        if plan.when.dark_left != night.dark:
            says.append(
                "Only the hours that are left count" if plan.when.dark_left else "That dark is over"
            )
    elif night:
        says.append(
            f"On the night of {night.evening} at {night.site.name} the Sun is never "
            f"{night.twilight:g}° down (--twilight)"
        )
    if len(plan.table) < plan.choice.n_targets:
        says.append(f"Listed the first {len(plan.table):,}")
    cuts = [
        f"{count:,} {reason_in_words(name, request, plan.when)}{_way_back(name)}"
        for name, count in plan.choice.left_out.items()
        if name != "filter"
    ]
    if cuts:
        says.append("Left out " + "; ".join(cuts))
    if n_failed := plan.choice.left_out.get("filter"):
        says.append(f"{counted(n_failed, 'source')} failed the filter (--filter all)")
    if plan.newest_mjd is not None and as_of - plan.newest_mjd > request.age_limit:
        says.append(
            f"The newest packet is from {utc(plan.newest_mjd)}: --at latest gives that night"
        )
    if plan.n_filter_errors:
        says.append(f"A filter raised an error on {counted(plan.n_filter_errors, 'packet')}")
    return says


def _way_back(reason: str) -> str:
    """The option to give, for a cut that is made unless the user says otherwise."""
    options = (name for name, value in REASONS[reason].lift.items() if value is not None)
    return "".join(f" (--{name.replace('_', '-')})" for name in options)


def _shown(cell: str | None) -> str:
    return "-" if cell is None else printable(cell)


def print_table(rows: list[dict[str, Any]], request: Request) -> None:
    """The main columns; those of a site, a limit, or the fast and odd only if they apply."""

    def number(name: str, form: str) -> Callable[[dict[str, Any]], str]:
        return lambda row: "-" if row[name] is None else format(row[name], form)

    def last_night(row: dict[str, Any]) -> str:
        return (row["last_night"] or "-") + ("+" if row["outlasts_forecast"] else "")

    def flags(row: dict[str, Any]) -> str:
        return " ".join(row["flags"] if row["public"] else ["private", *row["flags"]])

    def oddity(row: dict[str, Any]) -> str:
        return " ".join(filter(None, (number("oddity", ".3f")(row), row["oddity_reason"])))

    fast = CLASS_NAMED["fast"].threshold
    has_fast = any((row["p_fast"] or 0) >= fast for row in rows)
    has_odd = request.sort == "odd" or any((row["oddity"] or 0) >= ODD for row in rows)

    at_site: dict[str, Callable[[dict[str, Any]], str | None]] = {
        "hours": number("hours", ".1f"),
        "best (UTC)": words.best_time,
        "airmass": number("best_airmass", ".2f"),
        "Moon": words.moon,
    }
    columns: dict[str, Callable[[dict[str, Any]], str | None]] = {
        "#": lambda row: str(row["rank"]),
        "object": lambda row: row["id"],
        "ra": number("ra", ".5f"),
        "dec": number("dec", "+.5f"),
        "mag": number("mag", ".2f"),
        "band": lambda row: row["band"] or "-",
        "days ago": number("days_since_alert", ".1f"),
        "peak (UTC)": words.peak_date,
        "in days": number("days_to_peak", "+.1f"),
        "68%": words.peak_interval,
        "peak mag": number("peak_mag", ".1f"),
        "class": words.likeliest_class,
        **({"fast": number("p_fast", ".0%")} if has_fast else {}),
        "age": number("age", ".1f"),
        f"{request.band} that night": words.brightness,
        **({"last night": last_night} if request.mag_limit else {}),
        **(at_site if request.site else {}),
        **({"oddity": oddity} if has_odd else {}),
        "flags": flags,
    }
    of_text = (
        "object",
        "band",
        "class",
        f"{request.band} that night",
        "last night",
        "oddity",
        "flags",
    )
    heads = [Column(name, justify="left" if name in of_text else "right") for name in columns]
    table = Table(*heads, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_shown(cell(row)) for cell in columns.values()))
    # Wider than any row: a narrow terminal may fold a line, but no digit is ever cut.
    console = Console(width=500, markup=False, emoji=False, color_system=None)
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(map(str.rstrip, capture.get().splitlines())))
