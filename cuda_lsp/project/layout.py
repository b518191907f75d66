"""Where a file's project begins, and where its compile databases may lie."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from cuda_lsp.host.files import StatCache, is_in, is_within, parents
from cuda_lsp.project.database import JSON_NAME, NINJA_NAME
from cuda_lsp.project.records import record_path

BUILD_FOLDER = re.compile(r"_?build(dir)?([-_.].*)?|cmake-build.*|.*[-_]build|out", re.I)
_MAX_CONFIGURATIONS = 32
_PROJECT_MARKERS = (".git", "LICENSE", "LICENSE.txt", "LICENSE.TXT", "pyvenv.cfg", "conda-meta")


class DatabaseLocation(NamedTuple):
    """Where a database is, or could appear."""

    path: str
    owner: str  # the folder whose build it describes
    exists: bool


class Layout:
    def __init__(self, roots: Sequence[str]) -> None:
        self.roots = tuple(dict.fromkeys(map(os.path.realpath, roots)))
        self._shared = {os.path.realpath(os.path.expanduser("~")), os.path.realpath("/tmp"), os.sep}
        self._subfolders = StatCache(_subfolders)

    def folders_above(self, path: str) -> list[str]:
        """Nearest first, up to the repository's top. Folders that hold unrelated projects are left out."""
        folders: list[str] = []
        for folder in parents(path):
            inside_a_root = is_in(folder, self.roots)
            if folders and folder in self._shared and not inside_a_root:
                break
            folders.append(folder)
            # A submodule's `.git` is a file, and the build is its parent's.
            if (folder in self.roots or not inside_a_root) and os.path.isdir(f"{folder}/.git"):
                break
        return folders

    def places(self, folders: Sequence[str]) -> list[DatabaseLocation]:
        """In order of preference."""
        places = []
        for folder in folders:
            places += _places_in(folder, folder)
            builds = [name for name in self._children(folder) if BUILD_FOLDER.fullmatch(name)]
            for name in dict.fromkeys(["build", *builds]):
                places += self._places_under(os.path.join(folder, name), folder)
            places += _places_in(os.path.join(folder, ".vscode"), folder)
            places.append(DatabaseLocation(record := record_path(folder), folder, os.path.exists(record)))
        return places

    def workspace(
        self, path: str, folders: Sequence[str], places: Sequence[DatabaseLocation]
    ) -> tuple[str, ...]:
        """The roots, and the outermost of the file's own folder, its repository and its databases' owners."""
        owners = {place.owner for place in places if place.exists}
        marked = (
            folder for folder in reversed(folders) if folder in owners or os.path.exists(f"{folder}/.git")
        )
        top = next(marked, os.path.dirname(path))
        return self.roots if is_in(top, self.roots) else (*self.roots, top)

    def _places_under(self, build: str, owner: str) -> list[DatabaseLocation]:
        """Also build/debug, PyTorch's build/temp.linux-… and the presets in out/build."""
        places = _places_in(build, owner)
        if not places[0].exists:
            for name in self._children(build)[:_MAX_CONFIGURATIONS]:
                child = os.path.join(build, name)
                nested = name == "build" and os.path.basename(build) == "out"
                places += self._places_under(child, owner) if nested else _places_in(child, owner)
        return places

    def _children(self, folder: str) -> list[str]:
        try:
            return self._subfolders.get(folder)
        except OSError:
            return []


def foreign_folders(include_folders: Sequence[str], unit: str, roots: Sequence[str]) -> tuple[str, ...]:
    """Those that belong to another project: outside the roots, or in a checkout or environment below one."""

    def is_foreign(folder: str) -> bool:
        apart = list(takewhile(lambda each: not is_within(unit, each), (folder, *parents(folder))))
        if any(os.path.exists(os.path.join(each, name)) for each in apart for name in _PROJECT_MARKERS):
            return True
        # A folder beside one of the unit's own, as in `-I../include`, is the project's wherever the root is.
        return len(apart) > 1 and not is_in(folder, roots)

    return tuple(filter(is_foreign, map(os.path.realpath, filter(os.path.isdir, include_folders))))


def _places_in(folder: str, owner: str) -> list[DatabaseLocation]:
    json, ninja = os.path.join(folder, JSON_NAME), os.path.join(folder, NINJA_NAME)
    if os.path.exists(json):
        return [DatabaseLocation(json, owner, True)]
    has_ninja = os.path.exists(ninja)
    if has_ninja or os.path.basename(folder).startswith("temp."):
        return [DatabaseLocation(json, owner, False), DatabaseLocation(ninja, owner, has_ninja)]
    return [DatabaseLocation(json, owner, False)]


def _subfolders(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if entry.name != "CMakeFiles" and entry.is_dir())
