"""Markdown in which text from source files and tools stays text, and tables also read unrendered."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cuda_lsp.model.binary import Place

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# An underscore between letters is no emphasis, and brackets are a link only with a target after them. But
# Neovim hides those of a subscript.
_MARKUP = re.compile(
    r"\b\w+(?:\[\w*\])+(?!\()|(?<!\w)_\w+(?:\(\))?|[\\`*<|~$]|&(?=#?\w+;)|(?<=\])\(|_(?!\w)|:(?=//)"
)


def plain(text: str) -> str:
    return _MARKUP.sub(lambda m: code(m[0]) if len(m[0]) > 1 else f"\\{m[0]}", _CONTROL.sub(" ", text))


def prose(text: str) -> str:
    """Plain text in which commands stand between backquotes. Those inside a word, such as a path, stay."""
    parts = re.split(r"(?<!\S)`([^`]+)`(?![^\s.,;:)])", text)
    return "".join((code if at % 2 else plain)(each) for at, each in enumerate(parts))


def code(text: str) -> str:
    text = _CONTROL.sub(" ", text) or " "
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def block(lines: Sequence[str], language: str = "") -> str:
    text = "\n".join(_CONTROL.sub(" ", line) for line in lines)
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def link(place: Place, here: str) -> str:
    label = (
        f"line {place.line}" if place.file == here else code(f"{os.path.basename(place.file)}:{place.line}")
    )
    return f"[{label}]({Path(place.file).as_uri()}#L{place.line})" if os.path.isabs(place.file) else label


def without_links(text: str) -> str:
    """For a page: VS Code's preview refuses links to files."""
    return re.sub(r"\[([\w ]+|`[^\n]*?:\d+ ?`+)\]\(file:[^ )]*\)", r"\1", text)


def bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Cells are Markdown already. Neovim hides their markup, so that takes no room."""
    cells = [[re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in row] for row in (headers, *rows)]
    widths = [max(3, *map(_shown_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(_padded, row, widths, strict=False))} |" for row in cells)


def _shown_width(cell: str) -> int:
    return len(re.sub(r"`|\*\*", "", without_links(cell)))


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _shown_width(cell))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])
