"""Runs nvcc's three steps itself, and takes each shortcut that is allowed and applies."""

import asyncio
import contextlib
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cuda_lsp.backends.backend import Compilation, Publish
from cuda_lsp.backends.incremental import trimming
from cuda_lsp.backends.incremental.assembler import Assembler
from cuda_lsp.backends.incremental.front_end import HeldFrontEnd, take_longest
from cuda_lsp.backends.incremental.later_text import LaterText
from cuda_lsp.backends.incremental.launch_sites import launch_sites, mark_library_kernels
from cuda_lsp.backends.incremental.moved import Origin
from cuda_lsp.backends.incremental.pool import Loan, PreamblePool
from cuda_lsp.backends.incremental.preamble import Preamble
from cuda_lsp.backends.incremental.preview import Previewer
from cuda_lsp.backends.job import Job, Step
from cuda_lsp.backends.messages import messages_in
from cuda_lsp.backends.outcome import compilation, read_unit
from cuda_lsp.backends.plan import PREPROCESSED, PTX, Plan, with_source
from cuda_lsp.backends.preprocessor import preprocess
from cuda_lsp.backends.store import Store
from cuda_lsp.backends.translation_unit import TranslationUnit
from cuda_lsp.host.failures import Output, StepFailed
from cuda_lsp.model.binary import Assembled, Binary, Message, Shortcut, Stage
from cuda_lsp.model.figures import Severity

type _FrontEndResult = tuple[Output, str]  # with the PTX

_BUSY_PROCESSORS = 2  # at an edit: the preprocessor's and the preview's
_HEAD_START_SECONDS = 0.02  # for the front end, before this process turns to reading the unit


class History:
    """What earlier compiles of a unit have left for the next."""

    def __init__(self) -> None:
        self.origin: Origin | None = None
        self.later_text: LaterText | None = None
        self.assembled: dict[str, Assembled] = {}  # by key
        self.previewer = Previewer()

    def note(self, binary: Binary) -> None:
        self.previewer.note(binary)
        if binary.stage == Stage.COMPLETE:
            self.assembled = {each.key: each.assembled for each in binary.functions}

    def keep(self, job: Job, done: Compilation) -> None:
        """For a complete result without errors."""
        self.note(done.binary)
        self.later_text = LaterText(job, done.unit.text)
        if Shortcut.MOVED not in done.binary.shortcuts:
            self.origin = Origin(job, done)


class IncrementalBackend:
    """For one compile."""

    def __init__(
        self, plan: Plan, allowed: frozenset[Shortcut], pool: PreamblePool, store: Store, history: History
    ) -> None:
        self._plan, self._allowed, self._pool, self._store, self._history = (
            plan,
            allowed,
            pool,
            store,
            history,
        )
        self._taken = {Shortcut.STAGED}
        self._messages: list[Message] = []
        self._preview: asyncio.Task[None] | None = None
        self._preview_shown = asyncio.get_running_loop().create_future()
        self._early: tuple[bytes, asyncio.Task[_FrontEndResult]] | None = None  # with the text that it got

    async def compile(self, job: Job, publish: Publish) -> Compilation:
        async with self._pool.lend(job) as lent:
            try:
                done = await self._from_source(job, lent if Shortcut.HELD in self._allowed else None, publish)
            finally:
                self._end_preview()
                self._end_early()
        if not done.binary.failed:
            self._history.previewer.note_success(job)
        return done

    async def preview(self, job: Job) -> Binary | None:
        """Of a text that is known to compile."""
        return await self._history.previewer.of_known_text(job, self._assembler)

    async def _from_source(self, job: Job, lent: Loan | None, publish: Publish) -> Compilation:
        previewer, origin = self._history.previewer, self._history.origin
        may_move = Shortcut.MOVED in self._allowed and origin is not None and origin.is_worth_comparing(job)

        def show(binary: Binary) -> None:
            publish(binary)
            if not self._preview_shown.done():
                self._preview_shown.set_result(None)

        def start_preview(start: bytes, rest: bytes | Preamble, held: list[HeldFrontEnd]) -> None:
            async def work() -> None:
                own = rest if isinstance(rest, bytes) else await rest.rest_of_the_file()
                await previewer.preview(job, (start, own), held, self._assembler, show)

            if self._preview is None and job.focus and Shortcut.HELD in self._allowed:
                self._preview = asyncio.create_task(work())

        if lent and not may_move and previewer.ends_with_the_file(job):
            start_preview(lent.preamble.text, lent.preamble, lent.held.previews)
        if lent and (rest := await self._rest(job, lent, starts_early=not may_move)) is not None:
            self._taken.add(Shortcut.HELD)
            start, text = lent.preamble.text, lent.preamble.text + rest
        else:
            self._end_preview()
            run = await preprocess(job)
            start, text, lent = b"", run.text, None
            self._messages = messages_in(run.output, "The preprocessor", job)
            if run.output.status:
                return self._result(job, await asyncio.to_thread(read_unit, job, text), None)
        if may_move and (done := await self._moved(job, text)):
            return done
        start_preview(start, text[len(start) :], lent.held.previews if lent else [])
        if self._early and self._early[0] == text:
            return await self._compile(job, text, self._early[1], publish)
        self._end_early()
        return await self._compile(job, text, asyncio.create_task(self._front_end(job, text, lent)), publish)

    async def _rest(self, job: Job, lent: Loan, *, starts_early: bool) -> bytes | None:
        """The text after the preamble. Meanwhile the front end starts on what that is likely to be."""
        preamble = lent.preamble

        async def start_early(later_text: LaterText) -> None:
            own = await preamble.rest_of_the_file()
            if job.runner.jobs <= _BUSY_PROCESSORS:
                await self._after_preview()
            if later := await asyncio.to_thread(later_text.expected, job, preamble.path):
                text = preamble.text + own + later
                self._early = text, asyncio.create_task(self._front_end(job, text, lent))

        known = self._history.later_text if starts_early and preamble.path != job.unit else None
        starting = known and asyncio.create_task(start_early(known))
        try:
            return await preamble.preprocess(job)
        finally:
            if starting:
                starting.cancel()

    async def _after_preview(self, *or_these: asyncio.Future[Any]) -> None:
        """Until its figures are out, or none will come."""
        if self._preview:
            ends = (self._preview, self._preview_shown, *or_these)
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)

    def _end_preview(self) -> None:
        if self._preview:
            self._preview.cancel()
            self._preview = None

    def _end_early(self) -> None:
        if self._early:
            self._early[1].cancel()

    async def _moved(self, job: Job, text: bytes) -> Compilation | None:
        if (origin := self._history.origin) is None or self._messages:
            return None
        done = await asyncio.to_thread(lambda: origin.moved(job, TranslationUnit(job, text)))
        return done and replace(
            done, binary=replace(done.binary, shortcuts=done.binary.shortcuts | self._taken)
        )

    async def _compile(
        self, job: Job, text: bytes, front_end: asyncio.Task[_FrontEndResult], publish: Publish
    ) -> Compilation:
        try:
            await self._after_preview(front_end)  # reading the unit would take a processor from it
            await asyncio.sleep(0 if front_end.done() else _HEAD_START_SECONDS)
            unit = await asyncio.to_thread(read_unit, job, text)
            output, ptx = await front_end
        finally:
            front_end.cancel()
        self._messages += messages_in(output, "The front end", job)
        if output.status:
            self._check_blame(unit)
            return self._result(job, unit, None)
        assembler = await self._assembler(job, ptx)

        def on_focus_done() -> None:
            self._end_preview()  # it would hide these
            if not job.has_raced(unit.fingerprint):
                binary = self._result(job, unit, assembler).binary
                publish(replace(binary, stage=Stage.SOME_FIGURES, seconds=0.0))

        await assembler.assemble(on_focus_done)
        return self._result(job, unit, assembler)

    async def _front_end(self, job: Job, text: bytes, lent: Loan | None) -> _FrontEndResult:
        if lent and (held := take_longest(lent.held.exact, lent.preamble.marked)):
            with contextlib.closing(held):
                if held.has_read(lent.preamble.marked) and (
                    result := await held.finish(job, mark_library_kernels(job, text, len(lent.preamble.text)))
                ):
                    return result
        given = text
        if job.input.alone:
            code = await asyncio.to_thread(lambda: TranslationUnit(job, text).code)
            given = await asyncio.to_thread(trimming.only_functions, text, code, job.input.alone)
        folder = job.folder()
        Path(folder, PREPROCESSED).write_bytes(mark_library_kernels(job, given))
        output = await job.run(with_source(self._plan.front_end, job.unit), folder, Step.FRONT_END)
        return output, "" if output.status else Path(folder, PTX).read_text("latin-1", newline="")

    async def _assembler(self, job: Job, ptx: str) -> Assembler:
        known, may_cut = self._history.assembled, Shortcut.CUT in self._allowed
        return await asyncio.to_thread(Assembler, job, self._plan, ptx, self._store, known, may_cut)

    def _check_blame(self, unit: TranslationUnit) -> None:
        """A syntax error where `mark_library_kernels` writes is only believed from plain nvcc."""
        for each in self._messages:
            is_foreign = each.place is not None and not unit.sources.is_users(each.place.file)
            if is_foreign and each.severity is Severity.ERROR and each.text.startswith("expected"):
                raise StepFailed("The front end rejects a library's header.")

    def _result(self, job: Job, unit: TranslationUnit, assembler: Assembler | None) -> Compilation:
        taken = self._taken | {Shortcut.CUT} if assembler and assembler.cuts else self._taken
        done = compilation(job, unit, self._messages, assembler.assembly if assembler else None, taken)
        return replace(done, binary=replace(done.binary, sites=launch_sites(self._messages, done.binary)))
