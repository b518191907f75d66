"""What the commands that compile share: their options, and compiling many files at once."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.build import inputs
from cuda_lsp.build.job import Request
from cuda_lsp.cli.output import print_error
from cuda_lsp.features.findings import advised
from cuda_lsp.features.view import FileView
from cuda_lsp.model.build import Build
from cuda_lsp.model.errors import UserError
from cuda_lsp.parse.preprocessed import is_library
from cuda_lsp.session.planner import Planner
from cuda_lsp.session.unit_search import UnitSearch

_MAX_ERRORS = 10


class Analysed(Struct, frozen=True):
    """One file: a build for each architecture, and what went wrong."""

    path: str
    builds: list[tuple[Request, Build]]
    errors: list[str]


def files_of(planner: Planner, paths: Sequence[str]) -> list[str]:
    """A folder stands for its units, and a compile database for those under its project."""
    found = []
    for given in paths:
        path = planner.real_path(given)
        if os.path.isdir(path) or path.endswith(".json"):
            units = (
                planner.project.units(path) if os.path.isdir(path) else planner.project.units_listed_in(path)
            )
            if not units:
                raise UserError(f"{given} holds no CUDA unit.")
            found += units
        else:
            found.append(path)
    return list(dict.fromkeys(found))


async def analyse(
    planner: Planner,
    path: str,
    texts: Mapping[str, str] | None = None,
    unit: str | None = None,
    on_start: Callable[[Request], object] = lambda _: None,
    layout: Mapping[str, str | None] | None = None,
) -> Analysed:
    """Never raises: one file's trouble does not stop the others."""
    texts = texts or {}
    try:
        requests = await _requests(planner, path, texts, unit)
    except UserError as error:
        return Analysed(path, [], [str(error)])
    requests = [replace(request, layout=layout or {}) for request in requests]
    for request in requests:
        on_start(request)
    outcomes = await asyncio.gather(*map(planner.compiler.compile, requests), return_exceptions=True)
    result = Analysed(path, [], [])
    for request, outcome in zip(requests, outcomes, strict=True):
        if isinstance(outcome, Build):
            result.builds.append((request, outcome))
            result.errors.extend(_errors(outcome))
        elif isinstance(outcome, UserError):
            result.errors.append(f"{shown_path(path)}: {outcome}")
        else:
            raise outcome
    return result


async def for_each[T, R](planner: Planner, items: Sequence[T], work: Callable[[T], Awaitable[R]]) -> list[R]:
    """As many at once as there are jobs, with a progress bar on a terminal."""
    slots = asyncio.Semaphore(planner.compiler.runner.jobs + 1)
    with _progress(len(items)) as advance:

        async def one(item: T) -> R:
            async with slots:
                result = await work(item)
            advance()
            return result

        return await asyncio.gather(*map(one, items))


def views(
    planner: Planner, path: str, builds: Sequence[Build], alone: Build | None = None
) -> Iterator[FileView]:
    """Of the file itself, and of the project's other files that hold its kernels or an annotation."""
    build = builds[0]
    holding = {each.place.file for one in builds for each in one.functions}
    for file in [path, *sorted(build.sources.own.keys() - {path})]:
        is_project = not is_library(file)
        text = inputs.read_source(file) or "" if file == path or is_project else ""
        if file == path or (
            path == build.command.unit and is_project and (file in holding or "cuda-lsp" in text)
        ):
            yield FileView(file, text, builds, policy=planner.project.policy_for(file), alone=alone)


def report_errors(errors: Sequence[str]) -> bool:
    for error in dict.fromkeys(errors):
        print_error(error)
    return bool(errors)


def shown_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


async def _requests(planner: Planner, path: str, texts: Mapping[str, str], unit: str | None) -> list[Request]:
    text = texts[path] if path in texts else inputs.read_source(path)
    if text is None:
        raise UserError(f"{shown_path(path)} is not a file that can be read.")
    candidates = [unit] if unit else await asyncio.to_thread(planner.candidates, path, text)
    if not candidates:
        raise UserError(f"{shown_path(path)} is not CUDA, and no CUDA unit includes it.")
    search = UnitSearch(path, candidates)
    while True:
        requests = await planner.requests(
            search.unit, texts if search.unit == path else {**texts, path: text}
        )
        if search.is_settled:
            return requests
        search.consider(await planner.compiler.compile(requests[0]), text)


def _errors(build: Build) -> list[str]:
    errors = [message for message in build.messages if message.severity == "error"][:_MAX_ERRORS]
    places = (
        f"{shown_path(e.place.file)}:{e.place.line}" if e.place else shown_path(build.command.unit)
        for e in errors
    )
    return [
        f"{place}: error: {advised(error)[:700]} ({build.arch})"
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
