"""From a file to the command that compiles it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from cuda_lsp.host.cache import key_of
from cuda_lsp.host.files import StatCache, is_within, parents, shared_depth, unreadable
from cuda_lsp.host.git import Git
from cuda_lsp.model.command import PATH_OPTIONS, Command, Cure, UnreadBuild
from cuda_lsp.model.errors import UserError
from cuda_lsp.project import build_files
from cuda_lsp.project.compilers import CompilerGate
from cuda_lsp.project.config import CONFIG_NAME, Config, load_config
from cuda_lsp.project.database import Database, Entry
from cuda_lsp.project.includes import COMPUTED, MAX_FILES, IncludeGraph, IncludeScanner
from cuda_lsp.project.invocation import Invocation, invocation_of
from cuda_lsp.project.layout import DatabaseLocation, Layout, foreign_folders
from cuda_lsp.project.merge import CommandSources, merge_command
from cuda_lsp.project.ranking import best_first
from cuda_lsp.project.records import Recorded, load_any_database
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS, folders_under, sources_among, sources_under
from cuda_lsp.project.targets import configured_targets
from cuda_lsp.project.trust import Trust
from cuda_lsp.settings import ExpectRule, FilePolicy, Settings

_MAX_FOLDERS = 10_000
# How far `is_unit` looks for a file that includes a .cu. The first hint waits for it.
_NEARBY_FOLDERS = 30
_NEARBY_FILES = 200


class _Surroundings(NamedTuple):
    folders: list[str]  # those above the file, nearest first
    places: list[DatabaseLocation]
    workspace: tuple[str, ...]


class FolderContents(NamedTuple):
    units: list[str]  # those that a database lists, and each .cu file that none could
    unlisted: list[str]  # the other .cu files that no file includes
    sources: list[str]
    configs: list[str]


class Project:
    """Safe to share between threads. Each call checks what it remembers against the disk."""

    def __init__(self, roots: Sequence[str], settings: Settings, trust: Trust) -> None:
        self._layout = Layout(roots)
        self._settings = settings
        self._settings_folder = self._layout.roots[0] if roots else os.getcwd()
        self._trust = trust
        self._databases = StatCache(load_any_database)
        self._configs = StatCache(load_config)
        self._scanner = IncludeScanner()
        self._named: dict[str, DatabaseLocation] = {}
        self._found_below: dict[str, DatabaseLocation] = {}

    def command_for(self, unit: str, link: str | None = None) -> Command:
        """`unit` is a real path. It need not exist, and a header borrows a neighbour's flags.

        `link` is how the user named it, which counts where the build does not.
        """
        around = self._surroundings(unit)
        found = self._entry_for(unit, around)
        return self._command(unit, link, around, found and (*found, found[0].entries[found[1]][0]))

    def commands_for(self, unit: str, link: str | None = None) -> list[Command]:
        """One for each entry of each database that lists the unit."""
        around = self._surroundings(unit)
        listed = [
            self._command(unit, link, around, (database, unit, entry))
            for database in self._all_databases(around)
            for entry in database.entries.get(unit, ())
        ]
        return listed or [self.command_for(unit, link)]

    def _command(
        self, unit: str, link: str | None, around: _Surroundings, found: tuple[Database, str, Entry] | None
    ) -> Command:
        config_path, config = self._config(around.folders)
        origin, borrowed = "default flags", False
        build, capture = Invocation(os.path.dirname(unit)), None
        if found:
            database, listed, entry = found
            build = invocation_of(entry, database.working_folder(entry.directory))
            origin, borrowed = _short(database.path, around.workspace), listed != unit
            if capture := database.captures[entry.file] if isinstance(database, Recorded) else None:
                origin = f"the captured {os.path.basename(capture.command[0])}"
            if borrowed:
                origin += f", borrowed from {os.path.basename(listed)}"
            else:
                link = database.links.get(unit)
        sources = CommandSources(
            origin=origin,
            borrowed=borrowed,
            build=build,
            config_path=config_path,
            config=config.section_for(_short(unit, [os.path.dirname(config_path)])),
            settings=self._settings,
            settings_folder=self._settings_folder,
            inputs=_inputs(around, config_path),
        )
        command = merge_command(unit, sources, CompilerGate(_guarded(around), self._trust))
        foreign = foreign_folders(command.paths, unit, around.workspace)
        recorded = capture.build_files if capture else {}
        own = [
            path
            for path in recorded
            if capture and os.path.dirname(path) in (*around.folders, capture.directory)
        ]
        has_changed = any(build_files.digest(path) != recorded[path] for path in own)
        nearest = (
            build_files.nearest_build_file(around.folders) if has_changed or borrowed or not found else None
        )
        if (
            nearest
            and found
            and borrowed
            and not has_changed
            and is_within(found[1], os.path.dirname(nearest))
        ):
            nearest = None  # it has been read, and lacks this file
        # pip builds in an environment that it then deletes.
        has_lost_folders = capture is not None and not all(map(os.path.exists, command.paths))
        return replace(
            command,
            link=link,
            foreign_folders=foreign,
            may_guess=borrowed or not found or has_lost_folders,
            stated=key_of(command.nvcc, command.flags, command.preprocessor, command.targets),
            unread_build=UnreadBuild(nearest, build_files.capture_command(nearest), has_changed)
            if nearest
            else None,
            inputs=(*command.inputs, *own),
        )

    def cured(self, command: Command, cure: Cure) -> Command:
        macros = [("-D", each[2:]) for each in cure.flags if each.startswith("-D")]
        own = {each.partition("=")[0]: each for each in cure.flags if not each.startswith("-D")}
        command = replace(
            command,
            flags=(*(each for each in command.flags if each.partition("=")[0] not in own), *own.values()),
            preprocessor=(*command.preprocessor, *macros, *filter(None, [cure.include])),
            targets=configured_targets([cure.arch], (), "A guess") if cure.arch else command.targets,
            guessed=(*command.guessed, cure),
        )
        foreign = foreign_folders(command.paths, command.unit, self._surroundings(command.unit).workspace)
        return replace(command, foreign_folders=foreign)

    def folders_above(self, path: str) -> list[str]:
        return self._layout.folders_above(path)

    def config_path(self, path: str) -> str:
        """The `.cuda-lsp.toml` that counts for a file, or where a new one belongs."""
        return self._config(self.folders_above(path))[0] or os.path.join(self.top(path), CONFIG_NAME)

    def policy_for(self, path: str) -> FilePolicy:
        source, config = self._config(self._layout.folders_above(path))
        return FilePolicy(
            config.section_for(_short(path, [os.path.dirname(source)])).disabled_diagnostics,
            tuple(ExpectRule(rule.name, rule.expect, source) for rule in config.kernels),
        )

    def barred_folders(self, path: str) -> tuple[str, ...]:
        """As `Command.barred`, for running something other than a compiler near `path`."""
        return CompilerGate(self._surroundings(path).workspace, self._trust).barred_folders()

    def inputs_for(self, path: str) -> tuple[str, ...]:
        """What to watch after `command_for` has raised, when there is no `Command.inputs`."""
        return _inputs(self._surroundings(path), config_path="")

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
            for place in self._layout.places([each]):
                if place.exists:  # one in a build folder stays that of the folder above
                    self._found_below.setdefault(place.path, place)
        around = self._surroundings(os.path.join(folder, CONFIG_NAME))
        databases = self._all_databases(around)
        listed = {unit for database in databases for unit in database.entries if is_within(unit, folder)}
        graph = IncludeGraph(self._scanner, files)
        included = {inner for path in files if _is_cuda(path) for inner in graph.included_by(path, ".cu")}
        others = {path for path in files - included - listed if path.endswith(".cu")}
        # A file is outside the build only where a database has a say.
        used = {database.path for database in databases if not listed.isdisjoint(database.entries)}
        owners = {place.owner for place in around.places if place.path in used}
        unlisted = {path for path in others if _is_in(path, owners)}
        return FolderContents(sorted(listed | (others - unlisted)), sorted(unlisted), sorted(files), configs)

    def use_database(self, path: str) -> list[str]:
        """Prefers it to any that is found, and returns its units."""
        try:
            units = sorted(self._databases.get(path).entries)
        except OSError as error:
            raise unreadable(path, error) from error
        self._named[path] = DatabaseLocation(path, os.path.dirname(path), True)
        return units

    def units_near(self, unit: str) -> list[str]:
        """The others that the build lists, else the .cu files. The nearest come first."""
        around = self._surroundings(unit)
        units = self._listed_units(around) or set(self._sources(around, (".cu",)))
        return sorted(units - {unit}, key=lambda each: (-shared_depth(each, unit), each))

    def top(self, path: str) -> str:
        """The folder of the project that holds a file."""
        holding = (each for each in self._surroundings(path).workspace if is_within(path, each))
        return min(holding, key=len)

    def is_unit(self, path: str) -> bool:
        around = self._surroundings(path)
        if any(path in database.entries for database in self._readable_databases(around, [])):
            return True
        if not path.endswith(".cu"):
            return False
        folders = [folder for folder in around.folders[:3] if _is_in(folder, around.workspace)]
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

    def units_with_hidden_includes(self, header: str) -> list[str]:
        """Those that may include `header` by a macro or by a flag, nearest first."""
        graph, listed, unlisted = self._include_graph(header)
        units = (listed or unlisted) - {header}
        found = units & graph.distances_to(COMPUTED.name, units).keys()
        databases = self._readable_databases(self._surroundings(header), [])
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
        around = self._surroundings(path)
        return {*self._sources(around, CUDA_ENDINGS + HOST_ENDINGS), *self._listed_units(around)}

    def _include_graph(self, header: str) -> tuple[IncludeGraph, set[str], set[str]]:
        """With the units that the build lists, and the other .cu files."""
        around = self._surroundings(header)
        files, listed = self._sources(around, CUDA_ENDINGS), self._listed_units(around)
        search_path = {
            os.path.realpath(value) for option, value in self._preprocessor(header) if option in PATH_OPTIONS
        }
        graph = IncludeGraph(self._scanner, [header, *files], search_path)
        return graph, listed, {path for path in files if path.endswith(".cu")} - listed

    def _sources(self, around: _Surroundings, endings: tuple[str, ...]) -> list[str]:
        tops = [top for top in around.workspace if not _is_in(os.path.dirname(top), around.workspace)]
        walks = (
            sources_under(top, _MAX_FOLDERS, self._ignored(top), endings) for top in tops or around.workspace
        )
        return list(islice(chain.from_iterable(walks), MAX_FILES))

    def _listed_units(self, around: _Surroundings) -> set[str]:
        return {unit for database in self._readable_databases(around, []) for unit in database.entries}

    def _surroundings(self, path: str) -> _Surroundings:
        folders = self._layout.folders_above(path)
        places = self._layout.places(folders)
        workspace = self._layout.workspace(path, folders, places)
        # A build may compile files outside its own folder.
        places += self._layout.places([root for root in self._layout.roots if root not in folders])
        others = [*self._named.values(), *self._found_below.values()]
        workspace += tuple(each.owner for each in others if not _is_in(each.owner, workspace))
        every = {each.path: each for each in [*self._named.values(), *places, *self._found_below.values()]}
        return _Surroundings(folders, list(every.values()), workspace)

    def _ignored(self, folder: str) -> set[str]:
        if not any(os.path.exists(os.path.join(each, ".git")) for each in (folder, *parents(folder))):
            return set()
        try:
            return Git(folder, self.barred_folders(os.path.join(folder, CONFIG_NAME))).ignored()
        except UserError:  # then nothing is left out
            return set()

    def _config(self, folders: Sequence[str]) -> tuple[str, Config]:
        for folder in folders:
            path = os.path.join(folder, CONFIG_NAME)
            try:
                return path, self._configs.get(path)
            except FileNotFoundError, NotADirectoryError:
                continue
            except OSError as error:
                raise unreadable(path, error) from error
        return "", Config()

    def _readable_databases(self, around: _Surroundings, failures: list[UserError]) -> Iterator[Database]:
        """One that is being rewritten is served from its last good copy, or else added to `failures`."""
        for place in around.places:
            if not place.exists:
                continue
            try:
                yield self._databases.get(place.path)
            except (OSError, UserError) as error:
                if earlier := self._databases.last_loaded(place.path):
                    yield earlier
                else:
                    failures.append(unreadable(place.path, error) if isinstance(error, OSError) else error)

    def _entry_for(self, unit: str, around: _Surroundings) -> tuple[Database, str] | None:
        """The database, and the unit in it whose command serves."""
        failures: list[UserError] = []
        above = {place.path for place in around.places if place.owner in around.folders}
        lenders = []
        for database in self._readable_databases(around, failures):
            if unit in database.entries:
                return database, unit
            if database.path in above:
                lenders.append(database)
        if failures:
            raise failures[0]
        offers = [(lender, neighbour) for lender in lenders if (neighbour := lender.neighbour(unit))]
        return max(offers, key=lambda offer: shared_depth(unit, offer[1]), default=None)

    def _all_databases(self, around: _Surroundings) -> list[Database]:
        """Raises for one that cannot be read."""
        failures: list[UserError] = []
        databases = list(self._readable_databases(around, failures))
        if failures:
            raise failures[0]
        return databases

    def _forced_includes(self, path: str) -> list[str]:
        pairs = self._preprocessor(path)
        return [os.path.realpath(value) for option, value in pairs if option in ("-include", "-imacros")]

    def _preprocessor(self, path: str) -> tuple[tuple[str, str], ...]:
        try:
            return self.command_for(path).preprocessor
        except UserError:  # reported when the includer is compiled
            return ()


def _guarded(around: _Surroundings) -> tuple[str, ...]:
    """Working in `/`, as containers do, does not make the system's compilers the project's."""
    return tuple(folder for folder in around.workspace if folder != os.sep)


def _inputs(around: _Surroundings, config_path: str) -> tuple[str, ...]:
    """What is missing is only worth a watch inside the workspace."""
    configs = [os.path.join(folder, CONFIG_NAME) for folder in around.folders]
    if config_path:
        del configs[configs.index(config_path) + 1 :]
    present = [*(place.path for place in around.places if place.exists), *filter(os.path.islink, configs)]
    return (
        *(path for path in configs if _is_in(path, around.workspace) or os.path.exists(path)),
        *(place.path for place in around.places if _is_in(place.owner, around.workspace)),
        *map(os.path.realpath, present),  # a database at the top is often a link into the build folder
    )


def _short(path: str, folders: Sequence[str]) -> str:
    folder = next((folder for folder in folders if folder and is_within(path, folder)), None)
    return path[len(folder) :].lstrip(os.sep) if folder else path


def _is_in(path: str, folders: Iterable[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def _is_cuda(path: str) -> bool:
    return path.endswith((".cu", ".cuh"))


def _unique(paths: Iterator[str]) -> Iterator[str]:
    seen = set()
    for path in paths:
        if path not in seen:
            seen.add(path)
            yield path
