"""Turns results into what a document shows, off the event loop, and starts the work that adds to it."""

import asyncio
import os
from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from cuda_lsp.analysis.linked import linked
from cuda_lsp.host.files import text_of
from cuda_lsp.host.processes import Priority
from cuda_lsp.ide.diagnostics.rule import Basis
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.padding import array_to_pad
from cuda_lsp.ide.rendered import Rendered
from cuda_lsp.ide.types import Action
from cuda_lsp.model.binary import Binary, Stage
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import FilePolicy
from cuda_lsp.workspace import last_known, what_if
from cuda_lsp.workspace.document import Document, DocumentResult
from cuda_lsp.workspace.launches import with_last_launches, with_launches
from cuda_lsp.workspace.linking import link_of
from cuda_lsp.workspace.profiles import matched
from cuda_lsp.workspace.revision import Revision
from cuda_lsp.workspace.scheduler import Result, Scheduler, Unit
from cuda_lsp.workspace.workspace import Workspace

_QUICK_SECONDS = 10  # what-if builds start unasked only for a unit that compiles faster than this
_MAX_TUNED_UNASKED = 3


class Renderer:
    def __init__(
        self,
        workspace: Workspace,
        scheduler: Scheduler,
        documents: Callable[[], Iterable[Document]],
        on_change: Callable[[Document], None],
    ) -> None:
        self._documents = documents
        self._workspace, self._scheduler, self._on_change = workspace, scheduler, on_change

    def draw(self, document: Document) -> None:
        """Results with machine code take longer to analyse, so figures never wait behind them."""
        for has_code in (False, True):
            if (task := document.rendering.get(has_code)) is None or task.done():
                document.rendering[has_code] = asyncio.create_task(self._draw(document, has_code))

    def redraw(self, document: Document) -> None:
        for entry in document.entries:
            entry.outdated = True
        self.draw(document)

    def tuning(
        self, document: Document, analysis: FileAnalysis, group: KernelGroup, *, asked: bool
    ) -> asyncio.Task[object] | None:
        """The task whose result is the kernel's what-if actions."""
        unit, name = document.unit, ("tuning", document.path, group.key)
        if unit is None or not unit.inputs:
            return None
        if not (asked or self._may_tune_unasked(unit)):
            return unit.extras.get(name)

        async def work() -> list[Action]:
            if launching := self._find_launches(unit):
                await asyncio.wait(launching)
            # The analysis may be from before its launches.
            known = {each.binary.arch: each.binary.host for each in unit.launched.values() if each.is_current}
            binaries = [
                replace(each, host=known.get(each.arch)) if each.command.unit == unit.path else each
                for each in analysis.binaries
            ]
            launched = await asyncio.to_thread(FileAnalysis, analysis.path, analysis.text, binaries)
            return await what_if.tune(
                self._workspace.compiler, unit.inputs[0], launched, launched.group_by_line[group.line]
            )

        return self._scheduler.extra(unit, name, work)

    def padding(
        self, document: Document, analysis: FileAnalysis, line: int, *, asked: bool
    ) -> tuple[str, asyncio.Task[object] | None] | None:
        """The array with a conflict on this line, if it can be padded, and the task that tries that."""
        unit, use = document.unit, analysis.shown_on(line)
        instance = use and analysis.instance_of(use.function)
        if not (unit and unit.inputs and instance and (array := array_to_pad(analysis, instance, line))):
            return None
        name = "padding", document.path, array, instance.key, instance.launch_facts
        if not (asked or self._may_tune_unasked(unit)):
            return array.name, unit.extras.get(name)
        work = partial(what_if.pad, self._workspace.compiler, unit.inputs[0], analysis, instance, array)
        return array.name, self._scheduler.extra(unit, name, work)

    def preview_baseline(self, document: Document) -> None:
        """A preview is compared only with a preview, so the baseline needs one of the kernel in focus."""
        unit, then, baseline = document.unit, document.baseline_input, document.baseline
        if not (unit and then and baseline and unit.focus and unit.focus.path == document.path):
            return
        focus, known = replace(unit.focus), document.baseline_previews

        async def work() -> None:
            known[focus.symbol] = then, (found := await self._workspace.compiler.preview(then, focus))
            if found and any(each.result.binary.stage == Stage.PREVIEW for each in document.entries):
                self.redraw(document)

        if focus.symbol and known.get(focus.symbol, (None,))[0] is not then:
            self._scheduler.extra(unit, ("baseline's preview", focus.symbol, id(then)), work)

    def _may_tune_unasked(self, unit: Unit) -> bool:
        return self._workspace.settings.auto_tune and unit.seconds < _QUICK_SECONDS

    async def set_baseline(self, document: Document, revision: str | None) -> None:
        """None means the text as it is now."""
        texts = {document.path: document.text}
        latest = document.unit and document.unit.latest
        if revision:
            barred = self._workspace.project.barred_folders(document.path)
            files = {document.path, *(latest.binary.sources.own if latest else ())}
            folder = os.path.dirname(document.path)
            texts = await asyncio.to_thread(lambda: Revision(folder, revision, barred).texts(files))
            if document.path not in texts:
                raise UserError(f"{revision} does not have this file.")
        document.baseline_texts, document.baseline = texts, None
        if latest and latest.is_current:
            document.add(latest)
        self.redraw(document)

    async def _draw(self, document: Document, has_code: bool) -> None:
        while entry := next(
            (each for each in document.entries if each.outdated and each.has_code == has_code), None
        ):
            entry.outdated = False
            if entry.result.is_current:
                entry.siblings = self._siblings(document, entry)
            try:
                entry.rendered = await asyncio.to_thread(self._render, document, entry)
            except Exception as failure:
                document.entries = [each for each in document.entries if each is not entry]
                self._scheduler.fail(entry.result.unit, failure)
                continue
            document.prune()
            self._on_change(document)
            binary = entry.result.binary
            if entry.result.is_current and binary.stage == Stage.COMPLETE:
                self._find_launches(entry.result.unit)
                if not binary.failed:
                    self._extend(document, entry, entry.rendered.analysis)
            if entry.result.is_current and binary.stage in (Stage.PREVIEW, Stage.COMPLETE):
                self.preview_baseline(document)

    def _render(self, document: Document, entry: DocumentResult) -> Rendered:
        try:
            policy = self._workspace.project.policy_for(document.path)
        except UserError:  # reported when the unit is compiled
            policy = FilePolicy()
        binaries = [
            self._workspace.with_blocks(with_last_launches(each, document.path, entry.text), each.input.texts)
            for each in (entry.result, *entry.siblings)
        ]
        baseline = document.baseline_for(entry.result.binary)
        if baseline and entry.result.binary.stage == Stage.PREVIEW:
            baseline = document.baseline_preview(entry.result.binary)
        if baseline and binaries[0].link:  # like with like
            baseline = linked(baseline, baseline.link) if baseline.link else None
        analysis = FileAnalysis(
            document.path,
            entry.text,
            binaries,
            policy=policy,
            selection=document.selection,
            text_of=lambda path: text_of(path, entry.result.input.texts),
            baseline=baseline and replace(baseline, blocks=binaries[0].blocks),
            baseline_text=then.texts.get(document.path) if (then := document.baseline_input) else None,
            alone=entry.alone,
            profile=matched(self._workspace.profile, binaries[0]),
            refused=dict(entry.result.unit.refused),
        )
        return Rendered(analysis, self._workspace.settings).prepare()

    def _siblings(self, document: Document, entry: DocumentResult) -> list[Result]:
        if entry.result.binary.stage < Stage.FIGURES:
            return []
        results = (
            each for unit in self._scheduler.units.values() for each in (unit.latest, *unit.others.values())
        )
        return [
            each
            for each in results
            if each
            and each.is_current
            and each is not entry.result.unit.latest
            and each.binary.stage == Stage.COMPLETE
            and document.path in each.binary.sources.own
            and document.text_in(each) == entry.text
        ]

    def _find_launches(self, unit: Unit) -> list[asyncio.Task[object]]:
        """Starts the host pass for each of the unit's present results, unless that has been done."""

        async def work(result: Result, before: list[asyncio.Task[object]]) -> None:
            if before:  # one architecture's pass does most of the next one's work
                await asyncio.wait(before)
            unit.launched[result.binary.arch] = replace(
                result, binary=await self._with_launches(result.input, result.binary)
            )
            for document in self._documents():
                if document.unit is unit or document.path in result.binary.sources.own:
                    self.redraw(document)

        tasks: list[asyncio.Task[object]] = []
        for result in filter(None, (unit.latest, *unit.others.values())):
            if result.is_current and result.binary.stage >= Stage.FIGURES and result.binary.kernels:
                name = "launches", result.binary.arch
                tasks.append(self._scheduler.extra(unit, name, partial(work, result, tasks[:])))
        return tasks

    async def _with_launches(self, given: CompileInput, binary: Binary) -> Binary:
        host = await self._workspace.compiler.host_code(given, Priority.BACKGROUND)
        link = await link_of(self._workspace, given, binary, Priority.BACKGROUND)
        # The link is only kept here. It is applied when the result is drawn.
        return replace(await with_launches(self._workspace, given, binary, host), link=link)

    def _extend(self, document: Document, entry: DocumentResult, analysis: FileAnalysis) -> None:
        unit, compiler = entry.result.unit, self._workspace.compiler
        given, texts = entry.result.input, document.baseline_texts

        async def compile_baseline() -> None:
            then = replace(given, texts={**given.texts, **texts})
            binary = await compiler.compile(then, "baseline", priority=Priority.BACKGROUND)
            if texts is document.baseline_texts:
                # A file that was opened with errors is measured from its first text that compiles.
                document.baseline = entry.result.binary if binary.failed else binary
                document.baseline_input = given if binary.failed else then
                self.redraw(document)

        async def launch_baseline(baseline: Binary, then: CompileInput) -> None:
            launched = await self._with_launches(then, baseline)
            if document.baseline is baseline:
                document.baseline = launched
                self.redraw(document)

        async def compile_alone() -> None:
            entry.alone = await what_if.alone(compiler, given, analysis.wanted_alone(), Priority.BACKGROUND)
            self.redraw(document)

        host = analysis.binary.host
        remembered = compiler.cache, document.path, entry.text, given.target, analysis.binary
        asyncio.get_running_loop().run_in_executor(None, last_known.remember, *remembered)
        if (baseline := document.baseline_for(analysis.binary)) is None:
            self._scheduler.extra(unit, ("baseline", id(texts)), compile_baseline)
        elif baseline.host is None and baseline.kernels and host and not host.is_stale:
            if baseline.sources.own == analysis.binary.sources.own:
                document.baseline = replace(baseline, host=host, link=analysis.binary.link)
            elif then := document.baseline_input:
                name = "baseline's launches", id(baseline)
                self._scheduler.extra(unit, name, partial(launch_baseline, baseline, then))
        if analysis.wanted_alone():
            self._scheduler.extra(unit, ("alone", id(entry)), compile_alone)
        spilling = [group for group in analysis.groups if group.instances[0].spill]
        for group in spilling[:_MAX_TUNED_UNASKED]:
            self.tuning(document, analysis, group, asked=False)
        if entry.rendered and host and not host.is_stale:
            found = entry.rendered.diagnostics[Basis.MACHINE_CODE]
            for each in [each for each in found if each.code is DiagnosticCode.BANK_CONFLICT][
                :_MAX_TUNED_UNASKED
            ]:
                self.padding(document, analysis, each.line, asked=False)


def tuned_actions(task: asyncio.Task[object]) -> list[Action]:
    found = None if task.cancelled() else task.result()
    return found if isinstance(found, list) else []
