"""A front end that has read the preamble, and waits for the rest.

cicc cannot read a pipe, and its precompiled headers crash. But it reads its input in order, and blocks when
its own output is not drained. So its input ends in a `#pragma message` that is larger than a pipe, and the
rest is appended to that same file before the pipe is drained. It sees the tokens that it would under nvcc.

Blank lines after the message keep it from meeting the file's end as it reads ahead. If it meets the end all
the same, a second message is missing from its output, and the result is not used.
"""

import asyncio
import contextlib
import os
from pathlib import Path

from cuda_lsp.backends.job import Job, Step, remove_later
from cuda_lsp.backends.plan import PREPROCESSED, PTX, Plan, with_source
from cuda_lsp.host import system
from cuda_lsp.host.failures import Output
from cuda_lsp.host.processes import Child, log_limit

_NAME, _RESUMED = "<cuda-lsp>", "cuda-lsp resumed"
_PADDING = "x" * 140_000
_WAIT = f'\n# 1 "{_NAME}"\n#pragma message "{_PADDING}"\n' + f"{' ' * 1000}\n" * 70


class HeldFrontEnd:
    def __init__(self, job: Job, plan: Plan, preamble: bytes, warming: bytes = b"") -> None:
        """`warming` is read after the preamble, and is no part of the unit."""
        self.preamble, self.is_warmed, self._runner = preamble, bool(warming), job.runner
        self._folder = job.runner.scratch.folder()  # its own, since it can outlive the job
        self._is_used = False
        self._transport: asyncio.ReadTransport | None = None
        Path(self._folder, PREPROCESSED).write_bytes(preamble + warming + _WAIT.encode())
        messages, log = os.pipe()
        self._messages = open(messages, "rb", buffering=0)  # noqa: SIM115
        try:
            argv = with_source(plan.front_end, job.unit)
            self.child = Child(job.runner.scratch, argv, self._folder, plan.environment, log=log)
        finally:
            os.close(log)

    @property
    def is_waiting(self) -> bool:
        return not self._is_used and self.child.is_running

    def has_read(self, preamble: bytes, is_warmed: bool = False) -> bool:
        return self.is_waiting and (self.preamble, self.is_warmed) == (preamble, is_warmed)

    async def finish(self, job: Job, rest: bytes) -> tuple[Output, str] | None:
        """Its output and the PTX, or None where it did not wait as it should."""
        with contextlib.closing(self):
            return await self._finish(job, rest)

    async def _finish(self, job: Job, rest: bytes) -> tuple[Output, str] | None:
        self._is_used = True
        self.child.pause(False)
        with open(os.path.join(self._folder, PREPROCESSED), "ab") as file:
            file.write(f'#pragma message "{_RESUMED}"\n'.encode() + rest)
        reader = asyncio.StreamReader()
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), self._messages
        )
        messages = asyncio.create_task(self._read_messages(reader))
        try:
            with job.timing(Step.FRONT_END):
                status = (await self._runner.finish(self.child)).status
            log = (await messages).decode(errors="replace").replace(_PADDING, "")
        finally:
            messages.cancel()
        about_ours = [line for line in log.split("\n") if line.startswith(_NAME)]
        if status < 0 or _RESUMED not in log or not all(": remark" in line for line in about_ours):
            return None
        return Output(status, log), "" if status else Path(self._folder, PTX).read_text("latin-1", newline="")

    def close(self) -> None:
        self._is_used = True
        self.child.kill()
        (self._transport or self._messages).close()  # the loop may still be watching it
        remove_later(self._folder)

    async def _read_messages(self, reader: asyncio.StreamReader) -> bytes:
        try:
            await reader.readexactly(2 * len(_PADDING) + log_limit(self._runner.settings))
        except asyncio.IncompleteReadError as ended:
            return ended.partial
        system.kill_group(self.child.pid)  # the usual way then names the limit
        return b""


def take_longest(held: list[HeldFrontEnd], text: bytes) -> HeldFrontEnd | None:
    """Of those that have read a start of this text. The oldest is the likeliest to be ready."""
    fitting = (each for each in held if each.is_waiting and text.startswith(each.preamble))
    if found := max(fitting, key=lambda each: len(each.preamble), default=None):
        held.remove(found)
    return found
