"""Where a file's functions and loops are. The compiler says what exists; this only refines positions."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, takewhile

from msgspec import Struct

from cuda_lsp.syntax import source
from cuda_lsp.syntax.cpp_types import split_outside
from cuda_lsp.syntax.declarations import Declaration, bracket_pairs, closing_angle, declarations

_LOOP = re.compile(r"\b(?:(for|while)\s*\(|do\b)")
_CONTROL = re.compile(r"\s*(?:[A-Z_][A-Z_0-9]*\s+(?=for\b))?(if|for|while|switch)\b\s*(?:constexpr\s*)?\(")
_ELSE = re.compile(r"\s*else\b")
_STATEMENT_STOP = re.compile(r"[;{(\[]")
_STEP = re.compile(r"(?:\+\+|--)\s*\w+|\w+\s*(?:\+\+|--)|\w+\s*[-+]=\s*(?:(\d+)[uUlL]*|([^,]+))")
_CHANGES = r"(?:\+\+|--)\s*{0}\b|(?<![\w.]){0}\s*(?:\+\+|--|[-+*]?=(?!=))"
_KEPT_ROLLED = re.compile(r"pragma\W+(?:unroll\W+1\b|nounroll)|PRAGMA_NO_UNROLL")
_DEVICE = re.compile(r"\b(?:__device__|\w*_DEVICE\w*)\b")
_TEMPLATE = re.compile(r"\btemplate\s*<")
_BOUNDS = re.compile(r"\b__launch_bounds__\s*\(")


class Definition(Struct, frozen=True):
    name: str
    line: int  # of its name
    first_line: int
    last_line: int
    start: int  # offsets from here on
    name_start: int
    body: int
    end: int
    is_kernel: bool
    is_device: bool
    is_template: bool
    class_line: int | None  # for a member that is defined in its class
    bounds: tuple[int, int] | None  # `__launch_bounds__(...)`


class SourceLoop(Struct, frozen=True):
    line: int
    last_line: int
    control_lines: range  # of its `(...)`
    step: int | None  # 0: it adds something that is no literal
    is_endless: bool  # only a jump in its body leaves it
    is_kept_rolled: bool  # by a pragma


class Outline:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = text.split("\n")
        self.masked = _without_directives(source.mask(text))
        self.masked_lines = self.masked.split("\n")
        self.line_starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self.pairs = bracket_pairs(self.masked)
        found = declarations(self.masked, self.pairs)
        self.definitions = [self._definition(each) for each in found if each.name]
        self._first_lines = [definition.first_line for definition in self.definitions]
        self.loops = self._loops()
        self.loops_around: dict[int, list[SourceLoop]] = {}  # by line
        for loop in self.loops:
            for line in range(loop.line, loop.last_line + 1):
                self.loops_around.setdefault(line, []).append(loop)

    def line_at(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def position_at(self, offset: int) -> tuple[int, int]:
        line = self.line_at(offset)
        return line, offset - self.line_starts[line - 1]

    def span_of(self, line: int, token: str, occurrence: int) -> tuple[int, int]:
        """The columns of the token where the line has it, else of all the line's code."""
        masked = self.masked_lines[line - 1]
        written = masked if masked.strip() else self.lines[line - 1]
        pattern = rf"(?<!\w){re.escape(token)}(?!\w)" if re.fullmatch(r"\w+", token) else re.escape(token)
        spans = [match.span() for match in re.finditer(pattern, written)] if token else []
        start, end = len(written) - len(written.lstrip()), len(written.rstrip())
        return spans[min(occurrence, len(spans) - 1)] if spans else (min(start, end), end)

    def statement_line(self, line: int) -> int:
        """The first line of the statement that is on this one."""
        end = self.line_starts[min(line, len(self.lines)) - 1]
        start = max(self.masked.rfind(stop, 0, end) for stop in ";{}") + 1
        return self.line_at(end - len(self.masked[start:end].lstrip()))

    def definition_at(self, line: int, name: str = "") -> Definition | None:
        """The function that holds the line. Where several share it, the one with that name."""
        holding = list(self.definitions_at(line))
        named = [each for each in holding if each.name == name]
        return named[-1] if named else next(iter(holding), None)

    def definitions_at(self, line: int) -> Iterator[Definition]:
        """Last first."""
        index = bisect_right(self._first_lines, line) - 1
        while index >= 0 and self.definitions[index].last_line >= line:
            yield self.definitions[index]
            index -= 1

    def template_parameters(self, definition: Definition) -> list[str]:
        """Their names, up to any pack. One without a name is empty."""
        head = _TEMPLATE.search(self.masked, definition.start, definition.name_start)
        if head is None:
            return []
        closing = closing_angle(self.masked, self.pairs, head.end() - 1, definition.name_start)
        declared = (each.partition("=")[0] for each in split_outside(self.masked[head.end() : closing], ","))
        named = (
            re.search(r"[\s*&>](\w+)\s*$", each)
            for each in takewhile(lambda each: "..." not in each, declared)
        )
        return [each[1] if each else "" for each in named]

    def _definition(self, found: Declaration) -> Definition:
        head = self.masked[found.start : found.name_start]
        bounds = _BOUNDS.search(self.masked, found.start, found.body)
        return Definition(
            name=found.name,
            line=self.line_at(found.name_start),
            first_line=self.line_at(found.start),
            last_line=self.line_at(found.end - 1),
            start=found.start,
            name_start=found.name_start,
            body=found.body,
            end=found.end,
            is_kernel="__global__" in head,
            is_device=bool(_DEVICE.search(head)),
            is_template=bool(re.search(r"\btemplate\s*<\s*[^\s>]", head)),
            class_line=self.line_at(found.in_class - 1) if found.in_class else None,
            bounds=bounds and (bounds.start(), self.pairs.get(bounds.end() - 1, bounds.end()) + 1),
        )

    def _loops(self) -> list[SourceLoop]:
        loops, tails = [], set()
        for match in _LOOP.finditer(self.masked):
            opening = match.end() - 1
            if not match[1]:
                tail = _CONTROL.match(self.masked, self._statement_end(match.end()) + 1)
                opening = tail.end() - 1 if tail else -1
                tails.add(opening)
            elif opening in tails:
                continue
            if (closing := self.pairs.get(opening)) is None:
                continue
            end = self._statement_end(closing + 1) if match[1] else closing
            clauses = self.masked[opening + 1 : closing].split(";")
            step = _STEP.fullmatch(clauses[2].strip()) if len(clauses) == 3 else None
            counter = re.search(r"\w+", step[0]) if step else None
            if counter and re.compile(_CHANGES.format(counter[0])).search(self.masked, closing, end):
                step = None
            line = self.line_at(match.start())
            above = next(
                (each for each in reversed(self.lines[max(0, line - 3) : line - 1]) if each.strip()), ""
            )
            loops.append(
                SourceLoop(
                    line=line,
                    last_line=self.line_at(end),
                    control_lines=range(self.line_at(opening), self.line_at(closing) + 1),
                    step=step and (0 if step[2] else int(step[1] or 1)),
                    is_endless=clauses[len(clauses) // 2].strip() in ("", "true", "1"),
                    is_kept_rolled=_KEPT_ROLLED.search(above + self.lines[line - 1]) is not None,
                )
            )
        return loops

    def _statement_end(self, position: int) -> int:
        """The offset of the last character of the statement that starts at `position`."""
        open_ifs = 0
        while True:
            while control := _CONTROL.match(self.masked, position):
                open_ifs += control[1] == "if"
                position = self.pairs.get(control.end() - 1, control.end()) + 1
            start = position
            while stop := _STATEMENT_STOP.search(self.masked, position):
                position = self.pairs.get(stop.start(), stop.start()) + 1
                if stop[0] == ";" or (stop[0] == "{" and not self.masked[start : stop.start()].strip()):
                    break
            if not (open_ifs and (otherwise := _ELSE.match(self.masked, position))):
                return position - 1
            open_ifs, position = open_ifs - 1, otherwise.end()


@lru_cache(maxsize=16)
def outline(text: str) -> Outline:
    return Outline(text)


def _without_directives(masked: str) -> str:
    """Blanks directives, `#if 0` blocks, and other branches of a conditional that opens or closes a brace."""
    parts: list[str] = []
    position = 0
    branches: list[tuple[int, bool]] = []  # (brace depth at its start, hidden)
    depth = 0
    for directive in source.directives(masked):
        between = masked[position : directive.start]
        if any(hidden for _, hidden in branches):
            between = source.blank(between)
        depth += between.count("{") - between.count("}")
        parts += [between, source.blank(masked[directive.start : directive.end])]
        position = directive.end
        if directive.name.startswith("if"):
            branches.append((depth, directive.name == "if" and directive.rest == "0"))
        elif directive.name.startswith("el") and branches:
            branches[-1] = (branches[-1][0], depth != branches[-1][0])
        elif directive.name == "endif" and branches:
            branches.pop()
    return "".join(parts) + masked[position:]
