"""Writes results to the terminal. Text from source files and logs always stays text."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

import msgspec
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Control characters except tab and newline, bidirectional overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FIGURE = re.compile(r"[-+~≤]? ?\d[\d.,]*(?: ?(?:%|[KM]?B))?|[-–]?")
_UNBOUNDED_WIDTH = 1_000_000
_NARROWEST_FOLD = 24
_GAP = 2


def print_json(value: object) -> None:
    print(json_text(value))


def json_text(value: object) -> str:
    """Escaped to ASCII, so that it is valid in any locale and harmless in a terminal."""
    return json.dumps(msgspec.to_builtins(value), indent=2)


def printable(text: str) -> str:
    """Spells out characters that a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    print(table_text(headers, rows, title))


def table_text(headers: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> str:
    """Long text folds to fit a terminal. Nothing is ever cut, and a pipe gets one line per row."""
    console = Console()
    room = console.width if sys.stdout.isatty() else _UNBOUNDED_WIDTH
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = list(zip(map(printable, headers), *cells, strict=True))
    crowded = sum(max(map(cell_len, column)) + _GAP for column in columns) > room
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    least_width = 0
    for header, *column in columns:
        header_lines = header.split() if crowded else [header]
        width = max(map(cell_len, [*header_lines, *column]), default=0)
        figures = all(_FIGURE.fullmatch(cell) for cell in column)
        table.add_column(
            Text("\n".join(header_lines)),
            justify="right" if figures else "left",
            no_wrap=figures or width <= _NARROWEST_FOLD,
            overflow="fold",
        )
        least_width += (width if figures else min(width, _NARROWEST_FOLD)) + _GAP
    for row in cells:
        table.add_row(*map(Text, row))
    # With both given, rich asks neither the environment nor the terminal's type.
    console.size = (max(room, least_width), console.height)
    with console.capture() as capture:
        if title:
            console.print(Text(printable(title), style="bold"))
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def print_error(text: str) -> None:
    print(f"cuda-lsp: {printable(text)}", file=sys.stderr)


def report_errors(errors: Sequence[str]) -> bool:
    for error in dict.fromkeys(errors):
        print_error(error)
    return bool(errors)
