"""The thread pool of a run, and its way of telling progress."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The progress callback of a run that nobody watches."""


class Caller(NamedTuple):
    """What a front end adds to a call: where progress goes, the command that repeats the call, and
    files of its own that no output may replace."""

    progress: Progress = no_progress
    command: str = ""
    other_inputs: tuple[str, ...] = ()


def available_cores() -> int:
    """The cores that this process may use, which a scheduler or `taskset` may have limited."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    """Runs functions on threads and yields results in order, so no result depends on timing."""

    def __init__(
        self,
        threads: int = 1,
        progress: Progress = no_progress,
        initializer: Callable[[], object] | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.threads = threads
        self.progress = progress
        self._pool = executor
        if executor is None and threads > 1:
            self._pool = ThreadPoolExecutor(threads, initializer=initializer)
        self._waiting: set[Future[Any]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like `map`, with only a few results waiting at a time. Not for use inside a task."""
        alone = isinstance(items, Sequence) and len(items) == 1
        if self._pool is None or (alone and isinstance(self._pool, ThreadPoolExecutor)):
            yield from map(function, items)
            return
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(future := self._pool.submit(function, item))
            self._waiting.add(future)
            future.add_done_callback(self._waiting.discard)
            if len(waiting) > self.threads + 2:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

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
