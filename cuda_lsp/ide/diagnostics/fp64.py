import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from cuda_lsp.ide.diagnostics.evidence import checked_uses
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.types import Action, Diagnostic, Edit, count
from cuda_lsp.model.code import Tag
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.outline import Outline

_LITERAL = re.compile(r"(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+)(?![\w.])")
_INTEGER_EXPONENT = re.compile(r"\bpow\s*\((?:[^()]|\([^()]*\))*,\s*-?(\d+)\s*\)")
_CONSTANT = re.compile(rf"{_LITERAL.pattern}|\bM_[A-Z0-9_]+\b")


def _check(analysis: FileAnalysis) -> Iterator[Finding]:
    worst = Counter[int]()
    for use, code in checked_uses(analysis, DiagnosticCode.FP64):
        for chain in code.promotions:
            if chain and (place := use.function.places[chain[0]]).file == analysis.path:
                own = (
                    each
                    for each in code.costs
                    if each.chain[-len(chain) :] == chain and not each.is_slow_path
                )
                worst |= Counter({place.line: sum(each.counts.get(Tag.FP64, 0) for each in own)})
    for line, instructions in worst.items():
        text, cost = analysis.outline.masked_lines[line - 1], count(instructions, "FP64 instruction")
        if _means_doubles(analysis.outline, line):
            continue
        if literal := _CONSTANT.search(text):
            message = f"{literal[0]} is a double, so this float arithmetic runs as {cost}."
            yield Finding(line, message, span=literal.span())
        elif exponent := _INTEGER_EXPONENT.search(text):
            message = f"With the integer {exponent[1]}, pow works on doubles, and runs as {cost}."
            yield Finding(line, message, span=exponent.span(1))


def _fixes(analysis: FileAnalysis, diagnostic: Diagnostic) -> Iterator[Action]:
    line = diagnostic.line
    text = analysis.outline.masked_lines[line - 1]
    suffixes = [(each.end(), "f") for each in _LITERAL.finditer(text)]
    suffixes += ((each.end(1), ".0f") for each in _INTEGER_EXPONENT.finditer(text))
    if edits := tuple(Edit((line, end), (line, end), suffix) for end, suffix in suffixes):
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
    given_for="Floats that a literal such as `0.1` turns into doubles and back, in a maths function too.",
    not_given_for="A line that names `double`, or reads or stores one.",
    checks={Basis.MACHINE_CODE: _check},
    fixes=_fixes,
)
