"""Finds the source files on disk."""

import os
from collections import deque
from collections.abc import Iterator

from cuda_lsp.project.layout import BUILD_FOLDER

HEADER_ENDINGS = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".ipp", ".tpp", ".tcc")
CUDA_ENDINGS = (".cu", *HEADER_ENDINGS)
HOST_ENDINGS = (".c", ".cc", ".cpp", ".cxx")
_FOREIGN_NAMES = frozenset({"node_modules", "site-packages", "__pycache__", "CMakeFiles"})
# What environments and build trees hold, whatever their name.
_FOREIGN_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "meson-private"})


def sources_under(top: str, max_folders: int | None = None) -> Iterator[str]:
    """Real paths, shallow ones first. Hidden folders, environments and build trees are skipped."""
    waiting = deque([top])
    visited = 0
    while waiting and visited != max_folders:
        folder = waiting.popleft()
        visited += 1
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            continue
        is_build_tree = "CMakeCache.txt" in entries and "CMakeLists.txt" not in entries
        if folder != top and (is_build_tree or not _FOREIGN_MARKERS.isdisjoint(entries)):
            continue
        for name, entry in sorted(entries.items()):
            if name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False):
                if name not in _FOREIGN_NAMES and not BUILD_FOLDER.fullmatch(name):
                    waiting.append(entry.path)
            elif name.endswith(CUDA_ENDINGS):
                if not entry.is_symlink():
                    yield entry.path
                elif os.path.isfile(entry.path):
                    yield os.path.realpath(entry.path)
