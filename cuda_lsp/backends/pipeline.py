"""One compile, step by step: preprocess, front end, assemble, disassemble. Each result is published."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Mapping

from msgspec.structs import replace

from cuda_lsp.backends import rewrite
from cuda_lsp.backends.assembler import Assembler
from cuda_lsp.backends.disassembler import Disassembler
from cuda_lsp.backends.held import HeldFrontEnd, Hold
from cuda_lsp.backends.job import Job, Step, read, write
from cuda_lsp.backends.messages import for_display, messages_in
from cuda_lsp.backends.moved import relocated
from cuda_lsp.backends.overlay import folders_along, with_absolute_includes
from cuda_lsp.backends.plan import CUBIN, PREPROCESSED, PTX, Plan, with_source
from cuda_lsp.backends.translation_unit import Survey, own_code, survey
from cuda_lsp.host.cache import Cache
from cuda_lsp.host.failures import Output, StepFailed
from cuda_lsp.host.files import changed_since
from cuda_lsp.model.binary import Assembled, Binary, Function, Message, Stage
from cuda_lsp.model.errors import Fault, UserError
from cuda_lsp.model.figures import ModuleFigures
from cuda_lsp.syntax.compiler_output import missing_include
from cuda_lsp.syntax.line_directives import has_line_directives, true_place
from cuda_lsp.syntax.names import parse_name
from cuda_lsp.syntax.preprocessed import included_files, is_library

Publish = Callable[[Binary], None]


class Restart(Exception):
    """A file changed under the compile, or it has learnt what its shadow lacks."""


class Pipeline:
    def __init__(self, job: Job, cache: Cache, known: Mapping[str, Assembled], publish: Publish) -> None:
        self._job, self._cache, self._known, self._publish = job, cache, known, publish
        self._started = time.time_ns()
        self._seconds = 0.0
        self._announced = Stage.PREVIEW
        self._text = b""
        self._limitations: list[str] = []
        self._messages: list[Message] = []
        self.survey: Survey | None = None
        self._previewed: list[Function] | None = None  # empty where the preview failed
        self.preview_discredited = False

    @property
    def raced(self) -> bool:
        """A file was written while it was being read, so it is not known which text was compiled."""
        if self.survey is None or self._job.request.layout:
            return False
        files = self.survey.fingerprint.own.keys() - self._job.unsaved
        return changed_since(files, self._started)

    async def staged(self, plan: Plan, hold: Hold | None, with_preview: bool) -> Binary:
        job = self._job
        rest = await hold.preprocess(job) if hold else None
        if hold and rest is not None:
            self._text = hold.prefix + rest
        else:
            hold = None
            output = await self._preprocess(lambda main: with_source(plan.preprocess, main), for_shell=False)
            if self._take_messages(output, "The preprocessor"):
                return await self._failed()
        front_end = asyncio.create_task(self._front_end(plan, hold.front_end if hold else None, rest))
        tasks: list[asyncio.Task[object]] = [front_end]
        try:
            await asyncio.sleep(0)  # the front end starts before anything else is done
            tasks.append(surveyed := asyncio.create_task(self._survey()))
            if with_preview and hold and hold.preview and rest:
                tasks.append(asyncio.create_task(self._preview(hold.preview, hold.prefix, rest, surveyed)))
            await surveyed
            output, ptx = await front_end
            if self._take_messages(output, "The front end"):
                if any(map(self._may_be_ours, self._messages)):
                    raise StepFailed("The front end rejects a library's header.")
                return await self._failed()
            assembler = await asyncio.to_thread(Assembler, job, ptx, self._cache, self._known)
            await assembler.assemble(lambda: self._announce(assembler, Stage.SOME_FIGURES))
        finally:
            for task in tasks:
                task.cancel()
        if self._previewed is not None and not assembler.errors:
            exact = {parse_name(each.symbol): each.resources for each in assembler.functions()}
            agrees = [exact.get(parse_name(each.symbol)) == each.resources for each in self._previewed]
            self.preview_discredited = not (agrees and all(agrees))
        return await self._finish(assembler)

    async def plain(self) -> Binary:
        job, nvcc = self._job, [self._job.tools.nvcc, *self._job.tools.arguments]
        self._messages = []
        output = await self._preprocess(lambda main: [*nvcc, "--keep", main], for_shell=True)
        ptx = self._kept(".ptx").decode("latin-1")
        if not ptx or "ptxas" not in output.log:
            if not self._take_messages(output, "nvcc"):
                raise Fault(f"nvcc gave no figures: {output.summary}")
            return await self._failed()
        self._take_messages(Output(0, output.log), "nvcc")
        await self._survey()
        assembler = await asyncio.to_thread(Assembler, job, ptx, self._cache, {})
        assembler.adopt(output, self._folder)
        if not assembler.errors and not os.path.exists(os.path.join(self._folder, CUBIN)):
            raise Fault(f"nvcc wrote no cubin: {output.summary}")
        return await self._finish(assembler)

    async def _preprocess(self, argv_for: Callable[[str], list[str]], for_shell: bool) -> Output:
        """Runs again, with more of the project in the shadow, if an include led out of it."""
        job, texts = self._job, dict(self._job.overlays)
        for _ in range(3):
            self._folder, main = job.stage(texts, for_shell=for_shell)
            with open(os.path.join(self._folder, PREPROCESSED), "wb") as file:
                output = await job.run(
                    argv_for(main), self._folder, Step.FIGURES, None if for_shell else file
                )
            text = self._kept(".ii")
            files = included_files(text) if job.overlay.root else {}
            if not job.overlay.missed(files):
                self._text = job.overlay.hide(text)
                return Output(output.status, output.log.replace(job.overlay.root or "\0", ""))
            own = job.reads(files).own
            job.needs.folders.update(folders_along(own))
            texts = with_absolute_includes(own) | texts
        raise UserError(
            "An include reaches an edited file by a path that hides its unsaved text. Save the file."
        )

    def _kept(self, ending: str) -> bytes:
        """nvcc names its intermediate files after the source."""
        found = (read(self._folder, name) for name in os.listdir(self._folder) if name.endswith(ending))
        return next(filter(None, found), b"")

    async def _front_end(
        self, plan: Plan, held: HeldFrontEnd | None, rest: bytes | None
    ) -> tuple[Output, str]:
        if held and rest is not None and (result := await held.finish(rest)):
            return result
        job, text = self._job, self._text
        if job.request.alone:
            code = await asyncio.to_thread(own_code, job, text, job.reads(included_files(text)))
            text = await asyncio.to_thread(rewrite.only_functions, text, code, job.request.alone)
        folder = job.folder()
        write(folder, PREPROCESSED, rewrite.mark_library_kernels(text))
        output = await job.run(with_source(plan.front_end, job.unit), folder, Step.FIGURES)
        return output, "" if output.status else read(folder, PTX).decode("latin-1")

    async def _preview(
        self, held: HeldFrontEnd, prefix: bytes, rest: bytes, surveyed: Awaitable[None]
    ) -> None:
        job, focus = self._job, self._job.request.focus
        assert focus and focus.symbol
        name = parse_name(focus.symbol)

        previewed: list[Function] = []

        def trimmed() -> bytes:
            return rewrite.only_kernel(
                rest, own_code(job, rest, job.reads(included_files(prefix + rest))), name
            )

        try:
            result = await held.finish(await asyncio.to_thread(trimmed))
            if result and result[1]:
                assembler = await asyncio.to_thread(Assembler, job, result[1], self._cache, self._known)
                await assembler.assemble_only(name.instance)
                await asyncio.shield(surveyed)
                if previewed := list(assembler.functions()):
                    self._announce(assembler, Stage.PREVIEW)
        except OSError, UserError, Restart:
            pass  # the exact result follows, and reports what is really wrong
        self._previewed = previewed

    async def _survey(self) -> None:
        job, text = self._job, self._text
        self.survey = await asyncio.to_thread(lambda: survey(job, text, job.reads(included_files(text))))
        if not self.survey.renumbered <= job.needs.renumbered:
            job.needs.renumbered.update(self.survey.renumbered)
            raise Restart

    def _take_messages(self, output: Output, tool: str) -> bool:
        """Whether the source has errors."""
        self._messages += messages_in(output, tool, self._job)
        return output.status != 0

    def _may_be_ours(self, message: Message) -> bool:
        """A syntax error where `mark_library_kernels` writes is only believed from plain nvcc."""
        file = message.place.file if message.place else ""
        is_foreign = self.survey is not None and (file in self.survey.sources.system or is_library(file))
        return is_foreign and message.severity == "error" and message.text.startswith("expected")

    async def _failed(self) -> Binary:
        if self.survey is None:
            await self._survey()
        return self._build(None, Stage.COMPLETE)

    async def _finish(self, assembler: Assembler) -> Binary:
        self._seconds = (time.time_ns() - self._started) / 1e9
        if assembler.batches and not assembler.errors:
            if self._job.request.figures_only:
                return self._build(assembler, Stage.FIGURES)
            self._announce(assembler, Stage.FIGURES)
            disassembler = Disassembler(self._job, assembler)
            self._limitations = disassembler.limitations
            await disassembler.run(lambda: self._announce(assembler, Stage.LINES))
        return self._build(assembler, Stage.COMPLETE)

    def _announce(self, assembler: Assembler, stage: Stage) -> None:
        if stage >= self._announced and not self.raced:
            self._announced = stage
            self._publish(self._build(assembler, stage))

    def _build(self, assembler: Assembler | None, stage: Stage) -> Binary:
        job = self._job
        assert self.survey
        functions = assembler.functions() if assembler else ()
        messages = for_display([*self._messages, *(assembler.errors if assembler else ())], self._text, job)
        binary = Binary(
            command=job.request.command,
            arch=job.request.target.real,
            toolkit=job.tools.toolkit,
            nvcc=job.tools.nvcc,
            stage=stage,
            sources=replace(self.survey.sources, missing=tuple(filter(None, map(missing_include, messages)))),
            functions=functions,
            messages=messages,
            module=(assembler and assembler.figures) or ModuleFigures(),
            launches=self.survey.launches,
            sites=rewrite.launch_sites(self._messages, functions, self.survey.sources.own),
            failed=assembler is None or bool(assembler.errors),
            limitations=tuple(dict.fromkeys(self._limitations)),
            seconds=self._seconds,
        )
        return (
            relocated(binary, true_place) if any(map(has_line_directives, job.overlays.values())) else binary
        )
