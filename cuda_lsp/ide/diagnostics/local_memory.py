from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.evidence import tagged_lines
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import accesses
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_WHY = "It cannot stay in registers when it is indexed at run time or its address is passed on."


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    if "-G" not in analysis.binary.command.flags:
        for each in tagged_lines(analysis, DiagnosticCode.LOCAL_MEMORY, [Tag.ARRAY]):
            amounts = accesses(each.cost.counts[Tag.LOCAL_STORE], each.cost.counts[Tag.LOCAL_LOAD])
            yield Finding(each.line, f"An array or struct is in local memory: {amounts}{each.where}. {_WHY}")


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="Your array or struct in local memory.",
    not_given_for="Single variables, call frames, `printf` buffers and maths slow paths, "
    "which hovers explain. Anything under `-G`.",
    checks={Basis.MACHINE_CODE: _check},
)
