"""The host steps that nvcc would run, as `--dryrun -c` lists them."""

import os
import re

from msgspec import Struct

from cuda_lsp.backends.plan import (
    PREPROCESSED,
    RESPONSE_FILE,
    SOURCE,
    listed_commands,
    listed_variables,
    words_of,
)
from cuda_lsp.host.environment import path_of
from cuda_lsp.host.system import find_program
from cuda_lsp.model.errors import UserError

GENERATED, STUBS = "host.cpp", "stubs.c"
_UNKNOWN = "nvcc's host steps are not the known ones"


class HostPlan(Struct, frozen=True):
    """The steps read and write stand-in names in their working folder."""

    preprocess: tuple[str, ...]
    front_end: tuple[str, ...]  # makes plain C++ of it
    compiler: tuple[str, ...]  # with the build's flags, but no input and no output


def read_host_plan(dryrun: str, environment: dict[str, str]) -> HostPlan:
    """Raises UserError for any plan but the known one: `--dryrun` is no stable interface."""
    lines = listed_commands(dryrun)
    at = next((at for at, line in enumerate(lines) if line.startswith("cudafe++ ")), 0)
    steps = [words_of(lines[index]) for index in (at - 1, at, -1)] if at else []
    if not (steps and all(steps)):
        raise UserError(_UNKNOWN)
    host, front_end, compiler = steps
    if "--clang" in front_end or not any(word.startswith("--gnu_version") for word in front_end):
        raise UserError("only gcc tells them, and it is not the host compiler")
    try:
        preprocessed, _ = _take(host, "-o"), _take(compiler, "-o")
        generated = _take(front_end, "--gen_c_file_name")
        for option in ("--stub_file_name", "--module_id_file_name", "--orig_src_path_name"):
            _take(front_end, option)
        front_end.remove(preprocessed)
        # The project's macros and includes are in the preprocessed text already.
        for word in ("-c", generated, f"@{RESPONSE_FILE}"):
            compiler.remove(word)
    except ValueError, IndexError:
        raise UserError(_UNKNOWN) from None
    folders = path_of(environment | listed_variables(dryrun)) or ["/"]
    programs = [find_program(step[0], folders) for step in steps]
    is_host_side = {"-E", SOURCE} <= set(host) and not any(w.startswith("-D__CUDA_ARCH__=") for w in host)
    if not is_host_side or None in programs or any("tmpxft_" in word for step in steps for word in step):
        raise UserError(_UNKNOWN)
    front_end += ["--gen_c_file_name", GENERATED, "--stub_file_name", STUBS, "--module_id_file_name", "id"]
    front_end += ["--orig_src_path_name", os.path.join(os.curdir, SOURCE), PREPROCESSED]
    # Without them, all architectures share one result.
    compiler[:] = [word for word in compiler if not re.match(r"-D__CUDA_ARCH", word)]
    first, second, third = ((str(each), *step[1:]) for each, step in zip(programs, steps, strict=True))
    return HostPlan(first, second, third)


def _take(words: list[str], option: str) -> str:
    """Removes an option, and gives its value."""
    at = words.index(option)
    value = words[at + 1]
    del words[at : at + 2]
    return value
