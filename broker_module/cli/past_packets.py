"""The options by which `score` and `train` take packets, and the reading of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

import click

from broker_module.cli.list_options import catalogue_options
from broker_module.cli.options import config_option, servers_option
from broker_module.cli.report import counted, progress
from broker_module.cli.targets import from_topic, origin
from broker_module.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from broker_module.training.stream.archive import Archive

_OPTIONS = (
    config_option,
    servers_option,
    click.option("--topic", metavar="NAME", help="The topic of packets, in place of files."),
    click.option(
        "--filter",
        "filters",
        multiple=True,
        metavar="FILTER",
        help="Only the packets that pass it, or any of several.  [default: all]",
    ),
    catalogue_options,
    click.option("--private", is_flag=True, help="Use packets that hold private photometry too."),
)


def packet_options(command: Callable) -> Callable:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def archived(
    paths: Sequence[Path], options: dict[str, Any], keeps_inputs: bool = False
) -> Iterator[Archive]:
    """The packets of these files and folders or, with none, of the topic that the options name."""
    from broker_module.filters import load
    from broker_module.training.stream.archive import Archive

    cluster = origin(tuple(paths), options["config"], options["servers"], options["topic"])
    private = options["private"]
    filters = [load(name) for name in options["filters"]]
    with Archive(private, filters, keeps_inputs) as archive:
        with progress("Reading packets") as advance:
            for packets in from_topic(cluster, private) if cluster else _from_files(paths):
                archive.add(packets)
                advance(len(packets))
        says = [f"Read {counted(archive.n_read, 'packet')}"]
        if archive.n_private:
            says.append(f"Left out {archive.n_private:,} with private photometry (--private)")
        if archive.n_filter_errors:
            says.append(f"A filter raised an error on {archive.n_filter_errors:,}")
        click.echo(". ".join(says) + ".", err=True)
        yield archive


def packet_files_in(path: Path) -> list[Path]:
    """A file itself, or the files of packets in a folder."""
    from broker_module.packets.files import has_packets

    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("[!._]*") if file.is_file() and has_packets(file))


def _from_files(paths: Sequence[Path]) -> Iterator[pa.RecordBatch]:
    from broker_module.packets.files import read_packets

    for path in paths:
        if not (files := packet_files_in(path)):
            raise InputError(f"{path} holds no file of packets: `enrich` and `tail` write them")
        for file in files:
            yield from read_packets(file)
