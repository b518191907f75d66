"""`cuda-lsp check`: holds kernels to their expectations."""

import argparse
import re
from collections.abc import Awaitable
from pathlib import Path
from urllib.parse import quote

from cuda_lsp import __version__
from cuda_lsp.cli import COULD_NOT_ANALYSE, EXPECTATION_BROKEN
from cuda_lsp.cli.options import add_compile_options, paths_of, with_workspace
from cuda_lsp.cli.output import print_json, printable, report_errors
from cuda_lsp.cli.progress import for_each
from cuda_lsp.host.files import shown_path
from cuda_lsp.ide.diagnostics import RULES
from cuda_lsp.ide.types import count
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.workspace.gate import Failure, Gate, Shard, Verdict
from cuda_lsp.workspace.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files, folders or a compile database")
    parser.add_argument("--format", choices=["text", "json", "sarif"], default="text")
    parser.add_argument("--sarif", dest="format", action="store_const", const="sarif", help="print SARIF")
    parser.add_argument(
        "--shard", type=_shard, default=Shard(), metavar="I/N", help="check part I of N, from 1"
    )
    add_compile_options(parser)


def run(args: argparse.Namespace) -> int:
    def check(workspace: Workspace) -> Awaitable[Verdict]:
        gate = Gate(workspace, lambda items, work: for_each(workspace, items, work))
        return gate.check(paths_of(args), args.shard)

    verdict = with_workspace(args, check)
    report_errors(verdict.errors)
    if args.format == "sarif":
        print_json(_sarif(verdict))
    elif args.json or args.format == "json":
        print_json(verdict)
    else:
        _print(verdict)
    return COULD_NOT_ANALYSE if verdict.errors else EXPECTATION_BROKEN if verdict.broken else 0


def _print(verdict: Verdict) -> None:
    for note in verdict.notes:
        print(printable(note))
    for each in verdict.broken:
        print(printable(f"{shown_path(each.file)}:{each.line}: error: {each.message}"))
    held = f"{count(verdict.kernels, 'kernel')} in {count(len(verdict.files), 'unit')}"
    ending = f"{count(len(verdict.broken), 'failure')}, {count(len(verdict.errors), 'error')}"
    print(f"Held {held} to {count(verdict.expectations, 'expectation')}: {ending}.")


def _shard(text: str) -> Shard:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise argparse.ArgumentTypeError("write it as I/N, with I from 1 to N")
    return Shard(int(found[1]), int(found[2]))


def _sarif(verdict: Verdict) -> dict[str, object]:
    def location(each: Failure) -> dict[str, object]:
        path = Path(shown_path(each.file))
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
        return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": each.line}}}

    codes = (DiagnosticCode.EXPECTATION, DiagnosticCode.LAUNCH)
    rules = [{"id": code, "shortDescription": {"text": RULES[code].given_for}} for code in codes]
    failures = [{"level": "error", "message": {"text": error}} for error in verdict.errors]
    remarks = [{"level": "warning", "message": {"text": note}} for note in verdict.notes]
    run = {
        "tool": {"driver": {"name": "cuda-lsp", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not failures, "toolExecutionNotifications": failures + remarks}
        ],
        "results": [
            {
                "ruleId": each.code,
                "level": "error",
                "message": {"text": each.message},
                "locations": [location(each)],
            }
            for each in verdict.broken
        ],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
