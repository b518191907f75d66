"""Runs tools: a bounded number at once, the most urgent first, within the limits."""

import asyncio
import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import IO

import psutil

from cuda_lsp.host import system
from cuda_lsp.host.failures import Output
from cuda_lsp.host.priority_semaphore import PrioritySemaphore
from cuda_lsp.host.scratch import Scratch
from cuda_lsp.model.errors import Fault, UserError
from cuda_lsp.settings import Settings

_CHECK_SECONDS, _MEMORY_SECONDS = 0.1, 0.5  # measuring memory reads every process's status
_MB = 1 << 20
_LOG_SHARE = 16  # messages are read into memory, so they get only this part of the limit on output


def log_limit(limits: Settings) -> int:
    return limits.output_limit_mb * _MB // _LOG_SHARE


class Child:
    """A tool with all that it starts. Its messages are in its result, unless they go to `log`."""

    def __init__(
        self,
        scratch: Scratch,
        argv: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        *,
        stdout: IO[bytes] | None = None,
        log: int | None = None,
    ) -> None:
        self.name = os.path.basename(argv[0])
        self._scratch, self._folder, self._stdout = scratch, folder, stdout
        self._log = system.output_file(folder)
        messages = self._log if log is None else log
        self._process = subprocess.Popen(
            argv,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout or messages,
            stderr=messages,
            **system.OWN_GROUP,
        )
        self.pid = self._process.pid
        self._released = self._is_paused = False
        scratch.track(self.pid, True)

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def pause(self, is_paused: bool) -> None:
        if is_paused != self._is_paused and self.is_running:
            self._is_paused = is_paused
            with contextlib.suppress(psutil.Error):
                (psutil.Process.suspend if is_paused else psutil.Process.resume)(psutil.Process(self.pid))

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
        measured = time.monotonic()
        deadline = measured + limits.compile_timeout_seconds
        try:
            while not ended.is_set():
                try:
                    async with asyncio.timeout(_CHECK_SECONDS):
                        await ended.wait()
                except TimeoutError:
                    if time.monotonic() - measured > _MEMORY_SECONDS:
                        self._check_running(limits, deadline)
                        measured = time.monotonic()
                self.check_output(limits)
            self._log.seek(0)
            return Output(self._process.returncode, self._log.read().decode(errors="replace"))
        finally:
            self.kill()

    def kill(self) -> None:
        if self._released:
            return
        self._released = True
        self._log.close()
        if self._process.returncode != 0:
            system.kill_group(self.pid)
        if self._process.returncode is None:
            threading.Thread(target=self._process.wait, daemon=True).start()
        self._scratch.track(self.pid, False)

    def _check_running(self, limits: Settings, deadline: float) -> None:
        if time.monotonic() > deadline:
            why = f"ran for more than {limits.compile_timeout_seconds} s"
            raise self._stopped(why, "compileTimeoutSeconds", Fault)  # a hang may pass
        if self.memory() > limits.compiler_memory_mb * _MB:
            raise self._stopped(f"used more than {limits.compiler_memory_mb} MB", "compilerMemoryMb")

    def check_output(self, limits: Settings) -> None:
        if _size(self._log) > log_limit(limits):
            raise self._stopped(
                f"printed more than {log_limit(limits) / _MB:g} MB of messages", "outputLimitMb"
            )
        sizes = [_size(self._stdout)] if self._stdout and not self._stdout.closed else []
        with contextlib.suppress(FileNotFoundError), os.scandir(self._folder) as entries:
            sizes += [entry.stat().st_size for entry in entries]
        if max(sizes, default=0) > limits.output_limit_mb * _MB:
            raise self._stopped(f"wrote more than {limits.output_limit_mb} MB", "outputLimitMb")

    def _stopped(self, why: str, setting: str, kind: type[UserError] = UserError) -> UserError:
        return kind(f"{self.name} {why} and was stopped. The setting {setting} raises this limit.")


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


class Priority(Enum):
    FOREGROUND = auto()
    BACKGROUND = auto()  # has slots of its own and yields the processor, so it never delays an edit


class Runner:
    def __init__(self, settings: Settings) -> None:
        self.scratch = Scratch()
        self._foreground, self._background = PrioritySemaphore(1), PrioritySemaphore(1)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self.jobs = settings.jobs or min(8, os.process_cpu_count() or 1)
        self._foreground.count, self._background.count = self.jobs, max(1, self.jobs // 2)

    async def finish(self, child: Child) -> Output:
        """Of a tool that was started ahead. Meanwhile others leave it a processor."""
        with self._foreground.reserve():
            return await child.finish(self.settings)

    async def run(
        self,
        argv: Sequence[str],
        folder: str,
        environment: Mapping[str, str],
        *,
        rank: tuple[int, int] | None = None,
        priority: Priority = Priority.FOREGROUND,
        stdout: IO[bytes] | None = None,
    ) -> Output:
        """Without a rank it starts at once: that is for questions that take milliseconds."""
        background = priority is Priority.BACKGROUND
        slots = self._background if background else self._foreground
        async with slots.take(rank) if rank else contextlib.nullcontext():
            child = Child(self.scratch, argv, folder, environment, stdout=stdout)
            if background:
                system.lower_priority(child.pid)
            return await child.finish(self.settings)
