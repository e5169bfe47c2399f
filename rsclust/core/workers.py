"""The thread pool of a run, and its way of telling progress."""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_entered = threading.local()

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The progress callback of a run that nobody watches."""


def available_cores() -> int:
    """The cores that this process may use, which a scheduler or a container may have limited."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_cpu_quotas()])


def _cpu_quotas() -> Iterator[int]:
    """In whole cores, the quotas of this process's control groups and of those above them."""
    with suppress(OSError, ValueError):
        for kinds, group in re.findall(r"(?m)^\d+:(.*?):/(.*)", _OWN_GROUPS.read_text()):
            # Version 2 names no controller.
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if kinds else ["cpu.max"]
            mounts = {kinds, "cpu"} if "cpu" in kinds.split(",") else {kinds}
            for mount, folder in product(mounts, [Path(group), *Path(group).parents]):
                with suppress(OSError, ValueError):  # No quota reads "max" or -1.
                    text = " ".join((_GROUPS / mount / folder / name).read_text() for name in names)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield -(-quota // period)


def on_own_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """A few small results, from the pool of the `Workers` that this thread has entered.

    Opening a scene is handed none. Inside a task there is none either, so pools never nest.
    """
    pool = getattr(_entered, "pool", None)
    if pool is None:
        return [function(item) for item in items]
    futures = [pool.submit(function, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])


class Cluster(Protocol):
    """Other machines, which have so many `threads` in all."""

    threads: int

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]: ...


class Workers:
    """Runs functions on threads and yields results in order, so no result depends on timing."""

    cluster: Cluster | None = None

    def __init__(
        self,
        threads: int = 1,
        progress: Progress = no_progress,
        initializer: Callable[[], object] | None = None,
    ) -> None:
        self.threads = threads
        self.progress = progress
        self._pool = ThreadPoolExecutor(threads, initializer=initializer) if threads > 1 else None
        self._waiting: set[Future[Any]] = set()

    def __enter__(self) -> Self:
        self._outer, _entered.pool = getattr(_entered, "pool", None), self._pool
        return self

    def __exit__(self, *failure: object) -> None:
        _entered.pool = self._outer
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], spare: int = 2
    ) -> Iterator[Result]:
        """Like `map`, with `spare` results waiting besides the threads'. Not for use inside a task."""
        alone = isinstance(items, Sequence) and len(items) == 1
        if self._pool is None or alone:
            yield from map(function, items)
            return
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(future := self._pool.submit(function, item))
            self._waiting.add(future)
            future.add_done_callback(self._waiting.discard)
            if len(waiting) > self.threads + spare:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def spread(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Like `map` on the cluster, for many small items and a `function` that pickles."""
        assert self.cluster
        size = 1 + len(items) // (2 * self.cluster.threads)
        groups = [items[start : start + size] for start in range(0, len(items), size)]
        return chain.from_iterable(self.cluster.map(partial(_each, function), groups))

    def drain(self) -> None:
        """After a failure: drop the tasks that wait, and let those that run end."""
        futures = self._waiting.copy()
        wait([future for future in futures if not future.cancel()])

    def track(self, stage: str, items: Iterable[Item], total: int) -> Iterator[Item]:
        """Pass `items` through, telling progress after each."""
        self.progress(stage, 0, total)
        for done, item in enumerate(items, 1):
            yield item
            self.progress(stage, done, total)


def _each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [*map(function, items)]
