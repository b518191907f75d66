"""Runs tools: a bounded number at once, the most urgent first, within the limits."""

import asyncio
import contextlib
import itertools
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO

import psutil
from msgspec import Struct

from cuda_lsp.build import system
from cuda_lsp.build.scratch import Scratch
from cuda_lsp.build.slots import Slots
from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import Settings

_CHECK_SECONDS = 0.5
_MB = 1 << 20
_MAX_LOG = 8 * _MB
_serial = itertools.count()


class Fault(UserError):
    """A tool or the machine failed, and the source is not to blame. Trying again may work."""


class LimitExceeded(UserError):
    pass


class Output(Struct, frozen=True):
    status: int
    log: str


class Child:
    """A tool with all that it starts. Its messages go to a file in its folder, or to `log`."""

    def __init__(
        self,
        scratch: Scratch,
        argv: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        *,
        stdout: str | None = None,
        log: int | None = None,
    ) -> None:
        self.name = os.path.basename(argv[0])
        self._scratch, self._folder = scratch, folder
        self._log_path = os.path.join(folder, f"{next(_serial)}.log")
        with contextlib.ExitStack() as files:
            errors: IO[bytes] | int = files.enter_context(open(self._log_path, "wb"))
            errors = errors if log is None else log
            self._process = subprocess.Popen(
                argv,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=files.enter_context(open(os.path.join(folder, stdout), "wb")) if stdout else errors,
                stderr=errors,
                **system.OWN_GROUP,
            )
        self.pid = self._process.pid
        self._released = False
        scratch.track(self.pid, True)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def memory(self) -> int:
        try:
            process = psutil.Process(self.pid)
            return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
        except psutil.Error:
            return 0

    async def finish(self, limits: Settings) -> Output:
        loop = asyncio.get_running_loop()
        ended = asyncio.Event()

        def wait() -> None:
            self._process.wait()
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(ended.set)

        threading.Thread(target=wait, daemon=True).start()
        deadline = time.monotonic() + limits.compile_timeout_seconds
        try:
            while not ended.is_set():
                try:
                    async with asyncio.timeout(_CHECK_SECONDS):
                        await ended.wait()
                except TimeoutError:
                    self._check_running(limits, deadline)
                self._check_output(limits)
        finally:
            self.kill()
        with open(self._log_path, "rb") as file:
            return Output(self._process.returncode, file.read(_MAX_LOG).decode(errors="replace"))

    def kill(self) -> None:
        if self._released:
            return
        self._released = True
        if self._process.returncode != 0:
            system.kill_group(self.pid)
        if self._process.returncode is None:
            threading.Thread(target=self._process.wait, daemon=True).start()
        self._scratch.track(self.pid, False)

    def _check_running(self, limits: Settings, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise self._stopped(
                f"ran for more than {limits.compile_timeout_seconds} s", "compileTimeoutSeconds"
            )
        if self.memory() > limits.compiler_memory_mb * _MB:
            raise self._stopped(f"used more than {limits.compiler_memory_mb} MB", "compilerMemoryMb")

    def _check_output(self, limits: Settings) -> None:
        with contextlib.suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            if any(entry.stat().st_size > limits.output_limit_mb * _MB for entry in entries):
                raise self._stopped(f"wrote more than {limits.output_limit_mb} MB", "outputLimitMb")

    def _stopped(self, why: str, setting: str) -> LimitExceeded:
        return LimitExceeded(f"{self.name} {why} and was stopped. The setting {setting} raises this limit.")


class Runner:
    """Background work has slots of its own and yields the processor, so it never delays an edit."""

    def __init__(self, settings: Settings) -> None:
        self.scratch = Scratch()
        self._foreground, self._background = Slots(1), Slots(1)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.jobs = settings.jobs or min(8, system.cores())
        self._foreground.count, self._background.count = self.jobs, max(1, self.jobs // 2)

    async def run(
        self,
        argv: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        *,
        rank: tuple[int, int] | None = None,
        background: bool = False,
        stdout: str | None = None,
    ) -> Output:
        """Without a rank it starts at once: that is for questions that take milliseconds."""
        slots = self._background if background else self._foreground
        async with slots.take(rank) if rank else contextlib.nullcontext():
            child = Child(self.scratch, argv, folder, environment, stdout=stdout)
            if background:
                system.lower_priority(child.pid)
            return await child.finish(self.settings)
