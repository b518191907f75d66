"""Finds the source files on disk."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import islice

from cuda_lsp.project.layout import BUILD_FOLDER

HEADER_ENDINGS = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".ipp", ".tpp", ".tcc")
CUDA_ENDINGS = (".cu", *HEADER_ENDINGS)
HOST_ENDINGS = (".c", ".cc", ".cpp", ".cxx")
# What only environments, build trees and git's own folder hold.
_MADE_BY_TOOLS = frozenset({"pyvenv.cfg", "conda-meta", "meson-private", "cmake.check_cache", "CACHEDIR.TAG"})


def folders_under(
    top: str, ignored: Collection[str] = (), on_error: Callable[[str, OSError], None] = lambda *_: None
) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Each folder with its files, but for those that a tool made. A name only decides how late one comes."""
    likely, unlikely = deque([top]), deque[str]()
    while likely or unlikely:
        queue = likely or unlikely
        folder = queue.popleft()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            on_error(folder, error)
            continue
        is_build_tree = "CMakeCache.txt" in entries and "CMakeLists.txt" not in entries
        is_gits = {"HEAD", "objects", "refs"} <= entries.keys()
        if folder != top and (is_build_tree or is_gits or not _MADE_BY_TOOLS.isdisjoint(entries)):
            continue
        files = []
        for name, entry in sorted(entries.items()):
            if entry.path in ignored:
                continue
            if not entry.is_dir(follow_symlinks=False):
                files.append(entry)
            elif name.startswith(".") or name == "node_modules" or BUILD_FOLDER.fullmatch(name):
                unlikely.append(entry.path)
            else:
                queue.append(entry.path)
        yield folder, files


def sources_among(files: list[os.DirEntry[str]], endings: tuple[str, ...] = CUDA_ENDINGS) -> Iterator[str]:
    """As real paths. Editors keep their locks and backups in hidden files."""
    for entry in files:
        if entry.name.endswith(endings) and not entry.name.startswith((".#", "._")):
            if not entry.is_symlink():
                yield entry.path
            elif os.path.isfile(entry.path):
                yield os.path.realpath(entry.path)


def sources_under(
    top: str, max_folders: int, ignored: Collection[str] = (), endings: tuple[str, ...] = CUDA_ENDINGS
) -> Iterator[str]:
    """Shallow ones first."""
    for _, files in islice(folders_under(top, ignored), max_folders):
        yield from sources_among(files, endings)
