"""Which files are translation units, and which of those include a header."""

import os
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from cuda_lsp.host.files import is_in, is_within, parents, shared_depth, unreadable
from cuda_lsp.host.git import Git
from cuda_lsp.model.command import PATH_OPTIONS, Command
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.builds import Builds, Surroundings
from cuda_lsp.project.config import CONFIG_NAME
from cuda_lsp.project.includes import COMPUTED, MAX_FILES, IncludeGraph, IncludeScanner
from cuda_lsp.project.ranking import best_first
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS, folders_under, sources_among, sources_under

_MAX_FOLDERS = 10_000
# How far `is_unit` looks for a file that includes a .cu. The first hint waits for it.
_NEARBY_FOLDERS = 30
_NEARBY_FILES = 200


class FolderContents(NamedTuple):
    units: list[str]  # those that a database lists, and each .cu file that none could
    unlisted: list[str]  # the other .cu files that no file includes
    sources: list[str]
    configs: list[str]


class Units:
    def __init__(
        self,
        builds: Builds,
        command_for: Callable[[str], Command],
        barred_folders: Callable[[str], tuple[str, ...]],
    ) -> None:
        self._builds, self._command_for, self._barred_folders = builds, command_for, barred_folders
        self._scanner = IncludeScanner()

    def contents(self, folder: str) -> FolderContents:
        """The databases that lie below the folder count from here on, like those above it."""
        folder = os.path.realpath(folder)
        files: set[str] = set()
        configs: list[str] = []

        def refuse(path: str, error: OSError) -> None:
            raise unreadable(path, error) from error

        for each, entries in folders_under(folder, self._ignored(folder), refuse):
            files.update(sources_among(entries, (*CUDA_ENDINGS, *HOST_ENDINGS)))
            configs += (entry.path for entry in entries if entry.name == CONFIG_NAME)
            self._builds.adopt(each)
        around = self._builds.around(os.path.join(folder, CONFIG_NAME))
        databases = self._builds.all_databases(around)
        listed = {unit for database in databases for unit in database.entries if is_within(unit, folder)}
        graph = IncludeGraph(self._scanner, files)
        included = {inner for path in files if _is_cuda(path) for inner in graph.included_by(path, ".cu")}
        others = {path for path in files - included - listed if path.endswith(".cu")}
        # A file is outside the build only where a database has a say.
        used = {database.path for database in databases if not listed.isdisjoint(database.entries)}
        owners = {place.owner for place in around.places if place.path in used}
        unlisted = {path for path in others if is_in(path, owners)}
        return FolderContents(sorted(listed | (others - unlisted)), sorted(unlisted), sorted(files), configs)

    def near(self, unit: str) -> list[str]:
        """The others that the build lists, else the .cu files. The nearest come first."""
        around = self._builds.around(unit)
        units = self._builds.listed_units(around) or set(self._sources(around, (".cu",)))
        return sorted(units - {unit}, key=lambda each: (-shared_depth(each, unit), each))

    def is_unit(self, path: str) -> bool:
        around = self._builds.around(path)
        if any(path in database.entries for database in self._builds.readable_databases(around, [])):
            return True
        if not path.endswith(".cu"):
            return False
        folders = [folder for folder in around.folders[:3] if is_in(folder, around.workspace)]
        files = chain.from_iterable(sources_under(folder, _NEARBY_FOLDERS) for folder in folders)
        nearby = list(islice(_unique(filter(_is_cuda, files)), _NEARBY_FILES))
        graph = IncludeGraph(self._scanner, [path, *nearby])
        return not any(path in graph.included_by(other, ".cu") for other in nearby)

    def includers(self, header: str) -> list[str]:
        """The units that include `header`, directly or not. The likeliest to instantiate it come first."""
        graph, listed, unlisted = self._include_graph(header)
        # A file that the build does not list yet still serves where none of the build's does.
        for units in (listed, unlisted):
            distances = graph.distances_to(header, units)
            found = {unit: distances[unit] for unit in units & distances.keys() if unit != header}
            if units is not listed:
                inner = {included for unit in found for included in graph.included_by(unit, ".cu")}
                found = {unit: distance for unit, distance in found.items() if unit not in inner}
            if found:
                return best_first(header, found)
        return []

    def with_hidden_includes(self, header: str) -> list[str]:
        """Those that may include `header` by a macro or by a flag, nearest first."""
        graph, listed, unlisted = self._include_graph(header)
        units = (listed or unlisted) - {header}
        found = units & graph.distances_to(COMPUTED.name, units).keys()
        databases = self._builds.readable_databases(self._builds.around(header), [])
        flagged = {
            unit
            for each in databases
            for unit, entries in each.entries.items()
            if entries[0].may_force_includes
        }
        for unit in (units if self._forced_includes(header) else units & flagged) - found:
            forced = self._forced_includes(unit)
            if any(
                not graph.distances_to(each, forced).keys().isdisjoint(forced)
                for each in (header, COMPUTED.name)
            ):
                found.add(unit)
        return sorted(found, key=lambda unit: (-shared_depth(unit, header), unit))

    def sources_around(self, path: str) -> set[str]:
        """Every C++ and CUDA file of the project that holds `path`."""
        around = self._builds.around(path)
        return {*self._sources(around, CUDA_ENDINGS + HOST_ENDINGS), *self._builds.listed_units(around)}

    def _include_graph(self, header: str) -> tuple[IncludeGraph, set[str], set[str]]:
        """With the units that the build lists, and the other .cu files."""
        around = self._builds.around(header)
        files, listed = self._sources(around, CUDA_ENDINGS), self._builds.listed_units(around)
        search_path = {
            os.path.realpath(value) for option, value in self._preprocessor(header) if option in PATH_OPTIONS
        }
        graph = IncludeGraph(self._scanner, [header, *files], search_path)
        return graph, listed, {path for path in files if path.endswith(".cu")} - listed

    def _sources(self, around: Surroundings, endings: tuple[str, ...]) -> list[str]:
        tops = [top for top in around.workspace if not is_in(os.path.dirname(top), around.workspace)]
        walks = (
            sources_under(top, _MAX_FOLDERS, self._ignored(top), endings) for top in tops or around.workspace
        )
        return list(islice(chain.from_iterable(walks), MAX_FILES))

    def _ignored(self, folder: str) -> set[str]:
        if not any(os.path.exists(os.path.join(each, ".git")) for each in (folder, *parents(folder))):
            return set()
        try:
            return Git(folder, self._barred_folders(os.path.join(folder, CONFIG_NAME))).ignored()
        except UserError:  # then nothing is left out
            return set()

    def _forced_includes(self, path: str) -> list[str]:
        pairs = self._preprocessor(path)
        return [os.path.realpath(value) for option, value in pairs if option in ("-include", "-imacros")]

    def _preprocessor(self, path: str) -> tuple[tuple[str, str], ...]:
        try:
            return self._command_for(path).preprocessor
        except UserError:  # reported when the includer is compiled
            return ()


def _is_cuda(path: str) -> bool:
    return path.endswith((".cu", ".cuh"))


def _unique(paths: Iterator[str]) -> Iterator[str]:
    seen = set()
    for path in paths:
        if path not in seen:
            seen.add(path)
            yield path
