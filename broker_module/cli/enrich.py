"""`rainbow-broker enrich`: files of alerts, or of packets, to a file of packets, with no Kafka."""

from __future__ import annotations

import gc
import json
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Callable

import click

from broker_module.allocator import keep_freed_memory
from broker_module.cli.options import galaxies_option, opened_galaxies
from broker_module.cli.problems import shown
from broker_module.cli.report import counted, progress, summary
from broker_module.errors import InputError
from broker_module.output import SIDE_FILES, refuse_inputs, replacing

if TYPE_CHECKING:
    import pyarrow as pa

    from broker_module.alerts.files import Problem
    from broker_module.filters import Filter

Routes = tuple[tuple[str, Path], ...]
_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_PROBLEMS_SHOWN = 10
_MOST_THREADS = 2  # for fits: joining and writing, on one, cannot keep more busy


def _check_routes(_: click.Context, __: click.Parameter, routes: Routes) -> Routes:
    for spec, path in routes:
        if str(path).startswith("-"):
            raise click.BadParameter(f"give its file too, as in --filter {spec} chosen.parquet")
    return routes


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", required=True, type=_OUTPUT, help="A .parquet, .avro or .jsonl.")
@click.option(
    "--filter",
    "routes",
    type=(str, _OUTPUT),
    multiple=True,
    metavar="FILTER FILE",
    callback=_check_routes,
    help="Also write to FILE what passes rising[:DAYS], young[:DAYS], fast[:P], odd[:X], "
    "class:NAME[:P], tde-like, tides, module:function or file.py:function. Repeatable.",
)
@click.option(
    "--history",
    metavar="FILE|URL",
    help="Keep histories in this SQLite file or postgresql:// database.  [default: temporary]",
)
@click.option("--model", metavar="NAME", help="Such as sigmoid+constant.")
@click.option(
    "--dust",
    metavar="FOLDER|none",
    help="Allow for Milky Way dust by the full SFD map here, or not at all.  "
    "[default: a coarse map]",
)
@galaxies_option
@click.option("--schemas", metavar="FOLDER", help="Schemas for Confluent-framed messages.")
@click.option("--registry", metavar="URL", help="Or their schema registry.")
@click.option("--rejected", type=_OUTPUT, help="List every rejection here, as JSON lines.")
@click.option(
    "--batch-size",
    default=1000,
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Alerts handled at once; results do not depend on it.  [default: 1000]",
)
def enrich(
    paths: tuple[Path, ...],
    output: Path,
    routes: Routes,
    history: str | None,
    model: str | None,
    dust: str | None,
    galaxies: Path | None,
    schemas: str | None,
    registry: str | None,
    rejected: Path | None,
    batch_size: int,
) -> None:
    """Fit the alerts in files, and write a packet for each.

    A PATH is an Avro or Parquet file, a folder of them, or one of ZTF's nightly tarballs. Alerts
    are taken in time order, each joined to the earlier ones of its source. If a filter raises an
    error on every packet, all the files are still written, and the exit status is 1.

    Files of packets are fitted again, from their own fields. Each packet keeps its model, its
    dust and its host, unless an option gives another.
    """
    from broker_module import filters
    from broker_module.alerts.decoder import Decoder
    from broker_module.alerts.files import read_batches
    from broker_module.packets.files import holds_only_packets, packet_files, packet_writer
    from broker_module.pipeline import Refitter, open_pipeline

    outputs = [output, *(path for _, path in routes), *([rejected] if rejected else [])]
    kept = [Path(history + side).expanduser() for side in ("", *SIDE_FILES)] if history else []
    _refuse_repeats([*outputs, *kept])
    for path in outputs:
        refuse_inputs(path, [galaxies] if galaxies else [])
    decoder = Decoder(schemas, registry)
    selections = [_Selection(filters.load(spec), path) for spec, path in routes]
    earlier = packet_files(paths, outputs)
    if earlier and history:
        raise InputError("packets hold their own histories: leave out --history")

    statuses: Counter[str] = Counter()
    n_private = 0
    with ExitStack() as stack:
        keep_freed_memory()
        gc.freeze()  # or the collector walks the libraries' objects again and again
        stack.callback(gc.unfreeze)
        write = stack.enter_context(packet_writer(output))
        writers = [stack.enter_context(packet_writer(path)) for _, path in routes]
        listing = stack.enter_context(replacing(rejected)) if rejected else None
        catalogue = opened_galaxies(galaxies)
        if earlier:
            for path in outputs:
                refuse_inputs(path, earlier)
            refitter = Refitter(model, dust, catalogue)
            fits = (fit for batch in _packets(earlier, batch_size) for fit in refitter.fits(batch))
            count = None
            problems: list[Problem] = []
        else:
            pipeline = stack.enter_context(open_pipeline(history, model, dust, catalogue))
            with progress("Reading alerts") as advance:
                batches = read_batches(paths, decoder, batch_size, advance)
            for path in outputs:
                if not holds_only_packets(path):  # an earlier output may lie among the inputs
                    refuse_inputs(path, map(Path, batches.files))
            fits = (fit for batch in batches for fit in pipeline.fits(batch.alerts))
            count = len(batches)
            problems = batches.problems

        with progress("Fitting", count) as advance:
            for packets in _ahead(fits):
                write(packets)
                statuses.update(packets.column("status").to_pylist())
                n_private += packets.column("public").false_count
                for selection, write_selected in zip(selections, writers):
                    write_selected(selection.of(packets))
                advance(len(packets))
        if listing:
            lines = (json.dumps(problem._asdict()) + "\n" for problem in problems)
            listing.write_text("".join(lines))

    _report(problems, rejected)
    click.echo(f"{summary(statuses, len(problems))}. Wrote {output}.", err=True)
    for selection in selections:
        click.echo(selection.summary(), err=True)
    if n_private:
        click.echo(f"{output} holds {counted(n_private, 'private packet')}.", err=True)
    for selection in selections:
        selection.passes.raise_if_broken()


@dataclass
class _Selection:
    """A filter and its file, with a count of what it did."""

    passes: Filter
    path: Path
    n_passed: int = 0
    n_failed: int = 0

    def of(self, packets: pa.RecordBatch) -> pa.RecordBatch:
        """The packets that pass."""
        from broker_module.compiled.arrow import numbers

        mask, n_failed = self.passes(packets)
        self.n_passed += int(mask.sum())
        self.n_failed += n_failed
        return packets.filter(numbers(mask))

    def summary(self) -> str:
        raised = f"; it raised an error on {self.n_failed:,}" if self.n_failed else ""
        passed = counted(self.n_passed, "packet")
        return f"{passed} passed {self.passes.name}{raised}. Wrote {self.path}."


def _packets(files: list[Path], size: int) -> Iterator[pa.RecordBatch]:
    from broker_module.packets.files import read_packets

    for path in files:
        for batch in read_packets(path):
            yield from (batch.slice(start, size) for start in range(0, len(batch), size))


def _ahead(fits: Iterable[Callable[[], pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Run the fits on other threads, so that this one can join and write meanwhile."""
    import numba

    n_threads = min(numba.get_num_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(n_threads) as threads:
        running: deque[Future[pa.RecordBatch]] = deque()
        for fit in fits:
            running.append(threads.submit(fit))
            if len(running) > n_threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _refuse_repeats(paths: list[Path]) -> None:
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise InputError(f"{path} is named as two outputs")


def _report(problems: list[Problem], listing: Path | None) -> None:
    for problem in problems[:_PROBLEMS_SHOWN]:
        click.echo(f"Rejected {shown(problem)}", err=True)
    if (more := len(problems) - _PROBLEMS_SHOWN) > 0:
        click.echo(f"... and {more:,} more: {listing or '--rejected FILE'} lists all.", err=True)
