"""Compilers that have read a file's includes, and wait for the next edit.

Most of a compile is spent on headers, and an edit seldom changes them. So the preprocessor starts early, on a
stand-in for the file: its preamble, then the include of a named pipe, at which it waits, then the include of
a file that gets the rest once the edit is known. A front end (front_end.py) starts on its output so far.

Nothing is assumed about include guards. The stand-in serves only the first inclusion, and any later one gets
the whole new text. A preamble may end inside conditionals: to reach the pipe at all, the preprocessor must
have taken those branches, so the rest reopens them with `#if 1`.

A preamble is invalid once the command, its own text, another unsaved file, or anything on disk that it read
has changed. It does not serve a rest that could tell that it is in another file. Where the preprocessor says
anything at all, the usual way is taken.
"""

import asyncio
import contextlib
import os
import re
import secrets
import time
from pathlib import Path

from cuda_lsp.backends.fingerprint import Fingerprint, Reads, facts_of
from cuda_lsp.backends.incremental.launch_sites import mark_library_kernels
from cuda_lsp.backends.job import Job, Step
from cuda_lsp.backends.plan import PREPROCESSED, Plan, with_source
from cuda_lsp.backends.preprocessor import WorkingFolder, reads_of
from cuda_lsp.host import system
from cuda_lsp.host.processes import Child
from cuda_lsp.model.compile_input import Focus
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_directives import has_line_directives
from cuda_lsp.syntax.preamble import preamble_bounds
from cuda_lsp.syntax.preprocessed import first_return, included_files, marker_before, runs

_FLUSH, _BEGIN, _END = (f"#pragma cuda_lsp_{name}" for name in ("flush", "begin", "end"))
_PADDING = "x" * 140_000  # pushes all before it out of the preprocessor's buffer
_POLL_SECONDS = 0.005
_PRIMING_SECONDS = 30  # an edit waits for it, and a preprocessor that takes longer has hung
_SAME_IN_ANY_FILE = re.compile(r"(?:el)?if(?:n?def)?|else|endif|define|undef|include|pragma|error|warning")
_ABOUT_THE_FILE = re.compile(r"include_next|system_header|[Pp]ragma\W*once")


class Preamble:
    """For one file of one unit."""

    def __init__(self, job: Job, plan: Plan, focus: Focus) -> None:
        self.job, self.path = job, focus.path
        self.text = self.marked = b""  # the second is for the front end
        self._bounds = preamble_bounds(job.text_of(focus.path), focus.edited_line)
        self._plan, self._focus = plan, focus
        self._token = f"cuda_lsp_{secrets.token_hex(8)}"  # in names that no project can have
        self._preprocessor: Child | None = None
        self._gate: int | None = None
        self._state: tuple[Reads, Fingerprint, list[bool]] | None = None
        self.primed = asyncio.create_task(self._prime())
        self.primed.add_done_callback(lambda _: None if self._state else self.close())

    def another(self) -> Preamble:
        """With the same text, so that the same front ends serve it."""
        return Preamble(self.job.again(), self._plan, self._focus)

    def fits(self, job: Job) -> bool:
        """Whether it can serve this job, as far as can be told without the disk."""
        text = job.text_of(self.path)
        rest = text[len(self._bounds.text) :]
        return (
            job.key == self.job.key
            and text.startswith(self._bounds.text)
            and all(_SAME_IN_ANY_FILE.fullmatch(each.name) for each in source.directives(source.mask(rest)))
            and not _ABOUT_THE_FILE.search(rest)
            and not has_line_directives(text)
            and self._other_texts(job) == self._other_texts(self.job)
        )

    @property
    def is_waiting(self) -> bool:
        return self._gate is not None and self._preprocessor is not None and self._preprocessor.is_running

    def is_current(self, job: Job) -> bool:
        return (
            self.is_waiting
            and self._state is not None
            and self._state_for(job, self._state[0]) == self._state
        )

    def memory(self) -> int:
        return self._preprocessor.memory() if self._preprocessor else 0

    async def preprocess(self, job: Job) -> bytes | None:
        """What follows `text`, or None where the usual way should be taken."""
        assert self._preprocessor
        overlay, whole, head = self._folder.overlay, job.text_of(self.path), self._bounds.text
        name, reopened = f'"{os.fsdecode(self._name)}"', "#if 1\n" * self._bounds.open_conditionals
        first_line = head.count("\n") + 1
        overlay.refresh()
        overlay.write(
            self._beside("rest"), f"{reopened}{_BEGIN}\n#line {first_line} {name}\n{whole[len(head) :]}"
        )
        overlay.write(self._beside("whole"), f"#line 1 {name}\n{whole}")
        self._open_gate()
        with job.timing(Step.PREPROCESSOR):
            output = await self._preprocessor.finish(job.runner.settings)
        if output.status or output.log.strip():
            return None
        written = Path(self._folder.path, PREPROCESSED).read_bytes()
        rest, ended, after = written.partition(_BEGIN.encode())[2].partition(_END.encode())
        # The stand-in's own last lines hold no code.
        later = after[first_return(after) :]
        text = self._without_stand_ins(_up_to_the_return(rest) + later)
        if not ended or text is None or overlay.missed(included_files(text)):
            return None
        own = map(job.resolve, reads_of(job, text).own)
        files = {self.path, *own, *(self._state[1].own if self._state else ())}
        if any(facts_of(path, job.input.texts).uses_include_level for path in files):
            return None
        return self._folder.as_from_disk(text)

    async def rest_of_the_file(self) -> bytes:
        """While `preprocess` runs: it comes before the preprocessor has read what the unit includes later."""
        with open(os.path.join(self._folder.path, PREPROCESSED), "rb") as output:
            output.seek(len(self.text))
            written = b""
            while _END.encode() not in written:
                await asyncio.sleep(_POLL_SECONDS)
                written += output.read()
        rest = written.partition(_BEGIN.encode())[2].partition(_END.encode())[0]
        return self._folder.as_from_disk(_up_to_the_return(rest))

    def close(self) -> None:
        self.primed.cancel()
        if self._preprocessor:
            self._preprocessor.kill()
        self._open_gate()
        self.job.close()

    async def _prime(self) -> None:
        job = self.job
        # After a failure it is not current, and the usual way reports the cause.
        with contextlib.suppress(OSError, UserError):
            if not await self._reach_gate():
                return
            output = Path(self._folder.path, PREPROCESSED).read_bytes()
            text, flushed, _ = output.partition(b"\n" + _FLUSH.encode())
            marker = marker_before(output, len(text) + 1)
            if not (flushed and marker) or self._folder.overlay.missed(included_files(text)):
                return
            self.text, self._name = self._folder.as_from_disk(text), marker[0]
            reads = await asyncio.to_thread(reads_of, job, self.text)
            self.marked = await asyncio.to_thread(mark_library_kernels, job, self.text)
            state = await asyncio.to_thread(self._state_for, job, reads)
            self._state = None if job.has_raced(state[1]) else state

    async def _reach_gate(self) -> bool:
        job, plan = self.job, self._plan
        self._folder = folder = WorkingFolder(job, job.changed_texts | {self.path: self._stand_in()})
        gate = folder.overlay.path(self._beside("gate"))
        system.make_gate(gate)
        with open(os.path.join(folder.path, PREPROCESSED), "wb") as output:
            argv = with_source(plan.preprocess, folder.main())
            self._preprocessor = Child(job.runner.scratch, argv, folder.path, plan.environment, stdout=output)
        deadline = time.monotonic() + _PRIMING_SECONDS
        while (descriptor := system.hold_gate(gate)) is None:
            if not self._preprocessor.is_running or time.monotonic() > deadline:
                return False
            self._preprocessor.check_output(job.runner.settings)
            await asyncio.sleep(_POLL_SECONDS)
        self._gate = descriptor
        return True

    def _stand_in(self) -> str:
        token, closed = self._token, "#endif\n" * self._bounds.open_conditionals
        return (
            f"#ifndef {token}\n#define {token}\n#line 1\n{self._bounds.text}{_FLUSH} {_PADDING}\n"
            f'#include "{token}.gate"\n#include "{token}.rest"\n{_END} {_PADDING}\n{closed}'
            f'#else\n#include "{token}.whole"\n#endif\n'
        )

    def _without_stand_ins(self, text: bytes) -> bytes | None:
        """None where a later inclusion gave code and has another name, which `__FILE__` would show."""
        whole = f"{self._token}.whole".encode()
        if whole not in text:
            return text
        for entry in re.finditer(rb'\n# 1 "([^\n]*%s)" 1.*?" 2' % whole, text, re.S):
            includer = marker_before(text, entry.start())
            gives_code = runs(entry[0] + b"\n") or entry[0].count(b'" 1') > 1
            if gives_code and (includer is None or includer[0] != self._name):
                return None
        return re.sub(rb'(?<=\n# 1 ")[^\n]*%s' % whole, lambda _: self._name, text)

    def _state_for(self, job: Job, reads: Reads) -> tuple[Reads, Fingerprint, list[bool]]:
        # The preprocessor drops a search folder that is not there when it starts.
        return reads, job.fingerprint(reads).without(self.path), list(map(os.path.isdir, job.search_path))

    def _other_texts(self, job: Job) -> dict[str, str]:
        return {path: text for path, text in job.changed_texts.items() if path != self.path}

    def _open_gate(self) -> None:
        if self._gate is not None:
            os.close(self._gate)
            self._gate = None

    def _beside(self, part: str) -> str:
        return os.path.join(os.path.dirname(self.path), f"{self._token}.{part}")


def _up_to_the_return(rest: bytes) -> bytes:
    """Its last marker is the return from the rest's own file."""
    return rest[: rest.rfind(b"\n# ") + 1]
