"""`cuda-lsp sass`: SASS or PTX interleaved with source."""

import argparse
import fnmatch

from cuda_lsp.cli import COULD_NOT_ANALYSE, batch
from cuda_lsp.cli.options import add_compile_options, with_workspace
from cuda_lsp.cli.output import printable
from cuda_lsp.host.files import read_source
from cuda_lsp.ide.listings import listing
from cuda_lsp.model.binary import Function
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.names import parse_name, short_name

_MAX_NAMED = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--kernel", metavar="NAME", help="a name, an instance, a mangled name or a glob")
    parser.add_argument("--ptx", action="store_true", help="list PTX instead")
    add_compile_options(parser, json=False)


def run(args: argparse.Namespace) -> int:
    analysed = with_workspace(
        args, lambda workspace: batch.analyse(workspace, workspace.real_path(args.file))
    )
    path = analysed.path
    if batch.report_errors(
        [*analysed.errors, *(note for _, binary in analysed.binaries for note in binary.limitations)]
    ):
        return COULD_NOT_ANALYSE
    for _, binary in analysed.binaries:
        here = [
            f
            for f in binary.functions
            if path == binary.command.unit or any(p.file == path for p in f.places)
        ]
        chosen = [each for each in here if args.kernel is None or _is_named(each, args.kernel)]
        if args.kernel and not chosen:
            names = list(dict.fromkeys(parse_name(each.symbol).base for each in here))[:_MAX_NAMED]
            raise UserError(f"No kernel is named {args.kernel}. There are: {', '.join(names) or 'none'}.")
        for function in sorted(chosen, key=lambda each: (each.place, each.symbol)):
            found = listing(
                function, binary, "ptx" if args.ptx else "sass", lambda file: read_source(file) or ""
            )
            print(printable("\n".join(found.lines)), end="\n\n")
    return 0


def _is_named(function: Function, wanted: str) -> bool:
    name = parse_name(function.symbol)
    spellings = (function.symbol, name.base, name.qualified, name.instance, short_name(name, 1000))
    return any(fnmatch.fnmatchcase(each.replace(" ", ""), wanted.replace(" ", "")) for each in spellings)
