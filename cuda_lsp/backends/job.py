"""One attempt at a compile: its input, its tools, its scratch folders and its place in the queue."""

import asyncio
import contextlib
import itertools
import os
import shutil
import time
from collections.abc import Awaitable, Iterator, Sequence
from enum import Enum
from functools import cached_property
from typing import IO

from msgspec import Struct, field

from cuda_lsp.backends import overlay
from cuda_lsp.backends.fingerprint import Fingerprint, Reads, disk_digest, fingerprint
from cuda_lsp.backends.tools import Tools
from cuda_lsp.host.cache import key_of
from cuda_lsp.host.failures import Output
from cuda_lsp.host.files import changed_since, read_source, text_of
from cuda_lsp.host.processes import Priority, Runner
from cuda_lsp.model.command import INCLUDE_VARIABLES
from cuda_lsp.model.compile_input import CompileInput, Focus
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_directives import tagged

_serial = itertools.count()


class Step(Enum):
    """Within one compile, an earlier one gets a free processor first."""

    CACHE = "cache"
    PREPROCESSOR = "preprocessor"
    FRONT_END = "front end"
    PTXAS = "ptxas"
    NVCC = "nvcc"
    LINES = "lines"
    LIVE = "live registers"
    HOST_COMPILER = "host compiler"
    LINKER = "nvlink"


class Restart(Exception):
    """A file changed during the job, or the job has learnt that its overlay lacks something."""


class OverlayNeeds(Struct, frozen=True):
    """What compiles of a unit have shown that its overlay must hold, besides the unsaved files."""

    folders: set[str] = field(default_factory=set)  # that its includes pass through
    renumbered: set[str] = field(default_factory=set)  # headers with #line
    inherited_names: dict[str, str] = field(default_factory=dict)  # by the tag of a #line without a name


class Job:
    def __init__(
        self,
        given: CompileInput,
        tools: Tools,
        runner: Runner,
        needs: OverlayNeeds,
        focus: Focus | None = None,
        priority: Priority = Priority.FOREGROUND,
    ) -> None:
        self.input, self.tools, self.runner, self.needs, self.focus = given, tools, runner, needs, focus
        self._priority = priority
        self.command = command = given.command
        self.unit = command.unit
        self.main = command.link or self.unit  # what the compiler is given
        inherited = (tools.environment.get(name, "").split(os.pathsep) for name in INCLUDE_VARIABLES)
        named = filter(os.path.isabs, itertools.chain(command.paths, *inherited))
        self.search_path = list(map(os.path.realpath, named))
        names = command.spellings, command.prefix_maps, command.foreign_folders
        self.key = key_of(
            tools.identity, self.main, command.preprocessor, self.search_path, names, given.alone
        )
        self.started_ns = time.time_ns()
        self.spans: dict[Step, tuple[float, float]] = {}  # from the first start to the last end
        # In the editor the latest request matters most. A batch goes in order.
        self._rank = -next(_serial) if focus else next(_serial)
        self._folders: list[str] = []
        self._real_paths: dict[str, str] = {}

    def again(self) -> Job:
        """The same, with scratch folders of its own."""
        return Job(self.input, self.tools, self.runner, self.needs, self.focus, self._priority)

    @property
    def seconds(self) -> float:
        return (time.time_ns() - self.started_ns) / 1e9

    @cached_property
    def changed_texts(self) -> dict[str, str]:
        """The texts that the compiler must see in place of what is on disk."""
        texts = dict(self.input.texts)
        for path in {self.unit, *self.needs.renumbered} - texts.keys():
            if (on_disk := read_source(path)) is not None:
                texts[path] = on_disk
        texts = {path: tagged(text, path, self.needs.inherited_names) for path, text in texts.items()}
        return {path: text for path, text in texts.items() if source.digest(text) != disk_digest(path)}

    def text_of(self, path: str) -> str:
        return text_of(path, self.input.texts)

    def fingerprint(self, reads: Reads) -> Fingerprint:
        return fingerprint(reads, self.search_path, self.input.texts)

    def has_raced(self, read: Fingerprint) -> bool:
        """A file was written during the job, so it is not known which text the compiler saw."""
        unsaved = self.changed_texts.keys() & self.input.texts.keys()
        return not self.input.layout and changed_since(read.own.keys() - unsaved, self.started_ns)

    def resolve(self, spelled: str) -> str:
        """The real path of a file that a tool names."""
        if spelled not in self._real_paths:
            path = overlay.outside(spelled)
            self._real_paths[spelled] = os.path.realpath(path) if os.path.isabs(path) else path
        return self._real_paths[spelled]

    def folder(self) -> str:
        self._folders.append(self.runner.scratch.folder())
        return self._folders[-1]

    @contextlib.contextmanager
    def timing(self, step: Step) -> Iterator[None]:
        start, _ = self.spans.setdefault(step, (self.seconds, self.seconds))
        yield
        self.spans[step] = start, self.seconds

    async def run(
        self, argv: Sequence[str], folder: str, step: Step, stdout: IO[bytes] | None = None
    ) -> Output:
        plan = self.tools.plan
        environment = plan.environment if plan and argv[0] != self.tools.nvcc else self.tools.environment
        rank = self._rank, list(Step).index(step)
        with self.timing(step):
            return await self.runner.run(
                argv, folder, environment, rank=rank, priority=self._priority, stdout=stdout
            )

    def close(self) -> None:
        folders, self._folders = self._folders, []
        for folder in folders:
            remove_later(folder)


def remove_later(folder: str) -> None:
    asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, folder, True)


async def together(*work: Awaitable[object]) -> None:
    """Like a TaskGroup, but the first failure is raised as itself."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
