"""`cuda-lsp report`: figures for each kernel and each line."""

import argparse
import asyncio
import contextlib
import os

from msgspec import Struct

from cuda_lsp.analysis.functions import uncalled
from cuda_lsp.analysis.instances import Instance, instances_of
from cuda_lsp.backends.job import Request
from cuda_lsp.cli import COULD_NOT_ANALYSE, batch
from cuda_lsp.cli.options import add_compile_options, with_workspace
from cuda_lsp.cli.output import print_json, print_table, printable
from cuda_lsp.host.files import read_source
from cuda_lsp.ide import json_output
from cuda_lsp.ide.figure_cells import FIGURE_HEADERS, figure_cells
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.provenance import caveats
from cuda_lsp.ide.snapshot import Rendered, Snapshot
from cuda_lsp.model.binary import Binary
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.names import short_name
from cuda_lsp.syntax.outline import outline
from cuda_lsp.workspace import what_if
from cuda_lsp.workspace.workspace import Workspace

_SOURCE_WIDTH = 72


class _Section(Struct, frozen=True):
    path: str
    binary: Binary
    snapshots: list[tuple[FileAnalysis, Snapshot]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a CUDA file, a header or a folder")
    parser.add_argument("--all-lines", action="store_true", help="annotate every line, not only notable ones")
    add_compile_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.all_lines:
        args.set.append("lineHints=all")
    errors: list[str] = []

    async def work(workspace: Workspace) -> list[_Section]:
        files = batch.files_of(workspace, args.paths)
        has_idle_core = len(files) < workspace.compiler.runner.jobs
        found = await batch.for_each(
            workspace, files, lambda path: _sections(workspace, path, has_idle_core, errors)
        )
        return [section for sections in found for section in sections]

    sections = with_workspace(args, work)
    if args.json:
        print_json(_as_json(sections) | {"errors": list(dict.fromkeys(errors))})
    else:
        for section in sections:
            _print(section)
    return COULD_NOT_ANALYSE if batch.report_errors(errors) else 0


async def _sections(
    workspace: Workspace, path: str, has_idle_core: bool, errors: list[str]
) -> list[_Section]:
    file_outline = outline(read_source(path) or "")
    places = uncalled(path, file_outline, ())
    tasks: dict[str, asyncio.Task[Binary | None]] = {}

    async def compile_alone(request: Request) -> Binary | None:
        with contextlib.suppress(UserError):
            return await what_if.alone(workspace.compiler, request, places)
        return None

    def alone(request: Request) -> asyncio.Task[Binary | None]:
        if request.target.real not in tasks:
            tasks[request.target.real] = asyncio.create_task(compile_alone(request))
        return tasks[request.target.real]

    # Which functions nothing calls is known only after the front end, which leaves the other cores idle.
    analysed = await batch.analyse(
        workspace, path, on_start=alone if places and has_idle_core else lambda _: None
    )
    errors += analysed.errors
    sections, settings = [], workspace.settings
    for request, binary in analysed.binaries:
        if binary.failed and not binary.functions:
            continue
        wanted = not binary.failed and uncalled(path, file_outline, binary.functions)
        views = batch.views(workspace, path, [binary], await alone(request) if wanted else None)
        snapshots = [
            (analysis, Snapshot(analysis.text, [(Rendered(analysis, settings), True)], settings))
            for analysis in views
        ]
        sections.append(_Section(path, binary, snapshots))
    for task in tasks.values():
        task.cancel()
    return sections


def _kernels(section: _Section) -> list[Instance]:
    """For a header, only the kernels that have code in it."""
    instances = instances_of(section.binary)
    if section.path != section.binary.command.unit:
        instances = [
            each for each in instances if any(place.file == section.path for place in each.function.places)
        ]
    return sorted(instances, key=lambda each: (each.function.place, each.key))


def _as_json(sections: list[_Section]) -> dict[str, object]:
    snapshots = [pair for section in sections for pair in section.snapshots]
    return {
        "kernels": [json_output.kernel_json(each) for section in sections for each in _kernels(section)],
        "functions": [
            json_output.function_json(analysis.path, analysis.binary.arch, each)
            for analysis, _ in snapshots
            for each in (analysis.device_functions if analysis.has_lines else ())
        ],
        "diagnostics": [
            json_output.finding_json(analysis.path, analysis.binary.arch, each)
            for analysis, snapshot in snapshots
            for each in snapshot.diagnostics
        ],
    }


def _print(section: _Section) -> None:
    binary = section.binary
    title = f"{batch.shown_path(section.path)}: {binary.arch}, {binary.toolkit}, {binary.command.origin}"
    rows = [
        [
            short_name(each.name),
            f"{os.path.basename(each.function.place.file)}:{each.function.place.line}",
            *figure_cells(each),
        ]
        for each in _kernels(section)
    ]
    if rows:
        print_table(["Kernel", "Where", *FIGURE_HEADERS], rows, title)
    else:
        print(printable(f"{title}\nNo kernels."))
    for note in (*caveats(binary.command), *binary.limitations):
        print(printable(note))
    for analysis, snapshot in section.snapshots:
        _print_source(analysis, snapshot)
    print()


def _print_source(analysis: FileAnalysis, snapshot: Snapshot) -> None:
    labels = {hint.line: hint.label for hint in snapshot.hints}
    lines = sorted(labels.keys() | {diagnostic.line for diagnostic in snapshot.diagnostics})
    if lines:
        print(f"\n{printable(batch.shown_path(analysis.path))}")
    notes: dict[int, list[str]] = {}
    for diagnostic in snapshot.diagnostics:
        notes.setdefault(diagnostic.line, []).append(
            f"{diagnostic.severity} [{diagnostic.code}]: {diagnostic.message[:700]}"
        )
    for line in lines:
        code = printable(snapshot.lines[line - 1].expandtabs(4).rstrip())
        code = code if len(code) <= _SOURCE_WIDTH else code[: _SOURCE_WIDTH - 1] + "…"
        print(f"{line:5}  {code:{_SOURCE_WIDTH}}  {labels.get(line, '')}".rstrip())
        for note in notes.get(line, ()):
            print(f"{'':7}^ {printable(note)}")
