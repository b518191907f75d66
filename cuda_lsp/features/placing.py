"""Where a finding goes on its line, and which are left out or merged."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from cuda_lsp.features.shown import Finding
from cuda_lsp.features.view import FileView
from cuda_lsp.model.build import Function, Related
from cuda_lsp.model.figures import Severity
from cuda_lsp.settings import FindingCode

_SEVERITIES: list[Severity] = ["error", "warning", "information", "hint"]


def on_line(
    view: FileView,
    line: int,
    code: FindingCode,
    severity: Severity,
    text: str,
    *,
    token: str = "",
    occurrence: int = 0,
    related: tuple[Related, ...] = (),
) -> Finding:
    """On the token where the line has it, else on all of the line's code."""
    line = max(1, min(line, len(view.outline.lines)))
    masked = view.outline.masked_lines[line - 1]
    written = masked if masked.strip() else view.outline.lines[line - 1]
    pattern = rf"(?<!\w){re.escape(token)}(?!\w)" if re.fullmatch(r"\w+", token) else re.escape(token)
    spans = [match.span() for match in re.finditer(pattern, written)] if token else []
    whole = len(written) - len(written.lstrip()), len(written.rstrip())
    start, end = spans[min(occurrence, len(spans) - 1)] if spans else (min(whole), whole[1])
    return Finding(line, start, end, code, severity, text, related)


def allowed_in(view: FileView, function: Function, code: str) -> bool:
    """An `allow` above a kernel covers what is inlined into it."""
    return function.place.file == view.path and view.allowances.get((function.place.line, code), False)


def merged(view: FileView, findings: Iterable[Finding]) -> list[Finding]:
    kept: dict[tuple[int, str], Finding] = {}
    for finding in sorted(findings, key=lambda each: (each.line, _SEVERITIES.index(each.severity))):
        if (
            finding.code in view.policy.disabled_diagnostics
            or (finding.line, finding.code) in view.allowances
        ):
            continue
        first = kept.setdefault((finding.line, finding.code), finding)
        if finding.message not in first.message and first.message.count("\n") < 3:
            kept[finding.line, finding.code] = replace(first, message=f"{first.message}\n{finding.message}")
    return list(kept.values())
