import re
from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.evidence import tagged_lines
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_TEXT = "An integer division here calls a subroutine. 32-bit operands or a constant divisor avoid the call."


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    for each in tagged_lines(analysis, DiagnosticCode.DIVISION, [Tag.DIVISION_CALL]):
        if operator := re.search(r"[/%]=?", each.code):
            yield Finding(each.line, _TEXT, span=operator.span())


RULE = Rule(
    severity=Severity.HINT,
    given_for="An integer division that calls a subroutine.",
    not_given_for="Divisions that are done inline.",
    checks={Basis.MACHINE_CODE: _check},
)
