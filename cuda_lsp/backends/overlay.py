"""Shows unsaved text to the compiler without writing into the project.

A shadow is a copy of the path from the root down to each changed file, where everything else is a link
to the real thing. Includes then resolve as they do on disk, and `#pragma once` sees one file.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from cuda_lsp.host.files import parents, read_source
from cuda_lsp.project.sources import CUDA_ENDINGS
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_directives import with_true_lines

_ABSOLUTE_INCLUDE = re.compile(r'(?m)^(\s*#\s*include\s*["<])(?=/)')


class Needs(Struct, frozen=True):
    """What compiles of a unit have shown that its shadow must hold, besides the unsaved files."""

    folders: set[str] = field(default_factory=set)  # that its includes pass through
    renumbered: set[str] = field(default_factory=set)  # headers with #line


class Overlay:
    def __init__(
        self, root: str, texts: Mapping[str, str], folders: Iterable[str], layout: Mapping[str, str | None]
    ) -> None:
        """`folders` are made real as well, so that `..` from them stays in the shadow."""
        self.root = root if texts or layout else ""
        self._texts = texts
        self._mirrored: dict[str, dict[str, str | None]] = {}
        if not self.root:
            return
        real = set(folders)
        real |= {above for path in (*real, *texts, *layout) for above in parents(path)}
        for folder in sorted(real, key=len):
            os.makedirs(self.path(folder), exist_ok=True)
            self._mirrored[folder] = _entries(folder)
            for path, leads_to in self._mirrored[folder].items():
                if path not in real and path not in texts and path not in layout:
                    self._link(path, leads_to)
        for path, leads_to in layout.items():
            if leads_to and path not in real:
                self._link(path, leads_to)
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
        """Preprocessed text as if it came from the files themselves."""
        return with_true_lines(output.replace(os.fsencode(self.root), b"")) if self.root else output

    def missed(self, spelled: Iterable[str]) -> list[str]:
        """Those of the files that the compiler read from disk although their text is here."""
        names = set(map(os.path.basename, self._texts))
        suspects = (path for path in spelled if os.path.basename(path) in names or os.path.islink(path))
        return [path for path in suspects if os.path.realpath(path) in self._texts] if names else []

    def still_mirrors(self, spelled: Iterable[str]) -> bool:
        """Whether nothing has come, gone or been turned on disk that an include of these files could mean."""
        names = {part for path in spelled for part in path.split(os.sep)}

        def named(entries: dict[str, str | None]) -> dict[str, str | None]:
            return {path: target for path, target in entries.items() if os.path.basename(path) in names}

        return not names or all(named(_entries(each)) == named(then) for each, then in self._mirrored.items())

    def _link(self, path: str, leads_to: str | None) -> None:
        try:
            os.symlink(self.path(leads_to) if leads_to else path, self.path(path))
        except OSError:
            if os.sep == "/":
                raise
            if path.endswith(CUDA_ENDINGS) and os.path.isfile(path):
                shutil.copy2(path, self.path(path))  # Windows grants links to few users


def folders_along(spelled: Iterable[str]) -> set[str]:
    """Every real folder that these paths pass through."""
    return {os.path.realpath(folder) for path in spelled for folder in parents(path)}


def with_absolute_includes(paths: Iterable[str]) -> dict[str, str]:
    """Files that have to be in the shadow so that their includes can lead into it."""
    texts = {os.path.realpath(path): read_source(path) or "" for path in paths}
    return {path: text for path, text in texts.items() if _ABSOLUTE_INCLUDE.search(text)}


def _entries(folder: str) -> dict[str, str | None]:
    """Each path in it, and for a link where it leads."""
    try:
        with os.scandir(folder) as entries:
            return {each.path: os.path.realpath(each.path) if each.is_symlink() else None for each in entries}
    except OSError:
        return {}
