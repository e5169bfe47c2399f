"""A Dask cluster as a pool of workers."""

import logging
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from rsclust.core.errors import InstallError, SetupError, WorkerError
from rsclust.core.heap import reuse_freed_blocks
from rsclust.core.version import __version__
from rsclust.formats.raster.gdal import configure_thread
from rsclust.scenes.pool import close_copies

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60
# Workers that join a cluster after the run has begun must find jobs waiting.
_FEWEST_QUEUED = 64
_unpacked: dict[str, Callable[[Any], Any]] = {}
_unpacking = threading.Lock()

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def cluster_at(address: str, shared: Path | None) -> Iterator["DaskCluster"]:
    """Every worker must see the `shared` path."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InstallError(
            "--scheduler needs Dask; install rsclust with its extra, .[dask]."
        ) from None
    # These narrate every lost worker and cancelled job, which --quiet must not print.
    for name in ("distributed", "distributed.client", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise WorkerError(
            f"No Dask scheduler answers at {address}; check the address and that it runs."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise WorkerError(
                f"The scheduler at {address} has no worker; start `dask worker`."
            ) from None
        _check_machines(client, address, shared)
        try:
            yield DaskCluster(client)
        except (CancelledError, KilledWorker, ConnectionError) as error:
            raise WorkerError(
                f"The cluster at {address} lost a job ({type(error).__name__}); check it, then run "
                "again, a batch with --resume."
            ) from None
        finally:
            with suppress(OSError, CancelledError, RuntimeError):
                client.run(_forget)


def _forget() -> None:
    _unpacked.clear()
    close_copies()


class DaskCluster:
    def __init__(self, client: Any) -> None:
        self._client, self.threads = client, sum(client.nthreads().values())

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order. The function holds the model, so it travels to each worker once."""
        packed = self._client.submit(bytes, pickle.dumps(function), pure=False)
        queued = max(_FEWEST_QUEUED, 2 * self.threads)
        waiting: deque[Any] = deque()
        for item in items:
            waiting.append(
                self._client.submit(_call, packed.key, packed, _Sealed(item), pure=False)
            )
            if len(waiting) > queued:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class _Sealed:
    """Dask would search lists and tuples for tasks."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _call(key: str, packed: bytes, sealed: _Sealed) -> Any:
    configure_thread()
    with _unpacking:
        if (function := _unpacked.get(key)) is None:
            reuse_freed_blocks()  # Dask's own setting can double the time of a block.
            _unpacked.clear()
            function = _unpacked[key] = pickle.loads(packed)
    return function(sealed.item)


def _check_machines(client: Any, address: str, shared: Path | None) -> None:
    def installed() -> str:
        """An inner function travels by value, so it runs where rsclust is missing."""
        try:
            return f"rsclust {__import__('rsclust').__version__}"
        except (ImportError, AttributeError):
            return "no rsclust"

    machines = {f"scheduler at {address}": client.run_on_scheduler(installed)}
    machines |= {f"worker at {at}": found for at, found in client.run(installed).items()}
    for machine, found in machines.items():
        if found != f"rsclust {__version__}":
            raise SetupError(f"The {machine} has {found}; install rsclust {__version__} there.")
    seen = client.run(os.path.exists, shared) if shared else {}
    if blind := [at for at, sees in seen.items() if not sees]:
        raise SetupError(
            f"The worker at {blind[0]} cannot see {shared}; mount the inputs and any --out-dir at "
            "the same paths on every machine."
        )
