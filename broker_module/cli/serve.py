"""`rainbow-broker serve`: tonight's page."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import click

from broker_module.cli.list_options import (
    catalogue_in,
    catalogue_options,
    private_option,
    site_option,
)
from broker_module.cli.options import config_option, servers_option
from broker_module.cli.report import progress
from broker_module.cli.targets import origin
from broker_module.errors import RainbowError

port_option = click.option(
    "--port",
    default=8000,
    show_default=True,
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The page's port; 0 for any free one.",
)


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1, type=Path)
@config_option
@servers_option
@click.option("--topic", metavar="NAME", help="The topic to follow, when no FILE is given.")
@port_option
@site_option
@catalogue_options
@click.option("--at", metavar="WHEN", help="Show FILEs as of this time, as `targets` does.")
@click.option(
    "--filter",
    "specs",
    multiple=True,
    metavar="FILTER",
    help="Offer this module:function or file.py:function beside the built-in filters.",
)
@private_option
@click.option(
    "--store",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Keep the sources here, for one `serve` at a time.  "
    "[default: the user's cache for a topic, temporary for files]",
)
@click.option(
    "--keep",
    default=30.0,
    show_default=True,
    type=click.FloatRange(0, min_open=True),
    metavar="DAYS",
    help="Forget a source that has had no packet for this long.",
)
@click.option("--group", metavar="NAME", help="The Kafka group.  [default: the store's own]")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    help="Answer to this name, such as a proxy's, and to no other but loopback's.",
)
def serve(
    files: tuple[Path, ...],
    config: Path | None,
    servers: str | None,
    topic: str | None,
    port: int,
    site: str | None,
    catalogue: Path | None,
    catalogue_class: str | None,
    at: str | None,
    specs: tuple[str, ...],
    private: bool,
    path: Path | None,
    keep: float,
    group: str | None,
    host: str,
    hosts: tuple[str, ...],
) -> None:
    """Serve the page from which to plan a night, until Ctrl-C.

    \b
      rainbow-broker serve packets.parquet --site palomar
      rainbow-broker serve --servers localhost:9092
    """
    cluster = origin(files, config, servers, topic)
    if at and not files:
        raise click.UsageError("--at is for files; a topic is followed as it grows")
    from broker_module.kafka.signals import stop_signals
    from broker_module.targets.dates import cutoff
    from broker_module.targets.sites import site_of
    from broker_module.web import claims, feeds, server
    from broker_module.web.memory import use_little_memory
    from broker_module.web.reader import PageOptions
    from broker_module.web.store import Store, StoreOptions

    use_little_memory()
    if site:
        site_of(site)
    known = catalogue_in(catalogue, catalogue_class)
    page = PageOptions(site, known, at, cluster.topic if cluster else None)
    with ExitStack() as stack:
        listener = stack.enter_context(server.listen(host, port))
        if path:
            stack.enter_context(claims.claimed(path))
        elif cluster:
            stream = f"{cluster.servers} {cluster.topic} {private}"
            path = stack.enter_context(claims.claimed_in_cache(stream))
        else:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "page.sqlite"
        options = StoreOptions(path, specs, private, keep)
        with closing(Store(options)) as store, progress("Reading packets") as advance:
            feeds.load_files(store, files, cutoff(at), advance)

        stop = stack.enter_context(stop_signals())
        attend = stack.enter_context(server.serving(listener, options, page, hosts))
        follower = cluster and stack.enter_context(feeds.following(options, cluster, group))
        kept = f" Following {cluster.topic} into {path}." if cluster else ""
        click.echo(f"The page is at {server.url_of(listener)} (Ctrl-C stops it).{kept}", err=True)
        while attend(stop):
            if follower and not follower.is_alive() and not stop.is_set():
                raise RainbowError("the topic is no longer being followed, for the reason above")
