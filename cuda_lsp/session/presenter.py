"""Turns results into what a document shows, off the event loop, and starts the work that adds to it."""

import asyncio
import os
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from cuda_lsp.features.groups import Group
from cuda_lsp.features.screen import Rendered
from cuda_lsp.features.shown import Action
from cuda_lsp.features.view import FileView
from cuda_lsp.model.build import Build, Stage
from cuda_lsp.model.errors import UserError
from cuda_lsp.session import experiments
from cuda_lsp.session.document import Document, Entry
from cuda_lsp.session.git import Revision
from cuda_lsp.session.planner import Planner
from cuda_lsp.session.scheduler import Scheduler
from cuda_lsp.settings import FilePolicy

_QUICK_SECONDS = 10  # what-if builds start unasked only for a unit that compiles faster than this
_MAX_TUNED_UNASKED = 3


class Presenter:
    def __init__(self, planner: Planner, scheduler: Scheduler, on_change: Callable[[Document], None]) -> None:
        self._planner, self._scheduler, self._on_change = planner, scheduler, on_change

    def draw(self, document: Document) -> None:
        if document.rendering is None or document.rendering.done():
            document.rendering = asyncio.create_task(self._draw(document))

    def redraw(self, document: Document) -> None:
        for entry in document.entries:
            entry.outdated = True
        self.draw(document)

    def offers(
        self, document: Document, view: FileView, group: Group, *, asked: bool
    ) -> asyncio.Task[object] | None:
        """The task whose result is the kernel's what-if actions."""
        unit, name = document.unit, ("offers", document.path, group.key)
        if unit is None or not unit.requests:
            return None
        if not (asked or (self._planner.settings.auto_tune and unit.seconds < _QUICK_SECONDS)):
            return unit.extras.get(name)
        work = partial(experiments.tune, self._planner.compiler, unit.requests[0], view, group)
        return self._scheduler.extra(unit, name, work)

    async def set_baseline(self, document: Document, revision: str | None) -> None:
        """None means the text as it is now."""
        texts = {document.path: document.text}
        latest = document.unit and document.unit.latest
        if revision:
            barred = self._planner.project.barred_folders(document.path)
            files = {document.path, *(latest.build.sources.own if latest else ())}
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
            build = entry.result.build
            if entry.result.is_current and build.stage == Stage.COMPLETE and not build.failed:
                self._extend(document, entry, entry.rendered.view)

    def _render(self, document: Document, entry: Entry) -> Rendered:
        try:
            policy = self._planner.project.policy_for(document.path)
        except UserError:  # reported when the unit is compiled
            policy = FilePolicy()
        view = FileView(
            document.path,
            entry.text,
            [entry.result.build, *entry.siblings],
            policy=policy,
            selection=document.selection,
            baseline=document.baseline_for(entry.result.build),
            alone=entry.alone,
        )
        return Rendered(view, self._planner.settings)

    def _siblings(self, document: Document, entry: Entry) -> list[Build]:
        if entry.result.build.stage < Stage.FIGURES:
            return []
        results = (
            each for unit in self._scheduler.units.values() for each in (unit.latest, *unit.others.values())
        )
        return [
            each.build
            for each in results
            if each
            and each.is_current
            and each is not entry.result.unit.latest
            and each.build.stage == Stage.COMPLETE
            and document.path in each.build.sources.own
            and document.text_in(each) == entry.text
        ]

    def _extend(self, document: Document, entry: Entry, view: FileView) -> None:
        unit, compiler = entry.result.unit, self._planner.compiler
        request = replace(unit.requests[0], background=True)
        texts = document.baseline_texts

        async def compile_baseline() -> None:
            build = await compiler.compile(replace(request, texts={**request.texts, **texts}))
            if texts is document.baseline_texts:
                # A file that was opened with errors is measured from its first text that compiles.
                document.baseline = entry.result.build if build.failed else build
                self.redraw(document)

        async def compile_alone() -> None:
            entry.alone = await experiments.alone(compiler, request, view.wanted_alone())
            self.redraw(document)

        if document.baseline_for(view.build) is None:
            self._scheduler.extra(unit, ("baseline", id(texts)), compile_baseline)
        if view.wanted_alone():
            self._scheduler.extra(unit, ("alone", id(entry)), compile_alone)
        spilling = [group for group in view.groups if group.instances[0].spill]
        for group in spilling[:_MAX_TUNED_UNASKED]:
            self.offers(document, view, group, asked=False)


def ready_offers(task: asyncio.Task[object]) -> list[Action]:
    found = None if task.cancelled() else task.result()
    return found if isinstance(found, list) else []
