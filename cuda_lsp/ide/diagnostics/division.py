import re
from collections.abc import Iterator

from cuda_lsp.ide.diagnostics.evidence import checked_uses
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.binary import Function
from cuda_lsp.model.code import Division, Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.outline import Outline

_TEXT = "An integer division here calls a subroutine. 32-bit operands or a constant divisor avoid the call."
_BY_A_VARIABLE = re.compile(r"[/%]=?(?=\s*[(A-Za-z_])(?!\s*(?:sizeof\b|[A-Z_]{2,}\b|\(?(?:float|double)\b))")


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    lines: set[int] = set()
    for use, code in checked_uses(analysis, DiagnosticCode.DIVISION):
        calls = (Division(each.chain, each.chain) for each in code.costs if Tag.DIVISION_CALL in each.counts)
        windows = [
            _window(analysis, use.function, each) for each in (code.divisions if code.has_ptx else calls)
        ]
        for window in windows:
            candidates = [line for line in window if _operator(analysis.outline, line)]
            # Where there are more candidates than divisions, some of them are of 32 bits or of floats.
            if sum(not set(candidates).isdisjoint(each) for each in windows) >= len(candidates):
                lines.update(candidates)
    for line in lines:
        yield Finding(line, _TEXT, span=_operator(analysis.outline, line))


def _window(analysis: FileAnalysis, function: Function, division: Division) -> range:
    """The lines on which it can be: in the innermost function that holds both its operand and its use."""
    after, before = (
        [function.places[at] for at in chain[::-1]] for chain in (division.after, division.before)
    )
    pairs = list(zip(after, before, strict=False))
    first, last = next(((a, b) for a, b in pairs if a != b), pairs[-1] if pairs else (None, None))
    if first is None or last is None or {first.file, last.file} != {analysis.path}:
        return range(0)
    return range(min(first.line, last.line), max(first.line, last.line) + 1)


def _operator(outline: Outline, line: int) -> tuple[int, int] | None:
    found = _BY_A_VARIABLE.search("".join(outline.masked_lines[line - 1 : line]))
    return found.span() if found else None


RULE = Rule(
    severity=Severity.HINT,
    given_for="An integer division that calls a subroutine.",
    not_given_for="Divisions that are done inline, and those whose line cannot be told.",
    checks={Basis.MACHINE_CODE: _check},
)
