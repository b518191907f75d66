"""Runs nvcc's three steps itself, and takes each shortcut that is allowed and applies."""

import asyncio
import contextlib
from collections.abc import Awaitable
from pathlib import Path

from msgspec.structs import replace

from cuda_lsp.backends.backend import Compilation, Publish
from cuda_lsp.backends.incremental import trimming
from cuda_lsp.backends.incremental.assembler import Assembler
from cuda_lsp.backends.incremental.front_end import HeldFrontEnd
from cuda_lsp.backends.incremental.launch_sites import launch_sites, mark_library_kernels
from cuda_lsp.backends.incremental.moved import Origin
from cuda_lsp.backends.incremental.pool import PreamblePool
from cuda_lsp.backends.incremental.preamble import Preamble
from cuda_lsp.backends.job import Job, Restart, Step
from cuda_lsp.backends.messages import messages_in
from cuda_lsp.backends.outcome import compilation, read_unit
from cuda_lsp.backends.plan import PREPROCESSED, PTX, Plan, with_source
from cuda_lsp.backends.preprocessor import preprocess, reads_of
from cuda_lsp.backends.store import Store
from cuda_lsp.backends.translation_unit import TranslationUnit, library_files, own_code
from cuda_lsp.host.failures import Output, StepFailed
from cuda_lsp.model.binary import Assembled, Binary, Function, Message, Shortcut, Stage
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.names import Name, parse_name

_PREVIEW_WORTH_SECONDS = 4.0  # below this the exact result is hardly later than a preview


class History:
    """What earlier compiles of a unit have left for the next."""

    def __init__(self) -> None:
        self.origin: Origin | None = None
        self.assembled: dict[str, Assembled] = {}  # by key
        self.no_preview: set[str] = set()  # instances whose preview failed or disagreed
        self._seconds = 0.0

    @property
    def is_worth_a_preview(self) -> bool:
        return self._seconds > _PREVIEW_WORTH_SECONDS

    def note(self, binary: Binary) -> None:
        """A preview saves nothing where there is no other kernel to leave out."""
        if binary.stage >= Stage.FIGURES:
            self._seconds = max(self._seconds, binary.seconds) if len(binary.kernels) > 1 else 0.0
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

    async def compile(self, job: Job, publish: Publish) -> Compilation:
        async with self._pool.lend(job) as preamble:
            rest = await preamble.preprocess(job) if preamble and Shortcut.HELD in self._allowed else None
            if preamble and rest is not None:
                self._taken.add(Shortcut.HELD)
                text = preamble.text + rest
            else:
                run = await preprocess(job)
                text, preamble = run.text, None
                self._messages = messages_in(run.output, "The preprocessor", job)
                if run.output.status:
                    return self._result(job, await asyncio.to_thread(read_unit, job, text), None)
            return await self._moved(job, text) or await self._compile(job, text, preamble, publish)

    async def _moved(self, job: Job, text: bytes) -> Compilation | None:
        origin = self._history.origin if Shortcut.MOVED in self._allowed and not self._messages else None
        if not (origin and origin.is_worth_comparing(job)):
            return None
        done = await asyncio.to_thread(lambda: origin.moved(job, TranslationUnit(job, text)))
        return done and replace(
            done, binary=replace(done.binary, shortcuts=done.binary.shortcuts | self._taken)
        )

    async def _compile(
        self, job: Job, text: bytes, preamble: Preamble | None, publish: Publish
    ) -> Compilation:
        held = preamble.front_ends if preamble else []
        start = len(preamble.text) if preamble else 0
        front_end = asyncio.create_task(self._front_end(job, text, start, next(iter(held), None)))
        await asyncio.sleep(0)  # it starts before anything else is done
        reading = asyncio.create_task(asyncio.to_thread(read_unit, job, text))
        name = parse_name(job.focus.symbol) if job.focus and job.focus.symbol else None
        preview = None
        if len(held) > 1 and name and name.instance not in self._history.no_preview:
            preview = asyncio.create_task(self._preview(job, held[1], text, start, name, reading, publish))
        try:
            unit = await reading
            output, ptx = await front_end
            self._messages += messages_in(output, "The front end", job)
            if output.status:
                self._check_blame(unit)
                return self._result(job, unit, None)
            assembler = await self._assembler(job, ptx)

            def on_focus_done() -> None:
                self._publish(job, unit, assembler, Stage.SOME_FIGURES, publish)
                if preview:
                    preview.cancel()  # it would hide these

            await assembler.assemble(on_focus_done)
        finally:
            for task in filter(None, (front_end, reading, preview)):
                task.cancel()
        done = self._result(job, unit, assembler)
        if name and preview and preview.done() and not preview.cancelled() and not done.binary.failed:
            exact = {parse_name(each.symbol): each.resources for each in done.binary.functions}
            agrees = [exact.get(parse_name(each.symbol)) == each.resources for each in preview.result()]
            if not (agrees and all(agrees)):
                self._history.no_preview.add(name.instance)
        return done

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

    async def _preview(
        self,
        job: Job,
        held: HeldFrontEnd,
        text: bytes,
        start: int,
        name: Name,
        reading: Awaitable[TranslationUnit],
        publish: Publish,
    ) -> tuple[Function, ...]:
        """One instance, compiled without the other kernels and the host code. Empty where that fails."""

        def trimmed() -> bytes:
            own = set(map(job.resolve, reads_of(job, text).own))
            return trimming.only_kernel(
                text[start:], own_code(job, text[start:], own, library_files(job, own)), name
            )

        # After a failure the exact result follows, and reports what is really wrong.
        with contextlib.suppress(OSError, UserError, Restart):
            result = await held.finish(job, await asyncio.to_thread(trimmed))
            if result and result[1]:
                assembler = await self._assembler(job, result[1])
                await assembler.assemble_only(name.instance)
                if functions := assembler.assembly.functions():
                    self._publish(job, await asyncio.shield(reading), assembler, Stage.PREVIEW, publish)
                return functions
        return ()

    async def _assembler(self, job: Job, ptx: str) -> Assembler:
        known, may_cut = self._history.assembled, Shortcut.CUT in self._allowed
        return await asyncio.to_thread(Assembler, job, self._plan, ptx, self._store, known, may_cut)

    def _check_blame(self, unit: TranslationUnit) -> None:
        """A syntax error where `mark_library_kernels` writes is only believed from plain nvcc."""
        for each in self._messages:
            is_foreign = each.place is not None and not unit.sources.is_users(each.place.file)
            if is_foreign and each.severity is Severity.ERROR and each.text.startswith("expected"):
                raise StepFailed("The front end rejects a library's header.")

    def _publish(
        self, job: Job, unit: TranslationUnit, assembler: Assembler, stage: Stage, publish: Publish
    ) -> None:
        if not job.has_raced(unit.fingerprint):
            publish(replace(self._result(job, unit, assembler).binary, stage=stage, seconds=0.0))

    def _result(self, job: Job, unit: TranslationUnit, assembler: Assembler | None) -> Compilation:
        taken = self._taken | {Shortcut.CUT} if assembler and assembler.cuts else self._taken
        done = compilation(job, unit, self._messages, assembler.assembly if assembler else None, taken)
        return replace(done, binary=replace(done.binary, sites=launch_sites(self._messages, done.binary)))
