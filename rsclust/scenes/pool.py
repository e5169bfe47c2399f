"""The scenes of a run, and working through them on threads, processes or a cluster."""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import PurePath
from typing import Any, Protocol, Self, TypeVar

from rsclust.core.errors import InputError, LabelsError
from rsclust.core.workers import Cluster
from rsclust.formats.raster.gdal import configure_thread
from rsclust.readers.source import Source
from rsclust.scenes.blocks import Engine
from rsclust.scenes.scene import Scene
from rsclust.settings.output import Execution

Item = TypeVar("Item")
Result = TypeVar("Result")
Opener = Callable[[Sequence[Source]], Scene]
_MOST_SCENES_A_JOB = 16
_MOST_COPIES = 4
_copies: dict[str, Scene] = {}
_opening = threading.Lock()


class Lender(Protocol):
    """Processes to which the run's threads lend their jobs."""

    def sharing(self, here: Callable[[Any], Any], there: Callable[[Any], Any]) -> Any: ...

    def end(self) -> None: ...


class SceneRef:
    """The sources of one scene. One that is `held` stays open, so the tiles that a fit decodes
    serve the map too."""

    def __init__(self, sources: Sequence[Source], relative: PurePath | None = None) -> None:
        self.sources, self.relative = sources, relative or PurePath()
        self.held = False
        self._scene: Scene | None = None

    def open(self, opener: Opener) -> AbstractContextManager[Scene]:
        if not self.held:
            return opener(self.sources)
        if self._scene is None:
            self._scene = opener(self.sources)
            self._scene.keep_decoded(True)
            self._scene.reopen = partial(opened_once, uuid.uuid4().hex, opener, self.sources)
        return nullcontext(self._scene)

    def close(self) -> None:
        if self._scene:
            self._scene.close()


def opened_once(key: str, opener: Opener, sources: Sequence[Source]) -> Scene:
    """A worker's copy of a run's scene. It keeps those of the last few runs."""
    with _opening:
        if key not in _copies:
            _copies[key] = opener(sources)
            if len(_copies) > _MOST_COPIES:
                _copies.pop(next(iter(_copies))).close()
        return _copies[key]


def close_copies() -> None:
    """A run that still needs one opens its files again."""
    with _opening:
        while _copies:
            _copies.popitem()[1].close()


class ScenePool(list[SceneRef]):
    """Pools never nest: either scenes run side by side, or one scene's blocks do."""

    def __init__(
        self,
        refs: Sequence[SceneRef],
        engine: Engine,
        cluster: Cluster | None = None,
        processes: Lender | None = None,
    ) -> None:
        super().__init__(refs)
        self.engine, self._cluster, self._processes = engine, cluster, processes
        self._stopping = threading.Event()
        if len(self) == 1 and not cluster:
            self[0].held = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._stopping.set()
        if self._processes:
            self._processes.end()  # First, or threads would wait for their jobs to finish.
        self.engine.drain()
        for ref in self:
            ref.close()

    def map(
        self, stage: str, function: Callable[[Item, Engine], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Results in order. For a cluster or processes, `function` and the items must pickle."""
        workers: Cluster = self._cluster or self.engine
        if self._cluster is None and len(items) < max(2, workers.threads):
            return (function(item, self.engine) for item in items)
        size = min(_MOST_SCENES_A_JOB, 1 + len(items) // (16 * workers.threads))
        groups = [items[start : start + size] for start in range(0, len(items), size)]
        serial = self.engine.execution.changed(threads=1)
        here = partial(_work_through, function, serial, self._stopping)
        there = partial(_work_through, function, serial, None)
        job: Callable[[Sequence[Item]], list[Result]] = there if self._cluster else here
        if self._processes and not self._cluster:
            job = self._processes.sharing(here, there)
        results = (result for group in workers.map(job, groups) for result in group)
        return self.engine.track(stage, results, len(items))

    def visit(
        self,
        stage: str,
        opener: Opener,
        function: Callable[[Scene, Item, Engine], Result],
        items: Mapping[int, Item],
    ) -> Iterator[tuple[int, Result | Exception]]:
        """For each scene that `items` numbers, the function's result or what is wrong with the scene."""
        pairs = [(self[number], item) for number, item in items.items()]
        return zip(items, self.map(stage, partial(_attempt, opener, function), pairs), strict=True)


def _attempt(
    opener: Opener, function: Callable[..., Result], pair: tuple[SceneRef, Any], engine: Engine
) -> Result | Exception:
    try:
        with pair[0].open(opener) as scene:
            return function(scene, pair[1], engine)
    except LabelsError:
        raise
    except (InputError, OSError) as error:
        error.__context__ = None  # Tracebacks would keep the pixels of every bad scene alive.
        return error.with_traceback(None)


def _work_through(
    function: Callable[[Item, Engine], Result],
    execution: Execution,
    stopping: threading.Event | None,
    items: Sequence[Item],
) -> list[Result]:
    def go_on(stage: str, done: int, total: int) -> None:
        """Told of every block, so that even a large scene stops soon after an interrupt."""
        if stopping and stopping.is_set():
            raise CancelledError

    configure_thread()
    engine = Engine(execution, go_on)
    return [function(item, engine) for item in items]
