from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.expectations import Readiness, breaches
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.figures import Severity


def _on_figures(analysis: FileAnalysis) -> Iterator[Finding]:
    found = breaches(analysis, Readiness(analysis.has_lines, waits_for_launches=True))
    return (Finding(each.line, each.message) for each in found)


def _on_code(analysis: FileAnalysis) -> Iterator[Finding]:
    """These stay on screen while a newer result has only its figures."""
    early = set(breaches(analysis, Readiness(has_code=False, waits_for_launches=True)))
    found = breaches(analysis, Readiness(waits_for_launches=True))
    return (Finding(each.line, each.message) for each in found if each not in early)


RULE = Rule(
    severity=Severity.ERROR,
    given_for="A broken or misspelt `// cuda-lsp:` comment or `[[kernels]]` rule.",
    checks={Basis.FIGURES: _on_figures, Basis.MACHINE_CODE: _on_code},
)
