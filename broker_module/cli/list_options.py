"""The options that choose a night's list, for every command that makes one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

import click

from broker_module.schema.classes import CLASSES
from broker_module.schema.surveys import ALERT_SURVEYS
from broker_module.targets.choices import BANDS, DEFAULT_BAND, ORDERS, USUAL_FILTERS

if TYPE_CHECKING:
    from broker_module.targets.catalogue import Catalogue
    from broker_module.targets.request import Request


class Wanted(NamedTuple):
    """What the `list_options` ask for."""

    request: Request
    catalogue: Catalogue | None
    private: bool


def wanted_by(options: dict[str, Any]) -> Wanted:
    """From the values of the `list_options`, as click passes them to a command."""
    from broker_module.targets.request import request_of

    choices = dict(options)
    path = choices.pop("catalogue")
    class_column = choices.pop("catalogue_class")
    private = choices.pop("private")
    request = request_of({**choices, "unclassified": choices["unclassified"] or bool(path)})
    return Wanted(request, catalogue_in(path, class_column), private)


def catalogue_in(path: Path | None, class_column: str | None) -> Catalogue | None:
    """From the `catalogue_options`. It tells the user of any rows that it cannot use."""
    from broker_module.targets.catalogue import load_catalogue

    catalogue = load_catalogue(path, class_column) if path else None
    if catalogue and catalogue.caveat:
        click.echo(f"{catalogue.caveat}.", err=True)
    return catalogue


def _together(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _either(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def _number(flag: str, metavar: str, text: str) -> Callable:
    return click.option(flag, type=float, metavar=metavar, help=text)


site_option = click.option(
    "--site",
    metavar="SITE",
    help="An observatory such as palomar, maunakea or la-silla, or LATITUDE,LONGITUDE (east).",
)
catalogue_options = _together(
    click.option(
        "--catalogue",
        type=click.Path(dir_okay=False, path_type=Path),
        metavar="FILE",
        help="A CSV of classified sources with ra and dec, such as TNS's.",
    ),
    click.option(
        "--catalogue-class",
        metavar="COLUMN",
        help="Its column of classes, where that is in doubt; or all, if every row is classified.",
    ),
)
private_option = click.option(
    "--private", is_flag=True, help="Use packets that hold private photometry too, and mark them."
)
list_options = _together(
    site_option,
    click.option("--night", metavar="DATE", help="The evening's local date.  [default: tonight]"),
    click.option(
        "--filter",
        multiple=True,
        metavar="FILTER",
        help="rising[:DAYS], young[:DAYS], fast[:P], odd[:X], class:NAME[:P], tde-like, tides, "
        "module:function, file.py:function or all. Repeat it for sources that pass any.  "
        f"[default: {_either(USUAL_FILTERS)}; all if you choose by class, peak, oddity or trigger]",
    ),
    _number("--max-age", "DAYS", "Leave out sources with no alert for this long.  [default: 4]"),
    click.option(
        "--first-after", metavar="WHEN", help="First detected after this MJD, or UTC date and time."
    ),
    click.option(
        "--near", metavar="RA,DEC", help="In a circle around here, in degrees or sexagesimal."
    ),
    _number("--within", "DEGREES", "The radius of that circle.  [default: 1]"),
    click.option(
        "--survey",
        multiple=True,
        metavar="NAME",
        help=f"Only sources seen by {_either(ALERT_SURVEYS)}.",
    ),
    click.option(
        "--class", "classes", multiple=True, metavar="NAME", help=f"Likely {_either(CLASSES)}."
    ),
    _number("--min-probability", "P", "How likely, summed over each --class.  [default: 0.5]"),
    click.option(
        "--unclassified", is_flag=True, help="Leave out what the alerts give a class for."
    ),
    catalogue_options,
    _number("--younger-than", "DAYS", "First detected at most this long before the night."),
    _number(
        "--peak-from", "DAYS", "Peaking at least this long after the night; negative for before."
    ),
    _number("--peak-to", "DAYS", "Peaking at most this long after the night."),
    _number("--mag-limit", "MAG", "The telescope's limit. Also gives each source's last night."),
    click.option(
        "--band",
        metavar="|".join(BANDS),
        help=f"Give the night's magnitude in the band nearest to this.  [default: {DEFAULT_BAND}]",
    ),
    _number("--max-airmass", "X", "Count the dark hours below this airmass.  [default: 2]"),
    _number("--min-hours", "HOURS", "With a site, ask for this many.  [default: 0.5]"),
    _number("--twilight", "DEGREES", "How far down the Sun is when it is dark.  [default: 18]"),
    _number("--min-moon", "DEGREES", "At least this far from the Moon, while it is up."),
    click.option(
        "--sort",
        metavar="ORDER",
        help="; ".join(f"{name} ({words.lower()})" for name, words in ORDERS.items())
        + "; or a class.  [default: peak]",
    ),
    private_option,
)
