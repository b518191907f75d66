"""`// cuda-lsp: allow ...` and `// cuda-lsp: expect ...` comments."""

import re

from msgspec import Struct

from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.syntax import source
from cuda_lsp.syntax.outline import Definition, Outline

_REST = r"[ \t]*(?P<text>.*?)\s*(?:\*/|//|--|$)"
_ANNOTATION = re.compile(rf"^[/*! \t]*cuda-lsp[ \t]*:[ \t]*(?P<verb>\S*){_REST}", re.M)
# Prose that only mentions the name is no annotation. But a limit is never passed over for how it is written.
_PLAIN_EXPECTATION = re.compile(
    r"cuda[-_ ]?lsp[ \t:]*(?P<verb>expect)"
    r"(?=[ \t]+(?:no-(?:loop-)?spill|no-conflict|coalesced"
    rf"|(?:regs|smem|stack|occupancy|sectors|conflict|loop[\w.]*)\s*[<>=])){_REST}",
    re.M | re.I,
)
_MAY_HOLD_ONE = re.compile(r"[cC][uU][dD][aA][-_ ]?[lL][sS][pP]")
_CODES = re.compile(r"[\w-]+(?:\s*,\s*[\w-]+)*")


class Annotation(Struct, frozen=True):
    verb: str
    text: str
    line: int
    column: int | None  # of a line comment that holds nothing else
    target: int  # the line of code that it is on or above
    function: Definition | None  # where that line is part of a function's head

    @property
    def codes(self) -> list[str]:
        """Of an `allow`. What follows their list is the author's reason."""
        listed = _CODES.match(self.text)
        if listed is None:
            return []
        without_commas = self.text[listed.end() :].split()[: len(DiagnosticCode) - 1]
        return re.findall(r"[\w-]+", listed[0]) + [word for word in without_commas if word in DiagnosticCode]


def may_be_annotated(text: str) -> bool:
    return _MAY_HOLD_ONE.search(text) is not None


def annotations(outline: Outline) -> list[Annotation]:
    found = []
    for offset, comment in source.comments(outline.text) if may_be_annotated(outline.text) else ():
        patterns = (_PLAIN_EXPECTATION, _ANNOTATION)
        matches = {match.start("verb"): match for pattern in patterns for match in pattern.finditer(comment)}
        first, column = outline.position_at(offset)
        target = first
        while target < len(outline.lines) and not outline.masked_lines[target - 1].strip():
            target += 1
        function = outline.definition_at(target)
        if function and target > outline.line_at(function.body):
            function = None
        for at, match in sorted(matches.items()):
            line, verb = outline.line_at(offset + at), match["verb"].lower()
            is_alone = match.re is _ANNOTATION and comment.startswith("//")
            found.append(
                Annotation(verb, match["text"], line, column if is_alone else None, target, function)
            )
    return found


def allowances(found: list[Annotation]) -> dict[tuple[int, str], bool]:
    """For each line and code that is allowed, whether it is allowed for that line's whole function."""
    allowed: dict[tuple[int, str], bool] = {}
    for each in found:
        for code in each.codes if each.verb == "allow" else ():
            allowed.setdefault((each.target, code), False)
            if each.function:
                lines = range(each.function.first_line, each.function.last_line + 1)
                allowed.update(((line, code), True) for line in lines)
    return allowed
