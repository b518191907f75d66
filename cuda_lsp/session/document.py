"""An open file, and the results that are still worth showing on it."""

import asyncio
from operator import attrgetter

from msgspec import Struct

from cuda_lsp.features.screen import Rendered, Screen
from cuda_lsp.model.build import Build, Stage
from cuda_lsp.parse import source
from cuda_lsp.session.scheduler import Result, Unit
from cuda_lsp.session.unit_search import UnitSearch
from cuda_lsp.settings import Settings


class Entry(Struct, eq=False):
    result: Result
    text: str
    siblings: list[Build]  # of other architectures and other units, for the same text
    alone: Build | None = None
    rendered: Rendered | None = None
    outdated: bool = True


class Document:
    def __init__(self, uri: str, path: str, text: str, version: int) -> None:
        self.uri, self.path, self.text, self.version = uri, path, text, version
        self.unit: Unit | None = None
        self.search = UnitSearch(path, [path])
        self.selection: dict[str, str] = {}
        self.baseline_texts = {path: text}
        self.baseline: Build | None = None
        self.entries: list[Entry] = []  # newest first
        self.attaching: asyncio.Task[None] | None = None
        self.rendering: asyncio.Task[None] | None = None
        self._screen: tuple[object, Screen] | None = None

    def screen(self, settings: Settings) -> Screen:
        results = [
            (entry.rendered, entry.result.is_current and entry.result.unit is self.unit)
            for entry in self.entries
            if entry.rendered
        ]
        state = self.text, results, settings
        if self._screen is None or self._screen[0] != state:
            self._screen = state, Screen(self.text, results, settings)
        return self._screen[1]

    def text_in(self, result: Result) -> str | None:
        """This file's text as the result saw it, if that is known."""
        if self.path in result.texts:
            return result.texts[self.path]
        seen = result.build.sources.own.get(self.path)
        return self.text if seen == source.digest(self.text) else None

    def add(self, result: Result) -> None:
        if (text := self.text_in(result)) is None:
            return
        self.entries.insert(0, Entry(result, text, []))
        build = result.build
        if build.stage >= Stage.FIGURES and not build.failed and self._is_baseline(build):
            self.baseline = build

    @property
    def is_left_out(self) -> bool:
        """Its unit compiled without including it."""
        last = self.entries[0].result if self.entries else None
        if last is None or last.unit is not self.unit or last.build.failed:
            return False
        return self.path not in last.build.sources.own

    def prune(self) -> None:
        """Keeps each result that can show something which no newer one can."""
        kept, best = [], -1
        for entry in self.entries:
            build = entry.result.build
            only_errors = build.failed and not build.functions
            shown_stage = min(build.stage, Stage.FIGURES if build.failed else Stage.LINES)
            worth = Stage.SOME_FIGURES if only_errors else shown_stage
            if best < 0 or (worth > best and not only_errors):
                kept.append(entry)
                best = worth if entry.rendered else best
        self.entries = kept

    def baseline_for(self, build: Build) -> Build | None:
        """A baseline from other flags or another architecture would show changes that no edit made."""
        how = attrgetter("arch", "toolkit", "command")
        return self.baseline if self.baseline and how(self.baseline) == how(build) else None

    def _is_baseline(self, build: Build) -> bool:
        if earlier := self.baseline_for(build):
            return earlier.stage < build.stage and earlier.sources.own == build.sources.own
        own = build.sources.own
        return all(
            own[path] == source.digest(text) for path, text in self.baseline_texts.items() if path in own
        )
