"""`cuda-lsp report`: figures for each kernel and each line."""

import argparse
import asyncio
import contextlib
import importlib
import textwrap
from collections.abc import Iterable, Iterator

from cuda_lsp.analysis.functions import uncalled
from cuda_lsp.binaries.containers import DeviceCode, is_built
from cuda_lsp.cli import COULD_NOT_ANALYSE
from cuda_lsp.cli.options import (
    add_compile_options,
    add_profile_option,
    in_workspace,
    load_named_profile,
    paths_of,
    with_workspace,
)
from cuda_lsp.cli.output import json_text, print_error, report_errors
from cuda_lsp.cli.progress import for_each, progress_bar
from cuda_lsp.cli.report_parts import BinaryReport, ReportPart
from cuda_lsp.host.files import read_source
from cuda_lsp.host.parallel import forked
from cuda_lsp.host.processes import Priority
from cuda_lsp.host.scratch import Scratch
from cuda_lsp.ide.lookup import is_named
from cuda_lsp.model.binary import Binary
from cuda_lsp.model.command import Command
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.outline import outline
from cuda_lsp.workspace import batch, built_files, what_if
from cuda_lsp.workspace.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a CUDA file, a header, a folder or a built file"
    )
    parser.add_argument("--all-lines", action="store_true", help="annotate every line, not only notable ones")
    parser.add_argument("--kernel", metavar="NAME", help="a name, an instance, a mangled name or a glob")
    add_profile_option(parser)
    add_compile_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.all_lines:
        args.set.append("lineHints=all")
    errors: list[str] = []

    async def work(workspace: Workspace) -> tuple[Workspace, list[BinaryReport | DeviceCode]]:
        await load_named_profile(workspace)
        files = batch.files_of(workspace, paths_of(args))
        has_idle_core = len(files) < workspace.compiler.runner.jobs

        async def gather(path: str) -> list[BinaryReport] | list[DeviceCode]:
            try:
                if is_built(path):
                    return await built_files.unpack(workspace, path, unpacked.folder)
            except UserError as error:
                errors.append(str(error))
                return []
            return await _compiled(workspace, path, args.kernel, has_idle_core, errors)

        return workspace, [each for found in await for_each(workspace, files, gather) for each in found]

    with contextlib.closing(Scratch()) as unpacked:
        parts = _parts(*with_workspace(args, work), args, errors)
        (_print_json if args.json else _print_text)(parts, errors)
    return COULD_NOT_ANALYSE if report_errors(errors) else 0


def _parts(
    workspace: Workspace, items: list[BinaryReport | DeviceCode], args: argparse.Namespace, errors: list[str]
) -> Iterator[ReportPart]:
    """Each cubin is read and dropped in turn, so a library of any size takes the memory of its largest."""
    jobs = workspace.compiler.runner.jobs
    is_shared_out = len(items) >= 2 * jobs

    async def read(own: Workspace, code: DeviceCode) -> Binary:
        return await built_files.read(
            own,
            code,
            lambda symbol: is_named(symbol, args.kernel or "*"),
            with_live=args.json,
            meanwhile=_load_lanes,
        )

    def part(number: int) -> ReportPart:
        try:
            if isinstance(item := items[number], DeviceCode):
                code = item
                binary = in_workspace(workspace.settings, lambda own: read(own, code))
                item = BinaryReport(workspace, code.owner, binary, args.kernel)
            return item.part(as_json=args.json, jobs=1 if is_shared_out else jobs)
        except UserError as error:
            return ReportPart(errors=[str(error)])

    kernels = 0
    with progress_bar(len(items) * is_shared_out, "Reading") as advance:
        for each in forked(part, len(items), jobs if is_shared_out else 1):
            errors += each.errors
            kernels += each.kernel_count
            yield each
            advance()
    if args.kernel and not (kernels or errors):
        errors.append(f"No kernel is named {args.kernel}.")


def _load_lanes() -> None:
    """With numpy it is slow to import. Any sooner would delay nvdisasm's start."""
    importlib.import_module("cuda_lsp.analysis.lanes.tally")


def _print_text(parts: Iterable[ReportPart], _: list[str]) -> None:
    for each in parts:
        if each.text:
            print(each.text, flush=True)


def _print_json(parts: Iterable[ReportPart], errors: list[str]) -> None:
    """The kernels are printed as they come."""
    rest, separator = ReportPart(), '{\n  "kernels": [\n'
    for each in parts:
        for kernel in each.kernels:
            print(separator, textwrap.indent(kernel, "    "), sep="", end="")
            separator = ",\n"
        for name in ("functions", "diagnostics", "notes", "warnings"):
            getattr(rest, name).extend(getattr(each, name))
    others = {"functions": rest.functions, "diagnostics": rest.diagnostics}
    ending = json_text(others | {"notes": [*dict.fromkeys(rest.notes)], "errors": [*dict.fromkeys(errors)]})
    print(separator.removeprefix(","), "  ],", ending[1:], sep="")
    for warning in dict.fromkeys(rest.warnings):
        print_error(warning)


async def _compiled(
    workspace: Workspace, path: str, pattern: str | None, has_idle_core: bool, errors: list[str]
) -> list[BinaryReport]:
    file_outline = outline(read_source(path) or "")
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

    analysed = await batch.analyse(workspace, path, on_start=on_start)
    errors += analysed.errors
    reports = []
    for binary in analysed.binaries:
        if binary.functions or not binary.failed:
            wanted, alone = not binary.failed and uncalled(path, file_outline, binary.functions), None
            if wanted and (started := tasks.get((binary.command, binary.arch))):
                alone = await started
            elif wanted:
                alone = await compile_alone((await workspace.inputs(binary.command.unit, {}, binary.arch))[0])
            reports.append(BinaryReport(workspace, path, binary, pattern, alone))
    for task in tasks.values():
        task.cancel()
    return reports
