"""The options of the commands that compile, and the workspace that they describe."""

import argparse
import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Callable

import msgspec

from cuda_lsp.cli.output import print_error
from cuda_lsp.ide.stated_blocks import BLOCK_USAGE, parse_block
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.nvcc_options import NVCC
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS
from cuda_lsp.settings import Settings
from cuda_lsp.workspace.profiles import load_profile
from cuda_lsp.workspace.workspace import Workspace


def add_compile_options(parser: argparse.ArgumentParser, *, json: bool = True) -> None:
    parser.epilog = "Flags after -- go to nvcc, after the project's own."
    parser.add_argument(
        "--arch", action="append", default=[], metavar="A", help="architecture; may be repeated"
    )
    parser.add_argument("--nvcc", metavar="PATH", help="the compiler to use")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="any other setting, such as jobs=4"
    )
    parser.add_argument(
        "--block", type=_block, metavar="X[,Y[,Z]]", help="the block's shape, where no launch gives it"
    )
    parser.add_argument("--verbose", action="store_true", help="log each compile's route and times")
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")


def add_profile_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="FILE.ncu-rep", help="add what Nsight Compute measured")


async def load_named_profile(workspace: Workspace) -> None:
    if path := workspace.settings.profile:
        workspace.profile = await load_profile(workspace.compiler.runner, os.path.realpath(path))


def _block(text: str) -> str:
    if (block := parse_block(text)) is None:
        raise argparse.ArgumentTypeError(BLOCK_USAGE)
    return ",".join(map(str, block))


def paths_of(args: argparse.Namespace) -> list[str]:
    """pre-commit puts the names of files last, even after `--`. Without any, it is the working folder."""
    words = (each.value for each in NVCC.parse(args.flags) if each.option is None)
    return [
        *args.paths,
        *(word for word in words if word.endswith((*CUDA_ENDINGS, *HOST_ENDINGS)) and word[0] != "-"),
    ] or ["."]


def with_workspace[T](args: argparse.Namespace, work: Callable[[Workspace], Awaitable[T]]) -> T:
    return in_workspace(_settings(args), work, verbose=args.verbose)


def in_workspace[T](
    settings: Settings, work: Callable[[Workspace], Awaitable[T]], *, verbose: bool = False
) -> T:
    async def run() -> T:
        workspace = Workspace([], settings)
        with contextlib.closing(workspace.compiler):
            return await work(workspace)

    log, handler = (
        logging.getLogger("cuda_lsp"),
        _PrintingHandler(logging.INFO if verbose else logging.WARNING),
    )
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        return asyncio.run(run())
    finally:
        log.removeHandler(handler)


class _PrintingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_error(self.format(record))


def _settings(args: argparse.Namespace) -> Settings:
    given: dict[str, object] = {}
    for name, _, value in (each.partition("=") for each in args.set):
        if name not in Settings.__struct_encode_fields__:
            raise UserError(f"--set: there is no setting {name}.")
        try:
            given[name] = msgspec.json.decode(value)
        except msgspec.DecodeError:
            given[name] = value
    archs = [arch for listed in args.arch for arch in listed.split(",")]
    options = {
        "nvcc": args.nvcc,
        "archs": archs,
        "flags": args.flags,
        "block": args.block,
        "profile": vars(args).get("profile"),
    }
    settings, problems = Settings().updated(given | {name: value for name, value in options.items() if value})
    if problems:
        raise UserError(f"--set: {' '.join(problems)}")
    return settings
