"""Finds nvcc and nvdisasm."""

import glob
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from cuda_lsp.host.environment import path_of, safe_environment, usable_folders
from cuda_lsp.host.system import find_program
from cuda_lsp.model.errors import UserError

NO_NVCC = (
    "nvcc was not found. Install the CUDA Toolkit, or reinstall cuda-lsp with its [toolkit] extra, "
    "or name a compiler in the nvcc setting."
)
NO_HOST_COMPILER = "nvcc found no host C++ compiler. Install g++ (on Debian and Ubuntu: apt install g++)."
_INCLUDE_FOLDERS = ("include", "targets/x86_64-linux/include", "targets/sbsa-linux/include")
_INSTALL_FOLDERS = (
    "/usr/local/cuda/bin",
    "/usr/local/cuda-*/bin",
    "/opt/cuda/bin",
    "/usr/lib/nvidia-cuda-toolkit/bin",
    "/opt/nvidia/hpc_sdk/*/*/compilers/bin",
    "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*/bin",
)


def find_nvcc(named: str | None, barred: Collection[str] = ()) -> tuple[str, str]:
    """The compiler, and where it came from."""
    path = path_of(safe_environment(barred))
    if named:
        folder, name = os.path.split(os.path.expanduser(named))
        if found := find_program(name, [os.path.abspath(folder)] if folder else path):
            return found, "named by the settings or the build"
        raise UserError(f"The nvcc setting names {named}, which is not a program.")
    for origin, folders in _places(path):
        if found := find_program("nvcc", usable_folders(folders, barred)):
            return found, origin
    if found := find_program("nvcc", wheel_folders()):
        return found, "the [toolkit] wheels"
    raise UserError(NO_NVCC)


def find_tool(name: str, nvcc: str | None, barred: Collection[str]) -> str:
    """The one beside that nvcc first."""
    path = path_of(safe_environment(barred))
    beside = [os.path.dirname(os.path.realpath(find_nvcc(nvcc, barred)[0]))] if nvcc else []
    others = [usable_folders(folders, barred) for _, folders in _places(path)]
    if found := find_program(name, chain(beside, *others[:2], wheel_folders(), *others[2:])):
        return found
    raise UserError(f"{name} was not found. Install the CUDA Toolkit, or cuda-lsp's [toolkit] extra.")


def toolkits_with(header: str, barred: Collection[str]) -> list[str]:
    """The nvcc of each toolkit here that has this header."""
    places = (usable_folders(folders, barred) for _, folders in _places(path_of(safe_environment(barred))))
    found = (find_program("nvcc", [each]) for folders in (*places, wheel_folders()) for each in folders)
    return [
        nvcc
        for nvcc in filter(None, found)
        for top in [os.path.dirname(os.path.dirname(os.path.realpath(nvcc)))]
        if any(os.path.isfile(os.path.join(top, each, header)) for each in _INCLUDE_FOLDERS)
    ]


def find_disassemblers(toolkit_folders: Sequence[str], environment: dict[str, str]) -> tuple[str, ...]:
    """The toolkit's own first. No single version does every job for every toolkit."""
    places = (toolkit_folders, wheel_folders(), path_of(environment))
    found = (find_program("nvdisasm", folders) for folders in places)
    return tuple(dict.fromkeys(os.path.realpath(path) for path in found if path))


def wheel_folders() -> list[str]:
    # `python -m` puts the working folder on sys.path, and that may be the opened folder.
    sites = [folder for folder in sys.path if os.path.isabs(folder) and folder != os.getcwd()]
    return [
        found for site in sites for found in _newest_first(os.path.join(glob.escape(site), "nvidia/cu1*/bin"))
    ]


def _places(path: list[str]) -> Iterator[tuple[str, list[str]]]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        yield variable, [os.path.join(os.environ.get(variable, ""), "bin")]
    yield "PATH", path
    yield "CONDA_PREFIX", [os.path.join(os.environ.get("CONDA_PREFIX", ""), "bin")]
    yield "an install folder", [found for pattern in _INSTALL_FOLDERS for found in _newest_first(pattern)]


def _newest_first(pattern: str) -> list[str]:
    return sorted(glob.glob(pattern), key=lambda path: list(map(int, re.findall(r"\d+", path))), reverse=True)
