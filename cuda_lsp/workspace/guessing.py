"""Flags for a file whose build has not been read, from what the compiler misses.

A guess is kept only if the message that asked for it goes away, and is then remembered for the unit. Where a
build lists the unit, its command is the truth: an error stands, and its cure is only offered.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from cuda_lsp.backends.toolchain import toolkits_with
from cuda_lsp.host.cache import Cache, key_of
from cuda_lsp.host.files import is_within, read_source
from cuda_lsp.model.binary import Binary, Message
from cuda_lsp.model.command import Command, Cure
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.project.cures import flags_for_pytorch, named_cure
from cuda_lsp.project.header_search import HeaderSearch, empty_submodules, in_environments
from cuda_lsp.project.project import Project
from cuda_lsp.syntax.compiler_output import missing_include

type Compile = Callable[[CompileInput], Awaitable[Binary]]

_MAX_GUESSES, _MAX_OFFERED = 40, 5
_TOOLKIT_LIBRARY = re.compile(r"cu(blas|sparse|rand|fft|solver|dnn|pti)|nccl|nvrtc|npp|nvml|nvjpeg", re.I)
_PYTHON_PACKAGE = re.compile(r"(torch|ATen|c10|pybind11|numpy)/|Python\.h")


class Guesser:
    def __init__(self, project: Project, cache: Cache) -> None:
        self._project, self._cache, self._search = project, cache, HeaderSearch()
        self._known: dict[str, list[Cure]] = {}  # the cache may be off

    def with_remembered(self, command: Command) -> Command:
        if not command.may_guess:
            return command
        for cure in self._remembered(command):
            if not cure.header or os.path.isfile(cure.header):
                command = self._project.cured(command, cure)
        return command

    async def compile(self, given: CompileInput, compile: Compile) -> tuple[CompileInput, Binary]:
        """With the input that it ended on. Its errors say what is known of their causes."""
        binary = await compile(given)
        while asked := await asyncio.to_thread(self._next_guess, binary):
            message, cure = asked
            trial = self._with(given, cure)
            result = await compile(trial)
            if any((each.text, each.place) == (message.text, message.place) for each in result.messages):
                break
            given, binary = trial, result
            self._remember(given.command, cure)
        return given, await asyncio.to_thread(self._explained, binary) if binary.messages else binary

    async def find_header(self, given: CompileInput, name: str) -> CompileInput | None:
        """For a caller that runs only the preprocessor."""
        cures = await asyncio.to_thread(self._folders, given.command, name)
        if len(cures) != 1 or not _may_take(given.command, cures[0]):
            return None
        self._remember(given.command, cures[0])
        return self._with(given, cures[0])

    def _next_guess(self, binary: Binary) -> tuple[Message, Cure] | None:
        for message in binary.messages if binary.command.may_guess else ():
            cures = self._cures(message, binary)
            if len(cures) == 1 and _may_take(binary.command, cures[0]):
                return message, cures[0]
        return None

    def _cures(self, message: Message, binary: Binary) -> list[Cure]:
        if name := missing_include(message):
            return self._folders(binary.command, name)
        return [cure] if (cure := named_cure(message, binary)) else []

    def _folders(self, command: Command, name: str) -> list[Cure]:
        if os.path.isabs(name):
            return []
        top = self._project.top(command.unit)
        places = [("-I", each) for each in self._search.in_project(name, top)]
        above = [each for each in self._project.folders_above(command.unit) if is_within(each, top)]
        places = places or [*filter(None, [in_environments(name, above)])]
        flags: tuple[str, ...] = ()
        if any(folder.endswith(f"torch{os.sep}include") for _, folder in places):
            flags = flags_for_pytorch("".join(read_source(f"{each}/setup.py") or "" for each in above))
        return [Cure(flags, include=each, header=os.path.join(each[1], name)) for each in places]

    def _explained(self, binary: Binary) -> Binary:
        def explain(message: Message) -> Message:
            cures, name = tuple(self._cures(message, binary)[:_MAX_OFFERED]), missing_include(message)
            cause = self._why_missing(binary.command, name) if name and not cures else ""
            return replace(message, cures=cures, cause=cause)

        return replace(binary, messages=tuple(map(explain, binary.messages)))

    def _why_missing(self, command: Command, name: str) -> str:
        if others := toolkits_with(name, command.barred):
            return (
                f"This toolkit lacks it, and that of {others[0]} has it: name that one in the nvcc setting."
            )
        if found := _TOOLKIT_LIBRARY.match(name):
            return f"It belongs to NVIDIA's {found[0].lower()} library, which no toolkit here has."
        if found := _PYTHON_PACKAGE.match(name):
            package = "PyTorch" if found[1] in ("torch", "ATen", "c10") else found[1] or "Python's headers"
            return f"It comes with {package}, which no Python environment in or above this folder has."
        empty = empty_submodules(self._project.top(command.unit))
        stem = re.split(r"[/.]", name.lower())[0]
        if likely := [each for each in empty if stem in each.lower()] or empty:
            return f"The submodule {', '.join(likely[:3])} is empty: run `git submodule update --init`."
        return ""

    def _with(self, given: CompileInput, cure: Cure) -> CompileInput:
        command = self._project.cured(given.command, cure)
        return replace(given, command=command, target=command.targets[0] if cure.arch else given.target)

    def _remembered(self, command: Command) -> list[Cure]:
        key = _key(command)
        return self._known.get(key) or self._cache.get(key, list[Cure]) or []

    def _remember(self, command: Command, cure: Cure) -> None:
        cures = self._known[_key(command)] = [*(e for e in self._remembered(command) if e != cure), cure]
        self._cache.put(_key(command), cures)


def _may_take(command: Command, cure: Cure) -> bool:
    """An architecture that someone has chosen stays."""
    is_chosen = cure.arch and command.targets and not any(each.arch for each in command.guessed)
    is_new = cure not in command.guessed and len(command.guessed) < _MAX_GUESSES
    return command.may_guess and is_new and not is_chosen


def _key(command: Command) -> str:
    return key_of("guesses", command.unit, command.stated)
