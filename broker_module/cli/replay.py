"""`rainbow-broker replay`: files of alerts to a topic."""

from __future__ import annotations

from pathlib import Path

import click

from broker_module.cli.options import config_option, servers_option, source_name
from broker_module.cli.problems import shown
from broker_module.cli.report import counted, progress

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=Path)
@config_option
@servers_option
@click.option("--topic", metavar="NAME", help="Created if need be.  [default: the source's first]")
@click.option("--source", metavar="NAME", help="Which of the settings' sources to feed.")
@click.option("--rate", type=_POSITIVE, metavar="N", help="At most N alerts a second.")
@click.option("--speed", type=_POSITIVE, metavar="X", help="As observed, but X times as fast.")
@click.option("--schemas", metavar="FOLDER", help="Schemas for Confluent-framed messages.")
def replay(
    paths: tuple[Path, ...],
    config: Path | None,
    servers: str | None,
    topic: str | None,
    source: str | None,
    rate: float | None,
    speed: float | None,
    schemas: str | None,
) -> None:
    """Send the alerts in files to a topic, in time order; flat out unless paced.

    A PATH is an Avro or Parquet file, a folder of them, or one of ZTF's nightly tarballs.

    \b
      rainbow-broker replay alerts/ --servers localhost:9092 --topic alerts
    """
    from broker_module.alerts.decoder import Decoder
    from broker_module.alerts.files import read_messages
    from broker_module.kafka.cluster import fetch_metadata
    from broker_module.kafka.replay import Replay, paced
    from broker_module.settings.loading import assign_flags, read_values, validated
    from broker_module.settings.sections import Output, Schemas, Source, reveal

    values = read_values(config)
    if not (servers or values.get("sources")):
        raise click.UsageError("name the Kafka cluster with --servers, or in a --config file")
    name = source_name(values, source)
    assign_flags(values, ["sources", name], {"servers": servers, "topics": topic})
    assign_flags(values, ["schemas"], {"folder": schemas})
    cluster = validated(Source, values["sources"][name], "sources", name)
    known = validated(Schemas, values.get("schemas", {}), "schemas")
    if not cluster.topics:
        raise click.UsageError("name the topic with --topic")
    if isinstance(values.get("output"), dict) and "servers" in values["output"]:
        output = validated(Output, values["output"], "output")
        published = [output.topic, output.rejected_topic, *values.get("filters", ())]
        if output.servers == cluster.servers and cluster.topics[0] in published:
            raise click.UsageError(
                f"{cluster.topics[0]} is for the worker's public output, and alerts may be private"
            )

    for path in paths:
        path.stat()  # so that neither a missing file nor a missing cluster waits for the other
    fetch_metadata(cluster)
    with progress("Reading alerts") as advance:
        messages = read_messages(paths, Decoder(known.folder, reveal(known.registry_url)), advance)
    for problem in messages.problems:
        click.echo(f"Skipped {shown(problem)}", err=True)
    with progress("Sending", len(messages)) as advance:
        count = Replay(cluster, cluster.topics[0]).send(paced(messages, rate, speed), advance)
    skipped = f"; {len(messages.problems):,} could not be read" if messages.problems else ""
    click.echo(f"Sent {counted(count, 'alert')} to {cluster.topics[0]}{skipped}.", err=True)
