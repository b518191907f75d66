"""Gets a build's own flags by running a command of it. Only what the user has asked for comes here."""

import asyncio
import contextlib
import io
import os
import shlex
import shutil
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from cuda_lsp.backends.toolchain import find_nvcc
from cuda_lsp.host.environment import path_of, safe_environment
from cuda_lsp.host.files import is_within, read_text, write_whole
from cuda_lsp.host.observer import observe, preloading
from cuda_lsp.host.processes import log_limit
from cuda_lsp.model.errors import UserError
from cuda_lsp.project import build_files
from cuda_lsp.project.build_output import entries_of, printed_entries
from cuda_lsp.project.database import JSON_NAME, Entry, load_database
from cuda_lsp.project.invocation import invocation_of
from cuda_lsp.project.records import Capture, add_capture
from cuda_lsp.syntax import source
from cuda_lsp.workspace.workspace import Workspace

_TOLD_CHARACTERS = 600


class Captured(NamedTuple):
    argv: Sequence[str]
    folder: str
    status: int
    entries: list[Entry]


async def run_build(
    workspace: Workspace, argv: Sequence[str], folder: str, echo: Callable[[bytes], object]
) -> Captured:
    """The user's own command, in the user's own environment."""
    runner, output = workspace.compiler.runner, io.BytesIO()
    own = safe_environment(workspace.project.barred_folders(os.path.join(folder, JSON_NAME)))
    environment = os.environ | await preloading(runner, own)

    def on_output(chunk: bytes) -> None:
        echo(chunk)
        output.write(chunk)

    status, calls = await observe(runner, argv, folder, environment, on_output, is_attended=True)
    run = [each for where, words in calls for each in entries_of(words, where)]
    known = {each.file for each in run}
    printed = (each for each in _printed(output.getvalue(), folder) if each.file not in known)
    return Captured(argv, folder, status, _distinct([*run, *printed]))


async def read_build(workspace: Workspace, build_file: str) -> Captured:
    """A dry run of make, or a configuration into the cache."""
    if (reading := build_files.reading_of(build_file)) is None:
        raise UserError(f"Only its build tells its flags. Run `{build_files.capture_command(build_file)}`.")
    runner, output, folder = workspace.compiler.runner, bytearray(), os.path.dirname(build_file)

    def on_output(chunk: bytes) -> None:
        output.extend(chunk)
        if len(output) > log_limit(runner.settings):
            raise UserError(
                f"{reading.argv[0]} printed too much. The setting outputLimitMb raises this limit."
            )

    if reading.output:
        await asyncio.to_thread(shutil.rmtree, reading.output, True)
    environment = _with_toolkit(workspace, build_file)
    try:
        async with asyncio.timeout(runner.settings.compile_timeout_seconds):
            status, _ = await observe(runner, reading.argv, folder, environment, on_output, is_attended=False)
    except TimeoutError as error:
        raise UserError(f"{reading.argv[0]} ran for longer than compileTimeoutSeconds.") from error
    entries = _printed(bytes(output), folder)
    if reading.output and not status:
        listed = (await asyncio.to_thread(load_database, os.path.join(reading.output, JSON_NAME))).entries
        entries = [msgspec.structs.replace(each, file=unit) for unit, own in listed.items() for each in own]
    if status and not entries:
        said = " ".join(output.decode(errors="replace").split())
        start = max(0, said.find("CMake Error")) or max(0, len(said) - _TOLD_CHARACTERS)
        raise UserError(f"`{shlex.join(reading.argv[:1])}` failed: {said[start:][:_TOLD_CHARACTERS]}")
    return Captured(reading.argv, folder, 0, _distinct(entries))


def keep(workspace: Workspace, captured: Captured) -> None:
    """Each file's command is kept for the project that holds the file."""
    by_project: dict[str, list[Entry]] = {}
    above: dict[str, set[str]] = {}
    for each in captured.entries:
        real = os.path.realpath(each.file)
        folders = workspace.project.folders_above(real)
        project = next((each for each in folders if is_within(captured.folder, each)), folders[0])
        by_project.setdefault(project, []).append(each)
        above.setdefault(project, {captured.folder}).update(folders)
    for project, entries in by_project.items():
        digests = build_files.digests(filter(os.path.isdir, above[project]))
        add_capture(project, Capture(tuple(captured.argv), captured.folder, digests, tuple(entries)))


def write_database(path: str, entries: Sequence[Entry]) -> None:
    """An earlier database there keeps its entries for other files."""
    earlier: list[dict[str, object]] = []
    if os.path.exists(path):
        try:
            earlier = msgspec.json.decode(read_text(path), type=list[dict[str, object]])
        except msgspec.DecodeError as error:
            raise UserError(f"{path} is no compile database, so it is left as it is: {error}") from error
    new = {each.file for each in entries}

    def is_replaced(each: dict[str, object]) -> bool:
        parts = os.path.dirname(path), str(each.get("directory", "")), str(each.get("file"))
        return os.path.normpath(os.path.join(*parts)) in new

    kept = (each for each in earlier if not is_replaced(each))
    write_whole(os.path.realpath(path), msgspec.json.format(msgspec.json.encode([*kept, *entries])))


def _printed(output: bytes, folder: str) -> list[Entry]:
    return list(printed_entries(source.normalize(output.decode(errors="replace")).split("\n"), folder))


def _distinct(entries: Sequence[Entry]) -> list[Entry]:
    """A script named nvcc, or a launcher, makes the same call again. The last names the real compiler."""
    calls = {(each.file, invocation_of(each, each.directory).words): each for each in entries}
    return list(calls.values())


def _with_toolkit(workspace: Workspace, build_file: str) -> dict[str, str]:
    """So that the build finds the nvcc that is used here, even if that is not on PATH."""
    environment = dict(os.environ)
    with contextlib.suppress(UserError):
        nvcc, _ = find_nvcc(workspace.settings.nvcc, workspace.project.barred_folders(build_file))
        environment.setdefault("CUDACXX", nvcc)
        environment["PATH"] = os.pathsep.join([os.path.dirname(nvcc), *path_of(environment)])
        # nvcc looks for its runtime in lib64, which the wheels lack.
        libraries = chain(environment.get("LIBRARY_PATH", "").split(os.pathsep), [f"{nvcc}/../../lib"])
        environment["LIBRARY_PATH"] = os.pathsep.join(map(os.path.normpath, filter(None, libraries)))
    return environment
