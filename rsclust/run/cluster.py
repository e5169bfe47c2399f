"""A Dask cluster as a pool of workers."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rsclust.core.errors import InputError, RsclustError
from rsclust.core.version import __version__
from rsclust.core.workers import Workers

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 60
# Workers that join a cluster after the run has begun must find jobs waiting.
_FEWEST_QUEUED = 64


@contextmanager
def cluster_at(address: str, staging: Path) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError(
            "--scheduler needs Dask; install rsclust with its extra, .[dask]."
        ) from None
    # These narrate every lost worker and cancelled job, which --quiet must not print.
    for name in ("distributed", "distributed.client", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise RsclustError(
            f"No Dask scheduler answers at {address}; check the address and that it runs."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise RsclustError(
                f"The scheduler at {address} has no worker; start `dask worker`."
            ) from None
        _check_machines(client, address, staging)
        queued = max(_FEWEST_QUEUED, 4 * sum(client.nthreads().values()))
        try:
            yield Workers(queued, executor=client.get_executor(pure=False))
        except (CancelledError, KilledWorker, ConnectionError) as error:
            raise RsclustError(
                f"The cluster at {address} lost a job ({type(error).__name__}); check it, then add "
                "--resume."
            ) from None


def _check_machines(client: Any, address: str, staging: Path) -> None:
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
            raise RsclustError(f"The {machine} has {found}; install rsclust {__version__} there.")
    if blind := [at for at, sees in client.run(os.path.isdir, staging).items() if not sees]:
        raise RsclustError(
            f"The worker at {blind[0]} cannot see {staging.parents[1]}; mount the inputs and "
            "--out-dir at the same paths on every machine."
        )
