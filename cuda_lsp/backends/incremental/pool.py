"""The waiting compilers of all files, within their limits on number, memory and idle time.

People edit in bursts, and a compiler takes as long to prime as to run. So where there is room, each has a
spare. A waiting front end serves any later preamble with the same text.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from enum import IntEnum
from typing import NamedTuple

import psutil

from cuda_lsp.backends.incremental.front_end import HeldFrontEnd
from cuda_lsp.backends.incremental.preamble import Preamble
from cuda_lsp.backends.incremental.preview import Previewer
from cuda_lsp.backends.job import Job, Restart
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.line_directives import has_line_directives

_GROWING_SECONDS, _STEADY_SECONDS = 1, 10  # between two measures of their memory
_ROOM_FOR_SPARES = 4 << 30  # bytes of free memory


class _Spares(IntEnum):
    """The preview's are dropped last, since that is the hint which the user waits for."""

    NONE = 0
    FOR_PREVIEWS = 1  # a preprocessor, and a preview's front end
    FOR_ALL = 2


class HeldFile:
    """What waits for the next edit of one file of one unit."""

    def __init__(self, job: Job) -> None:
        self.key = job.key
        self.preambles: list[Preamble] = []
        self.exact: list[HeldFrontEnd] = []
        self.previews: list[HeldFrontEnd] = []
        self.spares = _Spares.FOR_ALL if (os.process_cpu_count() or 1) > 1 else _Spares.NONE
        self.filling: asyncio.Task[None] | None = None
        self.expiry: asyncio.Task[None] | None = None

    def memory(self) -> int:
        own = sum(each.memory() for each in self.preambles)
        return own + sum(each.child.memory() for each in (*self.exact, *self.previews))

    def drop_a_spare(self) -> bool:
        if self.spares is _Spares.NONE:
            return False
        had_all = self.spares is _Spares.FOR_ALL
        self.spares = _Spares.FOR_PREVIEWS if had_all else _Spares.NONE
        for waiting in (self.exact,) if had_all else (self.previews, self.preambles):
            while len(waiting) > 1:
                waiting.pop().close()
        return True

    def close(self) -> None:
        for task in filter(None, (self.filling, self.expiry)):
            task.cancel()
        for waiting in (self.preambles, self.exact, self.previews):
            while waiting:
                waiting.pop().close()


class Loan(NamedTuple):
    """For one compile: a preamble, which it spends, and the front ends that may serve it."""

    preamble: Preamble
    held: HeldFile


class PreamblePool:
    def __init__(self) -> None:
        self._held: dict[tuple[str, str], HeldFile] = {}  # by unit and file, oldest first

    def prime(self, job: Job, previewer: Previewer | None, *, is_at_rest: bool) -> None:
        """Spares are made only at rest, since they would take a processor from a running compile."""
        focus, plan, settings = job.focus, job.tools.plan, job.runner.settings
        assert focus and plan
        key, is_linked = (job.unit, focus.path), focus.path == job.unit != job.main
        if not settings.held_files or is_linked or has_line_directives(job.text_of(focus.path)):
            return self._release(key)
        if key in self._held and self._held[key].key != job.key:
            self._release(key)
        held = self._held[key] = self._held.pop(key) if key in self._held else HeldFile(job)
        for old in list(self._held)[: -settings.held_files]:
            self._release(old)
        for each in held.preambles[:]:
            if not (each.fits(job) and (each.is_waiting or not each.primed.done())):
                held.preambles.remove(each)
                each.close()
        if not held.preambles:
            held.preambles.append(Preamble(job, plan, focus))
        for task in filter(None, (held.filling, held.expiry)):
            task.cancel()
        has_room = psutil.virtual_memory().available > _ROOM_FOR_SPARES
        spares = held.spares if is_at_rest and has_room else _Spares.NONE
        held.filling = asyncio.create_task(_fill(held, held.preambles[0], job, previewer, spares))
        held.expiry = asyncio.create_task(self._expire(key, job))
        return self._pause(False)

    def has(self, unit: str, path: str) -> bool:
        return (held := self._held.get((unit, path))) is not None and bool(held.preambles)

    @contextlib.asynccontextmanager
    async def lend(self, job: Job) -> AsyncIterator[Loan | None]:
        """Meanwhile the front ends that are still being primed give way."""
        lent = await self._take(job)
        self._pause(job.focus is not None and lent is not None)
        try:
            yield lent
        finally:
            self._pause(False)
            if lent:
                lent.preamble.close()

    def release(self, unit: str) -> None:
        for key in [each for each in self._held if each[0] == unit]:
            self._release(key)

    def close(self) -> None:
        for key in list(self._held):
            self._release(key)

    def _release(self, key: tuple[str, str]) -> None:
        if held := self._held.pop(key, None):
            held.close()

    def _front_ends(self) -> Iterator[HeldFrontEnd]:
        return (each for held in self._held.values() for each in (*held.exact, *held.previews))

    def _pause(self, is_paused: bool) -> None:
        for each in self._front_ends():
            each.child.pause(is_paused)

    async def _take(self, job: Job) -> Loan | None:
        held = self._held.get((job.unit, job.focus.path)) if job.focus else None
        if held is None or not held.preambles or not (preamble := held.preambles[0]).fits(job):
            return None
        await asyncio.wait([preamble.primed])
        if preamble not in held.preambles:
            return None
        held.preambles.remove(preamble)
        if held.filling:
            held.filling.cancel()
        if preamble.is_current(job):
            return Loan(preamble, held)
        for each in (preamble, *held.preambles):  # a spare has read the same files
            each.close()
        held.preambles.clear()
        return None

    async def _expire(self, key: tuple[str, str], job: Job) -> None:
        settings, before, used = job.runner.settings, -1, 0
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(settings.held_idle_seconds):
                while True:
                    await asyncio.sleep(_STEADY_SECONDS if used == before else _GROWING_SECONDS)
                    before = used
                    while (used := await self._memory()) > settings.held_memory_mb << 20 and self._held:
                        if not any(each.drop_a_spare() for each in self._held.values()):
                            self._release(next(iter(self._held)))
        self._release(key)

    async def _memory(self) -> int:
        held = list(self._held.values())
        return await asyncio.to_thread(lambda: sum(each.memory() for each in held))


async def _fill(
    held: HeldFile, preamble: Preamble, job: Job, previewer: Previewer | None, spares: _Spares
) -> None:
    plan = job.tools.plan
    assert plan

    def fill(waiting: list[HeldFrontEnd], count: int, text: bytes, warming: bytes = b"") -> None:
        for each in waiting:
            if not each.has_read(text, bool(warming)):
                each.close()
        waiting[:] = [each for each in waiting if each.is_waiting]
        waiting += (HeldFrontEnd(job, plan, text, warming) for _ in range(count - len(waiting)))

    await asyncio.wait([preamble.primed])
    # After a failure nothing is held, and the usual way reports the cause.
    with contextlib.suppress(OSError, UserError, Restart):
        if preamble.is_waiting:
            fill(held.exact, 1 + (spares is _Spares.FOR_ALL), preamble.marked)
            if spares >= _Spares.FOR_PREVIEWS and held.preambles == [preamble]:
                held.preambles.append(preamble.another())
            if previewer:
                fill(
                    held.previews,
                    1 + (spares >= _Spares.FOR_PREVIEWS),
                    *await previewer.text_to_hold(job, preamble),
                )
