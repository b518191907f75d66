import re
from collections.abc import Iterator
from functools import lru_cache

from cuda_lsp.ide.diagnostics.evidence import tagged_lines
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import Action, Diagnostic, Edit, count
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.outline import Outline

_LITERAL = re.compile(r"(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+)(?![\w.])")
_CONSTANT = re.compile(rf"{_LITERAL.pattern}|\bM_[A-Z0-9_]+\b")


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    for each in tagged_lines(analysis, DiagnosticCode.FP64, [Tag.PROMOTED]):
        if (literal := _CONSTANT.search(each.code)) and not _means_doubles(analysis.outline, each.line):
            cost = count(each.cost.counts[Tag.PROMOTED], "FP64 instruction")
            text = f"{literal[0]} is a double, so this float arithmetic runs as {cost}."
            yield Finding(each.line, text, span=literal.span())


def _fixes(analysis: FileAnalysis, diagnostic: Diagnostic) -> Iterator[Action]:
    line = diagnostic.line
    ends = ((line, each.end()) for each in _LITERAL.finditer(analysis.outline.masked_lines[line - 1]))
    if edits := tuple(Edit(end, end, "f") for end in ends):
        yield Action("Add the f suffix", edits, fixes=diagnostic)


def _means_doubles(outline: Outline, line: int) -> bool:
    """The line names the type, or a variable or function that is declared with it."""
    definition = outline.definition_at(line)
    named = _doubles_in(outline).intersection(re.findall(r"\w+", outline.masked_lines[line - 1]))
    # A name that this function declares as a float is not the double of another function.
    local = outline.masked[definition.start : definition.end] if definition and named else ""
    return not named.issubset(re.findall(r"\bfloat\b[\s*&]*(\w+)", local))


@lru_cache(maxsize=1)
def _doubles_in(outline: Outline) -> set[str]:
    return {"double", *re.findall(r"\bdouble\b[\s*&]*(?:const\b\s*)?(\w+)", outline.masked)}


RULE = Rule(
    severity=Severity.INFORMATION,
    given_for="Floats that a literal such as `0.1` turns into doubles and back.",
    not_given_for="A line that names `double`, or reads or stores one.",
    checks={Basis.MACHINE_CODE: _check},
    fixes=_fixes,
)
