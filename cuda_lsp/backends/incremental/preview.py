"""A fresh figure for the kernel under edit, long before the whole unit has been compiled.

The front end's time goes into the other kernels, the host code and the templates that they instantiate. A
preview leaves those out, and also all that the unit includes after the edited file. In a slow unit its front
end is *warmed*: before it waits, it compiles a copy of the kernel's last text, so that the library's
instances exist when the edit comes.

Alone, a kernel can be optimised otherwise. So a preview is never called exact, and is only compared with
another preview. Where one fails although the unit compiles, the next one for that instance leaves less out.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from enum import IntEnum
from pathlib import Path

from cuda_lsp.backends.assembly import Assembly
from cuda_lsp.backends.disassembly import Disassembly
from cuda_lsp.backends.incremental import trimming
from cuda_lsp.backends.incremental.assembler import Assembler
from cuda_lsp.backends.incremental.front_end import HeldFrontEnd, take_longest
from cuda_lsp.backends.incremental.preamble import Preamble
from cuda_lsp.backends.job import Job, Restart, Step
from cuda_lsp.backends.plan import PREPROCESSED, PTX, with_source
from cuda_lsp.backends.preprocessor import preprocess
from cuda_lsp.model.binary import Binary, Stage
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.line_directives import has_line_directives
from cuda_lsp.syntax.names import Name, parse_name
from cuda_lsp.syntax.preprocessed import OwnCode, end_of_file

type Assemble = Callable[[Job, str], Awaitable[Assembler]]

# By the seconds of a unit's slowest compile. Below the first, the exact result is hardly later.
_WORTH_A_PREVIEW, _WORTH_LINES, _WORTH_WARMING = 0.4, 6.0, 8.0

_log = logging.getLogger(__name__)


class _Omits(IntEnum):
    MOST = 0
    MOST_UNWARMED = 1
    OTHER_FUNCTIONS = 2  # the kernel needs something that comes after its file
    NOTHING = 3  # there is no preview: its instance has no name in C++, as with a lambda


class Previewer:
    """For one unit."""

    def __init__(self) -> None:
        self._last: Binary | None = None
        self._seconds = 0.0
        self._omits: dict[Name, _Omits] = {}
        self._failed: tuple[Job, Name, _Omits] | None = None
        self._emptied = b"", b""  # the last preamble, and what is left of it
        self._rest: tuple[str, bytes] | None = None  # the last edited file's text after its preamble

    @property
    def is_worthwhile(self) -> bool:
        return self._last is not None and self._seconds > _WORTH_A_PREVIEW

    def note(self, binary: Binary) -> None:
        if binary.stage >= Stage.FIGURES and not binary.failed:
            self._last, self._seconds = binary, max(self._seconds, binary.seconds)

    def note_success(self, job: Job) -> None:
        """The unit compiles, so a preview of the same job that failed had left too much out."""
        if self._failed and self._failed[0] is job:
            self._omits[self._failed[1]] = self._failed[2]
        self._failed = None

    def ends_with_the_file(self, job: Job) -> bool:
        """Whether the preview needs nothing that comes after the edited file."""
        assert job.focus
        path, name = job.focus.path, self._wanted(job)
        if (
            not (name and self._last)
            or path == job.unit
            or self._omits.get(name, 0) >= _Omits.OTHER_FUNCTIONS
        ):
            return False
        return any(parse_name(each.symbol) == name for each in self._last.kernels if each.place.file == path)

    async def text_to_hold(self, job: Job, preamble: Preamble) -> tuple[bytes, bytes]:
        """What a front end can read before the edit, and what it is then warmed with."""
        start, name = await asyncio.to_thread(self._preamble, job, preamble.text), self._wanted(job)
        if not (name and name.arguments and self._seconds > _WORTH_WARMING and name not in self._omits):
            return start, b""
        if not (self._rest and self._rest[0] == preamble.path):
            with contextlib.closing(preamble.another()) as scout:
                await scout.primed
                self._rest = preamble.path, (scout.is_waiting and await scout.preprocess(job)) or b""
        rest = await asyncio.to_thread(self._trimmed, job, self._rest[1], name)
        found = await asyncio.to_thread(trimming.warming, rest, self._code(job, rest), name)
        return (start + rest[: found[0]], found[1]) if found else (start, b"")

    async def preview(
        self,
        job: Job,
        texts: tuple[bytes, bytes],
        held: list[HeldFrontEnd],
        assemble: Assemble,
        publish: Callable[[Binary], None],
    ) -> None:
        """`texts` are the preamble and the rest. After a failure, the exact result tells what is wrong."""
        name = self._wanted(job)
        if name is None or not (held or self._seconds > _WORTH_LINES):
            return
        assert job.focus and job.tools.plan
        self._rest = (job.focus.path, texts[1]) if texts[0] else None
        with contextlib.suppress(OSError, UserError, Restart):
            text = await asyncio.to_thread(self._text, job, *texts, name)
            front_end = take_longest(held, text) or HeldFrontEnd(job, job.tools.plan, b"")
            result = await front_end.finish(job, trimming.after(text, len(front_end.preamble)))
            if assembly := result and await self._assembled(job, result[1], name, assemble):
                await self._publish(job, assembly, publish)
            elif result:
                self._failed = job, name, self._next(job, name, was_warmed=front_end.is_warmed)

    async def of_known_text(self, job: Job, assemble: Assemble) -> Binary | None:
        """For a text that is known to compile, with nothing held."""
        while (name := self._wanted(job)) and job.tools.plan:
            whole, folder = (await preprocess(job)).text, job.folder()
            Path(folder, PREPROCESSED).write_bytes(await asyncio.to_thread(self._text, job, b"", whole, name))
            output = await job.run(with_source(job.tools.plan.front_end, job.unit), folder, Step.FRONT_END)
            ptx = "" if output.status else Path(folder, PTX).read_text("latin-1", newline="")
            if assembly := await self._assembled(job, ptx, name, assemble):
                found: list[Binary] = []
                await self._publish(job, assembly, found.append)
                return found[-1]
            self._omits[name] = self._next(job, name, was_warmed=False)
        return None

    def _wanted(self, job: Job) -> Name | None:
        name = parse_name(job.focus.symbol) if job.focus and job.focus.symbol else None
        if name is None or self._omits.get(name) is _Omits.NOTHING or not self.is_worthwhile:
            return None
        return None if any(map(has_line_directives, job.changed_texts.values())) else name

    def _next(self, job: Job, name: Name, *, was_warmed: bool) -> _Omits:
        if was_warmed:
            return _Omits.MOST_UNWARMED
        return _Omits.OTHER_FUNCTIONS if self.ends_with_the_file(job) else _Omits.NOTHING

    def _text(self, job: Job, preamble: bytes, rest: bytes, name: Name) -> bytes:
        start = self._preamble(job, preamble) if preamble else b""
        return start + self._trimmed(job, rest, name) + trimming.instantiation(name)

    def _trimmed(self, job: Job, rest: bytes, name: Name) -> bytes:
        assert job.focus
        if self.ends_with_the_file(job):
            rest = rest[: end_of_file(rest, job.resolve, job.focus.path)]
        return trimming.only_kernel(rest, self._code(job, rest), name.base)

    def _preamble(self, job: Job, text: bytes) -> bytes:
        if (known := self._emptied)[0] != text:
            known = self._emptied = text, trimming.only_kernel(text, self._code(job, text), None)
        return known[1]

    def _code(self, job: Job, text: bytes) -> OwnCode:
        """The host's library is trimmed too: its inline functions instantiate much."""
        assert self._last
        sources = self._last.sources
        return OwnCode(text, job.resolve, lambda path: sources.is_users(path) or "/c++/" in path)

    async def _assembled(self, job: Job, ptx: str, name: Name, assemble: Assemble) -> Assembly | None:
        if not ptx:
            return None
        assembler = await assemble(job, ptx)
        await assembler.assemble_only(name.instance)
        return assembler.assembly if assembler.assembly.functions() else None

    async def _publish(self, job: Job, assembly: Assembly, publish: Callable[[Binary], None]) -> None:
        last = self._last
        assert last

        def announce() -> None:
            publish(
                Binary(
                    job.command, last.arch, last.toolkit, Stage.PREVIEW, last.sources, assembly.functions()
                )
            )

        announce()
        _log.info("Preview for %s after %.2f s", job.unit, job.seconds)
        if self._seconds > _WORTH_LINES and assembly.cubins:
            await Disassembly(job, assembly).run(announce, lambda _: None)
            announce()
