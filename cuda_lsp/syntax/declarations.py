"""Finds declarations by their brackets alone, so that unknown macros cannot derail it."""

import re
from collections.abc import Iterator

from msgspec import Struct

_BRACKET = re.compile(r"[(){}\[\]]")
_STOP = re.compile(r"[;{(\[]")
_SCOPE = re.compile(r'(?:\bnamespace\b[\w\s:()"]*|\bextern\s*"\s*")\s*$')
_CLASS = re.compile(r"\b(?:struct|class|union)\b")
_HEAD_PART = re.compile(r"\boperator\b\s*(?:\(\s*\)|[^(]*)|[\w$~]+|::|->|[(\[<=:]")
_NOT_A_NAME = re.compile(
    r"__\w+__|__declspec|alignas|decltype|noexcept|throw|requires|explicit|sizeof|_Pragma|__asm|asm"
)
_ACCESS = re.compile(r"\s*(?:(?:public|private|protected)\s*:\s*)*")
_MAX_NESTING = 100


class Declaration(Struct, frozen=True):
    """Offsets into the text. Only a function's definition has a name and a body."""

    start: int
    end: int
    in_class: int  # the offset at which its class starts, plus one; 0 outside any
    name: str = ""
    name_start: int = 0
    body: int = 0  # its opening brace


def bracket_pairs(masked: str) -> dict[int, int]:
    """Opening offset to closing offset. An unmatched bracket upsets nothing outside its own braces."""
    pairs: dict[int, int] = {}
    stack: list[int] = []
    for match in _BRACKET.finditer(masked):
        bracket = match[0]
        if bracket in "({[":
            stack.append(match.start())
            continue
        while bracket == "}" and stack and masked[stack[-1]] != "{":
            stack.pop()
        if stack and masked[stack[-1]] + bracket in ("()", "{}", "[]"):
            pairs[stack.pop()] = match.start()
    return pairs


def declarations(masked: str, pairs: dict[int, int]) -> list[Declaration]:
    """Everything declared in a namespace or a class. `masked` has no comments, literals or directives."""

    def scan(start: int, end: int, in_class: int, depth: int) -> Iterator[Declaration]:
        position = start
        while stop := _STOP.search(masked, position, end):
            at = stop.start()
            position = pairs.get(at, end if stop[0] == "{" else at) + 1
            if stop[0] in "([":
                continue
            lead = _ACCESS.match(masked, start, at)
            start = lead.end() if lead else start
            if stop[0] == ";":
                yield Declaration(start, position, in_class)
            elif "=" not in masked[start:at] and _SCOPE.search(masked, start, at):
                if depth < _MAX_NESTING:
                    yield from scan(at + 1, position - 1, in_class, depth + 1)
            else:
                name, name_start, outside = _read_head(masked, pairs, start, at)
                if name:
                    yield Declaration(start, position, in_class, name, name_start, at)
                elif _CLASS.search(outside) and "enum" not in outside.split() and depth < _MAX_NESTING:
                    keyword = [*_CLASS.finditer(masked, start, at)][-1].start()
                    yield from scan(at + 1, position - 1, keyword + 1, depth + 1)
                else:
                    continue
            start = position

    return list(scan(0, len(masked), 0, 0))


def _read_head(masked: str, pairs: dict[int, int], start: int, end: int) -> tuple[str, int, str]:
    """The name of the function that a brace at `end` opens, its offset, and the words outside brackets."""
    name, name_start, word, word_start = "", 0, "", 0
    words: list[str] = []
    position = start
    while part := _HEAD_PART.search(masked, position, end):
        text, position = part[0], part.end()
        if text == "<":
            position = closing_angle(masked, pairs, part.start(), end) + 1
        elif text in "([":
            position = pairs.get(part.start(), part.start()) + 1
            is_macro_after_name = name and word.isupper()
            if text == "(" and word and not _NOT_A_NAME.fullmatch(word) and not is_macro_after_name:
                name, name_start = word, word_start
            word = ""
        elif text == "=":
            return "", 0, ""
        elif text in (":", "->") and name:
            initializes_member = text == ":" and masked[start:end].rstrip()[-1] not in ")}."
            return ("", 0, "") if initializes_member else (name, name_start, "")
        else:
            if text in ("template", "struct", "class") and name.isupper():
                name = ""  # that was a macro with no semicolon after it
            word, word_start = text.strip(), part.start()
            words.append(word)
    return name, name_start, " ".join(words)


def closing_angle(masked: str, pairs: dict[int, int], start: int, end: int) -> int:
    """The offset of the `>` for the `<` at `start`, or `start` where it has none."""
    depth, position = 0, start
    while position < end:
        character = masked[position]
        if character == "<":
            depth += 1
        elif character == ">" and masked[position - 1] != "-":
            depth -= 1
            if depth == 0:
                return position
        position = pairs.get(position, position) + 1
    return start
