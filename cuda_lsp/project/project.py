"""From a file to the command that compiles it."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from cuda_lsp.host.cache import key_of
from cuda_lsp.host.files import StatCache, is_in, is_within, unreadable
from cuda_lsp.model.command import Command, Cure, UnreadBuild
from cuda_lsp.project import build_files
from cuda_lsp.project.builds import Builds, Surroundings
from cuda_lsp.project.compilers import CompilerGate
from cuda_lsp.project.config import CONFIG_NAME, Config, load_config
from cuda_lsp.project.database import Database, Entry
from cuda_lsp.project.invocation import Invocation, invocation_of
from cuda_lsp.project.layout import Layout, foreign_folders
from cuda_lsp.project.merge import CommandSources, merge_command
from cuda_lsp.project.records import Recorded
from cuda_lsp.project.targets import configured_targets
from cuda_lsp.project.trust import Trust
from cuda_lsp.project.units import Units
from cuda_lsp.settings import ExpectRule, FilePolicy, Settings


class Project:
    """Safe to share between threads. Each call checks what it remembers against the disk."""

    def __init__(self, roots: Sequence[str], settings: Settings, trust: Trust) -> None:
        self._layout = Layout(roots)
        self._settings = settings
        self._settings_folder = self._layout.roots[0] if roots else os.getcwd()
        self._trust = trust
        self._configs = StatCache(load_config)
        self.builds = Builds(self._layout)
        self.units = Units(self.builds, self.command_for, self.barred_folders)

    def command_for(self, unit: str, link: str | None = None) -> Command:
        """`unit` is a real path. It need not exist, and a header borrows a neighbour's flags.

        `link` is how the user named it, which counts where the build does not.
        """
        around = self.builds.around(unit)
        found = self.builds.entry_for(unit, around)
        return self._command(unit, link, around, found and (*found, found[0].entries[found[1]][0]))

    def commands_for(self, unit: str, link: str | None = None) -> list[Command]:
        """One for each entry of each database that lists the unit."""
        around = self.builds.around(unit)
        listed = [
            self._command(unit, link, around, (database, unit, entry))
            for database in self.builds.all_databases(around)
            for entry in database.entries.get(unit, ())
        ]
        return listed or [self.command_for(unit, link)]

    def _command(
        self, unit: str, link: str | None, around: Surroundings, found: tuple[Database, str, Entry] | None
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
        foreign = foreign_folders(command.paths, command.unit, self.builds.around(command.unit).workspace)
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
        return CompilerGate(self.builds.around(path).workspace, self._trust).barred_folders()

    def inputs_for(self, path: str) -> tuple[str, ...]:
        """What to watch after `command_for` has raised, when there is no `Command.inputs`."""
        return _inputs(self.builds.around(path), config_path="")

    def top(self, path: str) -> str:
        """The folder of the project that holds a file."""
        holding = (each for each in self.builds.around(path).workspace if is_within(path, each))
        return min(holding, key=len)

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


def _guarded(around: Surroundings) -> tuple[str, ...]:
    """Working in `/`, as containers do, does not make the system's compilers the project's."""
    return tuple(folder for folder in around.workspace if folder != os.sep)


def _inputs(around: Surroundings, config_path: str) -> tuple[str, ...]:
    """What is missing is only worth a watch inside the workspace."""
    configs = [os.path.join(folder, CONFIG_NAME) for folder in around.folders]
    if config_path:
        del configs[configs.index(config_path) + 1 :]
    present = [*(place.path for place in around.places if place.exists), *filter(os.path.islink, configs)]
    return (
        *(path for path in configs if is_in(path, around.workspace) or os.path.exists(path)),
        *(place.path for place in around.places if is_in(place.owner, around.workspace)),
        *map(os.path.realpath, present),  # a database at the top is often a link into the build folder
    )


def _short(path: str, folders: Sequence[str]) -> str:
    folder = next((folder for folder in folders if folder and is_within(path, folder)), None)
    return path[len(folder) :].lstrip(os.sep) if folder else path
