"""The `cuda-lsp` command. Each subcommand is imported only when it is the one that runs."""

import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
lazy import argparse

from cuda_lsp import __version__
from cuda_lsp.cli import COULD_NOT_ANALYSE
from cuda_lsp.model.errors import UserError
lazy from cuda_lsp.cli.output import print_error
lazy from cuda_lsp.lsp.server import serve

_COMMANDS = {
    "report": "figures for each kernel and each line",
    "sass": "SASS or PTX interleaved with source",
    "check": "hold kernels to their expectations; a CI gate",
    "diff": "what a change did to each kernel",
    "capture": "run a build command, and remember its nvcc commands",
    "explain": "explain a ptxas -v log",
    "occupancy": "the occupancy calculator",
    "doctor": "the tools found, the command used for a file, and what to fix",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Whatever happens, it ends with a status and no traceback, unless the fault is the program's own."""
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        print_error(str(error))
        return COULD_NOT_ANALYSE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as head, has had enough
        _discard_output()
        return 141
    except OSError as error:
        _discard_output()
        print_error(str(error))
        return COULD_NOT_ANALYSE
    except Exception:
        # Python's own exit status for this is 1, which here means a broken expectation.
        sys.excepthook(*sys.exc_info())
        return COULD_NOT_ANALYSE


def _discard_output() -> None:
    """Python would try to write it again as it exits."""
    with contextlib.suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(arguments: Sequence[str]) -> int:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the shell has closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(
        prog="cuda-lsp", description="Without a command, runs the language server."
    )
    parser.add_argument("--version", action="version", version=f"cuda-lsp {__version__}")
    parser.add_argument("--stdio", action="store_true", help="accepted for editors that pass it")
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            importlib.import_module(f"cuda_lsp.cli.{name}").configure(command)
    args = parser.parse_args(arguments[:split])
    if args.command is None:
        return serve()
    args.flags = arguments[split + 1 :]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status: int = importlib.import_module(f"cuda_lsp.cli.{args.command}").run(args)
    sys.stdout.flush()
    return status
