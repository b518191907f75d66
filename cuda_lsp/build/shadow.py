"""Shows unsaved text to the compiler without writing into the project.

A shadow is a copy of the path from the root down to each changed file, where everything else is a link
to the real thing. Includes then resolve as they do on disk, and `#pragma once` sees one file.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from cuda_lsp.build.inputs import read_source
from cuda_lsp.parse import source
from cuda_lsp.project.files import parents

_ABSOLUTE_INCLUDE = re.compile(r'(?m)^(\s*#\s*include\s*["<])(?=/)')


class Needs(Struct, frozen=True):
    """What compiles of a unit have shown that its shadow must hold, besides the unsaved files."""

    folders: set[str] = field(default_factory=set)  # that its includes pass through
    renumbered: set[str] = field(default_factory=set)  # headers with #line


class Shadow:
    def __init__(self, root: str, texts: Mapping[str, str], folders: Iterable[str]) -> None:
        """`folders` are made real as well, so that `..` from them stays in the shadow."""
        self.root = root if texts else ""
        self._texts = texts
        if not texts:
            return
        real = set(folders)
        real |= {above for path in (*real, *texts) for above in parents(path)}
        for folder in sorted(real, key=len):
            os.makedirs(self.path(folder), exist_ok=True)
            try:
                entries = list(os.scandir(folder))
            except OSError:
                continue
            for entry in entries:
                if entry.path not in real and entry.path not in texts:
                    self._link(entry)
        for path, text in texts.items():
            self.write(path, text)

    def path(self, real: str) -> str:
        return self.root + (os.sep + real.replace(":", "") if self.root and real[0] != os.sep else real)

    def write(self, real: str, text: str) -> None:
        with open(self.path(real), "wb") as file:
            file.write(source.encode(_ABSOLUTE_INCLUDE.sub(lambda match: match[1] + self.root, text)))

    def real(self, spelled: str) -> str:
        rest = spelled.removeprefix(self.root)
        return f"{rest[1]}:{rest[2:]}" if rest != spelled and os.sep == "\\" else rest

    def hide(self, output: bytes) -> bytes:
        return output.replace(os.fsencode(self.root), b"") if self.root else output

    def missed(self, spelled: Iterable[str]) -> list[str]:
        """Those of the files that the compiler read from disk although their text is here."""
        names = set(map(os.path.basename, self._texts))
        suspects = (path for path in spelled if os.path.basename(path) in names or os.path.islink(path))
        return [path for path in suspects if os.path.realpath(path) in self._texts] if names else []

    def _link(self, entry: os.DirEntry[str]) -> None:
        target = self.path(os.path.realpath(entry.path)) if entry.is_symlink() else entry.path
        try:
            os.symlink(target, self.path(entry.path))
        except OSError:
            if os.sep == "/":
                raise
            _copy_headers(entry, self.path(entry.path))  # Windows grants links to few users


def folders_along(spelled: Iterable[str]) -> set[str]:
    """Every real folder that these paths pass through."""
    return {os.path.realpath(folder) for path in spelled for folder in parents(path)}


def with_absolute_includes(paths: Iterable[str]) -> dict[str, str]:
    """Files that have to be in the shadow so that their includes can lead into it."""
    texts = {os.path.realpath(path): read_source(path) or "" for path in paths}
    return {path: text for path, text in texts.items() if _ABSOLUTE_INCLUDE.search(text)}


def _copy_headers(entry: os.DirEntry[str], destination: str) -> None:
    if entry.is_file() and entry.name.endswith((".h", ".hpp", ".cuh", ".inl", ".inc", ".cu")):
        shutil.copy2(entry.path, destination)
