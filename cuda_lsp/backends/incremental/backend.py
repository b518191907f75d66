"""Runs nvcc's three steps itself, and takes each shortcut that is allowed and applies."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from cuda_lsp.backends.backend import Compilation, Publish
from cuda_lsp.backends.incremental import trimming
from cuda_lsp.backends.incremental.assembler import Assembler
from cuda_lsp.backends.incremental.front_end import HeldFrontEnd, take_longest
from cuda_lsp.backends.incremental.launch_sites import launch_sites, mark_library_kernels
from cuda_lsp.backends.incremental.moved import Origin
from cuda_lsp.backends.incremental.pool import HeldFile, PreamblePool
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

_HEAD_START_SECONDS = 0.02  # for the front end, before this process turns to reading the unit


class History:
    """What earlier compiles of a unit have left for the next."""

    def __init__(self) -> None:
        self.origin: Origin | None = None
        self.assembled: dict[str, Assembled] = {}  # by key
        self.previewer = Previewer()

    def note(self, binary: Binary) -> None:
        self.previewer.note(binary)
        if binary.stage == Stage.COMPLETE:
            self.assembled = {each.key: each.assembled for each in binary.functions}

    def keep(self, job: Job, done: Compilation) -> None:
        """For a complete result without errors."""
        self.note(done.binary)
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
        self._previewed = asyncio.Event()  # its figures are out, or none will come

    async def compile(self, job: Job, publish: Publish) -> Compilation:
        async with self._pool.lend(job) as lent:
            try:
                done = await self._from_source(job, lent if Shortcut.HELD in self._allowed else None, publish)
            finally:
                self._end_preview()
        if not done.binary.failed:
            self._history.previewer.note_success(job)
        return done

    async def preview(self, job: Job) -> Binary | None:
        """Of a text that is known to compile."""
        return await self._history.previewer.of_known_text(job, self._assembler)

    async def _from_source(
        self, job: Job, lent: tuple[Preamble, HeldFile] | None, publish: Publish
    ) -> Compilation:
        previewer, origin = self._history.previewer, self._history.origin
        may_move = Shortcut.MOVED in self._allowed and origin is not None and origin.is_worth_comparing(job)

        def show(binary: Binary) -> None:
            publish(binary)
            self._previewed.set()

        def start_preview(start: bytes, rest: bytes | Preamble, held: list[HeldFrontEnd]) -> None:
            async def work() -> None:
                own = rest if isinstance(rest, bytes) else await rest.rest_of_the_file()
                await previewer.preview(job, (start, own), held, self._assembler, show)

            if self._preview is None and job.focus and Shortcut.HELD in self._allowed:
                self._previewed.clear()
                self._preview = asyncio.create_task(work())
                self._preview.add_done_callback(lambda _: self._previewed.set())

        if lent and not may_move and previewer.ends_with_the_file(job):
            start_preview(lent[0].text, lent[0], lent[1].previews)
        if lent and (rest := await lent[0].preprocess(job)) is not None:
            self._taken.add(Shortcut.HELD)
            start, text = lent[0].text, lent[0].text + rest
        else:
            self._end_preview()
            run = await preprocess(job)
            start, text, lent = b"", run.text, None
            self._messages = messages_in(run.output, "The preprocessor", job)
            if run.output.status:
                return self._result(job, await asyncio.to_thread(read_unit, job, text), None)
        if may_move and (done := await self._moved(job, text)):
            return done
        start_preview(start, text[len(start) :], lent[1].previews if lent else [])
        held = take_longest(lent[1].exact, lent[0].marked) if lent else None
        if held and lent and not held.has_read(lent[0].marked):
            held.close()
            held = None
        return await self._compile(job, text, len(start), held, publish)

    def _end_preview(self) -> None:
        if self._preview:
            self._preview.cancel()
            self._preview = None

    async def _moved(self, job: Job, text: bytes) -> Compilation | None:
        if (origin := self._history.origin) is None or self._messages:
            return None
        done = await asyncio.to_thread(lambda: origin.moved(job, TranslationUnit(job, text)))
        return done and replace(
            done, binary=replace(done.binary, shortcuts=done.binary.shortcuts | self._taken)
        )

    async def _compile(
        self, job: Job, text: bytes, start: int, held: HeldFrontEnd | None, publish: Publish
    ) -> Compilation:
        front_end = asyncio.create_task(self._front_end(job, text, start, held))
        try:
            if self._preview:  # reading the unit would take a processor from it
                front_end.add_done_callback(lambda _: self._previewed.set())
                await self._previewed.wait()
            await asyncio.sleep(0 if front_end.done() else _HEAD_START_SECONDS)
            unit = await asyncio.to_thread(read_unit, job, text)
            output, ptx = await front_end
        finally:
            front_end.cancel()
            if held:
                held.close()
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

    async def _front_end(
        self, job: Job, text: bytes, start: int, held: HeldFrontEnd | None
    ) -> tuple[Output, str]:
        """`held` has read the text up to `start`."""
        if held and (result := await held.finish(job, mark_library_kernels(job, text, start))):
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
