"""`cuda-lsp sass`: SASS or PTX interleaved with source."""

import argparse

from cuda_lsp.cli import COULD_NOT_ANALYSE
from cuda_lsp.cli.options import add_compile_options, add_profile_option, load_named_profile, with_workspace
from cuda_lsp.cli.output import print_error, printable, report_errors
from cuda_lsp.ide.listings import ListingKind, listing
from cuda_lsp.ide.lookup import has_code_in, is_named
from cuda_lsp.ide.provenance import notes
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.profile import Profile
from cuda_lsp.syntax.names import parse_name
from cuda_lsp.workspace import batch
from cuda_lsp.workspace.profiles import matched
from cuda_lsp.workspace.workspace import Workspace

_MAX_NAMED = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--kernel", metavar="NAME", help="a name, an instance, a mangled name or a glob")
    parser.add_argument("--ptx", action="store_true", help="list PTX instead")
    add_profile_option(parser)
    add_compile_options(parser, json=False)


def run(args: argparse.Namespace) -> int:
    def is_wanted(symbol: str) -> bool:
        return args.kernel is None or is_named(symbol, args.kernel)

    async def work(workspace: Workspace) -> tuple[batch.Analysed, Profile | None]:
        await load_named_profile(workspace)
        return await batch.read(
            workspace, workspace.real_path(args.file), is_wanted, launches=False
        ), workspace.profile

    analysed, profile = with_workspace(args, work)
    path = analysed.path
    if report_errors(
        [*analysed.errors, *(note for binary in analysed.binaries for note in binary.limitations)]
    ):
        return COULD_NOT_ANALYSE
    if not analysed.binaries:
        raise UserError(
            f"No kernel is named {args.kernel}." if args.kernel else f"{args.file} has no kernel."
        )
    if args.ptx and analysed.binaries[0].is_built:
        raise UserError("--ptx is for sources. `cuobjdump -ptx` prints the PTX of a built file.")
    for binary in analysed.binaries:
        here = [each for each in binary.functions if has_code_in(path, each, binary)]
        chosen = [each for each in here if is_wanted(each.symbol)]
        if args.kernel and not chosen:
            names = list(dict.fromkeys(parse_name(each.symbol).base for each in here))[:_MAX_NAMED]
            raise UserError(f"No kernel is named {args.kernel}. There are: {', '.join(names) or 'none'}.")
        for note in notes(binary):
            print_error(note)
        known = matched(profile, binary)
        for function in sorted(chosen, key=lambda each: (each.place, each.symbol)):
            found = listing(
                function,
                binary,
                ListingKind.PTX if args.ptx else ListingKind.SASS,
                batch.disk_text,
                known.of(function, binary, batch.disk_text) if known else None,
            )
            print(printable("\n".join(found.lines)), end="\n\n")
    return 0
