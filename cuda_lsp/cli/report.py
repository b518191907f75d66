"""`cuda-lsp report`: figures for each kernel and each line."""

import argparse
import asyncio
import contextlib
import os

from msgspec import Struct

from cuda_lsp.analysis.functions import uncalled
from cuda_lsp.analysis.instances import Instance, instances_of
from cuda_lsp.build import inputs
from cuda_lsp.build.job import Request
from cuda_lsp.cli import COULD_NOT_ANALYSE, batch
from cuda_lsp.cli.options import add_compile_options, with_planner
from cuda_lsp.cli.output import print_json, print_table, printable
from cuda_lsp.features import report
from cuda_lsp.features.figure_cells import FIGURE_HEADERS, figure_cells
from cuda_lsp.features.provenance import caveats
from cuda_lsp.features.screen import Rendered, Screen
from cuda_lsp.features.view import FileView
from cuda_lsp.model.build import Build
from cuda_lsp.model.errors import UserError
from cuda_lsp.parse.names import short_name
from cuda_lsp.parse.outline import outline
from cuda_lsp.session import experiments
from cuda_lsp.session.planner import Planner

_SOURCE_WIDTH = 72


class _Section(Struct, frozen=True):
    path: str
    build: Build
    screens: list[tuple[FileView, Screen]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a CUDA file, a header or a folder")
    parser.add_argument("--all-lines", action="store_true", help="annotate every line, not only notable ones")
    add_compile_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.all_lines:
        args.set.append("lineHints=all")
    errors: list[str] = []

    async def work(planner: Planner) -> list[_Section]:
        files = batch.files_of(planner, args.paths)
        has_idle_core = len(files) < planner.compiler.runner.jobs
        found = await batch.for_each(
            planner, files, lambda path: _sections(planner, path, has_idle_core, errors)
        )
        return [section for sections in found for section in sections]

    sections = with_planner(args, work)
    if args.json:
        print_json(_as_json(sections) | {"errors": list(dict.fromkeys(errors))})
    else:
        for section in sections:
            _print(section)
    return COULD_NOT_ANALYSE if batch.report_errors(errors) else 0


async def _sections(planner: Planner, path: str, has_idle_core: bool, errors: list[str]) -> list[_Section]:
    file_outline = outline(inputs.read_source(path) or "")
    places = uncalled(path, file_outline, ())
    tasks: dict[str, asyncio.Task[Build | None]] = {}

    async def compile_alone(request: Request) -> Build | None:
        with contextlib.suppress(UserError):
            return await experiments.alone(planner.compiler, request, places)
        return None

    def alone(request: Request) -> asyncio.Task[Build | None]:
        if request.target.real not in tasks:
            tasks[request.target.real] = asyncio.create_task(compile_alone(request))
        return tasks[request.target.real]

    # Which functions nothing calls is known only after the front end, which leaves the other cores idle.
    analysed = await batch.analyse(
        planner, path, on_start=alone if places and has_idle_core else lambda _: None
    )
    errors += analysed.errors
    sections, settings = [], planner.settings
    for request, build in analysed.builds:
        if build.failed and not build.functions:
            continue
        wanted = not build.failed and uncalled(path, file_outline, build.functions)
        views = batch.views(planner, path, [build], await alone(request) if wanted else None)
        screens = [(view, Screen(view.text, [(Rendered(view, settings), True)], settings)) for view in views]
        sections.append(_Section(path, build, screens))
    for task in tasks.values():
        task.cancel()
    return sections


def _kernels(section: _Section) -> list[Instance]:
    """For a header, only the kernels that have code in it."""
    instances = instances_of(section.build)
    if section.path != section.build.command.unit:
        instances = [
            each for each in instances if any(place.file == section.path for place in each.function.places)
        ]
    return sorted(instances, key=lambda each: (each.function.place, each.key))


def _as_json(sections: list[_Section]) -> dict[str, object]:
    screens = [pair for section in sections for pair in section.screens]
    return {
        "kernels": [report.kernel_json(each) for section in sections for each in _kernels(section)],
        "functions": [
            report.function_json(view.path, view.build.arch, each)
            for view, _ in screens
            for each in (view.device_functions if view.has_lines else ())
        ],
        "diagnostics": [
            report.finding_json(view.path, view.build.arch, each)
            for view, screen in screens
            for each in screen.findings
        ],
    }


def _print(section: _Section) -> None:
    build = section.build
    title = f"{batch.shown_path(section.path)}: {build.arch}, {build.toolkit}, {build.command.origin}"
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
    for note in (*caveats(build.command), *build.limitations):
        print(printable(note))
    for view, screen in section.screens:
        _print_source(view, screen)
    print()


def _print_source(view: FileView, screen: Screen) -> None:
    labels = {hint.line: hint.label for hint in screen.hints}
    lines = sorted(labels.keys() | {finding.line for finding in screen.findings})
    if lines:
        print(f"\n{printable(batch.shown_path(view.path))}")
    notes: dict[int, list[str]] = {}
    for finding in screen.findings:
        notes.setdefault(finding.line, []).append(
            f"{finding.severity} [{finding.code}]: {finding.message[:700]}"
        )
    for line in lines:
        code = printable(screen.lines[line - 1].expandtabs(4).rstrip())
        code = code if len(code) <= _SOURCE_WIDTH else code[: _SOURCE_WIDTH - 1] + "…"
        print(f"{line:5}  {code:{_SOURCE_WIDTH}}  {labels.get(line, '')}".rstrip())
        for note in notes.get(line, ()):
            print(f"{'':7}^ {printable(note)}")
