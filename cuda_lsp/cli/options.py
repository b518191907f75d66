"""The options of the commands that compile, and the planner that they describe."""

import argparse
import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import msgspec

from cuda_lsp.model.errors import UserError
from cuda_lsp.settings import Settings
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
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")


def with_workspace[T](args: argparse.Namespace, work: Callable[[Workspace], Awaitable[T]]) -> T:
    async def run() -> T:
        workspace = Workspace([], _settings(args))
        with contextlib.closing(workspace.compiler):
            return await work(workspace)

    return asyncio.run(run())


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
    try:
        return Settings().updated(
            given | {"nvcc": args.nvcc, "archs": archs or None, "flags": args.flags or None}
        )
    except msgspec.ValidationError as error:
        raise UserError(f"--set: {error}") from error
