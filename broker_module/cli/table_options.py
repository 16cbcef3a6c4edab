"""The options that say how to read and fit a table, which `fit` and `plot` share."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

import click

from broker_module.cli.options import galaxies_option
from broker_module.cli.report import printable, progress
from broker_module.errors import InputError
from broker_module.tables.bands import SURVEYS

if TYPE_CHECKING:
    import pyarrow as pa

    from broker_module.model.rainbow import Model
    from broker_module.tables.points import Points
    from broker_module.tables.reader import TableReader

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TABLES = (".csv", ".txt", ".ecsv", ".parquet", ".fits", ".json", ".jsonl", ".avro")


def _pairs(_: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    if option.name == "band" and len(given) == 1 and "=" not in given[0]:
        return given[0]  # of all rows
    if not all("=" in pair for pair in given):
        raise click.BadParameter(f"write it as {option.metavar}")
    pairs = dict(pair.split("=", 1) for pair in given)
    if option.name == "vega_offset":
        return {band: click.FLOAT(offset, option) for band, offset in pairs.items()}
    return pairs


def _pair_option(name: str, metavar: str, text: str) -> Callable[..., Any]:
    return click.option(name, metavar=metavar, multiple=True, callback=_pairs, help=text)


_OPTIONS = [
    click.option("--object", "wanted", metavar="ID", help="Only this object."),
    click.option(
        "--position", type=float, nargs=2, metavar="RA DEC", help="Or a history's object there."
    ),
    click.option("--private", is_flag=True, help="Include a history's private ZTF photometry."),
    click.option(
        "--survey",
        multiple=True,
        metavar="NAME",
        help=f"Whose bands labels such as g are: {', '.join(SURVEYS)}. Repeatable.",
    ),
    _pair_option(
        "--band",
        "[LABEL=]BAND",
        "The band of all rows, or of a label, as in X=ztf_g; X= leaves it out.",
    ),
    _pair_option("--passband", "LABEL=FILE", "Your own curve (Angstrom, transmission)."),
    click.option("--skip-unknown-bands", is_flag=True, help="Leave out rows in other bands."),
    _pair_option("--column", "ROLE=NAME", "Name a column, as in time=epoch; ebv= uses none."),
    click.option("--skip-column", multiple=True, metavar="NAME", help="Do not read this column."),
    _pair_option("--where", "COLUMN=VALUES", "Keep only these rows, as in procstatus=0,56."),
    click.option("--mjd-range", type=float, nargs=2, metavar="START END", help="And these dates."),
    click.option("--zp", type=float, help="AB zero point of the fluxes; FLUXCAL has 27.5."),
    click.option("--flux-unit", metavar="UNIT", help="Or their unit: nJy, uJy, mJy or Jy."),
    click.option("--mag-system", metavar="ab|vega", help="For rows that do not say."),
    _pair_option("--vega-offset", "BAND=MAG", "AB minus Vega; many bands have theirs."),
    click.option("--time-offset", type=float, metavar="DAYS", help="Add this to get MJD."),
    click.option("--limit-sigma", default=5.0, help="Significance of upper limits (default 5)."),
    click.option("--name", metavar="ID", help="The object, in tables without a column of ids."),
    click.option("--metadata", type=FILE, help="A table of each object's redshift, position..."),
    click.option("--redshift", type=click.FloatRange(0, 20), help="Of every object."),
    click.option("--redshift-err", type=click.FloatRange(0, 20), help="Its 1-sigma error."),
    click.option("--ebv", type=click.FloatRange(0, 10), help="Milky Way E(B-V); 0 for none."),
    click.option(
        "--dust-map",
        metavar="FOLDER|none",
        help="Take E(B-V) from the full SFD map in this folder, or from no map.",
    ),
    galaxies_option,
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
    from broker_module.model.rainbow import Model
    from broker_module.tables.transmission import read_passband

    model = Model.named(options["model"] or default)
    if not options["passband"] and not options["effective"]:
        return model
    return dataclasses.replace(
        model,
        passbands={name: read_passband(source) for name, source in options["passband"].items()},
        integrate=model.integrate and not options["effective"],
    )


def input_files(sources: Sequence[Any], options: dict[str, Any]) -> list[Path]:
    """The files that are read, which an output must not replace."""
    names = (options["metadata"], options["galaxies"], *options["passband"].values())
    named = [Path(name) for name in names if name]
    return [*named, *(source for source in sources if isinstance(source, Path))]


def sources_of(names: Sequence[str], options: dict[str, Any]) -> list[Any]:
    """The path of each file, and of each history the table of the object wanted."""
    sources = []
    for name in names:
        if _is_history(name):
            sources.append(_from_history(name, options))
        else:
            sources.append(FILE.convert(name, None, click.get_current_context()))
    if all(isinstance(source, Path) for source in sources):
        if options["position"] or options["private"]:
            raise InputError("--position and --private are for a history")
    elif len(sources) == 1:
        options["wanted"] = None  # the history has chosen, and may know it by another of its ids
    return sources


def _is_history(name: str) -> bool:
    if Path(name).suffix.lower() in _TABLES and "://" not in name:
        return False  # and spare the import
    from broker_module.history.reading import is_history

    return is_history(name)


def _from_history(location: str, options: dict[str, Any]) -> pa.Table:
    import pyarrow as pa

    from broker_module.history.reading import read_history

    if bool(options["wanted"]) == bool(options["position"]):
        raise InputError("a history needs either --object ID or --position RA DEC")
    ra, dec = options["position"] or (None, None)
    until = options["mjd_range"][1] if options["mjd_range"] else None
    table = read_history(
        location, options["wanted"], ra=ra, dec=dec, mjd=until, private=options["private"]
    )
    units = {"flux": "nJy", "flux_err": "nJy"}
    fields = [f.with_metadata({"unit": units.get(f.name, "")}) for f in table.schema]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def table_reader(options: dict[str, Any], model: Model) -> TableReader:
    from broker_module.desk.dust import chosen_dust
    from broker_module.tables.conventions import Conventions
    from broker_module.tables.reader import TableReader

    given = Conventions(**{f.name: options[f.name] for f in dataclasses.fields(Conventions)})
    return TableReader(given, model.band_names, dust=chosen_dust(given.dust_map))


def blocks(reader: TableReader, sources: Sequence[Any]) -> Iterator[Points]:
    """The points of the tables. At their end, say how they were understood."""
    with progress("Reading points") as advance:
        for block in reader.read(sources):
            advance(len(block["object"]))
            yield block
    for line in reader.account():
        click.echo(printable(line), err=True)


def choose(ids: Sequence[str], wanted: str | None) -> str:
    """The object that --object names, which may be left out if there is only one."""
    from broker_module.tables.columns import listing

    if wanted in ids or (wanted is None and len(ids) == 1):
        return wanted or ids[0]
    problem = f"there is no object {wanted!r}" if wanted else f"there are {len(ids):,} objects"
    raise InputError(f"{problem}: give --object with one of {listing(ids, 5)}")
