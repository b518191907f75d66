"""Compilers that have read a file's includes and wait for the rest of it.

The preprocessor waits at the `#include` of a named pipe. The front end waits to print a message that is
larger than the pipe that it prints to. Each then includes a file that is written when the edit is known,
so both see the very tokens that they would under nvcc.
"""

import asyncio
import contextlib
import os
import re
import time

from cuda_lsp.backends import inputs
from cuda_lsp.backends.job import Focus, Job, read, write
from cuda_lsp.backends.plan import PREPROCESSED, PTX, Plan, with_source
from cuda_lsp.backends.rewrite import mark_library_kernels
from cuda_lsp.host import system
from cuda_lsp.host.failures import Output
from cuda_lsp.host.files import changed_since
from cuda_lsp.host.processes import Child, log_limit
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_directives import has_line_directives
from cuda_lsp.syntax.preamble import has_guard, preamble
from cuda_lsp.syntax.preprocessed import included_files

_GATE, _BODY = ".cuda-lsp-gate", ".cuda-lsp-body"
_FLUSH = "#pragma cuda_lsp_flush "  # long enough to push all before it out of the preprocessor's buffer
_PADDING = "x" * 140_000
_REST = "rest.ii"
_POLL_SECONDS = 0.005
_PRIMING_SECONDS = 30  # an edit waits for it, and a preprocessor that takes longer has hung
_TELLS_FILES_APART = re.compile(
    r"__INCLUDE_LEVEL__|include_next|__has_include|system_header|#\s*pragma\s+once"
)


class HeldFrontEnd:
    def __init__(self, job: Job, plan: Plan, prefix: bytes) -> None:
        self._job = job
        self._folder = job.folder()
        wait = f'\n#pragma message "{_PADDING}"\n#include "{_REST}"\n'
        write(self._folder, PREPROCESSED, mark_library_kernels(prefix) + wait.encode())
        messages, log = os.pipe()
        self._messages = open(messages, "rb", buffering=0)  # noqa: SIM115
        try:
            argv = with_source(plan.front_end, job.unit)
            self.child = Child(job.runner.scratch, argv, self._folder, plan.environment, log=log)
        finally:
            os.close(log)

    async def finish(self, rest: bytes) -> tuple[Output, str] | None:
        """Its output and the PTX, or None where it did not wait as it should."""
        write(self._folder, "next.ii", mark_library_kernels(rest))
        os.replace(os.path.join(self._folder, "next.ii"), os.path.join(self._folder, _REST))
        reader = asyncio.StreamReader()
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), self._messages
        )
        messages = asyncio.create_task(self._read_messages(reader))
        try:
            status = (await self.child.finish(self._job.runner.settings)).status
            log = (await messages).decode(errors="replace").replace(_PADDING, "")
        finally:
            messages.cancel()
            transport.close()
        if status < 0 or _REST in log:
            return None
        return Output(status, log), "" if status else read(self._folder, PTX).decode("latin-1")

    def close(self) -> None:
        self.child.kill()
        self._messages.close()

    async def _read_messages(self, reader: asyncio.StreamReader) -> bytes:
        try:
            await reader.readexactly(len(_PADDING) + log_limit(self._job.runner.settings))
        except asyncio.IncompleteReadError as ended:
            return ended.partial
        system.kill_group(self.child.pid)  # the usual way then names the limit
        return _REST.encode()


class Hold:
    """For one file of one unit: a preprocessor, a front end, and perhaps a second one for a preview."""

    def __init__(self, job: Job, plan: Plan, focus: Focus, with_preview: bool) -> None:
        self.job, self.path = job, focus.path
        self.front_end: HeldFrontEnd | None = None
        self.preview: HeldFrontEnd | None = None
        self.prefix = b""
        self._preamble = preamble(job.text_of(focus.path), focus.edited_line)
        self._preprocessor: Child | None = None
        self._gate: int | None = None
        self._reads = inputs.Reads((), ())
        self._fingerprint: inputs.Fingerprint | None = None
        self.primed = asyncio.create_task(self._prime(plan, with_preview))
        self.primed.add_done_callback(self._close_unless_ready)

    def fits(self, job: Job) -> bool:
        """Whether it can serve this job, as far as can be told without the disk."""
        text = job.text_of(self.path)
        rest = text[len(self._preamble.text) :]
        return (
            job.key == self.job.key
            and text.startswith(self._preamble.text)
            and not _TELLS_FILES_APART.search(rest)
            and not has_line_directives(text)
            and (not self._preamble.guarded or has_guard(source.directives(source.mask(text))))
            and self._other_overlays(job) == self._other_overlays(self.job)
        )

    def is_current(self, job: Job) -> bool:
        waiting = self._gate is not None and self._preprocessor is not None and self._preprocessor.is_running
        return waiting and job.fingerprint(self._reads).without(self.path) == self._fingerprint

    def memory(self) -> int:
        children = [self._preprocessor, *(each.child for each in (self.front_end, self.preview) if each)]
        return sum(child.memory() for child in children if child)

    async def preprocess(self, job: Job) -> bytes | None:
        """What follows the prefix, or None where the usual way should be taken."""
        assert self._preprocessor
        overlay, head = self.job.overlay, self._preamble.text
        rest = job.text_of(self.path)[len(head) :]
        first_line = head.count("\n") + 1
        reopened = "#if 1\n" if self._preamble.guarded else ""  # for the guard's #endif
        overlay.write(
            self._beside(_BODY),
            f"{reopened}#line {first_line} {source.quoted(overlay.path(self.path))}\n{rest}",
        )
        self._open_gate()
        output = await self._preprocessor.finish(job.runner.settings)
        if output.status or output.log.strip():
            return None
        text = read(self._folder, PREPROCESSED)
        body = text.find(os.fsencode(f'{_BODY}" 1'))
        after = text[text.rfind(b"\n# ", 0, body) :]
        files = [path for path in included_files(after) if not path.endswith(_BODY)]
        if body < 0 or _FLUSH.encode() in after or overlay.missed(files) or not overlay.still_mirrors(files):
            return None
        own_name = os.fsencode(source.quoted(self.path))
        return overlay.hide(after).replace(os.fsencode(source.quoted(self._beside(_BODY))), own_name)

    def close(self) -> None:
        self.primed.cancel()
        for front_end in (self.front_end, self.preview):
            if front_end:
                front_end.close()
        if self._preprocessor:
            self._preprocessor.kill()
        self._open_gate()
        self.job.close()

    async def _prime(self, plan: Plan, with_preview: bool) -> None:
        job, started = self.job, time.time_ns()
        # After a failure it is not current, and the usual way reports the cause.
        with contextlib.suppress(OSError, UserError):
            wait = f'{_FLUSH}{_PADDING}\n#include "{_GATE}"\n#include "{_BODY}"\n'
            head = self._preamble.text + wait + ("#endif\n" if self._preamble.guarded else "")
            self._folder, main = job.stage(job.overlays | {self.path: head})
            gate = job.overlay.path(self._beside(_GATE))
            system.make_gate(gate)
            argv = with_source(plan.preprocess, main)
            with open(os.path.join(self._folder, PREPROCESSED), "wb") as output:
                self._preprocessor = Child(
                    job.runner.scratch, argv, self._folder, plan.environment, stdout=output
                )
            deadline = time.monotonic() + _PRIMING_SECONDS
            while (descriptor := system.hold_gate(gate)) is None:
                if not self._preprocessor.is_running or time.monotonic() > deadline:
                    return
                self._preprocessor.check_output(job.runner.settings)
                await asyncio.sleep(_POLL_SECONDS)
            self._gate = descriptor
            os.unlink(gate)  # a second inclusion fails, and does not wait for ever
            prefix, flushed, _ = read(self._folder, PREPROCESSED).partition(b"\n" + _FLUSH.encode())
            files = included_files(prefix)
            if not flushed or job.overlay.missed(files):
                return
            self.prefix = job.overlay.hide(prefix)
            self.front_end = HeldFrontEnd(job, plan, self.prefix)
            self.preview = HeldFrontEnd(job, plan, self.prefix) if with_preview else None
            self._reads = job.reads(files)
            fingerprint = job.fingerprint(self._reads).without(self.path)
            if not changed_since(fingerprint.own.keys() - job.unsaved, started):
                self._fingerprint = fingerprint

    def _close_unless_ready(self, _: object) -> None:
        if self._fingerprint is None:
            self.close()

    def _other_overlays(self, job: Job) -> dict[str, str]:
        return {path: text for path, text in job.overlays.items() if path != self.path}

    def _open_gate(self) -> None:
        if self._gate is not None:
            os.close(self._gate)
            self._gate = None

    def _beside(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.path), name)
