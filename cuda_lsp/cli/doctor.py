"""`cuda-lsp doctor`."""

import argparse
import os

from cuda_lsp.cli import COULD_NOT_ANALYSE
from cuda_lsp.cli.options import add_compile_options, with_workspace
from cuda_lsp.cli.output import printable
from cuda_lsp.workspace.doctor import diagnose


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE")
    add_compile_options(parser, json=False)


def run(args: argparse.Namespace) -> int:
    path = args.file and os.path.realpath(args.file)
    text, is_well = with_workspace(args, lambda workspace: diagnose(workspace, path, {}))
    print(printable(text))
    return 0 if is_well else COULD_NOT_ANALYSE
