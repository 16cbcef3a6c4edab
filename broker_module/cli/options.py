"""The options by which commands name a Kafka cluster, or a catalogue of galaxies."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli.report import progress
from broker_module.galaxies import chosen_galaxies

if TYPE_CHECKING:
    from broker_module.galaxies.hosts import Galaxies
    from broker_module.settings.sections import Output

config_option = click.option(
    "-c",
    "--config",
    type=click.Path(path_type=Path),
    envvar="RAINBOW_CONFIG",
    metavar="FILE",
    help="A TOML file of settings, for logins and TLS too.",
)
servers_option = click.option("--servers", metavar="HOST:PORT", help="The Kafka cluster.")
galaxies_option = click.option(
    "--galaxies",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A catalogue of galaxies, in which to find each source's host and redshift.",
)


def opened_galaxies(path: Path | None) -> Galaxies | None:
    """The catalogue of --galaxies. Its first use takes a while, so that shows its progress."""
    if path is None:
        return None
    with progress("Indexing galaxies") as advance:
        return chosen_galaxies(path, advance)


def output_cluster(config: Path | None, servers: str | None, topic: str | None) -> Output:
    """Where a subscriber reads: the settings' `output`, unless flags say otherwise."""
    from broker_module.settings.loading import assign_flags, read_values, validated
    from broker_module.settings.sections import Output

    values = read_values(config)
    assign_flags(values, ["output"], {"servers": servers, "topic": topic})
    if "output" not in values or values["output"] == {"topic": topic}:
        raise click.UsageError("name the Kafka cluster with --servers, or in a --config file")
    output = validated(Output, values["output"], "output")
    return output.model_copy(update={"private_topic": None}) if topic else output


def source_name(values: dict[str, Any], chosen: str | None = None) -> str:
    """The source that flags apply to: the chosen one, the only one, or a new one."""
    sources = values.get("sources")
    names = list(sources) if isinstance(sources, dict) else []
    if chosen and chosen not in names:
        raise click.UsageError(f"the settings have no source called {chosen}")
    if not chosen and len(names) > 1:
        raise click.UsageError(f"choose a source with --source: {', '.join(names)}")
    return chosen or next(iter(names), "alerts")
