"""`cuda-lsp capture`: runs the user's build, and remembers its nvcc commands."""

import argparse
import codecs
import os
import shlex
import sys

from cuda_lsp.cli import COULD_NOT_ANALYSE
from cuda_lsp.cli.options import in_workspace
from cuda_lsp.cli.output import print_error
from cuda_lsp.ide.types import count
from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import Settings
from cuda_lsp.workspace import capture
from cuda_lsp.workspace.workspace import Workspace

_NOTHING = (
    "The command compiled no CUDA file, so nothing was recorded. "
    "If the build was up to date, clean it first, or use `make -n -B`."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "cuda-lsp capture [--output FILE] (-- COMMAND... | BUILD_FILE)"
    parser.add_argument(
        "file",
        nargs="?",
        metavar="BUILD_FILE",
        help="a Makefile, CMakeLists.txt or meson.build to read instead",
    )
    parser.add_argument("--output", metavar="FILE", help="write a compile_commands.json instead of a record")


def run(args: argparse.Namespace) -> int:
    if bool(args.flags) == bool(args.file) or not (args.flags or os.path.isfile(args.file)):
        raise UserError("Give the build command after --, as in `cuda-lsp capture -- make -n -B`.")

    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def echo(chunk: bytes) -> None:
        sys.stdout.write(decoder.decode(chunk))
        sys.stdout.flush()

    async def work(workspace: Workspace) -> capture.Captured:
        if args.file:
            found = await capture.read_build(workspace, os.path.realpath(args.file))
        else:
            found = await capture.run_build(workspace, args.flags, os.path.realpath("."), echo)
        if found.entries and args.output:
            capture.write_database(os.path.abspath(args.output), found.entries)
        elif found.entries:
            capture.keep(workspace, found)
        return found

    captured = in_workspace(Settings(), work)
    files = count(len({each.file for each in captured.entries}), "CUDA file")
    print_error(f"Recorded the commands for {files}." if captured.entries else _NOTHING)
    if captured.status:
        print_error(f"{shlex.quote(captured.argv[0])} ended with status {captured.status}.")
    return COULD_NOT_ANALYSE if captured.status or not captured.entries else 0
