import re
from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.figures import Severity

_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*if|\bif\s+constexpr\b", re.M)


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    """A template with only some such instances leaves those out on purpose."""
    outline = analysis.outline
    for group in analysis.groups:
        kinds = {each.function.code and each.function.code.stub for each in group.instances}
        definition = group.definition
        if definition and all(kinds) and _CONDITIONAL.search(outline.text, definition.body, definition.end):
            what = " or ".join(sorted(map(str, kinds)))
            text = f"On {analysis.binary.arch} this kernel is a stub that {what}, so its figures say nothing."
            yield Finding(
                group.line, f"{text} Another architecture or macro may give it code.", definition.name
            )


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="A kernel that `#if` or `if constexpr` leaves empty or only trapping on this architecture.",
    not_given_for="A template with other instances that have code. A kernel that is written so. The hint "
    "says `stub` there too.",
    checks={Basis.MACHINE_CODE: _check},
)
