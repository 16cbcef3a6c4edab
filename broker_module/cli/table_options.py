"""The options that say how to read and fit a table, which `fit` and `plot` share."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

import click

from broker_module.cli.report import printable, progress
from broker_module.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from broker_module.desk.tables import TableReader
    from broker_module.model.rainbow import Model

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _pairs(_: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, Any]:
    if not all("=" in pair for pair in given):
        raise click.BadParameter(f"write it as {option.metavar}")
    pairs = dict(pair.split("=", 1) for pair in given)
    if option.name == "vega_offset":
        return {band: click.FLOAT(offset, option) for band, offset in pairs.items()}
    return pairs


def _pair_option(name: str, metavar: str, text: str) -> Callable[..., Any]:
    return click.option(name, metavar=metavar, multiple=True, callback=_pairs, help=text)


_OPTIONS = [
    click.option(
        "--survey",
        multiple=True,
        metavar="NAME",
        help="Whose bands labels such as g are: ztf, lsst, ps1, atlas or bessell. Repeatable.",
    ),
    _pair_option("--band", "LABEL=BAND", "What a label means, as in X=ztf_g; X= leaves it out."),
    _pair_option("--passband", "LABEL=FILE", "Your own curve (Angstrom, transmission)."),
    click.option("--skip-unknown-bands", is_flag=True, help="Leave out rows in other bands."),
    _pair_option("--column", "ROLE=NAME", "Name a column, as in time=epoch; ebv= uses none."),
    _pair_option("--where", "COLUMN=VALUES", "Keep only these rows, as in procstatus=0,57."),
    click.option("--mjd-range", type=float, nargs=2, metavar="START END", help="And these dates."),
    click.option("--zp", type=float, help="AB zero point of the fluxes; FLUXCAL has 27.5."),
    click.option("--flux-unit", metavar="UNIT", help="Or their unit: nJy, uJy, mJy or Jy."),
    click.option("--mag-system", metavar="ab|vega", help="For rows that do not say."),
    _pair_option("--vega-offset", "BAND=MAG", "AB minus Vega; Bessell's bands have theirs."),
    click.option("--time-offset", type=float, metavar="DAYS", help="Add this to get MJD."),
    click.option("--limit-sigma", default=5.0, help="Significance of upper limits (default 5)."),
    click.option("--name", metavar="ID", help="The object, in tables without a column of ids."),
    click.option("--metadata", type=FILE, help="A table of each object's redshift and E(B-V)."),
    click.option("--redshift", type=click.FloatRange(0, 20), help="Of every object."),
    click.option("--ebv", type=click.FloatRange(0, 10), help="Milky Way E(B-V) of every object."),
    click.option(
        "--dust-map",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="Take E(B-V) from the SFD map in this folder, at each object's ra and dec.",
    ),
    click.option("--model", metavar="NAME", help="Such as paper, or sigmoid+constant+baselines."),
    click.option("--effective", is_flag=True, help="Take each band at its effective wavelength."),
    click.option(
        "--engine",
        type=click.Choice(["solver", "minuit"]),
        default="solver",
        help="minuit adds Minos errors, and is far slower.",
    ),
]


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def chosen_model(options: dict[str, Any], default: str = "default") -> Model:
    from broker_module.desk.transmission import read_passband
    from broker_module.model.rainbow import Model

    model = Model.named(options["model"] or default)
    if not options["passband"] and not options["effective"]:
        return model
    return dataclasses.replace(
        model,
        passbands={name: read_passband(source) for name, source in options["passband"].items()},
        integrate=model.integrate and not options["effective"],
    )


def input_files(options: dict[str, Any]) -> list[Path]:
    """The files that the options name, which an output must not replace."""
    return [Path(name) for name in (options["metadata"], *options["passband"].values()) if name]


def table_reader(options: dict[str, Any], model: Model) -> TableReader:
    from broker_module.desk.conventions import Conventions
    from broker_module.desk.tables import TableReader

    if options["ebv"] is not None and options["dust_map"]:
        raise InputError("give --ebv or --dust-map, not both")
    given = Conventions(**{f.name: options[f.name] for f in dataclasses.fields(Conventions)})
    roles = [role for role in ("redshift", "ebv") if options[role] is None]
    if options["dust_map"]:
        roles = [*roles[:-1], "ra", "dec"]
    return TableReader(given, model.band_names, roles, has_object_table=bool(options["metadata"]))


def blocks(reader: TableReader, tables: Sequence[Path]) -> Iterator[np.ndarray]:
    with progress("Reading points") as advance:
        for block in reader.read(tables):
            advance(len(block))
            yield block


def add_corrections(reader: TableReader, options: dict[str, Any]) -> None:
    """Give the objects read the options' redshifts and E(B-V), and say how all was understood."""
    from broker_module.desk.tables import blamed_on

    readings = []
    if path := options["metadata"]:
        with blamed_on(path):
            readings += reader.objects.learn_from(path, reader.given.column)
    for role in ("redshift", "ebv"):
        if options[role] is not None:
            reader.objects[role][:] = options[role]
            readings.append(f"{role}: {options[role]}")
    if options["dust_map"]:
        from broker_module.desk.dust import DustMap

        reader.objects.look_up_dust(DustMap(options["dust_map"]))
        readings.append("ebv: from the dust map")
    for line in (*reader.account(), *readings):
        click.echo(printable(line), err=True)
