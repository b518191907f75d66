"""What the commands that compile share: their options, and compiling many files at once."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.backends.job import Request
from cuda_lsp.cli.output import print_error
from cuda_lsp.host.files import read_source
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.findings import advised
from cuda_lsp.model.binary import Binary
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.preprocessed import is_library
from cuda_lsp.workspace.unit_search import UnitSearch
from cuda_lsp.workspace.workspace import Workspace

_MAX_ERRORS = 10


class Analysed(Struct, frozen=True):
    """One file: a build for each architecture, and what went wrong."""

    path: str
    binaries: list[tuple[Request, Binary]]
    errors: list[str]


def files_of(workspace: Workspace, paths: Sequence[str]) -> list[str]:
    """A folder stands for its units, and a compile database for those under its project."""
    found = []
    for given in paths:
        path = workspace.real_path(given)
        if os.path.isdir(path) or path.endswith(".json"):
            units = (
                workspace.project.units(path)
                if os.path.isdir(path)
                else workspace.project.units_listed_in(path)
            )
            if not units:
                raise UserError(f"{given} holds no CUDA unit.")
            found += units
        else:
            found.append(path)
    return list(dict.fromkeys(found))


async def analyse(
    workspace: Workspace,
    path: str,
    texts: Mapping[str, str] | None = None,
    unit: str | None = None,
    on_start: Callable[[Request], object] = lambda _: None,
    layout: Mapping[str, str | None] | None = None,
) -> Analysed:
    """Never raises: one file's trouble does not stop the others."""
    texts = texts or {}
    try:
        requests = await _requests(workspace, path, texts, unit)
    except UserError as error:
        return Analysed(path, [], [str(error)])
    requests = [replace(request, layout=layout or {}) for request in requests]
    for request in requests:
        on_start(request)
    outcomes = await asyncio.gather(*map(workspace.compiler.compile, requests), return_exceptions=True)
    result = Analysed(path, [], [])
    for request, outcome in zip(requests, outcomes, strict=True):
        if isinstance(outcome, Binary):
            result.binaries.append((request, outcome))
            result.errors.extend(_errors(outcome))
        elif isinstance(outcome, UserError):
            result.errors.append(f"{shown_path(path)}: {outcome}")
        else:
            raise outcome
    return result


async def for_each[T, R](
    workspace: Workspace, items: Sequence[T], work: Callable[[T], Awaitable[R]]
) -> list[R]:
    """As many at once as there are jobs, with a progress bar on a terminal."""
    slots = asyncio.Semaphore(workspace.compiler.runner.jobs + 1)
    with _progress(len(items)) as advance:

        async def one(item: T) -> R:
            async with slots:
                result = await work(item)
            advance()
            return result

        return await asyncio.gather(*map(one, items))


def views(
    workspace: Workspace, path: str, binaries: Sequence[Binary], alone: Binary | None = None
) -> Iterator[FileAnalysis]:
    """Of the file itself, and of the project's other files that hold its kernels or an annotation."""
    binary = binaries[0]
    holding = {each.place.file for one in binaries for each in one.functions}
    for file in [path, *sorted(binary.sources.own.keys() - {path})]:
        is_project = not is_library(file)
        text = read_source(file) or "" if file == path or is_project else ""
        if file == path or (
            path == binary.command.unit and is_project and (file in holding or "cuda-lsp" in text)
        ):
            yield FileAnalysis(file, text, binaries, policy=workspace.project.policy_for(file), alone=alone)


def report_errors(errors: Sequence[str]) -> bool:
    for error in dict.fromkeys(errors):
        print_error(error)
    return bool(errors)


def shown_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


async def _requests(
    workspace: Workspace, path: str, texts: Mapping[str, str], unit: str | None
) -> list[Request]:
    text = texts[path] if path in texts else read_source(path)
    if text is None:
        raise UserError(f"{shown_path(path)} is not a file that can be read.")
    candidates = [unit] if unit else await asyncio.to_thread(workspace.candidates, path, text)
    if not candidates:
        raise UserError(f"{shown_path(path)} is not CUDA, and no CUDA unit includes it.")
    search = UnitSearch(path, candidates)
    while True:
        requests = await workspace.requests(
            search.unit, texts if search.unit == path else {**texts, path: text}
        )
        if search.is_settled:
            return requests
        search.consider(await workspace.compiler.compile(requests[0]), text)


def _errors(binary: Binary) -> list[str]:
    errors = [message for message in binary.messages if message.severity == "error"][:_MAX_ERRORS]
    places = (
        f"{shown_path(e.place.file)}:{e.place.line}" if e.place else shown_path(binary.command.unit)
        for e in errors
    )
    return [
        f"{place}: error: {advised(error)[:700]} ({binary.arch})"
        for place, error in zip(places, errors, strict=True)
    ]


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if total < 2 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Compiling", total=total)
        yield lambda: progress.advance(task)
