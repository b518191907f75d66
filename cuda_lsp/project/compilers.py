"""Which of the programs that a command names may be run."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from itertools import chain

from cuda_lsp.host.files import absolute, is_within, with_real_folder
from cuda_lsp.model.command import Dropped, DropReason
from cuda_lsp.project.trust import Trust

_VERSION = r"(-?\d[\d.]*)?(\.exe)?"
NVCC_NAME = re.compile(rf"nvcc{_VERSION}", re.I)
WRAPPER_NAME = re.compile(r"nvcc_wrapper")  # Kokkos's script, which hands C++ files to nvcc
CLANG_NAME = re.compile(rf"([\w.]+-)*clang(\+\+)?{_VERSION}", re.I)
_HOST_NAME = re.compile(rf"(([\w.]+-)*(gcc|g\+\+|cc|c\+\+|clang|clang\+\+)|cl|nvc\+\+|icpx|icpc){_VERSION}")
_NVCC_OR_GCC = re.compile(r"nvcc(\.exe)?|gcc")
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
# nvcc puts both compilers' paths between double quotes in a shell command.
_ACTIVE_IN_QUOTES = re.compile(r'[$`"\n]' if os.name == "nt" else r'[$`"\n\\]')


def is_named(path: str, name: re.Pattern[str]) -> bool:
    return name.fullmatch(path.replace("\\", "/").rpartition("/")[2]) is not None


def locate(program: str, folder: str) -> str:
    """A bare name is looked up on PATH, and stays bare if it is not there."""
    if _is_bare(program):
        found = shutil.which(program)
        return os.path.abspath(found) if found else program
    return absolute(os.path.expanduser(program), folder)


def _is_bare(program: str) -> bool:
    return "/" not in program and "\\" not in program


class CompilerGate:
    """Judges the compilers of one command, and keeps the reasons."""

    def __init__(self, workspace: Sequence[str], trust: Trust) -> None:
        self._workspace = workspace
        self._trust = trust
        self.dropped: list[Dropped] = []
        self.untrusted: list[str] = []

    def nvcc(self, program: str, folder: str) -> str | None:
        if _is_bare(program) and is_named(program, NVCC_NAME):
            return None
        return self._admit(locate(program, folder), NVCC_NAME, program)

    def host_compiler(self, program: str, folder: str) -> str | None:
        path = locate(program, folder)
        if os.path.isabs(path) and os.path.isdir(path):
            path = os.path.join(path, "cl.exe" if os.name == "nt" else "gcc")
        return self._admit(path, _HOST_NAME, f"-ccbin {program}")

    def barred_folders(self) -> tuple[str, ...]:
        """The environment's search entries in the workspace. A trusted compiler frees its own."""
        roots = [os.path.join(os.environ[name], "bin") for name in _TOOLKIT_VARIABLES if os.environ.get(name)]
        lists = (os.environ.get(name, "").split(os.pathsep) for name in ("PATH", "LD_LIBRARY_PATH"))
        # The home folder holds the user's own tools, and this program's environment is running already.
        home, own = os.path.realpath(os.path.expanduser("~")), os.path.realpath(sys.prefix)
        tops = [top for top in self._workspace if not is_within(home, top)]
        inside = [
            folder
            for folder in dict.fromkeys(filter(os.path.isabs, chain(roots, *lists)))
            if any(
                is_within(each, top)
                for each in (os.path.normpath(folder), os.path.realpath(folder))
                for top in tops
            )
            and not is_within(os.path.realpath(folder), own)
        ]
        freed = []
        for folder in inside:
            found = next(
                filter(os.path.isfile, (os.path.join(folder, name) for name in ("nvcc", "nvcc.exe", "gcc"))),
                None,
            )
            if found and self._admit(found, _NVCC_OR_GCC, found):
                freed += [folder, os.path.join(os.path.dirname(folder), "lib")]
        return tuple(folder for folder in inside if folder not in freed)

    def _admit(self, path: str, name: re.Pattern[str], written: str) -> str | None:
        reason = self._objection(path, name)
        if reason:
            self.dropped.append(Dropped(written, reason))
        return None if reason else path

    def _objection(self, path: str, name: re.Pattern[str]) -> DropReason | None:
        if not is_named(path, name):
            return DropReason.NOT_A_COMPILER
        if _ACTIVE_IN_QUOTES.search(path):
            return DropReason.SHELL_CHARACTERS
        if not (os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK)):
            return DropReason.NOT_FOUND
        if path.lower().endswith(".exe") and os.name != "nt":
            return DropReason.WINDOWS_PROGRAM
        if not self._is_supplied(path):
            return None
        decision = self._trust.decision(path)
        if decision is None:
            self.untrusted.append(path)
        return None if decision else DropReason.UNTRUSTED

    def _is_supplied(self, path: str) -> bool:
        # A link in the workspace chooses the program even if its target lies outside.
        spellings = (path, with_real_folder(path), os.path.realpath(path))
        # /proc/self/cwd and /dev/fd lead somewhere else in each process.
        places = (*self._workspace, "/proc", "/dev")
        return any(is_within(spelling, place) for spelling in spellings for place in places)
