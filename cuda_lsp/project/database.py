"""A build's list of commands, indexed by the CUDA units that it compiles."""

import os
import re
from collections.abc import Iterable
from functools import cache, cached_property

import msgspec
from msgspec import Struct

from cuda_lsp.host.files import absolute, is_windows_path, parents, read_text
from cuda_lsp.model.errors import Fault
from cuda_lsp.project.pytorch import cuda_commands
from cuda_lsp.project.words import split_posix, split_windows

JSON_NAME = "compile_commands.json"
NINJA_NAME = "build.ninja"

_LANGUAGE = re.compile(r"""-x(?<![^\s"'-]-x)["']?[ =]*["']?(cuda|cu|c\+\+|hip|c)(?![^\s"'])""")
_WRAPPED = re.compile(r"""\bnvcc_wrapper["']?\s(?!.*--host-only)""")
_FORCED_INCLUDE = re.compile(r"-include\b(?!-)|-imacros|-optf|-options-file|\s@")
_WINDOWS_PROGRAM = re.compile(r'\s*"?[A-Za-z]:[\\/]|\s*\S+\.exe\s')


class Entry(Struct, frozen=True, gc=False, omit_defaults=True):
    file: str
    directory: str = "."
    command: str = ""
    arguments: tuple[str, ...] = ()

    @property
    def is_windows(self) -> bool:
        return is_windows_path(self.directory) or _WINDOWS_PROGRAM.match(self._line) is not None

    @property
    def is_cuda(self) -> bool:
        # The language also tells nvcc from its own g++ children, which Bear records for the same file.
        language = _LANGUAGE.search(self._line)
        if language and "nvcc_wrapper" not in self._line:
            return language[1] in ("cu", "cuda")
        return self.file.endswith(".cu") or bool(_WRAPPED.search(self._line) and not self.file.endswith(".c"))

    @property
    def is_for_an_include(self) -> bool:
        """Bazel's extractor gives each header the command of a unit that includes it."""
        is_header = re.search(r"\.(cuh|h\w*|in[cl]|[it]pp)$", self.file)
        return bool(is_header) and re.split(r"[\\/]", self.file)[-1] not in self._line

    @property
    def may_force_includes(self) -> bool:
        """A quick look, which spares most commands their parsing."""
        return _FORCED_INCLUDE.search(self._line) is not None

    @property
    def _line(self) -> str:
        return " ".join(self.arguments) or self.command

    def words(self) -> list[str]:
        words = self.arguments or (split_windows if self.is_windows else split_posix)(self.command)
        return [word.replace("\0", "") for word in words]


class Database:
    def __init__(self, path: str, entries: Iterable[Entry]) -> None:
        self.path = path
        self.entries: dict[str, list[Entry]] = {}  # by real path
        self.links: dict[str, str] = {}  # for the units that it names by a link
        real_folder = cache(os.path.realpath)
        working_folder = cache(self.working_folder)
        for entry in entries:
            if not (entry.command or entry.arguments) or not entry.is_cuda or entry.is_for_an_include:
                continue
            file = entry.file.replace("\\", "/") if "\\" in entry.file and entry.is_windows else entry.file
            folder, name = os.path.split(absolute(file, working_folder(entry.directory)))
            unit = os.path.join(real_folder(folder), name)
            real = os.path.realpath(unit) if os.path.islink(unit) else unit
            if real not in self.entries and real != unit:
                self.links[real] = unit
            self.entries.setdefault(real, []).append(entry)

    def working_folder(self, directory: str) -> str:
        return absolute(directory, os.path.dirname(self.path))

    def neighbour(self, path: str) -> str | None:
        """The unit of the same name beside `path`, else the first in the nearest folder that has any."""
        namesake = os.path.splitext(path)[0] + ".cu"
        if namesake in self.entries:
            return namesake
        return next(filter(None, map(self._first_unit_under.get, parents(path))), None)

    @cached_property
    def _first_unit_under(self) -> dict[str, str]:
        first: dict[str, str] = {}
        for unit in sorted(self.entries, key=lambda unit: (unit.count(os.sep), unit)):
            for folder in parents(unit):
                if first.setdefault(folder, unit) != unit:
                    break
        return first


def load_database(path: str) -> Database:
    text = read_text(path)
    try:
        if os.path.basename(path) == NINJA_NAME:
            return Database(path, (Entry(file, command=command) for file, command in cuda_commands(text)))
        return Database(path, msgspec.json.decode(text, type=list[Entry]))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Fault(f"{path} is not a complete compile database: {error}") from error
