"""All that is drawn from one result, on the lines of the text that it was compiled from."""

from functools import cached_property

from cuda_lsp.ide import hints
from cuda_lsp.ide.diagnostics import diagnose
from cuda_lsp.ide.diagnostics.rule import Basis
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.kernel_hover import kernel_hover
from cuda_lsp.ide.line_hints import line_hints
from cuda_lsp.ide.types import Diagnostic, Hint, Lens
from cuda_lsp.settings import Settings


class Rendered:
    """Each part is made when it is first asked for."""

    def __init__(self, analysis: FileAnalysis, settings: Settings) -> None:
        self.analysis, self._settings = analysis, settings
        self._hovers: dict[str, str] = {}

    def prepare(self) -> Rendered:
        """Makes all parts now. The server does so off the event loop, so that no request waits for them."""
        _ = self.kernel_hints, self.hints_without_figures, self.detail_hints, self.lenses, self.diagnostics
        for group in self.analysis.groups if self.analysis.has_lines else ():
            self.kernel_hover(group)
        return self

    @cached_property
    def kernel_hints(self) -> dict[str, Hint]:
        width = self._settings.hint_width
        return {group.key: hints.kernel_hint(self.analysis, group, width) for group in self.analysis.groups}

    @cached_property
    def hints_without_figures(self) -> list[Hint]:
        is_whole = self.analysis.has_figures and not self.analysis.binary.failed
        return hints.hints_without_figures(self.analysis) if is_whole else []

    @cached_property
    def detail_hints(self) -> list[Hint]:
        return line_hints(self.analysis, self._settings) if self.analysis.has_lines else []

    @cached_property
    def lenses(self) -> list[Lens]:
        return [lens for group in self.analysis.groups for lens in hints.lenses(self.analysis, group)]

    @cached_property
    def diagnostics(self) -> dict[Basis, list[Diagnostic]]:
        analysis = self.analysis
        known = {
            Basis.MESSAGES: True,
            Basis.FIGURES: analysis.has_figures,
            Basis.MACHINE_CODE: analysis.has_lines,
        }
        return {basis: diagnose(analysis, basis) if is_known else [] for basis, is_known in known.items()}

    def kernel_hover(self, group: KernelGroup) -> str:
        if group.key not in self._hovers:
            self._hovers[group.key] = kernel_hover(self.analysis, group)
        return self._hovers[group.key]
