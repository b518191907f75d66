"""Compiling files as they are on disk, to the end. This is how the commands use a workspace."""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.analysis.linked import linked
from cuda_lsp.binaries.containers import is_built
from cuda_lsp.host.files import is_in, read_source, shown_path
from cuda_lsp.host.processes import Priority
from cuda_lsp.ide.diagnostics.compile import advised
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.provenance import unread_note
from cuda_lsp.ide.rendered import Rendered
from cuda_lsp.ide.snapshot import Snapshot
from cuda_lsp.model.binary import Binary, HostCode
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.annotations import may_be_annotated
from cuda_lsp.workspace import built_files
from cuda_lsp.workspace.dependencies import files_behind, include_folders
from cuda_lsp.workspace.launches import with_launches
from cuda_lsp.workspace.linking import link_of
from cuda_lsp.workspace.profiles import matched
from cuda_lsp.workspace.source_file import SourceFile
from cuda_lsp.workspace.unit_search import UnitSearch
from cuda_lsp.workspace.workspace import Workspace

_MAX_ERRORS = 10
_CAUSE = "command"


class Analysed(Struct, frozen=True):
    """One file: a binary for each architecture, and what went wrong."""

    path: str
    binaries: list[Binary]
    errors: list[str]


class Dependencies(NamedTuple):
    files: set[str]  # with the places where an include was looked for in vain
    is_whole: bool  # a missing header ends the preprocessor


def files_of(workspace: Workspace, paths: Sequence[str]) -> list[str]:
    """A folder stands for its units, and a compile database for those under its project."""
    found = []
    for given in paths:
        path, project = workspace.real_path(given), workspace.project
        if (os.path.isdir(path) or path.endswith(".json")) and not is_built(path):
            if not (
                units := project.units.contents(path).units
                if os.path.isdir(path)
                else project.builds.use_database(path)
            ):
                raise UserError(f"{given} holds no CUDA unit.")
            found += units
        else:
            found.append(path)
    return list(dict.fromkeys(found))


def disk_text(path: str) -> str:
    return read_source(path) or ""


async def read(
    workspace: Workspace, path: str, is_wanted: Callable[[str], bool] = bool, *, launches: bool = True
) -> Analysed:
    """A built file as it is, with the symbols that are wanted, or a source file compiled."""
    if not is_built(path):
        return await analyse(workspace, path, launches=launches)
    result = Analysed(path, [], [])
    try:
        async for binary in built_files.binaries(workspace, path, is_wanted):
            result.binaries.append(binary)
    except UserError as error:
        result.errors.append(str(error))
    return result


async def analyse(
    workspace: Workspace,
    path: str,
    *,
    unit: str | None = None,
    texts: Mapping[str, str] = frozendict(),
    layout: Mapping[str, str | None] = frozendict(),
    on_start: Callable[[CompileInput], object] = lambda _: None,
    launches: bool = True,
) -> Analysed:
    """Never raises: one file's trouble does not stop the others. `launches` costs a host pass."""
    try:
        inputs = [replace(each, layout=layout) for each in await _inputs(workspace, path, texts, unit)]
    except UserError as error:
        return Analysed(path, [], [str(error)])
    for each in inputs:
        on_start(each)
    return await compile_all(workspace, path, inputs, launches=launches)


async def compile_all(
    workspace: Workspace, path: str, inputs: Sequence[CompileInput], *, launches: bool = True
) -> Analysed:
    one_at_a_time = asyncio.Lock()  # the first architecture's host pass does most of the others' work

    async def host_code(given: CompileInput) -> HostCode:
        async with one_at_a_time:
            return await workspace.compiler.host_code(given)

    async def compile_for(given: CompileInput) -> Binary:
        passes: list[asyncio.Task[HostCode]] = []

        async def compile_once(trial: CompileInput) -> Binary:
            for each in passes:
                each.cancel()
            passes[:] = [asyncio.create_task(host_code(trial))] if launches else []
            return await workspace.compiler.compile(trial, _CAUSE)

        try:
            given, binary = await workspace.guesser.compile(given, compile_once)
            if not (passes and binary.kernels):
                return binary
            binary = linked(binary, await link_of(workspace, given, binary, Priority.FOREGROUND))
            return await with_launches(workspace, given, binary, await passes[0])
        finally:
            for each in passes:
                each.cancel()

    compiles = map(compile_for, inputs)
    result = Analysed(path, [], [])
    for outcome in await asyncio.gather(*compiles, return_exceptions=True):
        if isinstance(outcome, Binary):
            result.binaries.append(workspace.with_blocks(outcome, inputs[0].texts))
            result.errors.extend(_errors(outcome))
        elif isinstance(outcome, UserError):
            result.errors.append(f"{shown_path(path)}: {outcome}")
        else:
            raise outcome
    return result


def snapshots(
    workspace: Workspace, path: str, binary: Binary, alone: Binary | None = None
) -> Iterator[Snapshot]:
    """Of the file itself. For a unit, also of each file with the user's kernels, launches or annotations."""
    sources = binary.sources
    holding = {each.place.file for each in binary.functions}
    holding |= {each.place.file for each in binary.host.launches} if binary.host else set()
    # The project's own headers count as the system's where they come through -isystem.
    vendored = {file for file in sources.system if is_in(file, include_folders(binary.command))}
    others = sorted((sources.own.keys() | vendored) - {path}) if path == binary.command.unit else []
    for file in others if binary.is_built else [path, *others]:
        text = disk_text(file)
        is_shown = file in holding and sources.is_users(file) and (text or not binary.is_built)
        if file == path or is_shown or may_be_annotated(text):
            analysis = FileAnalysis(
                file,
                text,
                [binary],
                policy=workspace.project.policy_for(file),
                text_of=disk_text,
                alone=alone,
                profile=matched(workspace.profile, binary),
            )
            yield workspace.snapshot(SourceFile(file, text, Rendered(analysis, workspace.settings)))


async def _inputs(
    workspace: Workspace, path: str, texts: Mapping[str, str], unit: str | None
) -> list[CompileInput]:
    text = texts[path] if path in texts else read_source(path)
    if text is None:
        raise UserError(f"{shown_path(path)} is not a file that can be read.")
    if not (candidates := [unit] if unit else await workspace.candidates(path, text)):
        raise UserError(f"{shown_path(path)} is not CUDA, and no CUDA unit includes it.")
    search = UnitSearch(path, candidates)
    while True:
        inputs = await workspace.inputs(search.unit, texts if search.unit == path else {**texts, path: text})
        if search.is_settled:
            return inputs
        _, binary = await workspace.guesser.compile(
            inputs[0], partial(workspace.compiler.compile, cause=_CAUSE)
        )
        search.consider(binary, text)


def _errors(binary: Binary) -> Iterator[str]:
    for error in binary.errors[:_MAX_ERRORS]:
        place = (
            f"{shown_path(error.place.file)}:{error.place.line}"
            if error.place
            else shown_path(binary.command.unit)
        )
        yield f"{place}: error: {advised(error, binary.command)[:900]} ({binary.arch})"
    if binary.errors and binary.command.unread_build:
        yield unread_note(binary.command.unread_build)


async def files_read(workspace: Workspace, inputs: Iterable[CompileInput]) -> Dependencies:
    """Asks the preprocessor, since no reading of `#include` lines can tell."""
    files: set[str] = set()
    is_whole = True
    for each in inputs:
        sources = await workspace.sources(each)
        files |= sources.system | files_behind(sources, each.command, ()).difference(each.command.inputs)
        is_whole &= not sources.missing
    return Dependencies(files, is_whole)
