"""The open documents, and what happens to them. State changes only on the event loop."""

import asyncio
import os
import time
from collections.abc import Sequence
from typing import Protocol

from cuda_lsp.backends.compiler import Priming
from cuda_lsp.backends.fingerprint import disk_digest
from cuda_lsp.host.processes import Priority
from cuda_lsp.host.watcher import Watcher
from cuda_lsp.ide.snapshot import Snapshot
from cuda_lsp.model.binary import Stage
from cuda_lsp.model.compile_input import Focus
from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import Settings
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_map import first_change
from cuda_lsp.workspace import last_known
from cuda_lsp.workspace.build_questions import BuildQuestions
from cuda_lsp.workspace.dependencies import files_behind, include_folders
from cuda_lsp.workspace.document import Document, DocumentResult
from cuda_lsp.workspace.notifications import Notifications
from cuda_lsp.workspace.renderer import Renderer
from cuda_lsp.workspace.scheduler import Callbacks, Result, Scheduler, Unit
from cuda_lsp.workspace.unit_search import UnitSearch
from cuda_lsp.workspace.watched_profile import WatchedProfile
from cuda_lsp.workspace.workspace import Workspace

_DISK_DELAY, _OTHER_UNIT_DELAY = 0.1, 1.0


class SessionListener(Protocol):
    def changed(self, document: Document) -> None: ...
    def tell(self, message: str) -> None: ...
    async def ask(self, question: str, answers: Sequence[str]) -> str | None: ...


class Session:
    def __init__(self, client: SessionListener) -> None:
        self.documents: dict[str, Document] = {}
        self.shown_arch: str | None = None
        self.setting_problems: list[str] = []
        self.workspace = Workspace([], Settings(), is_editors=True)
        callbacks = Callbacks(
            self.texts,
            lambda unit, texts: self.workspace.inputs(unit, texts, self.shown_arch),
            lambda given, compile: self.workspace.guesser.compile(given, compile),
            self._on_result,
            self._on_state,
            self._drawing,
        )
        self.scheduler = Scheduler(self.workspace.compiler, callbacks)
        self.renderer = Renderer(
            self.workspace, self.scheduler, lambda: self.documents.values(), self._on_drawn
        )
        self.configured = asyncio.Event()  # nothing compiles before the client's settings are known
        self.notifications = Notifications(client.tell)
        self._client = client
        self.profiles = WatchedProfile(self.workspace, self._on_profile, client.tell)
        self.builds = BuildQuestions(self.workspace, client.ask, client.tell, self.recompile)
        self._watcher = Watcher(self._on_disk_change)
        self._questions: dict[str, asyncio.Task[None]] = {}

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    def snapshot(self, document: Document) -> Snapshot:
        return self.workspace.snapshot(document)

    def open(self, uri: str, path: str, text: str, version: int) -> None:
        self.close(uri)
        document = Document(uri, path, source.normalize(text), version)
        self.documents = {uri: document} | self.documents  # a name that is open already keeps its say
        if source.digest(document.text) != disk_digest(path):
            self._invalidate({path}, _OTHER_UNIT_DELAY)
        if found := last_known.recall(self.workspace.compiler.cache, path):
            document.entries.append(DocumentResult(*found, []))
            self.renderer.draw(document)
        self._attach(document)

    def change(self, document: Document, text: str, version: int) -> None:
        before, document.text, document.version = document.text, source.normalize(text), version
        if document.text == before:
            return
        # Of two names for a file, the text of the one that was edited last counts.
        self.documents[document.uri] = self.documents.pop(document.uri)
        if unit := document.unit:
            edited_line = first_change(before.split("\n"), document.text.split("\n"))
            unit.focus = self._focus(document, edited_line)
            self.scheduler.schedule(unit, f"edit of {os.path.basename(document.path)}", unit.debounce)
            self.scheduler.prime(unit, Priming.ON_A_KEY)
        self._invalidate({document.path}, _OTHER_UNIT_DELAY, but=unit)

    def save(self, document: Document) -> None:
        if unit := document.unit:
            if unit.error and not unit.compiling:
                self.scheduler.schedule(unit, "save")
            unit.hurry.set()
        for each in self.scheduler.units.values():
            if each is unit or document.path in each.files:
                self.scheduler.audit(each)
        if unit is None or document.is_left_out:
            self._attach(document)

    def close(self, uri: str) -> None:
        if document := self.documents.pop(uri, None):
            for task in (document.attaching, *document.rendering.values()):
                if task:
                    task.cancel()
            self._drop_unused()
            if source.digest(document.text) != disk_digest(document.path):
                self._invalidate({document.path}, _DISK_DELAY)

    def look_at(self, document: Document, lines: range) -> None:
        focus = document.unit and document.unit.focus
        if focus and focus.path == document.path and focus.edited_line is None:
            focus.wanted = lines

    def move_cursor(self, document: Document, line: int) -> None:
        """The next edit is likely to be there."""
        unit, focus = document.unit, self._focus(document, line)
        if (
            unit
            and unit.focus
            and not unit.compiling
            and (unit.focus.path, unit.focus.symbol) != (focus.path, focus.symbol)
        ):
            unit.focus = focus
            self.scheduler.prime(unit)
            self.renderer.preview_baseline(document)

    def configure(self, roots: Sequence[str], settings: Settings) -> None:
        old = self.settings
        if roots == self.workspace.roots and settings.compiles_like(old):
            self.workspace.settings = settings
            for document in self.documents.values() if old != settings else ():
                self.renderer.redraw(document)
        else:
            self.shown_arch = self.shown_arch if old.archs == settings.archs else None
            self.notifications.reset()
            self.workspace.configure(roots, settings)
            self.recompile("new settings")
        if old.profile != settings.profile:
            self.profiles.choose(settings.profile)

    def recompile(self, cause: str) -> None:
        for unit in self.scheduler.units.values():
            self.scheduler.schedule(unit, cause)

    def compile_through(self, document: Document, candidates: Sequence[str]) -> None:
        document.search = UnitSearch(document.path, candidates)
        self._use_unit(document)

    def _use_unit(self, document: Document) -> None:
        unit = document.unit = self.scheduler.unit(document.search.unit)
        unit.focus = Focus(document.path)
        latest = unit.latest
        in_flight = unit.compiling and source.digest(document.text) == disk_digest(document.path)
        seen = latest and latest.is_current and document.text_in(latest) == document.text
        self._drop_unused()
        if latest and seen:
            self._deliver(document, latest)
            if not unit.compiling:
                self.scheduler.prime(unit)
        elif not in_flight:
            self.scheduler.schedule(unit, f"{os.path.basename(document.path)} was opened")
        self._client.changed(document)

    async def idle(self) -> None:
        while tasks := [*self.scheduler.tasks(), *self._drawing()]:
            await asyncio.wait(tasks)

    def _drawing(self) -> list[asyncio.Task[None]]:
        own = (
            task for each in self.documents.values() for task in (each.attaching, *each.rendering.values())
        )
        return [task for task in (*own, self.profiles.loading) if task and not task.done()]

    def shut_down(self) -> None:
        for uri in list(self.documents):
            self.close(uri)
        self._watcher.close()
        self.builds.close()
        self.profiles.close()
        self.workspace.compiler.close()

    def texts(self) -> dict[str, str]:
        return {document.path: document.text for document in self.documents.values()}

    def _on_profile(self) -> None:
        self._watch(Unit(""))
        for document in self.documents.values():
            self.renderer.redraw(document)

    def _on_drawn(self, document: Document) -> None:
        if figures := self.snapshot(document).figures:
            document.note_names(figures.analysis)
        self._client.changed(document)
        links = (each.binary.link for each in document.unit.launched.values()) if document.unit else ()
        if document.unit and (
            new := {file for each in links if each for file in each.files} - document.unit.files
        ):
            document.unit.files |= new
            self._watch(document.unit)
        # Until the cursor is known, the kernel with the most instances is the likeliest.
        unit = document.unit
        if unit and unit.focus and unit.focus.path == document.path and unit.focus.symbol is None and figures:
            group = max(figures.analysis.groups, key=lambda each: len(each.instances), default=None)
            unit.focus.symbol = figures.analysis.selected(group).function.symbol if group else None

    def _on_result(self, result: Result) -> None:
        unit, binary = result.unit, result.binary
        for document in list(self.documents.values()):
            if document.unit is unit and result is unit.latest:
                self._deliver(document, result)
            elif document.entries and document.path in binary.sources.own and binary.stage == Stage.COMPLETE:
                self.renderer.redraw(document)
                if document.is_left_out:
                    self._attach(document)
        if result is unit.latest and binary.stage != Stage.PREVIEW:
            # A compile that failed may have stopped before some of its includes.
            unit.files = files_behind(binary.sources, binary.command, self.workspace.roots) | (
                unit.files if binary.failed else set()
            )
            self._watch(unit)
            for compiler in binary.command.untrusted:
                if compiler not in self._questions:
                    self._questions[compiler] = asyncio.create_task(self._ask_trust(compiler))
            if binary.command.unread_build:
                self.builds.suggest(binary.command.unread_build)

    def _on_state(self, unit: Unit) -> None:
        # On a retry, another architecture may be about to fail again.
        if unit.error is None and unit.attempt == 0:
            self.notifications.recovered(unit.path)
        elif unit.error and not unit.compiling:
            self._report(unit, unit.error)
        for refusal in unit.refused.values():
            self.notifications.once(refusal)
        for document in self.documents.values():
            siblings = document.entries[0].siblings if document.entries else ()
            if document.unit is unit:
                self._client.changed(document)
                if unit.refused:
                    self.renderer.redraw(document)
            elif unit.compiling and any(each.unit.path == unit.path for each in siblings):
                self.renderer.redraw(document)

    def _report(self, unit: Unit, error: str) -> None:
        unit.files |= set(self.workspace.project.inputs_for(unit.path))
        self._watch(unit)
        if unit.path not in self.texts() and not os.path.isfile(unit.path):
            for document in self.documents.values():
                if document.unit is unit:
                    self._attach(document)
        elif unit.is_fault:
            self.notifications.fault(unit.path, error)
        else:
            self.notifications.once(error)

    def _deliver(self, document: Document, result: Result) -> None:
        binary, search = result.binary, document.search
        if binary.stage >= Stage.FIGURES and not search.is_settled:
            search.consider(binary, document.text)
            if search.unit != result.unit.path:
                self._use_unit(document)
                return
        was_included = (
            any(each.result.unit is result.unit for each in document.entries) and not document.is_left_out
        )
        document.add(result)
        if was_included and document.is_left_out:
            self._attach(document)
        self.renderer.draw(document)

    def _attach(self, document: Document) -> None:
        if document.attaching is None or document.attaching.done():
            document.attaching = asyncio.create_task(self._find_unit(document))

    async def _find_unit(self, document: Document) -> None:
        """A header that has lost its unit waits for it to return, unless another includes it."""
        await self.configured.wait()
        path, units = document.path, self.scheduler.units
        try:
            found = await self.workspace.candidates(path, document.text, set(units))
        except UserError as error:
            self.notifications.once(str(error))
            return
        if found != [path] or not path.endswith(".cu"):
            # An open unit is known to include it, also by a route that reading the includes does not show.
            known = [
                name for name, unit in units.items() if unit.latest and path in unit.latest.binary.sources.own
            ]
            found = list(dict.fromkeys([*known, *found]))
        if document.unit:
            found = [each for each in found if each not in (path, document.unit.path)]
            if found and os.path.isfile(document.unit.path):
                found.append(document.unit.path)  # the last is kept where none includes it
        if found:
            self.compile_through(document, found)

    def _focus(self, document: Document, line: int | None) -> Focus:
        snapshot = self.snapshot(document)
        if (found := snapshot.group(None, line)) is None:
            running = snapshot.function(None, line)
            return Focus(document.path, line, running and running[2].function.symbol)
        layer, group = found
        name_line = layer.map.forward(group.line) or 0
        return Focus(
            document.path,
            line,
            layer.analysis.selected(group).function.symbol,
            range(name_line, name_line + 1),
        )

    def _invalidate(
        self, paths: set[str], delay: float, but: Unit | None = None, by_name: bool = False
    ) -> None:
        names = set(map(os.path.basename, paths)) if by_name else set()
        for unit in list(self.scheduler.units.values()):
            # Until its first result it is not known what a unit reads.
            affected = not unit.files.isdisjoint(paths) or (
                unit.latest is None and unit.started_ns and not by_name
            )
            if unit is not but and (affected or not names.isdisjoint(map(os.path.basename, unit.files))):
                cause = f"change of {os.path.basename(min(unit.files & paths or paths))}"
                priority = Priority.BACKGROUND if but else Priority.FOREGROUND
                self.scheduler.schedule(unit, cause, delay, priority=priority)

    def _on_disk_change(self, paths: set[str]) -> None:
        if self.profiles.path in paths:
            self.profiles.reload()
        # For an open file the editor's text counts.
        if paths := paths - self.texts().keys():
            self._invalidate(paths, _DISK_DELAY, by_name=True)

    def _drop_unused(self) -> None:
        used = {document.unit.path for document in self.documents.values() if document.unit}
        for path in self.scheduler.units.keys() - used:
            unit = self.scheduler.units[path]
            self.scheduler.drop(path)
            self.notifications.recovered(path)
            self._watch(unit)

    def _watch(self, changed: Unit) -> None:
        units = self.scheduler.units.values()
        commands = (given.command for unit in units for given in unit.inputs[:1])
        folders = {folder for command in commands for folder in include_folders(command)}
        read = changed.latest.binary.sources.own.keys() if changed.latest else set[str]()
        files = {*(path for unit in units for path in unit.files), *filter(None, [self.profiles.path])}
        self._watcher.want(files, folders, read, changed.started_ns or time.time_ns())

    async def _ask_trust(self, compiler: str) -> None:
        question = f"The compiler {compiler} is inside this folder. Trust it and run it?"
        answer = await self._client.ask(question, ["Trust", "Do not trust"])
        if answer is not None:
            try:
                self.workspace.trust.record(compiler, answer == "Trust")
            except UserError as error:
                self.notifications.once(str(error))
            self.recompile("an answer on trust")
