"""When units compile.

Typing changes a unit faster than it compiles, and only the newest text matters. So each change starts a new
generation, which cancels all work for the one before and compiles after a pause. A result is current only
while its generation is. Work that only adds to a result waits for it, and runs at low priority.

The scheduler knows no documents. It asks for a unit's inputs, and reports through callbacks.
"""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.backends.compiler import Compiler, Priming
from cuda_lsp.host.processes import Priority
from cuda_lsp.model.binary import Binary, Stage
from cuda_lsp.model.compile_input import CompileInput, Focus
from cuda_lsp.model.errors import Fault, UserError
from cuda_lsp.workspace.guessing import Compile

_RETRY_SECONDS = (1, 3, 10, 30, 60)  # the last repeats
_MAX_REST = 20  # a slow attempt is followed by a longer pause, up to this many times its length
_MAX_FRUITLESS = 2
_BACKGROUND_DELAY = 0.3  # lets the next edit's compilers get ready first
_PRIMING_DELAY = 0.02  # lets the result be drawn first
_generations = itertools.count(1)
_log = logging.getLogger(__name__)


class Unit:
    def __init__(self, path: str) -> None:
        self.path = path
        self.generation = 0  # changes whenever an input does
        self.started_ns = self.starts = 0
        self.focus: Focus | None = None
        self.inputs: list[CompileInput] = []
        self.latest: Result | None = None  # for the shown architecture
        self.others: dict[str, Result] = {}
        self.launched: dict[str, Result] = {}  # by architecture: the last result that got its launches
        self.refused: dict[str, str] = {}  # other architectures that cannot be compiled for, and why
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
    input: CompileInput

    @property
    def is_current(self) -> bool:
        return self.generation == self.unit.generation


class Callbacks(Struct, frozen=True):
    texts: Callable[[], Mapping[str, str]]  # of the open files
    inputs: Callable[[str, Mapping[str, str]], Awaitable[list[CompileInput]]]  # of a unit, with those texts
    guessing: Callable[[CompileInput, Compile], Awaitable[tuple[CompileInput, Binary]]]
    on_result: Callable[[Result], None]
    on_state: Callable[[Unit], None]
    drawing: Callable[[], list[asyncio.Task[None]]] = list  # it can start more work


class Scheduler:
    def __init__(self, compiler: Compiler, callbacks: Callbacks) -> None:
        self.units: dict[str, Unit] = {}
        self._compiler, self._callbacks = compiler, callbacks
        self._retries: dict[str, asyncio.TimerHandle] = {}

    def unit(self, path: str) -> Unit:
        return self.units.get(path) or self.units.setdefault(path, Unit(path))

    def schedule(
        self,
        unit: Unit,
        cause: str,
        delay: float = 0,
        *,
        priority: Priority = Priority.FOREGROUND,
        attempt: int = 0,
    ) -> None:
        """All that the unit has is out of date from here on."""
        # In the end one compile runs on to its figures, or steady typing would never show a slow file's.
        is_starved = unit.starts > _MAX_FRUITLESS and not unit.has_result.is_set()
        earlier = unit.task if delay and is_starved and not unit.hurry.is_set() else None
        self._stop(unit, keep=earlier)
        unit.generation, unit.compiling, unit.hurry = next(_generations), True, asyncio.Event()
        unit.attempt = attempt
        unit.task = asyncio.create_task(self._run(unit, cause, delay, priority, earlier))
        if earlier:
            unit.task.add_done_callback(lambda _: earlier.cancel())
        self._callbacks.on_state(unit)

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

    def audit(self, unit: Unit) -> None:
        """Once nothing else is being compiled, plain nvcc checks the unit's present results."""

        async def work() -> None:
            audits = {each.extras.get("audit") for each in self.units.values()}
            while busy := [
                task for task in (*self.tasks(), *self._callbacks.drawing()) if task not in audits
            ]:
                await asyncio.wait(busy)
                audits = {each.extras.get("audit") for each in self.units.values()}
            for result in filter(None, (unit.latest, *unit.others.values())):
                is_due = (
                    result.is_current and result.binary.shortcuts and result.binary.stage == Stage.COMPLETE
                )
                if is_due and (plain := await self._compiler.audit(result.input, result.binary)):
                    self._publish(replace(result, binary=plain), is_shown=result is unit.latest)

        self.extra(unit, "audit", work)

    def prime(self, unit: Unit, when: Priming = Priming.AT_REST) -> None:
        if unit.inputs and unit.focus:
            given = replace(unit.inputs[0], texts=self._callbacks.texts())
            self._compiler.prime(given, unit.focus, when)

    def fail(self, unit: Unit, failure: Exception, spent: float = 0) -> None:
        unit.error, unit.is_fault = _described(failure, unit), isinstance(failure, Fault)
        if unit.is_fault and unit.path not in self._retries:
            least = _RETRY_SECONDS[min(unit.attempt, len(_RETRY_SECONDS) - 1)]
            again = partial(self.schedule, unit, "retry", attempt=unit.attempt + 1)
            pause = max(least, spent * min(unit.attempt, _MAX_REST))
            self._retries[unit.path] = asyncio.get_running_loop().call_later(pause, again)
        self._callbacks.on_state(unit)

    def drop(self, path: str) -> None:
        unit = self.units.pop(path)
        self._stop(unit)
        unit.generation = next(_generations)
        self._compiler.forget(path)

    def tasks(self) -> list[asyncio.Task[object]]:
        every = (task for unit in self.units.values() for task in (unit.task, *unit.extras.values()))
        return [task for task in every if task and not task.done()]

    def _stop(self, unit: Unit, keep: asyncio.Task[None] | None = None) -> None:
        for task in (unit.task, *unit.extras.values()):
            if task and task is not keep:
                task.cancel()
        unit.extras, unit.others, unit.refused = {}, {}, {}
        if retry := self._retries.pop(unit.path, None):
            retry.cancel()

    async def _run(
        self, unit: Unit, cause: str, delay: float, priority: Priority, earlier: asyncio.Task[None] | None
    ) -> None:
        generation, clock = unit.generation, asyncio.get_running_loop().time
        if earlier:
            await _either(unit.has_result, unit.hurry)
            earlier.cancel()
        if delay:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await unit.hurry.wait()
        failure, started = None, clock()
        try:
            await self._compile(unit, generation, cause, priority)
        except Exception as error:
            failure = error
        unit.has_result.set()
        if generation == unit.generation:
            unit.error, unit.compiling = None, False
            if failure:
                self.fail(unit, failure, clock() - started)
            else:
                self._callbacks.on_state(unit)

    async def _compile(self, unit: Unit, generation: int, cause: str, priority: Priority) -> None:
        unit.started_ns, unit.inputs, unit.starts = time.time_ns(), [], unit.starts + 1
        unit.inputs = await self._callbacks.inputs(unit.path, self._callbacks.texts())
        first, *others = unit.inputs

        def publish(given: CompileInput, binary: Binary) -> None:
            unit.error, unit.seconds = None, binary.seconds or unit.seconds
            if binary.stage >= Stage.FIGURES:
                unit.has_result.set()
            self._publish(Result(unit, generation, binary, given), is_shown=True)
            # Only now is a processor free for it.
            if (
                binary.stage in (Stage.PREVIEW, Stage.LINES, Stage.COMPLETE)
                and priority is Priority.FOREGROUND
            ):
                when = Priming.AT_REST if binary.stage == Stage.COMPLETE else Priming.DURING_A_COMPILE
                asyncio.get_running_loop().call_later(_PRIMING_DELAY, prime, when)

        def prime(when: Priming) -> None:
            if generation == unit.generation:
                self.prime(unit, when)

        def compile(given: CompileInput) -> Awaitable[Binary]:
            early = partial(publish, given)
            return self._compiler.compile(given, cause, priority=priority, focus=unit.focus, publish=early)

        shown, binary = await self._callbacks.guessing(first, compile)
        if shown is not first and generation == unit.generation:
            others = [replace(each, command=shown.command) for each in others]
            unit.inputs = [shown, *others]
        publish(shown, binary)
        for given in others if generation == unit.generation and binary.functions else ():
            self.extra(unit, given.target, partial(self._compile_other, unit, given, cause))

    async def _compile_other(self, unit: Unit, given: CompileInput, cause: str) -> None:
        clock = asyncio.get_running_loop().time
        started = clock()
        try:
            binary = await self._compiler.compile(given, cause, priority=Priority.BACKGROUND)
        except Fault as fault:
            self.fail(unit, Fault(f"For {given.target.real}: {fault}"), clock() - started)
        except UserError as refusal:
            unit.refused[given.target.real] = str(refusal)
            self._callbacks.on_state(unit)
        else:
            self._publish(Result(unit, unit.generation, binary, given), is_shown=False)

    def _publish(self, result: Result, *, is_shown: bool) -> None:
        if is_shown:
            result.unit.latest = result
        else:
            result.unit.others[result.binary.arch] = result
        self._callbacks.on_result(result)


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
