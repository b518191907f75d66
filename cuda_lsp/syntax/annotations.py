"""`// cuda-lsp: allow ...` and `// cuda-lsp: expect ...` comments."""

import re

from msgspec import Struct

from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.syntax import source
from cuda_lsp.syntax.outline import Definition, Outline

_ANNOTATION = re.compile(r"cuda-lsp\s*:\s*(\S*)[ \t]*(.*?)\s*(?:\*/|//|--|$)", re.M)

_CODES = re.compile(r"[\w-]+(?:\s*,\s*[\w-]+)*")


class Annotation(Struct, frozen=True):
    verb: str
    text: str
    line: int  # of the comment
    column: int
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


def annotations(outline: Outline) -> list[Annotation]:
    if "cuda-lsp" not in outline.text:
        return []
    found = []
    for offset, comment in source.comments(outline.text):
        # Prose that only mentions the name is no annotation.
        match = _ANNOTATION.match(comment, len(comment) - len(comment.lstrip("/*! \t")))
        if match is None:
            continue
        line, column = outline.position_at(offset)
        target = line
        while target < len(outline.lines) and not outline.masked_lines[target - 1].strip():
            target += 1
        function = outline.definition_at(target)
        if function and target > outline.line_at(function.body):
            function = None
        found.append(Annotation(match[1], match[2], line, column, target, function))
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
