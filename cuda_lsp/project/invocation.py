"""Takes a database entry apart into its compiler and that compiler's arguments."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from cuda_lsp.model.command import INCLUDE_VARIABLES, Dropped, DropReason
from cuda_lsp.project import clang
from cuda_lsp.project.compilers import CLANG_NAME, NVCC_NAME, WRAPPER_NAME, is_named
from cuda_lsp.project.database import Entry
from cuda_lsp.project.nvcc_options import NVCC, Argument
from cuda_lsp.project.options_files import OptionsFiles
from cuda_lsp.project.sources import HOST_ENDINGS
from cuda_lsp.project.words import split_options_file, split_posix, split_windows

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_USUAL_LAUNCHER = re.compile(r"(s?ccache|buildcache|distcc|icecc|env|kokkos_launch_compiler)(\.exe)?")
_SHELL_OPERATORS = frozenset({"&&", "||", ";", "|", "&", ">", ">>", "2>", "<"})


class Invocation(NamedTuple):
    """The default is a plain nvcc with no flags."""

    folder: str
    compiler: str = "nvcc"
    words: tuple[str, ...] = ()
    assignments: Mapping[str, str] = {}
    dropped: tuple[Dropped, ...] = ()
    is_windows: bool = False

    @property
    def is_clang(self) -> bool:
        return is_named(self.compiler, CLANG_NAME)

    def arguments(self, files: OptionsFiles) -> Iterator[Argument]:
        """With what nvcc's environment variables add, in nvcc's order."""
        if host_compiler := self._variable("NVCC_CCBIN"):
            yield from NVCC.parse(["-ccbin", host_compiler])
        yield from self._nvcc_arguments(self._variable("NVCC_PREPEND_FLAGS").split(), files)
        if self.is_clang:
            yield from clang.translate(files.expand(self.words, self.folder, self._split(split_posix)))
        else:
            yield from self._nvcc_arguments(list(self.words), files)
        yield from self._nvcc_arguments(self._variable("NVCC_APPEND_FLAGS").split(), files)

    def _nvcc_arguments(self, words: list[str], files: OptionsFiles) -> Iterator[Argument]:
        return NVCC.parse(files.expand(words, self.folder, self._split(split_options_file)))

    def _split(self, on_posix: Callable[[str], list[str]]) -> Callable[[str], list[str]]:
        return _split_windows_file if self.is_windows else on_posix

    def _variable(self, name: str) -> str:
        return self.assignments.get(name, os.environ.get(name, ""))


def invocation_of(entry: Entry, folder: str) -> Invocation:
    words = _forward_slashes(entry.words()) if entry.is_windows else entry.words()
    if not words:
        return Invocation(folder)
    at = _compiler_index(words)
    arguments = tuple(takewhile(lambda word: word not in _SHELL_OPERATORS, words[at + 1 :]))
    dropped = []
    assignments = {}
    for word in words[:at]:
        if _ASSIGNMENT.match(word):
            name, _, value = word.partition("=")
            assignments[name] = value
        if not word.startswith("NVCC_"):
            dropped.append(Dropped(word, _reason_before_compiler(word)))
    if after := words[at + 1 + len(arguments) :]:
        dropped.append(Dropped(" ".join(after), DropReason.OTHER_PROGRAM))
    compiler = words[at]
    if is_named(compiler, WRAPPER_NAME):
        compiler, arguments = "nvcc", tuple(_without_wrapper(arguments))
    return Invocation(folder, compiler, arguments, assignments, tuple(dropped), entry.is_windows)


def compiles_cuda(words: Sequence[str]) -> bool:
    """Whether the line is a call of a CUDA compiler, and no mere mention of one."""
    at = _compiler_index(list(words))
    is_launched = all(_ASSIGNMENT.match(each) or is_named(each, _USUAL_LAUNCHER) for each in words[:at])
    return bool(words) and is_launched and _is_a_compiler(words[at])


def _is_a_compiler(word: str) -> bool:
    return any(is_named(word, name) for name in (NVCC_NAME, CLANG_NAME, WRAPPER_NAME))


def _without_wrapper(words: Sequence[str]) -> Iterator[str]:
    """kokkos_launch_compiler names the host compiler after the wrapper."""
    for word in dropwhile(lambda each: each[:1] != "-" and not each.endswith(HOST_ENDINGS), words):
        if not word.startswith(("--nvcc-wrapper-", "--remove-duplicate-link-files")):
            yield word.replace("-std=gnu++", "-std=c++")


def _reason_before_compiler(word: str) -> DropReason:
    if word.partition("=")[0] in INCLUDE_VARIABLES:
        return DropReason.UNKNOWN
    routine = _ASSIGNMENT.match(word) or is_named(word, _USUAL_LAUNCHER)
    return DropReason.LAUNCHER if routine else DropReason.RUNS_A_PROGRAM


def _compiler_index(words: list[str]) -> int:
    """The first word named like a CUDA compiler, else the first that no launcher accounts for."""
    programs = [at for at, word in enumerate(words) if word[:1] != "-" and not _ASSIGNMENT.match(word)]
    for at in programs:
        is_a_value = at > 0 and words[at - 1] in NVCC.options
        if not is_a_value and _is_a_compiler(words[at]):
            return at
    return next((at for at in programs if not is_named(words[at], _USUAL_LAUNCHER)), 0)


def _split_windows_file(text: str) -> list[str]:
    return _forward_slashes(split_windows(text))


def _forward_slashes(words: list[str]) -> list[str]:
    return [word if word.startswith("-D") else word.replace("\\", "/") for word in words]
