"""Clocks and table rows for the speed table."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

COMMAND = [sys.executable, "-c", "from broker_module.cli import main; main()"]
ROUNDS = 7
CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def on_cores(count):
    """Confine this process, and those that it starts, to `count` cores."""
    import numba

    before, threads = os.sched_getaffinity(0), numba.get_num_threads()
    os.sched_setaffinity(0, CORES[:count])
    numba.set_num_threads(count)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
        numba.set_num_threads(threads)


def once(function, *args, **options):
    start = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - start


def warm(function, *args, repeats=3, **options):
    """Seconds for a call: the median of a few, after one that compiles and fills caches."""
    function(*args, **options)
    return statistics.median(once(function, *args, **options) for _ in range(repeats))


def in_turn(*jobs):
    """The median seconds of each job. Taking turns spreads the machine's drift over them all."""
    for job in jobs:
        job()
    rounds = [[once(job) for job in jobs] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds)]


def beside(peer, inputs, *jobs):
    """The peer's median and mean seconds for one of `inputs`, then each job's, all in turn."""
    shares = iter([inputs[:1], *(inputs[k::ROUNDS] for k in range(ROUNDS))])
    times = []
    _, *ours = in_turn(lambda: times.extend(once(peer, one) for one in next(shares)), *jobs)
    return (statistics.median(times[1:]), statistics.mean(times[1:])), *ours


def command(*arguments, folder=None, **environment):
    """Run our command afresh, or that of the checkout in `folder`. Return seconds and peak MB."""
    report = "import atexit, re; atexit.register(lambda: print(re.search("
    report += "r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])); "
    start = time.perf_counter()
    done = subprocess.run(
        [*COMMAND[:2], report + COMMAND[2], *map(str, arguments)],
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment},
        cwd=folder,
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024


def duration(seconds):
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 1000 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


AGAINST = "Through", "Input", "Our mean", "Peer's median (mean)", "Times", "Other release", "Floor"


def against(through, case, ours, peer, other=(), floor=None):
    """A row of AGAINST, which sets our mean against the peer's median.

    `other` has the other release's time, if any, and `floor` that of only reading and writing.
    """
    median, mean = peer
    peers = f"{duration(median)} ({duration(mean)})"
    others = "".join(f"{duration(each)}, {median / each:,.0f} times" for each in other)
    least = duration(floor) if floor else ""
    row(through, case, duration(ours), peers, f"{median / ours:,.0f}", others, least)
