"""The preambles of all units, within their limits on number, memory and idle time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from cuda_lsp.backends.incremental.front_end import HeldFrontEnd
from cuda_lsp.backends.incremental.preamble import Preamble
from cuda_lsp.backends.job import Job
from cuda_lsp.syntax.line_directives import has_line_directives

_GROWING_SECONDS, _STEADY_SECONDS = 1, 10  # between two measures of their memory


class PreamblePool:
    def __init__(self) -> None:
        self._held: dict[str, tuple[Preamble, asyncio.Task[None]]] = {}  # by unit, oldest first

    def prime(self, job: Job, with_preview: bool) -> None:
        focus, plan, settings = job.focus, job.tools.plan, job.runner.settings
        assert focus and plan
        spare: list[HeldFrontEnd] = []
        if self.has(job.unit):
            held = self._held[job.unit][0]
            if held.path == focus.path and held.fits(job) and (held.is_waiting or not held.primed.done()):
                return
            if held.path == focus.path and held.job.key == job.key:
                spare = held.take_spare()
        self.release(job.unit)
        is_linked = focus.path == job.unit != job.main
        if settings.held_files and not is_linked and not has_line_directives(job.text_of(focus.path)):
            for unit in list(self._held)[: max(0, len(self._held) + 1 - settings.held_files)]:
                self.release(unit)
            self._hold(Preamble(job, plan, focus, 1 + with_preview, spare))
        else:
            for each in spare:
                each.close()

    def has(self, unit: str) -> bool:
        return unit in self._held

    @contextlib.asynccontextmanager
    async def lend(self, job: Job) -> AsyncIterator[Preamble | None]:
        """Front ends that are still waiting afterwards are kept for the next preamble."""
        preamble = await self._take(job)
        try:
            yield preamble
            if preamble and not self.has(job.unit) and all(each.is_waiting for each in preamble.front_ends):
                self._hold(preamble)
                preamble = None
        finally:
            if preamble:
                preamble.close()

    def release(self, unit: str) -> None:
        if held := self._held.pop(unit, None):
            held[0].close()
            held[1].cancel()

    def close(self) -> None:
        for unit in list(self._held):
            self.release(unit)

    def _hold(self, preamble: Preamble) -> None:
        self._held[preamble.job.unit] = preamble, asyncio.create_task(self._expire(preamble.job))

    async def _take(self, job: Job) -> Preamble | None:
        held = self._held.get(job.unit)
        if job.focus is None or held is None or not held[0].fits(job):
            return None
        preamble, expiry = held
        await asyncio.wait([preamble.primed])
        if self._held.get(job.unit) is not held:
            return None
        if not preamble.is_current(job):
            self.release(job.unit)
            return None
        del self._held[job.unit]
        expiry.cancel()
        return preamble

    async def _expire(self, job: Job) -> None:
        settings, before, used = job.runner.settings, -1, 0
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(settings.held_idle_seconds):
                while True:
                    await asyncio.sleep(_STEADY_SECONDS if used == before else _GROWING_SECONDS)
                    before = used
                    while (used := self._memory()) > settings.held_memory_mb << 20:
                        self.release(next(iter(self._held)))
        self.release(job.unit)

    def _memory(self) -> int:
        return sum(preamble.memory() for preamble, _ in self._held.values())
