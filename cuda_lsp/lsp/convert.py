"""Between the core's vocabulary and the protocol's."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from cuda_lsp.ide.types import Action, CommandLink, Diagnostic, Edit, Hint, Lens
from cuda_lsp.model.binary import Place
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax import source

COMMAND_PREFIX = "cudaLsp."
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_SEVERITIES = dict(zip(Severity, types.DiagnosticSeverity, strict=True))


def path_of(uri: str, resolve: Callable[[str], str] = os.path.realpath) -> str | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return resolve(path) if path else None


class Positions:
    """Columns in the negotiated encoding. Unlike pygls, this breaks lines only where the protocol does."""

    def __init__(self, encoding: str) -> None:
        self._codec, self._size = _CODECS[encoding]

    def units(self, text: str) -> int:
        return len(text) if text.isascii() else len(text.encode(self._codec, "surrogatepass")) // self._size

    def column(self, line: str, units: int) -> int:
        if line.isascii():
            return min(units, len(line))
        total = 0
        for index, character in enumerate(line):
            if total >= units:
                return index
            total += self.units(character)
        return len(line)

    def apply(self, text: str, changes: Sequence[types.TextDocumentContentChangeEvent]) -> str:
        """`text` has \\n for line ends, and so has the result."""
        lines = text.split("\n")
        for change in changes:
            new = change.text.replace("\r\n", "\n").replace("\r", "\n")
            if isinstance(change, types.TextDocumentContentChangePartial):
                first, start = self._within(lines, change.range.start)
                last, end = self._within(lines, change.range.end)
                lines[first : last + 1] = (lines[first][:start] + new + lines[last][end:]).split("\n")
            else:
                lines = new.split("\n")
        return "\n".join(lines)

    def _within(self, lines: list[str], position: types.Position) -> tuple[int, int]:
        if position.line >= len(lines):
            return len(lines) - 1, len(lines[-1])
        return position.line, self.column(lines[position.line], position.character)


class Converter:
    """For one document. `mark` is the byte-order mark that the client's text starts with, if any."""

    def __init__(
        self, positions: Positions, uri: str, lines: Sequence[str], mark: str, uris: Mapping[str, str]
    ) -> None:
        self._positions, self._uri, self._lines, self._mark, self._uris = positions, uri, lines, mark, uris

    def position(self, line: int, column: int | None = None) -> types.Position:
        before = self._lines[line - 1][:column]
        return types.Position(line - 1, self._positions.units(self._mark + before if line == 1 else before))

    def hint(self, hint: Hint) -> types.InlayHint:
        data = {"kernel": hint.kernel, "state": hint.state} if hint.kernel else None
        return types.InlayHint(self.position(hint.line), hint.label, padding_left=True, data=data)

    def lens(self, lens: Lens) -> types.CodeLens:
        start = types.Position(lens.line - 1, 0)
        return types.CodeLens(types.Range(start, start), self.command(lens.title, lens.command))

    def diagnostic(self, diagnostic: Diagnostic) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(location(each.place, self._uris), _shortened(each.text))
            for each in diagnostic.related
            if os.path.isabs(each.place.file)
        ]
        return types.Diagnostic(
            types.Range(
                self.position(diagnostic.line, diagnostic.start),
                self.position(diagnostic.line, diagnostic.end),
            ),
            _shortened(diagnostic.message),
            severity=_SEVERITIES[diagnostic.severity],
            code=diagnostic.code,
            source="cuda-lsp",
            related_information=related or None,
        )

    def action(self, action: Action) -> types.CodeAction:
        return types.CodeAction(
            action.title,
            kind=types.CodeActionKind.QuickFix
            if action.edits or action.fixes
            else types.CodeActionKind.Refactor,
            diagnostics=[self.diagnostic(action.fixes)] if action.fixes else None,
            edit=self._edit_of(action) if action.edits else None,
            command=self.command(action.title, action.command) if action.command else None,
        )

    def edit(self, edits: Sequence[Edit]) -> types.WorkspaceEdit:
        return types.WorkspaceEdit(changes={self._uri: self._text_edits(edits)})

    def _edit_of(self, action: Action) -> types.WorkspaceEdit:
        if (file := action.file) is None:
            return self.edit(action.edits)
        uri = Path(file.path).as_uri()
        other = Converter(self._positions, uri, (file.text or "").split("\n"), "", self._uris)
        if file.text is not None:
            return other.edit(action.edits)
        document = types.OptionalVersionedTextDocumentIdentifier(uri)
        creation = types.CreateFile(uri, options=types.CreateFileOptions(ignore_if_exists=True))
        return types.WorkspaceEdit(
            document_changes=[creation, types.TextDocumentEdit(document, other._text_edits(action.edits))]
        )

    def _text_edits(self, edits: Sequence[Edit]) -> list[types.TextEdit]:
        return [
            types.TextEdit(types.Range(self.position(*e.start), self.position(*e.end)), e.text) for e in edits
        ]

    def command(self, title: str, invocation: CommandLink) -> types.Command:
        return types.Command(
            title, COMMAND_PREFIX + invocation.name, arguments=[{"uri": self._uri, **invocation.arguments}]
        )


def location(place: Place, uris: Mapping[str, str]) -> types.Location:
    """`uris` has the client's own names for the open files."""
    start = types.Position(max(0, place.line - 1), 0)
    return types.Location(uris.get(place.file) or Path(place.file).as_uri(), types.Range(start, start))


def byte_order_mark(text: str) -> str:
    return "\ufeff" if text.startswith("\ufeff") else ""


def markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)


def _shortened(text: str) -> str:
    """A template error can spell out a type of many thousand characters."""
    text = source.encode(text).decode(errors="replace")
    return text if len(text) <= 700 else f"{text[:500]} … {text[-150:]}"
