"""When units compile: debounced, merged, cancelled, and tried again after a fault."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.backends.job import Focus, Request
from cuda_lsp.model.binary import Binary, Stage
from cuda_lsp.model.errors import Fault, UserError
from cuda_lsp.workspace.workspace import Workspace

_RETRY_SECONDS = (1, 3, 10, 30, 60)  # the last repeats
_MAX_REST = 20  # a slow attempt is followed by a longer pause, up to this many times its length
_MAX_FRUITLESS = 2
_BACKGROUND_DELAY = 0.3  # lets the next edit's compilers get ready first
_generations = itertools.count(1)
_log = logging.getLogger(__name__)


class Unit:
    def __init__(self, path: str) -> None:
        self.path = path
        self.generation = 0  # changes whenever an input does
        self.started_ns = self.starts = 0
        self.focus: Focus | None = None
        self.requests: list[Request] = []
        self.latest: Result | None = None  # for the shown architecture
        self.others: dict[str, Result] = {}
        self.error: str | None = None
        self.attempt = 0  # how often these inputs have been tried again
        self.is_fault = False  # the error may pass by itself
        self.files: set[str] = {path}
        self.seconds = 0.0
        self.compiling = False
        self.task: asyncio.Task[None] | None = None
        self.extras: dict[object, asyncio.Task[object]] = {}  # low-priority work for this generation
        self.hurry = asyncio.Event()
        self.has_result = asyncio.Event()

    @property
    def debounce(self) -> float:
        return min(0.5, max(0.15, self.seconds * 0.25))


class Result(Struct, frozen=True, eq=False):
    unit: Unit
    generation: int
    binary: Binary
    texts: Mapping[str, str]

    @property
    def is_current(self) -> bool:
        return self.generation == self.unit.generation


class SchedulerListener(Protocol):
    shown_arch: str | None

    def texts(self) -> dict[str, str]: ...
    def on_result(self, result: Result) -> None: ...
    def on_state(self, unit: Unit) -> None: ...


class Scheduler:
    def __init__(self, workspace: Workspace, listener: SchedulerListener) -> None:
        self.units: dict[str, Unit] = {}
        self._workspace, self._listener = workspace, listener
        self._retries: dict[str, asyncio.TimerHandle] = {}

    def unit(self, path: str) -> Unit:
        return self.units.get(path) or self.units.setdefault(path, Unit(path))

    def schedule(self, unit: Unit, delay: float = 0, *, background: bool = False, attempt: int = 0) -> None:
        """All that the unit has is out of date from here on."""
        # In the end one compile runs on to its figures, or steady typing would never show a slow file's.
        is_starved = unit.starts > _MAX_FRUITLESS and not unit.has_result.is_set()
        earlier = unit.task if delay and is_starved and not unit.hurry.is_set() else None
        self._stop(unit, keep=earlier)
        unit.generation, unit.compiling, unit.hurry = next(_generations), True, asyncio.Event()
        unit.attempt = attempt
        unit.task = asyncio.create_task(self._run(unit, delay, background, earlier))
        if earlier:
            unit.task.add_done_callback(lambda _: earlier.cancel())
        self._listener.on_state(unit)

    def extra(self, unit: Unit, name: object, work: Callable[[], Awaitable[object]]) -> asyncio.Task[object]:
        """Starts low-priority work once for the unit's present inputs. An error is returned, not raised."""

        async def guarded() -> object:
            await asyncio.sleep(_BACKGROUND_DELAY)
            try:
                return await work()
            except UserError as error:
                _log.info("%s: %s", unit.path, error)
                if isinstance(error, Fault):
                    del unit.extras[name]  # so that it starts again when it is next wanted
                return error

        if name not in unit.extras:
            unit.extras[name] = asyncio.create_task(guarded())
        return unit.extras[name]

    def prime(self, unit: Unit, *, replace_held: bool = True) -> None:
        if unit.requests and unit.focus:
            request = replace(unit.requests[0], texts=self._listener.texts(), focus=unit.focus)
            self._workspace.compiler.prime(request, replace_held=replace_held)

    def fail(self, unit: Unit, failure: Exception) -> None:
        unit.error, unit.is_fault = _described(failure, unit), isinstance(failure, Fault)
        if unit.is_fault and unit.path not in self._retries:
            spent = (time.time_ns() - unit.started_ns) / 1e9
            least = _RETRY_SECONDS[min(unit.attempt, len(_RETRY_SECONDS) - 1)]
            again = partial(self.schedule, unit, attempt=unit.attempt + 1)
            pause = max(least, spent * min(unit.attempt, _MAX_REST))
            self._retries[unit.path] = asyncio.get_running_loop().call_later(pause, again)
        self._listener.on_state(unit)

    def drop(self, path: str) -> None:
        unit = self.units.pop(path)
        self._stop(unit)
        unit.generation = next(_generations)
        self._workspace.compiler.forget(path)

    def tasks(self) -> list[asyncio.Task[object]]:
        every = (task for unit in self.units.values() for task in (unit.task, *unit.extras.values()))
        return [task for task in every if task and not task.done()]

    def _stop(self, unit: Unit, keep: asyncio.Task[None] | None = None) -> None:
        for task in (unit.task, *unit.extras.values()):
            if task and task is not keep:
                task.cancel()
        unit.extras, unit.others = {}, {}
        if retry := self._retries.pop(unit.path, None):
            retry.cancel()

    async def _run(
        self, unit: Unit, delay: float, background: bool, earlier: asyncio.Task[None] | None
    ) -> None:
        generation = unit.generation
        if earlier:
            await _either(unit.has_result, unit.hurry)
            earlier.cancel()
        if delay:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await unit.hurry.wait()
        failure = None
        try:
            await self._compile(unit, generation, background)
        except Exception as error:
            failure = error
        unit.has_result.set()
        if generation == unit.generation:
            unit.error, unit.compiling = None, False
            if failure:
                self.fail(unit, failure)
            else:
                self._listener.on_state(unit)

    async def _compile(self, unit: Unit, generation: int, background: bool) -> None:
        unit.started_ns, texts = time.time_ns(), self._listener.texts()
        unit.requests, unit.starts = [], unit.starts + 1
        shown, *others = unit.requests = await self._workspace.requests(
            unit.path, texts, self._listener.shown_arch
        )

        def publish(binary: Binary) -> None:
            unit.latest, unit.error = Result(unit, generation, binary, texts), None
            unit.seconds = binary.seconds or unit.seconds
            if binary.stage >= Stage.FIGURES:
                unit.has_result.set()
            self._listener.on_result(unit.latest)
            # Only now is a processor free for it.
            if binary.stage in (Stage.PREVIEW, Stage.LINES, Stage.COMPLETE) and not background:
                asyncio.get_running_loop().call_later(0.02, self.prime, unit)

        binary = await self._workspace.compiler.compile(
            replace(shown, focus=unit.focus, background=background), publish
        )
        publish(binary)

        async def compile_other(request: Request) -> None:
            try:
                other = await self._workspace.compiler.compile(replace(request, background=True))
            except Fault as fault:
                self.fail(unit, Fault(f"For {request.target.real}: {fault}"))
                return
            unit.others[other.arch] = Result(unit, generation, other, texts)
            self._listener.on_result(unit.others[other.arch])

        for request in others if generation == unit.generation and binary.functions else ():
            self.extra(unit, request.target, partial(compile_other, request))


async def _either(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


def _described(failure: Exception, unit: Unit) -> str:
    if isinstance(failure, UserError):
        return str(failure)
    _log.error("Analysing %s failed", unit.path, exc_info=failure)
    return f"cuda-lsp failed on {unit.path}: {failure!r}. Its log has the details."
