"""One compile: what was asked for, and the place and tools to do it with."""

import asyncio
import itertools
import os
import re
import shutil
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import IO

from msgspec import Struct

from cuda_lsp.backends import inputs
from cuda_lsp.backends.overlay import Needs, Overlay
from cuda_lsp.backends.plan import RESPONSE_FILE, SOURCE
from cuda_lsp.backends.tools import Tools
from cuda_lsp.host.cache import key_of
from cuda_lsp.host.failures import Output
from cuda_lsp.host.files import is_within, read_source, text_of
from cuda_lsp.host.processes import Runner
from cuda_lsp.model.binary import Place
from cuda_lsp.model.command import INCLUDE_VARIABLES, PATH_OPTIONS, Command, Target
from cuda_lsp.project.sources import HEADER_ENDINGS
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_directives import tagged

_serial = itertools.count()


class Step(IntEnum):
    """Within one compile, figures go before lines, and lines before live registers."""

    FIGURES = 0
    LINES = 1
    LIVE = 2


class Focus(Struct):
    """Where the user is. `wanted` follows the screen while a compile runs."""

    path: str
    edited_line: int | None = None
    symbol: str | None = None  # the selected instance of the kernel under edit
    wanted: range = range(0)  # kernels whose names are on these lines go first


class Request(Struct, frozen=True):
    command: Command
    target: Target
    texts: Mapping[str, str]  # what stands in for files on disk, by real path
    background: bool = False
    focus: Focus | None = None
    alone: tuple[Place, ...] = ()  # compile only the device functions whose names are here
    # Paths that are otherwise than on disk: each is a link to its value, or is not there.
    layout: Mapping[str, str | None] = {}
    figures_only: bool = False  # leave out the disassembly


class Job:
    def __init__(self, request: Request, tools: Tools, runner: Runner, needs: Needs) -> None:
        self.request, self.tools, self.runner, self.needs = request, tools, runner, needs
        self.unit = request.command.unit
        self.main = request.command.link or self.unit  # what the compiler is given
        inherited = (tools.environment.get(name, "").split(os.pathsep) for name in INCLUDE_VARIABLES)
        named = filter(os.path.isabs, itertools.chain(request.command.paths, *inherited))
        self.search_path = list(map(os.path.realpath, named))
        self.key = key_of(
            tools.identity, self.main, request.command.preprocessor, self.search_path, request.alone
        )
        # In the editor the latest request matters most. A batch goes in order.
        self._rank = -next(_serial) if request.focus else next(_serial)
        self._folders: list[str] = []
        self._real_paths: dict[str, str] = {}
        self.overlay = Overlay("", {}, (), {})

    @cached_property
    def overlays(self) -> dict[str, str]:
        """The texts that the compiler must see in place of what is on disk."""
        texts = dict(self.request.texts)
        for path in {self.unit, *self.needs.renumbered} - texts.keys():
            if (on_disk := read_source(path)) is not None:
                texts[path] = on_disk
        texts = {path: tagged(text, path) for path, text in texts.items()}
        return {path: text for path, text in texts.items() if source.digest(text) != inputs.disk_digest(path)}

    @property
    def unsaved(self) -> set[str]:
        """The files whose text on disk plays no part."""
        return self.overlays.keys() & self.request.texts.keys()

    def text_of(self, path: str) -> str:
        return text_of(path, self.request.texts)

    def fingerprint(self, reads: inputs.Reads) -> inputs.Fingerprint:
        return inputs.fingerprint(reads, self.search_path, self.request.texts)

    def reads(self, files: Mapping[str, bool]) -> inputs.Reads:
        """Sorts the preprocessor's files into the project's and the system's."""
        spelled = {self.main: False} | {self.overlay.real(path): flag for path, flag in files.items()}
        own: list[str] = []
        others: list[str] = []
        for path, flagged in spelled.items():
            if os.path.isabs(path):
                real = os.path.normpath(path) if flagged else self.resolve(path)
                foreign = flagged or any(is_within(real, folder) for folder in self.tools.include_folders)
                mine = real == self.unit or real in self.request.texts  # an open file is never foreign
                (others if foreign and not mine else own).append(path)
        return inputs.Reads(tuple(own), tuple(others))

    def resolve(self, spelled: str) -> str:
        """The real path of a file that a tool names."""
        if spelled not in self._real_paths:
            path = self.overlay.real(spelled)
            self._real_paths[spelled] = os.path.realpath(path) if os.path.isabs(path) else path
        return self._real_paths[spelled]

    def folder(self) -> str:
        self._folders.append(self.runner.scratch.folder())
        return self._folders[-1]

    def stage(self, texts: Mapping[str, str], *, for_shell: bool = False) -> tuple[str, str]:
        """Prepares a folder to preprocess in. Returns it, and the file to give the compiler."""
        folder = self.folder()
        wanted = [os.path.dirname(self.main), *self.search_path, *self.needs.folders]
        self.overlay = Overlay(
            os.path.join(folder, "fs"), texts, filter(os.path.isdir, wanted), self.request.layout
        )
        write(folder, RESPONSE_FILE, source.encode("\n".join(map(_response_word, self._host_words()))))
        main = self.overlay.path(self.main)
        if self.unit.endswith(HEADER_ENDINGS) or (for_shell and re.search(r"[^\w@+=:./\\-]", main, re.A)):
            include = f"#include <{main}>\n" if '"' in main else f'#include "{main}"\n'
            write(folder, SOURCE, source.encode(include))
            main = SOURCE
        return folder, main

    def _host_words(self) -> Iterator[str]:
        pairs = self.request.command.preprocessor
        # nvcc puts these flags before its own -include, where the project's come after it.
        if any(option == "-include" for option, _ in pairs):
            yield from ("-include", "cuda_runtime.h")
        for option, value in pairs:
            if option in PATH_OPTIONS and os.path.isabs(value):
                real = os.path.realpath(value)
                # The host compiler must see that nvcc names the toolkit's folders too.
                if not any(is_within(real, own) for own in self.tools.include_folders):
                    value = self.overlay.path(real)
            yield from (option, value)

    async def run(
        self, argv: Sequence[str], folder: str, step: Step, stdout: IO[bytes] | None = None
    ) -> Output:
        environment = self.tools.plan.environment if self.tools.plan else self.tools.environment
        if argv[0] == self.tools.nvcc:
            environment = self.tools.environment
        return await self.runner.run(
            argv,
            folder,
            environment,
            rank=(self._rank, step),
            background=self.request.background,
            stdout=stdout,
        )

    def close(self) -> None:
        folders, self._folders = self._folders, []
        for folder in folders:
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)


async def together(*work: Awaitable[object]) -> None:
    """Like gather, but the first failure, or a cancellation, ends all the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def write(folder: str, name: str, data: bytes) -> None:
    with open(os.path.join(folder, name), "wb") as file:
        file.write(data)


def read(folder: str, name: str) -> bytes:
    with open(os.path.join(folder, name), "rb") as file:
        return file.read()


def _response_word(word: str) -> str:
    return '"' + (word.replace("\\", "\\\\") if os.sep == "/" else word).replace('"', '\\"') + '"'
