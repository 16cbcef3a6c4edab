"""`rainbow-broker demo`: simulated alerts through an embedded broker and the real worker."""

from __future__ import annotations

import itertools
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from broker_module.cli import packet_table
from broker_module.cli.report import progress, summary
from broker_module.cli.serve import port_option
from broker_module.errors import RainbowError
from broker_module.schema.surveys import ALERT_SURVEYS

if TYPE_CHECKING:
    import pyarrow as pa
    from rich.console import RenderableType

    from broker_module.simulation.stream import Simulation

_AHEAD = 200  # alerts in flight; the embedded broker forgets what is not read in time
_PROMPT = {"fetch.wait.max.ms": "10"}  # it also sits out the whole wait, whatever arrives
_SILENCE_SECONDS = 600
_NIGHTS = 60
_STARTING = "Starting the broker and the worker. The first run also compiles."


@click.command()
@click.option("--web", is_flag=True, help="Show them on the page, until Ctrl-C.")
@port_option
@click.option(
    "--alerts", type=click.IntRange(1, 100_000), help="[default: 1500, or 10000 with --web]"
)
@click.option(
    "--seconds",
    type=click.FloatRange(0),
    help="Spread the alerts over this time.  [default: 20, or 300 for the last ones with --web]",
)
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
def demo(web: bool, port: int, alerts: int | None, seconds: float | None, seed: int) -> None:
    """Watch simulated ZTF and Rubin alerts being classified and forecast.

    It needs no Docker, Java or data, and leaves nothing behind.
    """
    alerts = alerts or (10_000 if web else 1500)
    click.echo(f"Streaming {alerts:,} SIMULATED ZTF and Rubin alerts through the real worker.")
    if web:
        _on_the_page(alerts, 300 if seconds is None else seconds, seed, port)
    else:
        _in_the_terminal(alerts, 20 if seconds is None else seconds, seed)


def _on_the_page(alerts: int, seconds: float, seed: int, port: int) -> None:
    """Two months of alerts that end now: the last night or two slowly, and the rest at once."""
    from broker_module.kafka.signals import stop_signals
    from broker_module.simulation.stream import simulate
    from broker_module.targets import dates
    from broker_module.web import server
    from broker_module.web.reader import PageOptions
    from broker_module.web.store import Store, StoreOptions

    with ExitStack() as stack:
        listener = stack.enter_context(server.listen("127.0.0.1", port))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        options = StoreOptions(folder / "page.sqlite")
        store = stack.enter_context(closing(Store(options)))
        first_night = int(dates.now() - 0.5) - _NIGHTS + 1
        simulation = simulate(alerts, nights=_NIGHTS, seed=seed, rare=True, start_mjd=first_night)
        at_once = alerts - alerts // 40
        batches = stack.enter_context(closing(_stream(simulation, seconds, at_once)))
        click.echo(_STARTING)
        with progress("Earlier nights", at_once) as advance:
            for packets in batches:
                store.add(packets)
                advance(len(packets))
                if (at_once := at_once - len(packets)) <= 0:
                    break

        stop = stack.enter_context(stop_signals())
        page = PageOptions(site="palomar", simulated=True)
        attend = stack.enter_context(server.serving(listener, options, page))
        click.echo(f"The page is at {server.url_of(listener)} (Ctrl-C stops it).")
        for packets in batches:
            store.add(packets)
            if stop.is_set():
                return
        store.note_end()
        click.echo("That was the last alert. The page stays up.")
        while attend(stop):
            pass


def _in_the_terminal(alerts: int, seconds: float, seed: int) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    console = Console(highlight=False, markup=False)
    waiting = Spinner("dots", _STARTING)
    if not console.is_terminal:
        console.print(waiting.text)
    with Live(waiting, console=console, transient=True, refresh_per_second=5) as live:
        from broker_module.simulation.stream import simulate

        simulation = simulate(alerts, seed=seed, rare=True)
        sky = _Sky(simulation)
        for packets in filter(len, _stream(simulation, seconds)):
            firsts = sky.add(packets)
            if not console.is_terminal:
                for row in firsts:
                    click.echo(sky.announcement(row))
            if sky.statuses:
                live.update(sky.table(console.height - 8))
    console.print(sky.table(min(12, console.height - 12)))
    console.print(sky.verdict())


def _stream(
    simulation: Simulation, seconds: float, at_once: int = 1
) -> Generator[pa.RecordBatch, None, None]:
    """Feed the worker some alerts `at_once` and the rest over `seconds`, and yield its packets.

    Batches come until there is a packet for each alert, and are empty while none is ready.
    """
    from broker_module.kafka.embedded import embedded_broker
    from broker_module.kafka.replay import Replay
    from broker_module.kafka.subscription import subscribe
    from broker_module.settings.sections import Settings
    from broker_module.worker.monitor import Monitor
    from broker_module.worker.processes import WorkerPool

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(embedded_broker(["alerts", "rainbow", "rainbow-rejected"]))
        settings = Settings.model_validate(
            {
                "sources": {
                    "simulated": {"servers": servers, "topics": ["alerts"], "kafka": _PROMPT}
                },
                "output": {"servers": servers},
                "history": {"path": folder / "history.sqlite"},
                "stop_seconds": 5,
            }
        )
        pool = stack.enter_context(WorkerPool(settings, Monitor(settings)))
        replay = Replay(settings.sources["simulated"], "alerts")
        subscription = stack.enter_context(subscribe(servers, "rainbow", config=_PROMPT))
        messages = (message.value for message in simulation)
        total = len(simulation)
        sent = received = 0
        started = heard = time.monotonic()
        for packets in subscription.batches(wait=0.1, idle=True):
            now = time.monotonic()
            if received < at_once:
                started = now  # the clock waits for the worker to answer those
            if len(packets):
                received = received + len(packets)
                heard = now
            yield packets
            if received >= total or not pool.take_reports(0):
                return
            if now - heard > _SILENCE_SECONDS + seconds:
                raise RainbowError(f"the worker answered only {received:,} of {sent:,} alerts")
            share = (now - started) / max(seconds, 1e-3)
            due = min(at_once + int((total - at_once) * share), received + _AHEAD)
            sent += replay.send(itertools.islice(messages, max(due - sent, 0)))


class _Sky:
    """The latest forecast for each simulated object, beside its truth."""

    def __init__(self, simulation: Simulation) -> None:
        self.statuses: Counter[str] = Counter()
        self._total = len(simulation)
        self._mjd = 0.0
        self._truth = {
            f"{survey}:{truth[f'{survey}_id']}": (number, truth)
            for number, truth in enumerate(simulation.truth.to_pylist())
            for survey in ALERT_SURVEYS
            if f"{survey}_id" in truth
        }
        self._latest: dict[int, dict[str, Any]] = {}
        self._errors: list[float] = []

    def add(self, packets: pa.RecordBatch) -> list[dict[str, Any]]:
        """Returns the rows that are their object's first forecast."""
        from broker_module.filters import is_transient

        firsts = []
        for row, has_peak in zip(packet_table.rows_of(packets), is_transient(packets)):
            self.statuses[row["status"]] += 1
            self._mjd = max(self._mjd, row["mjd"])
            if row["peak_mjd"] is None or not has_peak or "likely_bogus" in row["flags"]:
                continue
            number, row["truth"] = self._truth[f"{row['survey']}:{row['object_id']}"]
            if row["mjd"] < (row["truth"]["peak_mjd"] or 0):
                self._errors.append(abs(row["peak_mjd"] - row["truth"]["peak_mjd"]))
            if number not in self._latest:
                firsts.append(row)
            self._latest[number] = row
        return firsts

    def announcement(self, row: dict[str, Any]) -> str:
        cells = packet_table.cells(row)
        return f"MJD {cells.mjd}  {cells.name:<23}  peak forecast {cells.peak} ({cells.peak_range})"

    def table(self, height: int) -> RenderableType:
        """The objects whose peaks are nearest to now."""
        from rich import box
        from rich.table import Table

        count = sum(self.statuses.values())
        table = Table(
            title=f"Simulated sky, MJD {self._mjd:.1f}: {count:,} of {self._total:,} alerts",
            caption="The objects nearest their peak. Green: still rising. *: seen by both surveys.",
            box=box.SIMPLE_HEAD,
            padding=(0, 0, 0, 1),
            pad_edge=False,
            show_edge=False,
            min_width=78,
        )
        table.add_column("object", no_wrap=True)
        for heading in ("mag", "true peak", "forecast", "68% range", "rising"):
            table.add_column(heading, justify="right", no_wrap=True)
        table.add_column("class", no_wrap=True)
        near = sorted(self._latest.values(), key=lambda row: abs(row["peak_mjd"] - self._mjd))
        for row in sorted(near[: max(height, 3)], key=lambda row: -row["peak_mjd"]):
            cells = packet_table.cells(row)
            truth = row["truth"]
            table.add_row(
                row["object_id"] + ("*" if len(row["matched_ids"]) > 1 else ""),
                cells.mag,
                f"{truth['peak_mjd']:.1f}" if truth["peak_mjd"] else "none",
                *(cells.peak, cells.peak_range, cells.rising, cells.likeliest_class),
                style="green" if row["peak_mjd"] > self._mjd else None,
            )
        return table

    def verdict(self) -> str:
        lines = [summary(self.statuses).partition(";")[0]]
        if self._errors:
            lines.append(
                f"Median error of the {len(self._errors):,} forecasts made before a simulated "
                f"peak: {statistics.median(self._errors):.1f} days."
            )
        lines.append("To plan a night from them on the page: `rainbow-broker demo --web`.")
        return "\n".join([*lines, "For real alerts, see `rainbow-broker enrich` and `run`."])
