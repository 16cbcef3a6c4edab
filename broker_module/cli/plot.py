"""`rainbow-broker plot`: a picture of one object's fit, from a table or a file of packets."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli import table_options as shared
from broker_module.cli.options import opened_galaxies
from broker_module.cli.report import printable
from broker_module.errors import InputError
from broker_module.output import replacing

if TYPE_CHECKING:
    from broker_module.desk.result import Result

FORMATS = (".png", ".pdf", ".svg", ".jpg")
FOR_PACKETS = ("model", "mjd_range", "wanted")


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .png, .pdf, .svg or .jpg file; by default a new .png named after the object.",
)
@click.option("--magnitudes", is_flag=True, help="Draw magnitudes and not fluxes.")
@shared.table_options
def plot(
    files: tuple[str, ...],
    output: Path | None,
    magnitudes: bool,
    **options: Any,
) -> None:
    """Draw one object's points, model, peak interval, temperature and surface.

    FILE is a table of photometry or a history, read as `fit` reads them, or a file of packets from
    `enrich` or `tail`, of which the object's latest (within --mjd-range) is drawn.
    """
    from broker_module.packets.files import has_packets
    from broker_module.plotting.light_curve import plot_result

    if output:
        check_picture_format(output)
    sources = shared.sources_of(files, options)
    are_packets = isinstance(sources[0], Path) and has_packets(sources[0])
    name, result = (_from_packets if are_packets else _from_tables)(
        sources, options["wanted"], options
    )
    if output is None:
        output = Path("".join(c if c.isalnum() or c in "+-" else "_" for c in name[:100]) + ".png")
        if output.exists():
            raise InputError(f"{output} exists: give -o {output} to replace it")
    figure = plot_result(result, title=name, magnitudes=magnitudes)
    with replacing(output, shared.input_files(sources, options)) as partial:
        figure.savefig(partial)
    click.echo(printable(f"{name}: {result.status}. Wrote {output}."), err=True)


def check_picture_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell the format of {path}: end it with {', '.join(FORMATS)}")


def _from_tables(
    tables: Sequence[Any], wanted: str | None, options: dict[str, Any]
) -> tuple[str, Result]:
    from broker_module.desk.object_fits import fit_object
    from broker_module.tables.spool import Spool

    model = shared.chosen_model(options)
    reader = shared.table_reader(options, model)
    with tempfile.TemporaryFile() as file:
        spool = Spool(shared.blocks(reader, tables), file)
        number = reader.objects.ids.index(name := shared.choose(reader.objects.ids, wanted))
        points = spool.points(number, number + 1)
    galaxies = opened_galaxies(options["galaxies"])
    return name, fit_object(points, reader, model, options["engine"], galaxies)


def _from_packets(
    files: Sequence[Path], wanted: str | None, options: dict[str, Any]
) -> tuple[str, Result]:
    from broker_module.desk.packets import result_of
    from broker_module.packets.search import latest_packet

    if given := [name for name in _given_options() if name in options and name not in FOR_PACKETS]:
        raise InputError(f"--{given[0].replace('_', '-')} is for tables, and these are packets")
    ids, packet = latest_packet(files, wanted, options["mjd_range"])
    name = wanted if packet and wanted else shared.choose(ids, wanted)
    if packet is None:
        raise InputError(f"{name!r} has no packet within --mjd-range")
    # A packet's text never chooses code to import: a user's own term comes from --model.
    if ":" in packet["model"] or "=" in packet["model"]:
        raise InputError(f"{packet['model']!r} is no model's name")
    return name, result_of(packet, shared.chosen_model(options, default=packet["model"]))


def _given_options() -> list[str]:
    context = click.get_current_context()
    default = click.core.ParameterSource.DEFAULT
    return [name for name in context.params if context.get_parameter_source(name) != default]
