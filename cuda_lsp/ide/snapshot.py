"""An immutable view of one file that answers every question about it, without waiting for a compiler.

Results come in stages, and the text changes meanwhile. So each answer is from the newest result that has what
it needs, moved through the edits since, and marked unless that result is for the present inputs.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.ide import actions, lookup
from cuda_lsp.ide.diagnostics.rule import Basis
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.line_hover import function_hover, line_hover
from cuda_lsp.ide.rendered import Rendered
from cuda_lsp.ide.types import Action, Diagnostic, Hint, Lens, State
from cuda_lsp.model.binary import Stage
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.settings import Settings
from cuda_lsp.syntax.line_map import LineMap
from cuda_lsp.syntax.names import parse_name

_STATE_NOTES = {
    State.EXACT: "",
    State.PREVIEW: "*Preview: compiled with the other kernels left out. The exact result follows.*\n\n",
    State.STALE: "*Stale: these figures are from an earlier text.*\n\n",
}


class Layer:
    """One result, laid over the present text."""

    def __init__(self, rendered: Rendered, is_current: bool, lines: list[str]) -> None:
        self.rendered, self.analysis, self._lines = rendered, rendered.analysis, lines
        self.is_preview = self.analysis.binary.stage == Stage.PREVIEW
        self.state = (State.PREVIEW if self.is_preview else State.EXACT) if is_current else State.STALE

    @cached_property
    def map(self) -> LineMap:
        return LineMap(self.analysis.outline.lines, self._lines)

    def line_then(self, line: int | None) -> int:
        """Its own number for a present line. A new line keeps its number."""
        return self.map.backward(line or 1) or line or 1

    @property
    def mark(self) -> str:
        return "" if self.state is State.EXACT else "~"

    def marked(self, markdown: str) -> str:
        return _STATE_NOTES[self.state] + markdown


class Snapshot:
    """`results` are newest first, each with whether it is for the present inputs."""

    def __init__(self, text: str, results: Sequence[tuple[Rendered, bool]], settings: Settings) -> None:
        self.lines = text.split("\n")
        self._settings = settings
        self.layers = [
            Layer(rendered, current and rendered.analysis.text == text, self.lines)
            for rendered, current in results
        ]
        self.messages = next(
            (layer for layer in self.layers if layer.analysis.binary.stage >= Stage.FIGURES), None
        )
        self.figures = next((layer for layer in self.layers if layer.analysis.has_figures), None)
        with_lines = [layer for layer in self.layers if layer.analysis.has_lines]
        self.details = next((layer for layer in with_lines if not layer.is_preview), None)
        self.previewed = next((layer for layer in with_lines[:1] if layer.is_preview), None)

    @property
    def analysis(self) -> FileAnalysis:
        """Of the newest result. There must be one."""
        return self.layers[0].analysis

    @cached_property
    def kernels(self) -> dict[int, tuple[Layer, KernelGroup]]:
        """By line on screen. A partial result stands in only for its own kernel."""
        found: dict[int, tuple[Layer, KernelGroup]] = {}
        for layer in self.layers:
            for group in layer.analysis.groups:
                if line := layer.map.forward(group.line):
                    found.setdefault(line, (layer, group))
            if layer is self.figures:
                break
        return found

    @cached_property
    def hints(self) -> list[Hint]:
        found = {
            line: _marked(layer.rendered.kernel_hints[group.key], line, layer)
            for line, (layer, group) in self.kernels.items()
        }
        others: list[tuple[Layer, Hint]] = []
        if self.figures:
            others += [(self.figures, hint) for hint in self.figures.rendered.hints_without_figures]
        for layer in filter(None, (self.previewed, self.details)):
            others += [
                (layer, hint) for hint in layer.rendered.detail_hints if self._serves(layer, hint.line)
            ]
        for layer, hint in others:
            if line := layer.map.forward(hint.line):
                found.setdefault(line, _marked(hint, line, layer))
        return [found[line] for line in sorted(found) if line <= len(self.lines)]

    @cached_property
    def lenses(self) -> list[Lens]:
        """A partial result renews the headline of its own kernel."""
        found: list[Lens] = []
        for lens in self.figures.rendered.lenses if self.figures else ():
            assert self.figures
            if line := self.figures.map.forward(lens.line):
                layer, group = self.kernels.get(line, (self.figures, None))
                is_headline = not found or found[-1].line != line
                newer = (each for each in layer.rendered.lenses if group and each.line == group.line)
                title = (
                    _lens_title(next(newer, lens), layer) if is_headline else _lens_title(lens, self.figures)
                )
                found.append(replace(lens, line=line, title=title))
        return found

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        found: dict[tuple[int, str], Diagnostic] = {}
        for layer, diagnostic in self._diagnostics():
            line = layer.map.forward(diagnostic.line)
            if (
                line is None
                or line > len(self.lines)
                or diagnostic.code in self._settings.disabled_diagnostics
            ):
                continue
            text = self.lines[line - 1]
            if text != layer.analysis.outline.lines[diagnostic.line - 1]:
                diagnostic = replace(diagnostic, start=len(text) - len(text.lstrip()), end=len(text))
            is_stale = diagnostic.is_stale or layer.state is State.STALE
            message = diagnostic.message + (" (stale)" if is_stale else " (preview)" * layer.is_preview)
            found.setdefault((line, diagnostic.code), replace(diagnostic, line=line, message=message))
        return sorted(found.values(), key=lambda diagnostic: diagnostic.line)

    def hover(self, line: int) -> str:
        parts: list[tuple[Layer, str]] = []
        if line in self.kernels:
            layer, group = self.kernels[line]
            parts.append((layer, layer.rendered.kernel_hover(group)))
        if (details := self._details_at(line)) and (old := details.map.backward(line)):
            analysis = details.analysis
            parts += [
                (details, function_hover(analysis, each))
                for each in analysis.device_functions
                if each.definition.line == old
            ]
            definition = analysis.outline.definition_at(old)
            if line not in self.kernels or (definition and definition.last_line == old):
                parts.append((details, line_hover(analysis, old)))
        return "\n\n---\n\n".join(layer.marked(text) for layer, text in parts if text)

    def group(self, key: str | None, line: int | None) -> tuple[Layer, KernelGroup] | None:
        layer = self.figures
        group = layer and lookup.find_group(layer.analysis, key, layer.line_then(line))
        return (layer, group) if layer and group else None

    def has_kernel_on(self, line: int) -> bool:
        """Whether the line is in a kernel, or in a function that one runs."""
        if self.figures is None or (old := self.figures.map.backward(line)) is None:
            return False
        return self.figures.analysis.group_at(old) is not None or self.figures.analysis.runs(old)

    def function(self, key: str | None, line: int | None) -> tuple[Layer, str, CompiledFunction] | None:
        """One that has machine code, with its key."""
        layer = self.details
        found = layer and lookup.find_function(layer.analysis, key, layer.line_then(line))
        newer = self.previewed
        own = found and newer and lookup.find_function(newer.analysis, found[0], 1)
        if (
            found
            and newer
            and own
            and parse_name(own[1].function.symbol) == parse_name(found[1].function.symbol)
        ):
            return newer, *own
        return (layer, *found) if layer and found else None

    def actions(self, first: int, last: int, archs: Sequence[str]) -> list[Action]:
        """Edits are offered only from results for this very text."""
        found: list[Action] = []
        shown = set(self.diagnostics)
        for layer, diagnostic in self._diagnostics():
            if layer.state is State.EXACT and first <= diagnostic.line <= last and diagnostic in shown:
                found += actions.diagnostic_actions(layer.analysis, diagnostic)
        if self.figures and (group := self.group_to_tune(first)):
            if self.figures.state is State.EXACT:
                found += actions.expect_actions(self.figures.analysis, group)
            found += actions.command_actions(self.figures.analysis, group, archs)
        return found

    def group_to_tune(self, line: int) -> KernelGroup | None:
        """The kernel whose head or spill is on this line."""
        if self.figures is None or (old := self.figures.map.backward(line)) is None:
            return None
        analysis = self.figures.analysis
        group = analysis.group_at(old)
        in_head = group and (not group.definition or old <= analysis.outline.line_at(group.definition.body))
        if in_head or not any(
            each.line == line and each.code is DiagnosticCode.SPILL for each in self.diagnostics
        ):
            return group if in_head else None
        found = self.group(None, line)
        return found and found[1]

    def _diagnostics(self) -> Iterator[tuple[Layer, Diagnostic]]:
        for basis, layer in ((Basis.MESSAGES, self.messages), (Basis.FIGURES, self.figures)):
            if layer:
                yield from ((layer, each) for each in layer.rendered.diagnostics[basis])
        for layer in filter(None, (self.previewed, self.details)):
            found = layer.rendered.diagnostics[Basis.MACHINE_CODE]
            yield from ((layer, each) for each in found if self._serves(layer, each.line))

    def _details_at(self, line: int) -> Layer | None:
        """A preview has the lines of the functions that its kernel runs."""
        old = self.previewed.map.backward(line) if self.previewed else None
        return (
            self.previewed if self.previewed and old and self.previewed.analysis.runs(old) else self.details
        )

    def _serves(self, layer: Layer, own_line: int) -> bool:
        return self.previewed is None or self._details_at(layer.map.forward(own_line) or 0) is layer


def _lens_title(lens: Lens, layer: Layer) -> str:
    """Only figures can be out of date."""
    return layer.mark + lens.title if any(map(str.isdigit, lens.title)) else lens.title


def _marked(hint: Hint, line: int, layer: Layer) -> Hint:
    return Hint(line, layer.mark + hint.label, hint.kernel, layer.state)
