"""Takes demangled C++ text apart by its brackets, and shortens it."""

import re
from collections.abc import Iterator

ANONYMOUS_SCOPE = re.compile(r"(?:\(anonymous namespace\)|<unnamed>)::")
# Text whose brackets, commas and spaces are not structure.
_OPAQUE = re.compile(
    r"\boperator(?:\(\)|\[\]|<=>|<<=?|>>=?|[<>]=?|->\*?|,| [\w :*&]+)|\(anonymous namespace\)|<unnamed>"
    r"|->| (?:<<?=?|>=) "
)
_STRUCTURE = re.compile(r"[<>(){}\[\], ]|::")
_SIMPLIFICATIONS = (
    (ANONYMOUS_SCOPE, ""),
    (re.compile(r"\(bool\)1\b"), "true"),
    (re.compile(r"\(bool\)0\b"), "false"),
    (re.compile(r"\b\w+::"), ""),
    (re.compile(r"(?<![\w>')])\([\w ]+\)(?=-?\d)"), ""),
    (re.compile(r"\b(\d+)(?:ull|ul|u|ll|l)\b"), r"\1"),
    (re.compile(r"(?<=>) (?=>)"), ""),
)
MAX_DESCENT = 32


def _structure(text: str) -> Iterator[tuple[str, int, int]]:
    """(token, offset, depth) of brackets and separators. A bracket has the depth of its surroundings."""
    masked = _OPAQUE.sub(lambda match: "_" * len(match[0]), text)
    opened: list[str] = []
    for match in _STRUCTURE.finditer(masked):
        token = match[0]
        if token in ")]}":
            while opened and opened.pop() == "<":
                pass
        elif token == ">":
            if not opened or opened[-1] != "<":  # a comparison
                continue
            opened.pop()
        yield token, match.start(), len(opened)
        if token in "<([{":
            opened.append(token)


def split_outside(text: str, separator: str) -> list[str]:
    cuts = [offset for token, offset, depth in _structure(text) if depth == 0 and token == separator]
    starts = [0, *(cut + len(separator) for cut in cuts)]
    return [text[start:end].strip() for start, end in zip(starts, [*cuts, len(text)], strict=True)]


def split_last_group(text: str, brackets: str) -> tuple[str, str]:
    """The text before a final bracketed group, and the group's content."""
    outer = [(token, offset) for token, offset, depth in _structure(text) if depth == 0][-2:]
    if "".join(token for token, _ in outer) != brackets or outer[-1][1] != len(text) - 1:
        return text, ""
    return text[: outer[0][1]], text[outer[0][1] + 1 : -1]


def split_template(text: str) -> tuple[str, tuple[str, ...]]:
    head, arguments = split_last_group(text, "<>")
    return head, tuple(split_outside(arguments, ",")) if arguments else ()


def simplify(text: str) -> str:
    for pattern, replacement in _SIMPLIFICATIONS:
        text = pattern.sub(replacement, text)
    return text


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…" if limit > 0 else ""


def fitted(text: str, limit: int) -> str:
    """Keeps as many levels of templates as fit."""
    if len(text) <= limit:
        return text
    brackets = [bracket for bracket in _structure(text) if bracket[0] in "<>"]
    best = _elided(text, brackets, 0)
    for level in range(1, MAX_DESCENT):
        deeper = _elided(text, brackets, level)
        if len(deeper) > limit:
            break
        best = deeper
    return cut(best, limit)


def _elided(text: str, brackets: list[tuple[str, int, int]], level: int) -> str:
    pieces, kept_from, opened_at = [], 0, None
    for token, offset, depth in brackets:
        if token == "<" and depth >= level and opened_at is None:
            opened_at = (offset, depth)
        elif token == ">" and opened_at and depth == opened_at[1]:
            pieces += [text[kept_from : opened_at[0] + 1], "…"]
            kept_from, opened_at = offset, None
    return "".join([*pieces, text[kept_from:]])
