"""Runs a user's build, and sees each nvcc that it starts.

Builds call nvcc by its full path and often print nothing, so neither a stand-in on PATH nor the output is
enough. A small library, compiled here by the host compiler that nvcc needs anyway, is preloaded instead.
"""

import asyncio
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cuda_lsp.host import system
from cuda_lsp.host.environment import path_of
from cuda_lsp.host.processes import Runner
from cuda_lsp.model.errors import UserError

_SOURCE = Path(__file__).with_name("observed.c")


class Observed(NamedTuple):
    status: int
    calls: list[tuple[str, list[str]]]  # each with its folder


async def preloading(runner: Runner, environment: dict[str, str]) -> dict[str, str]:
    """The variables that make a build's programs report. `environment` is for the host compiler."""
    if sys.platform != "linux":
        return {}
    compiler = next(filter(None, (system.find_program(n, path_of(environment)) for n in ("gcc", "cc"))), None)
    if compiler is None:
        raise UserError("To watch a build, gcc is needed, and it was not found.")
    folder = runner.scratch.folder()
    done = await runner.run([compiler, "-shared", "-fPIC", str(_SOURCE), "-o", "o.so"], folder, environment)
    if done.status:
        raise UserError(f"gcc could not make the library that watches a build: {done.summary}")
    # The loader cuts its list at spaces and colons, which a descriptor's path cannot hold.
    library = f"/proc/{os.getpid()}/fd/{os.open(os.path.join(folder, 'o.so'), os.O_RDONLY)}"
    return {
        "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".lstrip(),
        "CUDA_LSP_CAPTURE": runner.scratch.folder(),
    }


async def observe(
    runner: Runner,
    argv: Sequence[str],
    folder: str,
    environment: Mapping[str, str],
    on_output: Callable[[bytes], object],
    *,
    is_attended: bool,
) -> Observed:
    """An attended build shares the terminal. Any other has no input, and ends with its task."""
    options = {} if is_attended else {"stdin": subprocess.DEVNULL, **system.OWN_GROUP}
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
        )
    except OSError as error:
        raise UserError(f"{shlex.quote(argv[0])} cannot be run: {error.strerror}.") from error
    runner.scratch.track(process.pid, not is_attended)
    try:
        assert process.stdout
        while chunk := await process.stdout.read(1 << 16):
            on_output(chunk)
        status = await process.wait()
    finally:
        if process.returncode is None and not is_attended:
            system.kill_group(process.pid)
        runner.scratch.track(process.pid, False)
    reports = Path(named).iterdir() if (named := environment.get("CUDA_LSP_CAPTURE")) else ()
    ordered = sorted(reports, key=lambda each: each.stat().st_mtime_ns)
    calls = (os.fsdecode(each.read_bytes()).split("\0")[:-1] for each in ordered)
    return Observed(status, [(words[0], words[1:]) for words in calls if words])
