"""What is shown, free of any protocol. Lines count from 1, columns are code points from 0."""

from enum import StrEnum

from msgspec import Struct

from cuda_lsp.model.binary import Related
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.figures import Resources, Severity

SEPARATOR = " · "


class State(StrEnum):
    EXACT = "exact"
    PREVIEW = "preview"
    STALE = "stale"


class Hint(Struct, frozen=True):
    line: int
    label: str
    kernel: str | None = None
    state: State = State.EXACT


class Diagnostic(Struct, frozen=True):
    line: int
    start: int
    end: int
    code: DiagnosticCode
    severity: Severity
    message: str
    related: tuple[Related, ...] = ()
    is_stale: bool = False  # although the result that it is part of is not


class Edit(Struct, frozen=True):
    start: tuple[int, int]  # (line, column)
    end: tuple[int, int]
    text: str


class CommandLink(Struct, frozen=True):
    """A server command. The document's URI is added to its arguments."""

    name: str
    arguments: dict[str, object] = {}


class Lens(Struct, frozen=True):
    line: int
    title: str
    command: CommandLink


class OtherFile(Struct, frozen=True):
    path: str
    text: str | None  # None where it must be made


class Action(Struct, frozen=True):
    title: str
    edits: tuple[Edit, ...] = ()
    command: CommandLink | None = None
    fixes: Diagnostic | None = None
    file: OtherFile | None = None  # where the edits go, if not into the document


def apply_edit(text: str, edit: Edit) -> str:
    lines = text.split("\n")
    start, end = (
        sum(map(len, lines[: line - 1])) + line - 1 + column for line, column in (edit.start, edit.end)
    )
    return text[:start] + edit.text + text[end:]


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def spill_sizes(resources: Resources) -> str:
    return f"{resources.spill_stores} B stored, {resources.spill_loads} B loaded"


def accesses(stores: int, loads: int) -> str:
    return ", ".join(count(number, noun) for number, noun in ((stores, "store"), (loads, "load")) if number)
