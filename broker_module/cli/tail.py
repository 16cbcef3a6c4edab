"""`rainbow-broker tail`: an output topic as a table, JSON lines or a file."""

from __future__ import annotations

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Callable

import click

from broker_module.cli import packet_table
from broker_module.cli.options import config_option, output_cluster, servers_option
from broker_module.cli.report import progress, summary

if TYPE_CHECKING:
    import pyarrow as pa


@click.command()
@config_option
@servers_option
@click.option("--topic", metavar="NAME", help="[default: rainbow]")
@click.option("--json", "as_json", is_flag=True, help="Print whole packets, as JSON lines.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a .parquet, .avro or .jsonl instead, finished at the end or on Ctrl-C.",
)
@click.option("--latest", is_flag=True, help="Skip what is in the topic already.")
@click.option("--to-end", is_flag=True, help="Stop after what is in the topic now.")
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="Stop after N packets.")
@click.option("--group", metavar="NAME", help="Go on from where this consumer group stopped.")
@click.option("--private", is_flag=True, help="Show private packets too, and read their topic.")
def tail(
    config: Path | None,
    servers: str | None,
    topic: str | None,
    as_json: bool,
    output: Path | None,
    latest: bool,
    to_end: bool,
    limit: int | None,
    group: str | None,
    private: bool,
) -> None:
    """Show the packets of a topic, from its start, and go on until Ctrl-C.

    \b
      rainbow-broker tail --servers localhost:9092
      rainbow-broker tail --servers localhost:9092 --to-end -o packets.parquet
    """
    from broker_module.kafka.signals import stop_signals
    from broker_module.kafka.subscription import subscribe
    from broker_module.packets.files import packet_writer
    from broker_module.packets.formats.json_lines import json_lines
    from broker_module.settings.sections import reveal
    from broker_module.targets.sources import public_only

    if output and as_json:
        raise click.UsageError("choose --json or --output; a file ending in .jsonl holds JSON")
    if output and group:
        raise click.UsageError("--group would commit packets before --output is safely written")
    cluster = output_cluster(config, servers, topic)
    statuses: Counter[str] = Counter()
    with ExitStack() as stack:
        stop = stack.enter_context(stop_signals())
        write: Callable[[pa.RecordBatch], object] = _print_rows
        if output:
            write = stack.enter_context(packet_writer(output))
        elif as_json:
            write = lambda packets: sys.stdout.buffer.writelines(json_lines(packets))  # noqa: E731
        subscription = subscribe(
            cluster.servers,
            cluster.packet_topics(private),
            group=group,
            start="latest" if latest else "earliest",
            follow=not to_end,
            registry=reveal(cluster.registry_url),
            config=cluster.client_config(),
        )
        stack.enter_context(subscription)
        advance = stack.enter_context(progress("Packets", limit)) if output else None
        if not (output or as_json):
            click.echo(packet_table.HEADING)
        # A group commits whole batches, so none may reach past the limit.
        size = 1 if group and limit else min(limit or 1000, 1000)
        for packets in subscription.batches(size, idle=True):
            left = None if limit is None else limit - sum(statuses.values())
            if left == 0 or stop.is_set():
                break  # only now: asking for this batch has marked the last as finished
            if not private:
                packets = public_only(packets)
            packets = packets[:left]
            write(packets)
            sys.stdout.flush()
            statuses.update(packets.column("status").to_pylist())
            if advance:
                advance(len(packets))

    notes = [summary(statuses).partition(";")[0]]
    if subscription.n_repeats:
        notes.append(f"{subscription.n_repeats:,} repeats dropped")
    if subscription.n_corrupt:
        notes.append(f"{subscription.n_corrupt:,} unreadable")
    click.echo("; ".join(notes) + (f". Wrote {output}." if output else "."), err=True)


def _print_rows(packets: pa.RecordBatch) -> None:
    sys.stdout.writelines(packet_table.line(row) + "\n" for row in packet_table.rows_of(packets))
