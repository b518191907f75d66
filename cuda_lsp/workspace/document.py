"""An open file, and the results that are still worth showing on it."""

import asyncio
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.analysis.launching import carried_over
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.rendered import Rendered
from cuda_lsp.model.binary import Binary, Stage
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_map import LineMap
from cuda_lsp.syntax.names import parse_name
from cuda_lsp.workspace.scheduler import Result, Unit
from cuda_lsp.workspace.source_file import SourceFile
from cuda_lsp.workspace.unit_search import UnitSearch


class DocumentResult(Struct, eq=False):
    result: Result
    text: str
    siblings: list[Result]  # of other architectures and other units, for the same text
    alone: Binary | None = None
    rendered: Rendered | None = None
    outdated: bool = True

    @property
    def has_code(self) -> bool:
        return self.result.binary.has_lines


class Document(SourceFile):
    def __init__(self, uri: str, path: str, text: str, version: int) -> None:
        super().__init__(path, text)
        self.uri, self.version = uri, version
        self.unit: Unit | None = None
        self.search = UnitSearch(path, [path])
        self.selection: dict[str, str] = {}
        self._renamed: dict[str, str] = {}  # a kernel's earlier keys, each with its present one
        self._named: FileAnalysis | None = None
        self.baseline_texts = {path: text}
        self.baseline: Binary | None = None
        self.baseline_input: CompileInput | None = None
        self.baseline_previews: dict[str | None, tuple[CompileInput, Binary | None]] = {}  # by symbol
        self.entries: list[DocumentResult] = []  # newest first
        self.attaching: asyncio.Task[None] | None = None
        self.rendering: dict[bool, asyncio.Task[None]] = {}  # by `DocumentResult.has_code`

    def results(self) -> list[tuple[Rendered, bool]]:
        return [
            (entry.rendered, entry.result.is_current and entry.result.unit is self.unit)
            for entry in self.entries
            if entry.rendered
        ]

    def key_now(self, key: str | None) -> str | None:
        return self._renamed.get(key or "", key)

    def note_names(self, analysis: FileAnalysis) -> None:
        """A kernel whose key is new, on the line of one that is gone, has been renamed."""
        old, self._named = self._named, analysis
        keys = {each.key for each in analysis.groups}
        gone = [each for each in old.groups if each.key not in keys] if old else []
        if old and gone:
            lines = LineMap(old.outline.lines, analysis.outline.lines)
            known = {each.key for each in old.groups}
            for each in gone:
                new = analysis.group_by_line.get(lines.forward(each.line) or 0)
                if new and new.key not in known:
                    earlier = [key for key, now in self._renamed.items() if now == each.key]
                    self._renamed |= dict.fromkeys([*earlier, each.key], new.key)
        self._renamed = {key: now for key, now in self._renamed.items() if key not in keys}

    def text_in(self, result: Result) -> str | None:
        """This file's text as the result saw it, if that is known."""
        if self.path in result.input.texts:
            return result.input.texts[self.path]
        seen = result.binary.sources.own.get(self.path)
        return self.text if seen == source.digest(self.text) else None

    def add(self, result: Result) -> None:
        if (text := self.text_in(result)) is None:
            return
        binary, entry = result.binary, DocumentResult(result, text, [])
        earlier = (each.result for each in self.entries if each.result.binary.stage >= Stage.FIGURES)
        if (
            entry.has_code
            and binary.stage != Stage.PREVIEW
            and not any(each.generation == result.generation for each in earlier)
        ):
            # It comes whole, as from the cache. Its figures need not wait for the analysis of its code.
            figures = replace(result, binary=replace(binary, stage=Stage.FIGURES))
            self.entries.insert(0, DocumentResult(figures, text, []))
        self.entries.insert(0, entry)
        if binary.stage >= Stage.FIGURES and not binary.failed and self._is_baseline(binary):
            self.baseline, self.baseline_input = binary, result.input

    @property
    def is_left_out(self) -> bool:
        """Its unit compiled without including it."""
        last = self.entries[0].result if self.entries else None
        if last is None or last.unit is not self.unit or last.binary.failed:
            return False
        return self.path not in last.binary.sources.own

    def prune(self) -> None:
        """Keeps each result that can show something which no newer one can."""
        kept, best = list[DocumentResult](), -1
        for entry in self.entries:
            binary = entry.result.binary
            only_errors = binary.failed and not binary.functions
            shown_stage = min(binary.stage, Stage.FIGURES if binary.failed else Stage.LINES)
            worth = Stage.SOME_FIGURES if only_errors else shown_stage
            if binary.stage == Stage.PREVIEW and entry.has_code:
                if best < Stage.LINES and not any(each.has_code and each.rendered for each in kept):
                    kept.append(entry)
                    best = max(best, worth) if entry.rendered else best
            elif best < 0 or (worth > best and not only_errors):
                kept.append(entry)
                best = worth if entry.rendered else best
        self.entries = kept

    def baseline_for(self, binary: Binary) -> Binary | None:
        """A baseline from other flags or another architecture would show changes that no edit made."""
        how = attrgetter("arch", "toolkit", "command")
        return self.baseline if self.baseline and how(self.baseline) == how(binary) else None

    def baseline_preview(self, preview: Binary) -> Binary | None:
        names = {parse_name(each.symbol).instance for each in preview.kernels}
        found = (
            each for then, each in [*self.baseline_previews.values()] if each and then is self.baseline_input
        )
        own = next((each for each in found if parse_name(each.functions[0].symbol).instance in names), None)
        return own and self.baseline and carried_over(self.baseline, own, lambda place: place)

    def _is_baseline(self, binary: Binary) -> bool:
        if earlier := self.baseline_for(binary):
            return earlier.stage < binary.stage and earlier.sources.own == binary.sources.own
        own = binary.sources.own
        return all(
            own[path] == source.digest(text) for path, text in self.baseline_texts.items() if path in own
        )
