"""Threads that mostly wait for servers, so there are more of them than cores."""

import functools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from rsclust.core.heap import share_heaps
from rsclust.core.limits import MAX_REQUESTS
from rsclust.core.workers import available_cores
from rsclust.formats.raster.gdal import adopt_options, current_options

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """It outlives a run, as each thread keeps its connections. A forked process needs its own."""
    share_heaps(max(1, available_cores() // 2))
    return ThreadPoolExecutor(MAX_REQUESTS, "remote")


def overlapped(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = MAX_REQUESTS
) -> Generator[Result, None, None]:
    """Like `map`, with up to `ahead` calls under way. None outlives the generator's closing.

    Calls may nest, because a caller does the work that no thread has taken up.
    """
    options = current_options()
    waiting: deque[tuple[Item, Future[Result]]] = deque()

    def work(item: Item) -> Result:
        adopt_options(options)
        return function(item)

    def next_result() -> Result:
        item, future = waiting[0]
        result = function(item) if future.cancel() else future.result()
        waiting.popleft()
        return result

    try:
        for item in items:
            waiting.append((item, _pool(os.getpid()).submit(work, item)))
            if len(waiting) >= ahead:
                yield next_result()
        while waiting:
            yield next_result()
    finally:
        wait([future for _, future in waiting if not future.cancel()])
