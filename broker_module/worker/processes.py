"""Running the workers of one machine: one in a thread, or several in processes of their own.

The caller's thread stays free to hear signals and reports, whatever a worker is blocked on.
"""

from __future__ import annotations

import logging
import multiprocessing
import signal
import threading
import time
from multiprocessing.connection import Connection, wait
from typing import Any

from broker_module.allocator import keep_freed_memory
from broker_module.errors import RainbowError
from broker_module.settings.sections import Settings
from broker_module.worker import logs
from broker_module.worker.monitor import Monitor
from broker_module.worker.reports import Failed, Leaving, Report, Upgrading

_LEAVING_SECONDS = 5.0  # a cluster that is down will notice by itself that a worker has gone

log = logging.getLogger(__name__)


class WorkerPool:
    """A context manager. If one worker fails, all stop, and leaving the block raises its reason."""

    def __init__(self, settings: Settings, monitor: Monitor, to_end: bool = False) -> None:
        self._monitor = monitor
        self._stop_seconds = settings.stop_seconds
        self._stop = threading.Event()
        self._pipes: dict[Any, int] = {}
        self._processes: list[Any] = []
        self._busy: set[int] = set()  # those that may hold a batch: not starting, nor leaving
        self._leaving_until = 0.0
        self._failure: str | None = None
        context = multiprocessing.get_context("spawn")  # librdkafka does not survive a fork
        for number in range(settings.workers):
            ours, theirs = context.Pipe(duplex=False)
            self._pipes[ours] = number
            if settings.workers == 1:
                arguments = (settings, to_end, theirs, self._stop)
                threading.Thread(target=_work, args=arguments, daemon=True).start()
                continue
            self._processes.append(context.Process(target=_child, args=(settings, to_end, theirs)))
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is ours to pass on
            self._processes[-1].start()
            signal.signal(signal.SIGINT, handler)
            theirs.close()

    def take_reports(self, seconds: float) -> bool:
        """Take the reports that come within `seconds`. False once it is time to leave."""
        pipe: Any
        for pipe in wait(list(self._pipes), seconds):
            try:
                report = pipe.recv()
            except EOFError:
                self._note_exit(self._pipes.pop(pipe))
                pipe.close()
                continue
            if isinstance(report, Failed):
                self._failure = self._failure or report.reason
            elif isinstance(report, Leaving):
                self._busy.discard(self._pipes[pipe])
                self._leaving_until = time.monotonic() + _LEAVING_SECONDS
            else:
                if not isinstance(report, Upgrading):
                    self._busy.add(self._pipes[pipe])
                self._monitor.note(self._pipes[pipe], report)
        return bool(self._pipes) and not self._failure

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._stop.set()
        for process in self._processes:
            process.terminate()
        deadline = time.monotonic() + self._stop_seconds
        self.take_reports(0)
        while self._pipes and time.monotonic() < (deadline if self._busy else self._leaving_until):
            self.take_reports(0.1)
        for process in self._processes:
            process.kill()
            process.join()
        if self._busy and not self._failure:
            self._failure = (
                f"the batch in hand was not finished in {self._stop_seconds:g} s; "
                "it is not committed, so the next start will read it again"
            )
        if self._failure and kind is None:
            raise RainbowError(self._failure)

    def _note_exit(self, number: int) -> None:
        self._busy.discard(number)
        if not self._processes:
            return
        self._processes[number].join(5)
        code = self._processes[number].exitcode
        if code and not (code == -signal.SIGTERM and self._stop.is_set()):
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            self._failure = self._failure or f"worker {number} {how}"


def _child(settings: Settings, to_end: bool, pipe: Connection) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    logs.configure(settings.monitoring)
    _work(settings, to_end, pipe, stop)


def _work(settings: Settings, to_end: bool, pipe: Connection, stop: threading.Event) -> None:
    def report(news: Report) -> None:
        try:
            pipe.send(news)
        except BrokenPipeError:  # the parent is gone
            stop.set()

    keep_freed_memory()
    with pipe:
        try:
            from broker_module.worker.loop import Worker  # a parent of several needs no numba

            Worker(settings, stop, report, to_end).run()
        except (RainbowError, OSError) as error:
            report(Failed(str(error)))
        except Exception as error:
            log.exception("an internal error")
            report(Failed(f"internal error: {error!r}"))
