import re
from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.evidence import checked_uses
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.line_hints import loops_by_line
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_CODE = DiagnosticCode.UNROLL
_BARE = re.compile(r"\s*#\s*pragma\s+unroll\s*(?://.*|/\*.*)?")


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """A template often has one instance for sizes that are known only at run time."""
    outline, path = analysis.outline, analysis.path
    asked = [
        each for each in outline.loops if each.line > 1 and _BARE.fullmatch(outline.lines[each.line - 2])
    ]
    left: set[int] = set()
    unrolled: set[int] = set()
    for use, _ in (
        checked_uses(analysis, _CODE) if asked and "-G" not in analysis.binary.command.flags else ()
    ):
        rolled = loops_by_line(analysis.explain(use.function, use.binary), path)
        lines = {each.line for each in use.function.places if each.file == path}
        reached = {each.line for each in asked if not lines.isdisjoint(range(each.line, each.last_line + 1))}
        left |= reached & rolled.keys()
        unrolled |= reached - rolled.keys()
    for line in left - unrolled:
        cure = "Its count is no constant, or is too large: change that, or give the pragma a factor."
        if "warpSize" in outline.masked_lines[line - 1]:
            cure = "warpSize is no constant to the compiler: write 32."
        yield Finding(
            line, f"This loop is still a loop, although its #pragma unroll asks for all of it. {cure}", "for"
        )


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="A bare `#pragma unroll` that left a loop in every instance.",
    not_given_for="A pragma with a factor.",
    checks={Basis.MACHINE_CODE: _check},
)
