"""Shows unsaved text to the compiler without writing into the project.

The compiler reads files, and the editor's text is in none. An overlay is a scratch copy of the folders from
the root down to each changed file, in which every other entry is a link to the real thing. Includes then
resolve as they do on disk, and `#pragma once` sees one file.

A write through one of those links would change the user's tree. So every file is made by `_create`, which
only makes a new entry, and only in a folder that is the overlay's own.

An overlay is wrong where an include leaves it for a changed file's real path (see `missed`), and once its
real folders have gained or lost entries (see `refresh`).
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from typing import IO

from cuda_lsp.host.files import parents, read_source
from cuda_lsp.project.sources import CUDA_ENDINGS
from cuda_lsp.syntax import source

_ROOT_NAME = "cuda-lsp-overlay"
_ABSOLUTE_INCLUDE = re.compile(r'(?m)^(\s*#\s*include\s*["<])(?=/)')


class Overlay:
    def __init__(
        self, scratch: str, texts: Mapping[str, str], folders: Iterable[str], layout: Mapping[str, str | None]
    ) -> None:
        """`folders` are copied as well, so that `..` from them stays in the overlay."""
        self.root = os.path.join(scratch, _ROOT_NAME) if texts or layout else ""
        self._texts, self._layout = texts, layout
        self._linked: dict[str, dict[str, str | None]] = {}  # by folder: what `_entries` last gave
        if not self.root:
            return
        copied = set(folders)
        copied |= {above for path in (*copied, *texts, *layout) for above in parents(path)}
        # The links come last: nothing that is made before them can pass through one.
        for folder in copied:
            os.makedirs(self.path(folder), exist_ok=True)
            self._linked[folder] = {}
        for path, text in texts.items():
            self.write(path, text)
        for path, leads_to in layout.items():
            if leads_to and path not in copied and path not in texts:
                self._link(path, leads_to)
        self.refresh()

    def path(self, real: str) -> str:
        return self.root + (os.sep + real.replace(":", "") if self.root and real[0] != os.sep else real)

    def write(self, real: str, text: str) -> None:
        with self._create(real) as file:
            file.write(source.encode(_ABSOLUTE_INCLUDE.sub(lambda match: match[1] + self.root, text)))

    def refresh(self) -> None:
        """Brings the links up to date with the real folders."""
        replaced = {*self._linked, *self._texts, *self._layout}
        for folder, before in self._linked.items():
            now = {path: target for path, target in _entries(folder).items() if path not in replaced}
            for path, _ in before.items() - now.items():
                os.unlink(self.path(path))
            for path, leads_to in now.items() - before.items():
                self._link(path, leads_to)
            self._linked[folder] = now

    def missed(self, spelled: Iterable[str]) -> list[str]:
        """Those of the files that the compiler read from disk although their text is here."""
        names = set(map(os.path.basename, self._texts))
        suspects = (path for path in spelled if os.path.basename(path) in names or os.path.islink(path))
        return [path for path in suspects if os.path.realpath(path) in self._texts] if names else []

    def _create(self, real: str) -> IO[bytes]:
        if os.path.dirname(real) not in self._linked:
            raise PermissionError(f"{real} is outside the overlay")
        return open(self.path(real), "xb")  # which refuses a link too, even a dangling one

    def _link(self, path: str, leads_to: str | None) -> None:
        try:
            os.symlink(self.path(leads_to) if leads_to else path, self.path(path))
        except OSError:
            if os.sep == "/":
                raise
            if path.endswith(CUDA_ENDINGS) and os.path.isfile(path):  # Windows grants links to few users
                with open(path, "rb") as original, self._create(path) as copy:
                    shutil.copyfileobj(original, copy)


def outside(spelled: str) -> str:
    """The path that one in any overlay stands for."""
    _, is_inside, rest = spelled.rpartition(os.sep + _ROOT_NAME)
    return f"{rest[1]}:{rest[2:]}" if is_inside and os.sep == "\\" else rest


def folders_along(spelled: Iterable[str]) -> set[str]:
    """Every real folder that these paths pass through."""
    return {os.path.realpath(folder) for path in spelled for folder in parents(path)}


def with_absolute_includes(paths: Iterable[str]) -> dict[str, str]:
    """Files that have to be in the overlay so that their includes can lead into it."""
    texts = {os.path.realpath(path): read_source(path) or "" for path in paths}
    return {path: text for path, text in texts.items() if _ABSOLUTE_INCLUDE.search(text)}


def _entries(folder: str) -> dict[str, str | None]:
    """Each path in it, and for a link where it leads."""
    try:
        with os.scandir(folder) as entries:
            return {each.path: os.path.realpath(each.path) if each.is_symlink() else None for each in entries}
    except OSError:
        return {}
