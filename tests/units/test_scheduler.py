"""When units compile, on a clock that only jumps and a compiler that only waits."""

import asyncio
import selectors

import pytest

from cuda_lsp.host.priority_semaphore import PrioritySemaphore
from cuda_lsp.model.binary import Binary, Shortcut, Sources, Stage
from cuda_lsp.model.command import Command, Target
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import Fault, UserError
from cuda_lsp.workspace.scheduler import Callbacks, Scheduler


class JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return super().select(0)


class Bench:
    """The compiler and the session."""

    def __init__(self, seconds=1, failures=()):
        self.seconds, self.failures = seconds, list(failures)
        self.text, self.starts, self.results = "0", [], []
        self.scheduler = Scheduler(
            self, Callbacks(lambda: {"a.cu": self.text}, self.inputs, unguessed, self.on_result, id)
        )
        self.unit = self.scheduler.unit("a.cu")

    async def inputs(self, unit, texts):
        return [CompileInput(Command(unit, "test"), Target("compute_90", "sm_90"), texts)]

    async def compile(self, given, cause, **_):
        self.starts.append((now(), cause))
        await asyncio.sleep(self.seconds)
        if self.failures:
            raise self.failures.pop(0)
        shortcuts = frozenset({Shortcut.HELD})
        return Binary(
            given.command, "sm_90", "", Stage.COMPLETE, Sources({}, frozenset()), shortcuts=shortcuts
        )

    async def audit(self, given, _):
        await self.compile(given, "audit")

    def on_result(self, result):
        self.results.append((now(), result.input.texts["a.cu"], result.is_current))

    def edit(self, text):
        self.text = text
        self.scheduler.schedule(self.unit, "edit", self.unit.debounce)


def now():
    return round(asyncio.get_running_loop().time(), 2)


@pytest.fixture
def run():
    def loop():
        made = asyncio.SelectorEventLoop(selector := JumpingSelector())
        made.time = lambda: selector.now
        return made

    async def finished(steps):
        await steps
        await asyncio.sleep(1000)

    return lambda steps: asyncio.run(finished(steps), loop_factory=loop)


def test_a_burst_of_edits_is_one_compile_and_a_save_ends_the_pause(run):
    bench = Bench()

    async def steps():
        for text in "123":
            bench.edit(text)
            await asyncio.sleep(0.1)
        await asyncio.sleep(9.7)
        bench.edit("4")
        bench.unit.hurry.set()

    run(steps())
    assert bench.starts == [(0.35, "edit"), (10, "edit")]
    assert bench.results == [(1.35, "3", True), (11, "4", True)]


def test_steady_typing_lets_a_slow_units_third_compile_finish(run):
    bench = Bench(seconds=10)

    async def steps():
        for number in range(20):
            bench.edit(str(number))
            await asyncio.sleep(1)

    run(steps())
    assert bench.results == [(12.15, "2", False), (29.15, "19", True)]


def test_a_fault_is_tried_again_ever_later_and_any_other_error_is_not(run):
    bench = Bench(seconds=0, failures=[*[Fault("full")] * 6, UserError("bad flag")])

    async def steps():
        bench.scheduler.schedule(bench.unit, "open")

    run(steps())
    assert [at for at, _ in bench.starts] == [0, 1, 4, 14, 44, 104, 164]
    assert (bench.unit.error, bench.results) == ("bad flag", [])


def test_an_audit_waits_for_other_units_and_gives_way_to_an_edit(run):
    bench = Bench(seconds=5)

    async def steps():
        bench.edit("1")
        bench.scheduler.audit(bench.unit)
        await asyncio.sleep(3)
        bench.scheduler.schedule(bench.scheduler.unit("b.cu"), "other")
        await asyncio.sleep(6)
        bench.edit("2")

    run(steps())
    assert bench.starts == [(0.15, "edit"), (3, "other"), (8, "audit"), (9.15, "edit")]


async def unguessed(given, compile):
    return given, await compile(given)


@pytest.mark.parametrize(("count", "at_once"), [(3, 2), (2, 1), (1, 1)])
def test_a_resumed_compiler_keeps_a_processor_but_never_the_last_turn(count, at_once):
    async def run():
        slots, running = PrioritySemaphore(count), []

        async def tool():
            async with slots.take((0, 0)):
                running.append(None)
                await asyncio.Event().wait()

        with slots.reserve():
            tools = [asyncio.create_task(tool()) for _ in range(4)]
            await asyncio.sleep(0)
            assert len(running) == at_once
        await asyncio.sleep(0)
        assert len(running) == count < len(tools)

    asyncio.run(run())
