"""What nvcc would run, as `--dryrun` lists it."""

import os
import re
import shlex
from collections.abc import Mapping

from msgspec import Struct

from cuda_lsp.host.environment import path_of
from cuda_lsp.host.system import find_program

# Stand-ins: no name from the project reaches nvcc's shell.
SOURCE, CUBIN, RESPONSE_FILE = "unit.cu", "out.cubin", "host.rsp"
PREPROCESSED, PTX = "unit.ii", "unit.ptx"
_ASSIGNMENT = re.compile(r"(\w+)=(.*)")
# For the host's compile. They can be tens of megabytes.
_UNREAD_OUTPUTS = frozenset({"--gen_c_file_name", "--stub_file_name", "--gen_device_file_name"})
_EXPORTED = ("PATH", "LD_LIBRARY_PATH", "CICC_PATH", "NVVMIR_LIBRARY_DIR")


class Plan(Struct, frozen=True):
    """The three steps, reading and writing the stand-in names in their working folder."""

    preprocess: tuple[str, ...]
    front_end: tuple[str, ...]
    assemble: tuple[str, ...]
    environment: dict[str, str]


def listed_variables(dryrun: str) -> dict[str, str]:
    return {m[1]: m[2].strip() for line in _listed(dryrun) if (m := _ASSIGNMENT.fullmatch(line))}


def listed_commands(dryrun: str) -> list[str]:
    cicc = listed_variables(dryrun).get("CICC_PATH", "$")
    lines = (line for line in _listed(dryrun) if not (_ASSIGNMENT.fullmatch(line) or line.startswith("rm ")))
    return [line.replace("$CICC_PATH", cicc) for line in lines]


def words_of(command: str) -> list[str]:
    """Empty for one that needs a shell."""
    try:
        return [] if re.search(r"[$`|;&<>]", command) else shlex.split(command)
    except ValueError:
        return []


def include_folders(variables: Mapping[str, str]) -> tuple[str, ...]:
    text = f"{variables.get('INCLUDES', '')} {variables.get('SYSTEM_INCLUDES', '')}"
    words = (word.removeprefix("-I") for word in re.findall(r'"([^"]+)"', text))
    return tuple(os.path.realpath(word) for word in words if os.path.isabs(word))


def read_plan(dryrun: str, environment: dict[str, str]) -> Plan | None:
    """None for any plan but the known one: `--dryrun` is no stable interface."""
    variables = listed_variables(dryrun)
    environment = environment | {name: variables[name] for name in _EXPORTED if name in variables}
    for name in ("PATH", "LD_LIBRARY_PATH"):  # an empty entry means the working folder
        environment[name] = os.pathsep.join(
            filter(os.path.isabs, environment.get(name, "").split(os.pathsep))
        )
    steps = [words_of(line) for line in listed_commands(dryrun)]
    if len(steps) != 3 or not all(steps):
        return None
    host, cicc, ptxas = steps
    try:
        preprocessed, ptx = host[host.index("-o") + 1], cicc[cicc.index("-o") + 1]
    except ValueError, IndexError:
        return None
    known = (
        {"-E", SOURCE, f"@{RESPONSE_FILE}"} <= set(host)
        and {preprocessed, "--orig_src_file_name", "--orig_src_path_name"} <= set(cicc)
        and {ptx, CUBIN} <= set(ptxas)
        and [os.path.basename(step[0]) for step in (cicc, ptxas)] == ["cicc", "ptxas"]
    )
    programs = [find_program(step[0], path_of(environment) or ["/"]) for step in steps]
    if not known or None in programs:
        return None
    # The host compiler writes to standard output instead.
    del host[host.index("-o") : host.index("-o") + 2]
    cicc[cicc.index("--orig_src_path_name") + 1] = SOURCE
    for option in _UNREAD_OUTPUTS.intersection(cicc):
        del cicc[cicc.index(option) : cicc.index(option) + 2]
    names = {preprocessed: PREPROCESSED, ptx: PTX}
    first, second, third = (
        (str(program), *(names.get(word) or re.sub(r"tmpxft_\w+-\d+_", "", word) for word in step[1:]))
        for program, step in zip(programs, steps, strict=True)
    )
    return Plan(first, second, third, environment)


def with_source(step: tuple[str, ...], path: str) -> list[str]:
    return [path if word == SOURCE else word for word in step]


def _listed(dryrun: str) -> list[str]:
    return [line[3:].strip() for line in dryrun.splitlines() if line.startswith("#$ ")]
