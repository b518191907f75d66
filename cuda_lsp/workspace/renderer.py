"""Turns results into what a document shows, off the event loop, and starts the work that adds to it."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from cuda_lsp.host.processes import Priority
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.rendered import Rendered
from cuda_lsp.ide.types import Action
from cuda_lsp.model.binary import Binary, Stage
from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import FilePolicy
from cuda_lsp.workspace import what_if
from cuda_lsp.workspace.document import Document, DocumentResult
from cuda_lsp.workspace.git import Revision
from cuda_lsp.workspace.scheduler import Scheduler
from cuda_lsp.workspace.workspace import Workspace

_QUICK_SECONDS = 10  # what-if builds start unasked only for a unit that compiles faster than this
_MAX_TUNED_UNASKED = 3


class Renderer:
    def __init__(
        self, workspace: Workspace, scheduler: Scheduler, on_change: Callable[[Document], None]
    ) -> None:
        self._workspace, self._scheduler, self._on_change = workspace, scheduler, on_change

    def draw(self, document: Document) -> None:
        if document.rendering is None or document.rendering.done():
            document.rendering = asyncio.create_task(self._draw(document))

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
        if not (asked or (self._workspace.settings.auto_tune and unit.seconds < _QUICK_SECONDS)):
            return unit.extras.get(name)
        work = partial(what_if.tune, self._workspace.compiler, unit.inputs[0], analysis, group)
        return self._scheduler.extra(unit, name, work)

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

    async def _draw(self, document: Document) -> None:
        while entry := next((each for each in document.entries if each.outdated), None):
            entry.outdated = False
            if entry.result.is_current:
                entry.siblings = self._siblings(document, entry)
            try:
                entry.rendered = await asyncio.to_thread(self._render, document, entry)
            except Exception as failure:
                document.entries.remove(entry)
                self._scheduler.fail(entry.result.unit, failure)
                continue
            document.prune()
            self._on_change(document)
            binary = entry.result.binary
            if entry.result.is_current and binary.stage == Stage.COMPLETE and not binary.failed:
                self._extend(document, entry, entry.rendered.analysis)

    def _render(self, document: Document, entry: DocumentResult) -> Rendered:
        try:
            policy = self._workspace.project.policy_for(document.path)
        except UserError:  # reported when the unit is compiled
            policy = FilePolicy()
        analysis = FileAnalysis(
            document.path,
            entry.text,
            [entry.result.binary, *entry.siblings],
            policy=policy,
            selection=document.selection,
            baseline=document.baseline_for(entry.result.binary),
            alone=entry.alone,
            refused=dict(entry.result.unit.refused),
        )
        return Rendered(analysis, self._workspace.settings).prepare()

    def _siblings(self, document: Document, entry: DocumentResult) -> list[Binary]:
        if entry.result.binary.stage < Stage.FIGURES:
            return []
        results = (
            each for unit in self._scheduler.units.values() for each in (unit.latest, *unit.others.values())
        )
        return [
            each.binary
            for each in results
            if each
            and each.is_current
            and each is not entry.result.unit.latest
            and each.binary.stage == Stage.COMPLETE
            and document.path in each.binary.sources.own
            and document.text_in(each) == entry.text
        ]

    def _extend(self, document: Document, entry: DocumentResult, analysis: FileAnalysis) -> None:
        unit, compiler = entry.result.unit, self._workspace.compiler
        given, texts = entry.result.input, document.baseline_texts

        async def compile_baseline() -> None:
            then = replace(given, texts={**given.texts, **texts})
            binary = await compiler.compile(then, "baseline", priority=Priority.BACKGROUND)
            if texts is document.baseline_texts:
                # A file that was opened with errors is measured from its first text that compiles.
                document.baseline = entry.result.binary if binary.failed else binary
                self.redraw(document)

        async def compile_alone() -> None:
            entry.alone = await what_if.alone(compiler, given, analysis.wanted_alone(), Priority.BACKGROUND)
            self.redraw(document)

        if document.baseline_for(analysis.binary) is None:
            self._scheduler.extra(unit, ("baseline", id(texts)), compile_baseline)
        if analysis.wanted_alone():
            self._scheduler.extra(unit, ("alone", id(entry)), compile_alone)
        spilling = [group for group in analysis.groups if group.instances[0].spill]
        for group in spilling[:_MAX_TUNED_UNASKED]:
            self.tuning(document, analysis, group, asked=False)


def tuned_actions(task: asyncio.Task[object]) -> list[Action]:
    found = None if task.cancelled() else task.result()
    return found if isinstance(found, list) else []
