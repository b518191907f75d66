"""The held compilers of all units, within their limits on number, memory and idle time."""

import asyncio
import contextlib

from cuda_lsp.backends.held import Hold
from cuda_lsp.backends.job import Job
from cuda_lsp.syntax.line_directives import has_line_directives

_GROWING_SECONDS, _STEADY_SECONDS = 1, 10  # between two measures of their memory


class Holds:
    def __init__(self) -> None:
        self._held: dict[str, tuple[Hold, asyncio.Task[None]]] = {}  # by unit, oldest first

    def prime(self, job: Job, with_preview: bool) -> None:
        focus, plan, settings = job.request.focus, job.tools.plan, job.runner.settings
        held = self._held.get(job.unit)
        if focus is None or plan is None or (held and held[0].path == focus.path and held[0].fits(job)):
            return
        self.release(job.unit)
        is_linked = focus.path == job.unit != job.main
        if settings.held_files and not is_linked and not has_line_directives(job.text_of(focus.path)):
            for unit in list(self._held)[: max(0, len(self._held) + 1 - settings.held_files)]:
                self.release(unit)
            hold = Hold(job, plan, focus, with_preview)
            self._held[job.unit] = hold, asyncio.create_task(self._expire(job))

    def has(self, unit: str) -> bool:
        return unit in self._held

    async def take(self, job: Job) -> Hold | None:
        focus, held = job.request.focus, self._held.get(job.unit)
        if focus is None or held is None or not held[0].fits(job):
            return None
        hold, expiry = held
        await asyncio.wait([hold.primed])
        if self._held.get(job.unit) is not held:
            return None
        if not hold.is_current(job):
            self.release(job.unit)
            return None
        del self._held[job.unit]
        expiry.cancel()
        return hold

    def release(self, unit: str) -> None:
        if held := self._held.pop(unit, None):
            held[0].close()
            held[1].cancel()

    def close(self) -> None:
        for unit in list(self._held):
            self.release(unit)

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
        return sum(hold.memory() for hold, _ in self._held.values())
