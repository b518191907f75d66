"""The user's files as a binary saw them."""

from collections.abc import Callable

from cuda_lsp.model.binary import Place, Sources
from cuda_lsp.syntax import source
from cuda_lsp.syntax.outline import Outline, outline
from cuda_lsp.syntax.variables import FunctionScope, scope_at


class Outlines:
    def __init__(self, sources: Sources, text_of: Callable[[str], str], known: dict[str, Outline]) -> None:
        self._sources, self._text_of = sources, text_of
        self._known: dict[str, Outline | None] = {**known}

    def of(self, path: str) -> Outline | None:
        """None for a library's file, and for one that has changed since."""
        if path not in self._known:
            text = self._text_of(path) if path in self._sources.own and self._sources.is_users(path) else None
            is_current = text is not None and source.digest(text) == self._sources.own[path]
            self._known[path] = outline(text or "") if is_current else None
        return self._known[path]

    def scope(self, place: Place) -> FunctionScope | None:
        found = self.of(place.file)
        return scope_at(found, place.line) if found else None
