"""`cuda-lsp report`: figures for each kernel and each line."""

import argparse
import asyncio
import contextlib
import os

from msgspec import Struct

from cuda_lsp.analysis.functions import uncalled
from cuda_lsp.analysis.instances import Instance, instances_of
from cuda_lsp.cli import COULD_NOT_ANALYSE
from cuda_lsp.cli.options import add_compile_options, paths_of, with_workspace
from cuda_lsp.cli.output import print_error, print_json, print_table, printable, report_errors
from cuda_lsp.cli.progress import for_each
from cuda_lsp.host.files import read_source, shown_path
from cuda_lsp.host.processes import Priority
from cuda_lsp.ide import json_output
from cuda_lsp.ide.figure_cells import FIGURE_HEADERS, figure_cells
from cuda_lsp.ide.lookup import has_code_in
from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.ide.provenance import flag_notes, notes
from cuda_lsp.ide.snapshot import Snapshot
from cuda_lsp.model.binary import Binary
from cuda_lsp.model.command import Command
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.distinguish import distinct_names
from cuda_lsp.syntax.outline import outline
from cuda_lsp.workspace import batch, what_if
from cuda_lsp.workspace.workspace import Workspace

_SOURCE_WIDTH = 72


class _FileReport(Struct, frozen=True):
    path: str
    binary: Binary
    snapshots: list[Snapshot]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a CUDA file, a header, a folder or a cubin")
    parser.add_argument("--all-lines", action="store_true", help="annotate every line, not only notable ones")
    add_compile_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.all_lines:
        args.set.append("lineHints=all")
    errors: list[str] = []

    async def work(workspace: Workspace) -> list[_FileReport]:
        files = batch.files_of(workspace, paths_of(args))
        has_idle_core = len(files) < workspace.compiler.runner.jobs
        found = await for_each(
            workspace, files, lambda path: _sections(workspace, path, has_idle_core, errors)
        )
        return [section for sections in found for section in sections]

    sections = with_workspace(args, work)
    if args.json:
        for note in dict.fromkeys(note for each in sections for note in flag_notes(each.binary.command)):
            print_error(note)  # few read the notes in the JSON
        print_json(_as_json(sections) | {"errors": list(dict.fromkeys(errors))})
    else:
        for section in sections:
            _print(section)
    return COULD_NOT_ANALYSE if report_errors(errors) else 0


async def _sections(
    workspace: Workspace, path: str, has_idle_core: bool, errors: list[str]
) -> list[_FileReport]:
    file_outline = outline("" if batch.is_built(path) else read_source(path) or "")
    places = uncalled(path, file_outline, ())
    tasks: dict[tuple[Command, str], asyncio.Task[Binary | None]] = {}

    async def compile_alone(given: CompileInput) -> Binary | None:
        with contextlib.suppress(UserError):
            return await what_if.alone(workspace.compiler, given, places, Priority.FOREGROUND)
        return None

    def on_start(given: CompileInput) -> None:
        # Which functions nothing calls is known only after the front end, which leaves the other cores idle.
        if places and has_idle_core:
            tasks[given.command, given.target.real] = asyncio.create_task(compile_alone(given))

    analysed = await batch.read(workspace, path, on_start=on_start)
    errors += analysed.errors
    sections = []
    for binary in analysed.binaries:
        if binary.functions or not binary.failed:
            wanted = not binary.failed and uncalled(path, file_outline, binary.functions)
            alone = None
            if wanted and (started := tasks.get((binary.command, binary.arch))):
                alone = await started
            elif wanted:
                alone = await compile_alone((await workspace.inputs(binary.command.unit, {}, binary.arch))[0])
            sections.append(_FileReport(path, binary, list(batch.snapshots(workspace, path, binary, alone))))
    for task in tasks.values():
        task.cancel()
    return sections


def _kernels(section: _FileReport) -> list[Instance]:
    here = (
        each for each in instances_of(section.binary) if has_code_in(section.path, each.function, each.binary)
    )
    return sorted(here, key=lambda each: (each.function.place, each.key))


def _as_json(sections: list[_FileReport]) -> dict[str, object]:
    snapshots = [snapshot for section in sections for snapshot in section.snapshots]
    return {
        "kernels": [
            json_output.kernel_json(each, outlines)
            for section in sections
            for outlines in [Outlines(section.binary.sources, batch.disk_text, {})]
            for each in _kernels(section)
        ],
        "functions": [
            json_output.function_json(analysis.path, analysis.binary.arch, each)
            for analysis in (snapshot.analysis for snapshot in snapshots)
            for each in (analysis.device_functions if analysis.has_lines else ())
        ],
        "diagnostics": [
            json_output.diagnostic_json(snapshot.analysis.path, snapshot.analysis.binary.arch, each)
            for snapshot in snapshots
            for each in snapshot.diagnostics
        ],
        "notes": list(dict.fromkeys(note for section in sections for note in notes(section.binary))),
    }


def _print(section: _FileReport) -> None:
    binary = section.binary
    title = f"{shown_path(section.path)}: {binary.arch}, {binary.toolkit}, {binary.command.origin}"
    kernels = _kernels(section)
    rows = [
        [
            name,
            f"{os.path.basename(each.function.place.file)}:{each.function.place.line}",
            *figure_cells(each),
        ]
        for each, name in zip(kernels, distinct_names([each.name for each in kernels]), strict=True)
    ]
    if rows:
        print_table(["Kernel", "Where", *FIGURE_HEADERS], rows, title)
    else:
        print(printable(f"{title}\nNo kernels."))
    for note in notes(binary):
        print(printable(note))
    for snapshot in section.snapshots:
        _print_source(snapshot)
    print()


def _print_source(snapshot: Snapshot) -> None:
    labels = {hint.line: hint.label for hint in snapshot.hints}
    lines = sorted(labels.keys() | {diagnostic.line for diagnostic in snapshot.diagnostics})
    if lines:
        print(f"\n{printable(shown_path(snapshot.analysis.path))}")
    remarks: dict[int, list[str]] = {}
    for diagnostic in snapshot.diagnostics:
        remarks.setdefault(diagnostic.line, []).append(
            f"{diagnostic.severity} [{diagnostic.code}]: {diagnostic.message[:700]}"
        )
    for line in lines:
        code = printable(snapshot.lines[line - 1].expandtabs(4).rstrip())
        code = code if len(code) <= _SOURCE_WIDTH else code[: _SOURCE_WIDTH - 1] + "…"
        print(f"{line:5}  {code:{_SOURCE_WIDTH}}  {labels.get(line, '')}".rstrip())
        for note in remarks.get(line, ()):
            print(f"{'':7}^ {printable(note)}")
