"""The variables that a function declares, and which of them a line names or assigns.

The compiler's output has no names, so they are read from the text. A macro or an unusual form gives no
answer.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from cuda_lsp.syntax.declarations import closing_angle
from cuda_lsp.syntax.outline import Definition, Outline

_STATEMENT_START = re.compile(r"[;{}]|\b(?:for|if)\s*\(")
_PIECE = re.compile(r"\s*(?:((?:::\s*)?[A-Za-z_]\w*(?:\s*::\s*(?:template\s+)?\w+)*)|([*&<]))")
_ATTRIBUTES = frozenset({"alignas", "__align__", "__attribute__", "__builtin_align__", "decltype"})
_QUALIFIERS = frozenset({"const", "volatile", "register", "typename", "struct", "__restrict__", "__restrict"})
_NO_TYPE = frozenset(
    {"return", "else", "delete", "goto", "throw", "using", "typedef", "case", "new", "do", "asm"}
)
_ELSEWHERE = frozenset({"__shared__", "static", "extern", "__constant__"})
_WORD = re.compile(r"(?<![\w.])(?<!->)(?<!::)[A-Za-z_]\w*")
_CONTROL = re.compile(r"\s*(?:else\b|(?:if|for|while)\b\s*(?:constexpr\s*)?\(|[{}])")
_ASSIGNS = re.compile(r"[-+*/%&|^]=|<<=|>>=|(?<![=!<>])=(?!=)|[(\[{]")
_ASM_RESULT = re.compile(r'"[=+]&?\w+"\s*\(')
_WRITES_ITS_FIRST = re.compile(r"\b(?:mma_sync|load_matrix_sync|fill_fragment)\s*\(")
_SCALAR = re.compile(
    r"(?:(?:un)?signed )?(char|bool|short|half|__half|int|float|unsigned|double|long long)([24]?)"
)
_FIXED_WIDTH = re.compile(r"(?:std::)?u?int(\d+)_t")
_SIZES = frozendict(char=1, bool=1, short=2, half=2, __half=2, int=4, float=4, unsigned=4, double=8)


class Variable(Struct, frozen=True):
    name: str
    line: int
    offset: int
    words: tuple[str, ...]  # of its type, with any specifiers
    is_indirect: bool  # a pointer or a reference
    extents: tuple[str, ...]
    initializer: tuple[int, int]
    position: int | None = None  # among the parameters

    @property
    def is_own_storage(self) -> bool:
        """It is in the thread's registers or stack."""
        is_array = bool(self.extents) and self.position is None
        is_value = not self.is_indirect and not self.extents
        return (is_array or is_value) and _ELSEWHERE.isdisjoint(self.words)

    @property
    def size(self) -> int | None:
        """Where its type is built in, and its extents are literals."""
        element = 8 if self.is_indirect else self.element_size
        is_literal = all(each.isdigit() for each in self.extents)
        return element * math.prod(map(int, self.extents)) if element and is_literal else None

    @property
    def element_size(self) -> int | None:
        """Of its built-in type, or of what it points to."""
        name = " ".join(each for each in self.words if each not in {*_QUALIFIERS, *_ELSEWHERE, "constexpr"})
        if found := _FIXED_WIDTH.fullmatch(name):
            return int(found[1]) // 8
        found = _SCALAR.fullmatch(name)
        return _SIZES.get(found[1], 8) * int(found[2] or 1) if found else None


class FunctionScope:
    """One function."""

    def __init__(self, outline: Outline, definition: Definition) -> None:
        self._outline, self._masked, self.definition = outline, outline.masked, definition
        self.parameters: list[Variable] = []
        opening = self._masked.find("(", definition.name_start)
        for position, (start, end) in enumerate(
            self._split(opening + 1, outline.pairs.get(opening, opening))
        ):
            self.parameters += self._declared(start, end, position)
        starts = _STATEMENT_START.finditer(self._masked, definition.body, definition.end)
        self._by_name: dict[str, list[Variable]] = {}
        for each in (
            *self.parameters,
            *(each for at in starts for each in self._declared(at.end(), definition.end)),
        ):
            self._by_name.setdefault(each.name, []).append(each)

    def named_on(self, line: int) -> set[Variable]:
        """With those that its pointers and references were made from."""
        found = set(self._named(*self._statement(line)))
        for each in (queue := list(found)):
            if each.is_indirect or "auto" in each.words:
                new = set(self._named(*each.initializer)) - found
                found |= new
                queue += new
        return found

    def lines_that_name(self, variable: Variable) -> set[int]:
        pattern = re.compile(rf"\b{re.escape(variable.name)}\b")
        found = pattern.finditer(self._masked, variable.offset + 1, self.definition.end)
        return {
            self._outline.line_at(each.start())
            for each in found
            if self._at(each[0], each.start()) == variable
        }

    def is_written_on(self, line: int, variable: Variable) -> bool:
        """It is named on the left of an assignment, and not in a subscript."""
        start, end = self._statement(line)
        while control := _CONTROL.match(self._masked, start, end):
            start = (
                self._outline.pairs.get(control.end() - 1, start) + 1
                if control[0].endswith("(")
                else control.end()
            )
        operator = None if any(self._declared(start, end)) else self._assignment(start, end)
        first = next(self._named(start, operator), None) if operator else None
        return first is not None and (first == variable or variable in self._named(*first.initializer))

    def returns_on(self, line: int) -> bool:
        return re.search(r"\breturn\b", self._masked[slice(*self._statement(line))]) is not None

    def assigned_on(self, line: int) -> Variable | None:
        """The one variable that the line gives a value. Through a pointer, it is what that was made from."""
        start, end = self._statement(line)
        found = set(self._targets(start, end))
        return found.pop() if len(found) == 1 else None

    def argument(self, line: int, function: str, position: int) -> Variable | None:
        """What the line passes to a function that it calls once."""
        start, end = self._statement(line)
        calls = list(re.compile(rf"\b{re.escape(function)}\b\s*").finditer(self._masked, start, end))
        if len(calls) != 1:
            return None
        opening = calls[0].end()
        if self._masked[opening] == "<":
            opening = self._masked.find("(", closing_angle(self._masked, self._outline.pairs, opening, end))
        spans = list(self._split(opening + 1, self._outline.pairs.get(opening, opening)))
        return self._storage(*spans[position]) if position < len(spans) else None

    def _targets(self, start: int, end: int) -> Iterator[Variable | None]:
        masked, pairs = self._masked, self._outline.pairs
        text = self._outline.text
        for found in (
            *_ASM_RESULT.finditer(text, start, end),
            *_WRITES_ITS_FIRST.finditer(masked, start, end),
        ):
            yield self._storage(found.end(), pairs.get(found.end() - 1, end))
        position, counter = start, None
        while position < end:
            while control := _CONTROL.match(masked, position, end):
                position = control.end()
                if control[0].endswith("("):
                    counter = next(self._named(position, end), None) if "for" in control[0] else counter
                    position = pairs.get(position - 1, position) + 1
            stop = next(self._split(position, end, ";"), (end, end))[1]
            if declared := list(self._declared(position, stop)):
                yield from declared
            elif (operator := self._assignment(position, stop)) is not None:
                is_itself = masked[position:operator].strip().isidentifier()
                plain = next(self._named(position, operator), None) if is_itself else None
                yield plain if plain and plain.position is None else self._storage(position, operator)
            counter = counter if position == stop or not masked[position:stop].strip() else None
            position = stop + 1
        if counter:
            yield counter

    def _assignment(self, position: int, end: int) -> int | None:
        while found := _ASSIGNS.search(self._masked, position, end):
            if found[0] not in "([{":
                return found.start()
            position = self._outline.pairs.get(found.start(), found.start()) + 1
        return None

    def _storage(self, start: int, end: int) -> Variable | None:
        """A parameter stands for what its caller passes."""
        variable = next(self._named(start, end), None)
        while variable and variable.is_indirect and not variable.extents and variable.position is None:
            earlier = (each for each in self._named(*variable.initializer) if each.offset < variable.offset)
            variable = next(earlier, None)
        return variable if variable and _ELSEWHERE.isdisjoint(variable.words) else None

    def _statement(self, line: int) -> tuple[int, int]:
        """Of all the statements that touch the line."""
        outline, masked = self._outline, self._masked
        start, end = outline.line_starts[outline.statement_line(line) - 1], outline.line_starts[line] - 1
        if masked[start:end].rstrip()[-1:] not in (";", "{", "}") and not _CONTROL.match(masked, start, end):
            end = next(self._split(start, self.definition.end, ";"))[1]
        return max(start, self.definition.body + 1), min(end, self.definition.end)

    def _named(self, start: int, end: int) -> Iterator[Variable]:
        words = _WORD.finditer(self._masked, start, end)
        return filter(None, (self._at(each[0], each.start()) for each in words))

    def _at(self, name: str, offset: int) -> Variable | None:
        """The last that is declared before the offset."""
        alike = self._by_name.get(name, [])
        index = bisect_left(alike, offset + 1, key=lambda each: each.offset)
        return alike[index - 1] if index else None

    def _split(self, start: int, end: int, separator: str = ",") -> Iterator[tuple[int, int]]:
        masked, pairs, position = self._masked, self._outline.pairs, start
        stops = re.compile(
            rf"[{separator}(\[{{]|(?<=\w)<" if separator == "," else rf"[{separator}(\[]|(?<!\)) ?\{{"
        )
        while found := stops.search(masked, position, end):
            at = found.end() - 1
            if found[0] == separator:
                yield start, at
                start = position = at + 1
            else:
                position = (
                    closing_angle(masked, pairs, at, end) if found[0] == "<" else pairs.get(at, at)
                ) + 1
        yield start, end

    def _declared(self, start: int, limit: int, position: int | None = None) -> Iterator[Variable]:
        """Nothing, unless a declaration starts here."""
        words, first = self._declarator(start, limit, (), position)
        if first:
            yield first
            end = next(self._split(first.offset, limit, ";"))[1]
            for begin, stop in list(self._split(first.offset, end))[1:] if position is None else ():
                yield from filter(None, [self._declarator(begin, stop, words, None)[1]])

    def _declarator(
        self, at: int, limit: int, given: tuple[str, ...], position: int | None
    ) -> tuple[tuple[str, ...], Variable | None]:
        masked, pairs = self._masked, self._outline.pairs
        words, offset, is_indirect = list(given), at, False
        while piece := _PIECE.match(masked, at, limit):
            at = piece.end()
            if piece[2] == "<":
                if (closing := closing_angle(masked, pairs, at - 1, min(limit, at + 400))) < at:
                    return (), None
                at = closing + 1
            elif piece[1] in _ATTRIBUTES:
                at = pairs.get(masked.find("(", at), at) + 1
                words += ["decltype"] * (piece[1] == "decltype")
            elif piece[1] and piece[1].startswith("::") and words:
                words[-1] += piece[1]
            elif piece[1]:
                words.append(piece[1])
                offset = piece.start(1)
            is_indirect |= piece[2] in ("*", "&")
        # A reference to an array, as in `float (&sums)[8]`.
        if words and (inner := re.compile(r"\s*\(\s*[&*]\s*(\w+)\s*\)(?=\s*\[)").match(masked, at, limit)):
            words, offset, at, is_indirect = [*words, inner[1]], inner.start(1), inner.end(), True
        named = [each for each in words if each not in _QUALIFIERS]
        if len(named) < 2 or words[0] in _NO_TYPE or not words[-1].isidentifier():
            return (), None
        extents = []
        while bracket := re.compile(r"\s*\[").match(masked, at, limit):
            at = pairs.get(bracket.end() - 1, limit) + 1
            extents.append(masked[bracket.end() : at - 1].strip())
        if masked[at:limit][:200].lstrip()[:1] not in "=({;,:" or masked[at:limit][:200].lstrip().startswith(
            "=="
        ):
            return (), None
        end = next(self._split(at, next(self._split(at, limit, ";"))[1]))[1]
        *specifiers, name = words
        line = self._outline.line_at(offset)
        return tuple(specifiers), Variable(
            name, line, offset, tuple(specifiers), is_indirect, tuple(extents), (at, end), position
        )


def scope_at(outline: Outline, line: int) -> FunctionScope | None:
    definition = outline.definition_at(line) if line <= len(outline.lines) else None
    return _scope(outline, definition) if definition else None


@lru_cache(maxsize=256)
def _scope(outline: Outline, definition: Definition) -> FunctionScope:
    return FunctionScope(outline, definition)
