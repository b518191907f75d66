"""`cuda-lsp check`: holds kernels to their expectations."""

import argparse
import os
import re
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from cuda_lsp import __version__
from cuda_lsp.cli import COULD_NOT_ANALYSE, EXPECTATION_BROKEN
from cuda_lsp.cli.options import add_compile_options, with_workspace
from cuda_lsp.cli.output import print_json, printable, report_errors
from cuda_lsp.cli.progress import for_each
from cuda_lsp.host.files import read_source, shown_path
from cuda_lsp.ide.expectations import breaches
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.provenance import notes
from cuda_lsp.ide.types import count
from cuda_lsp.model.errors import UserError
from cuda_lsp.workspace import batch
from cuda_lsp.workspace.workspace import Workspace


class _Broken(Struct, frozen=True, order=True):
    file: str
    line: int
    message: str


class _Verdict(Struct):
    files: list[str]
    kernels: int
    broken: list[_Broken]
    errors: list[str]
    notes: list[str]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", default=["."], metavar="PATH", help="files, folders or a compile database"
    )
    parser.add_argument("--format", choices=["text", "json", "sarif"], default="text")
    parser.add_argument("--sarif", dest="format", action="store_const", const="sarif", help="print SARIF")
    parser.add_argument(
        "--shard", type=_shard, default=(1, 1), metavar="I/N", help="check part I of N, from 1"
    )
    add_compile_options(parser)


def run(args: argparse.Namespace) -> int:
    outcome = with_workspace(args, lambda workspace: _check(workspace, args))
    if args.format == "sarif":
        print_json(_sarif(outcome))
    elif args.json or args.format == "json":
        print_json(outcome)
    else:
        for note in outcome.notes:
            print(printable(note))
        for each in outcome.broken:
            print(printable(f"{shown_path(each.file)}:{each.line}: error: {each.message}"))
        totals = f"{count(outcome.kernels, 'kernel')} in {count(len(outcome.files), 'file')}"
        broken, errors = count(len(outcome.broken), "broken expectation"), count(len(outcome.errors), "error")
        print(f"{totals}: {broken}, {errors}.")
    if report_errors(outcome.errors):
        return COULD_NOT_ANALYSE
    return EXPECTATION_BROKEN if outcome.broken else 0


async def _check(workspace: Workspace, args: argparse.Namespace) -> _Verdict:
    index, shards = args.shard
    outcome = _Verdict(sorted(batch.files_of(workspace, args.paths))[index - 1 :: shards], 0, [], [], [])

    async def one(path: str) -> None:
        # An expectation holds for all of a header's instances, whichever unit has them.
        is_header = os.path.isfile(path) and not workspace.project.is_unit(path)
        annotated = is_header and "__global__" in (read_source(path) or "")
        for unit in (await workspace.includers(path) if annotated else []) or [""]:
            analysed = await batch.analyse(workspace, path, unit=unit or None)
            outcome.errors += analysed.errors
            for binary in analysed.binaries:
                outcome.notes += (f"{shown_path(binary.command.unit)}: {note}" for note in notes(binary))
                outcome.kernels += len(binary.kernels)
                try:
                    snapshots = [] if binary.failed else list(batch.snapshots(workspace, path, binary))
                except UserError as error:
                    outcome.errors.append(str(error))
                    continue
                outcome.broken += [found for each in snapshots for found in _broken(each.analysis)]

    await for_each(workspace, outcome.files, one)
    outcome.broken, outcome.errors = sorted(set(outcome.broken)), sorted(set(outcome.errors))
    outcome.notes = sorted(set(outcome.notes))
    return outcome


def _broken(analysis: FileAnalysis) -> list[_Broken]:
    return [_Broken(analysis.path, each.line, each.message) for each in breaches(analysis)]


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise argparse.ArgumentTypeError("write it as I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


def _sarif(outcome: _Verdict) -> dict[str, object]:
    def location(each: _Broken) -> dict[str, object]:
        path = Path(shown_path(each.file))
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
        return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": each.line}}}

    rule = {"id": "expectation", "shortDescription": {"text": "A kernel breaks what is expected of it."}}
    failures = [{"level": "error", "message": {"text": error}} for error in outcome.errors]
    remarks = [{"level": "warning", "message": {"text": note}} for note in outcome.notes]
    run = {
        "tool": {"driver": {"name": "cuda-lsp", "version": __version__, "rules": [rule]}},
        "invocations": [
            {"executionSuccessful": not failures, "toolExecutionNotifications": failures + remarks}
        ],
        "results": [
            {
                "ruleId": "expectation",
                "level": "error",
                "message": {"text": each.message},
                "locations": [location(each)],
            }
            for each in outcome.broken
        ],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
