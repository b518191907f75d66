"""Where a finding goes on its line, and which are left out or merged."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import Diagnostic
from cuda_lsp.model.binary import Function, Related
from cuda_lsp.model.figures import Severity
from cuda_lsp.settings import FindingCode

_SEVERITIES: list[Severity] = ["error", "warning", "information", "hint"]


def on_line(
    analysis: FileAnalysis,
    line: int,
    code: FindingCode,
    severity: Severity,
    text: str,
    *,
    token: str = "",
    occurrence: int = 0,
    related: tuple[Related, ...] = (),
) -> Diagnostic:
    """On the token where the line has it, else on all of the line's code."""
    line = max(1, min(line, len(analysis.outline.lines)))
    masked = analysis.outline.masked_lines[line - 1]
    written = masked if masked.strip() else analysis.outline.lines[line - 1]
    pattern = rf"(?<!\w){re.escape(token)}(?!\w)" if re.fullmatch(r"\w+", token) else re.escape(token)
    spans = [match.span() for match in re.finditer(pattern, written)] if token else []
    whole = len(written) - len(written.lstrip()), len(written.rstrip())
    start, end = spans[min(occurrence, len(spans) - 1)] if spans else (min(whole), whole[1])
    return Diagnostic(line, start, end, code, severity, text, related)


def allowed_in(analysis: FileAnalysis, function: Function, code: str) -> bool:
    """An `allow` above a kernel covers what is inlined into it."""
    return function.place.file == analysis.path and analysis.allowances.get(
        (function.place.line, code), False
    )


def merged(analysis: FileAnalysis, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    kept: dict[tuple[int, str], Diagnostic] = {}
    for diagnostic in sorted(diagnostics, key=lambda each: (each.line, _SEVERITIES.index(each.severity))):
        if (
            diagnostic.code in analysis.policy.disabled_diagnostics
            or (diagnostic.line, diagnostic.code) in analysis.allowances
        ):
            continue
        first = kept.setdefault((diagnostic.line, diagnostic.code), diagnostic)
        if diagnostic.message not in first.message and first.message.count("\n") < 3:
            kept[diagnostic.line, diagnostic.code] = replace(
                first, message=f"{first.message}\n{diagnostic.message}"
            )
    return list(kept.values())
