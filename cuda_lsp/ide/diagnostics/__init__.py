"""The registry of rules: one module for each diagnostic code."""

import importlib
from collections.abc import Iterable

from msgspec.structs import replace

from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import Diagnostic
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity

_MAX_MERGED = 4

RULES: frozendict[DiagnosticCode, Rule] = frozendict(
    {code: importlib.import_module(f"{__name__}.{code.name.lower()}").RULE for code in DiagnosticCode}
)


def diagnose(analysis: FileAnalysis, basis: Basis) -> list[Diagnostic]:
    found = [
        _placed(analysis, code, finding)
        for code, rule in RULES.items()
        if basis in rule.checks and code not in analysis.policy.disabled_diagnostics
        for finding in rule.checks[basis](analysis)
        if not (finding.kernel and analysis.allows(finding.kernel, code))
    ]
    return _merged(each for each in found if (each.line, each.code) not in analysis.allowances)


def _placed(analysis: FileAnalysis, code: DiagnosticCode, finding: Finding) -> Diagnostic:
    line = max(1, min(finding.line, len(analysis.outline.lines)))
    start, end = finding.span or analysis.outline.span_of(line, finding.token, finding.occurrence)
    severity = finding.severity or RULES[code].severity
    assert severity
    return Diagnostic(line, start, end, code, severity, finding.message, finding.related, finding.is_stale)


def _merged(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """One for each line and code."""
    kept: dict[tuple[int, DiagnosticCode], Diagnostic] = {}
    for each in sorted(diagnostics, key=lambda each: (each.line, list(Severity).index(each.severity))):
        first = kept.setdefault((each.line, each.code), each)
        if each.message not in first.message and first.message.count("\n") < _MAX_MERGED - 1:
            kept[each.line, each.code] = replace(first, message=f"{first.message}\n{each.message}")
    return list(kept.values())
