"""The API that the server and the commands share: from a file to its compile inputs, and on to a snapshot."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from cuda_lsp.backends.compiler import Compiler
from cuda_lsp.host.files import text_of, with_real_folder
from cuda_lsp.ide.snapshot import Snapshot
from cuda_lsp.ide.stated_blocks import stated_blocks
from cuda_lsp.model.binary import Binary, Sources
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.profile import Profile
from cuda_lsp.project.project import Project
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS
from cuda_lsp.project.targets import configured_targets
from cuda_lsp.project.trust import Trust
from cuda_lsp.settings import Settings
from cuda_lsp.syntax import source
from cuda_lsp.workspace.guessing import Guesser
from cuda_lsp.workspace.source_file import SourceFile

_MAX_TRIED = 3
_MAX_PREPROCESSED = 40  # units, in the search for one includer


class Workspace:
    def __init__(self, roots: Sequence[str], settings: Settings, *, is_editors: bool = False) -> None:
        self.trust = Trust()
        self.profile: Profile | None = None
        self._links: dict[str, str] = {}
        self.compiler = Compiler(settings, is_editors=is_editors)
        self.configure(roots, settings)

    def configure(self, roots: Sequence[str], settings: Settings) -> None:
        self.roots, self.settings = roots, settings
        self.project = Project(roots, settings, self.trust)
        self.compiler.configure(settings)
        self.guesser = Guesser(self.project, self.compiler.cache)

    def snapshot(self, file: SourceFile) -> Snapshot:
        state = file.text, file.results(), self.settings
        if file.last_snapshot is None or file.last_snapshot[0] != state:
            file.last_snapshot = state, Snapshot(*state)
        return file.last_snapshot[1]

    def with_blocks(self, binary: Binary, texts: Mapping[str, str]) -> Binary:
        """With the shapes that comments and settings state. They change no code, so no compile has them."""
        return replace(
            binary, blocks=stated_blocks(binary, partial(text_of, texts=texts), self.settings.block or "")
        )

    def real_path(self, given: str) -> str:
        """Of a file that the user names. A link is remembered, since nvcc would be given that."""
        named, real = with_real_folder(given), os.path.realpath(given)
        if os.path.islink(named):
            self._links[real] = named
        else:
            self._links.pop(real, None)
        return real

    async def inputs(
        self, unit: str, texts: Mapping[str, str], shown_arch: str | None = None
    ) -> list[CompileInput]:
        """One for each architecture, the shown one first."""
        link = self._links.get(unit)
        command = await asyncio.to_thread(
            lambda: self.guesser.with_remembered(self.project.command_for(unit, link))
        )
        targets, _ = await self.compiler.finder.targets(command)
        shown = configured_targets([shown_arch], targets, "The chosen architecture") if shown_arch else ()
        return [CompileInput(command, target, texts) for target in dict.fromkeys((*shown, *targets))]

    async def every_input(self, unit: str) -> list[CompileInput]:
        """One for each architecture of each command that the builds have for the unit."""
        found: dict[object, CompileInput] = {}
        commands = await asyncio.to_thread(self.project.commands_for, unit, self._links.get(unit))
        for command in map(self.guesser.with_remembered, commands):
            how = (
                command.nvcc,
                command.host_compiler,
                command.flags,
                command.preprocessor,
                command.built_archs,
            )
            for target in await self.compiler.finder.every_target(command):
                found.setdefault((how, target), CompileInput(command, target, {}))
        return list(found.values())

    async def sources(self, given: CompileInput) -> Sources:
        """What a compile would read, once the headers that it misses have been looked for."""
        while (sources := await self.compiler.sources(given)).missing:
            if (trial := await self.guesser.find_header(given, sources.missing[0])) is None:
                break
            given = trial
        return sources

    async def candidates(self, path: str, text: str, preferred: Collection[str] = ()) -> list[str]:
        """The units to try for a file, best first. Empty for plain C++, and for other languages."""
        masked = source.mask(text)
        has_main = path.endswith(".cu") and re.search(r"\bint\s+main\s*\(", masked) is not None
        if has_main or await asyncio.to_thread(self.project.units.is_unit, path):
            return [path]
        if path.endswith(HOST_ENDINGS):
            return []
        includers = await asyncio.to_thread(self.project.units.includers, path)
        if not includers and path.endswith(CUDA_ENDINGS):
            async with contextlib.aclosing(self._hidden_includers(path, (), _MAX_PREPROCESSED)) as hidden:
                includers = [unit] if (unit := await anext(hidden, None)) else []
        ordered = [unit for unit in includers if unit in preferred] + includers[:_MAX_TRIED]
        is_cuda = path.endswith((".cu", ".cuh")) or (
            path.endswith(CUDA_ENDINGS) and re.search(r"\b__(?:global|device)__\b", masked)
        )
        return list(dict.fromkeys([*ordered, path] if is_cuda else ordered))

    async def includers(self, header: str) -> list[str]:
        """Every unit that includes it."""
        plain = await asyncio.to_thread(self.project.units.includers, header)
        return plain + [unit async for unit in self._hidden_includers(header, plain, None)]

    async def _hidden_includers(
        self, header: str, known: Collection[str], limit: int | None
    ) -> AsyncGenerator[str]:
        """Where an include is a macro or a flag, only the preprocessor can tell what it leads to."""
        doubtful = await asyncio.to_thread(self.project.units.with_hidden_includes, header)
        for unit in [each for each in doubtful if each not in known][:limit]:
            try:
                sources = await self.sources((await self.inputs(unit, {}))[0])
            except UserError:  # it is told when that unit is compiled
                continue
            if header in sources.own or header in sources.system:
                yield unit
