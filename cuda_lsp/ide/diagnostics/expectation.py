from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.expectations import breaches
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.figures import Severity


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    return (Finding(each.line, each.message) for each in breaches(analysis))


RULE = Rule(
    severity=Severity.ERROR,
    given_for="A broken or misspelt `// cuda-lsp:` comment or `[[kernels]]` rule.",
    checks={Basis.FIGURES: _check},
)
