"""Where a header that the compiler misses could be. It only looks: nothing of an environment is run."""

import glob
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from itertools import islice

from cuda_lsp.host.files import read_source
from cuda_lsp.project.sources import folders_under

_MAX_FOLDERS = 20_000
_FRESH_SECONDS = 5  # a first open misses one header after another
_SITE = "lib/python3*/site-packages"
_PACKAGES = (
    "torch/include",
    "torch/include/torch/csrc/api/include",
    "pybind11/include",
    "numpy/_core/include",
)


class HeaderSearch:
    def __init__(self) -> None:
        self._indexes: dict[str, tuple[float, dict[str, list[str]]]] = {}

    def in_project(self, name: str, top: str) -> list[str]:
        """Each include folder below `top` that would give it. Copies of one file count once."""
        made, index = self._indexes.get(top, (None, {}))
        if made is None or time.monotonic() - made > _FRESH_SECONDS:
            index = {}
            for _, files in islice(folders_under(top), _MAX_FOLDERS):
                for each in files:
                    index.setdefault(each.name, []).append(each.path)
            self._indexes = {top: (time.monotonic(), index)}
        ending, found = os.sep + os.path.normpath(name), dict[str, str]()
        for path in index.get(os.path.basename(name), ()):
            if path.endswith(ending) and os.path.isfile(path):
                found.setdefault(os.path.realpath(path), path.removesuffix(ending))
        return list(found.values())


def in_environments(name: str, folders: Sequence[str]) -> tuple[str, str] | None:
    """A preprocessor option and its folder, from the first Python environment that has the header."""
    for prefix in _environments(folders):
        # NVIDIA's wheels may be of another version than nvcc, whose own headers must come first.
        places = [
            *(("-isystem", prefix, f"{_SITE}/{each}") for each in _PACKAGES),
            *(("-isystem", each, "include/python3*") for each in _python_prefixes(prefix)),
            ("-idirafter", prefix, f"{_SITE}/nvidia/*/include"),
        ]
        for option, start, pattern in places:
            for folder in sorted(glob.glob(os.path.join(glob.escape(start), pattern)), reverse=True):
                if os.path.isfile(os.path.join(folder, name)):
                    return option, os.path.realpath(folder)
    return None


def empty_submodules(top: str) -> list[str]:
    paths = re.findall(r"(?m)^\s*path\s*=\s*(.*?)\s*$", read_source(os.path.join(top, ".gitmodules")) or "")
    return [each for each in paths if not glob.glob(os.path.join(glob.escape(os.path.join(top, each)), "*"))]


def _environments(folders: Sequence[str]) -> Iterator[str]:
    """Those in the project first, then the active one, then the user's."""
    for folder in map(glob.escape, folders):
        for pattern in ("*/pyvenv.cfg", "*/conda-meta", ".pixi/envs/*/conda-meta"):
            yield from map(os.path.dirname, sorted(glob.glob(f"{folder}/{pattern}", include_hidden=True)))
    yield from filter(os.path.isabs, (os.environ.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX")))
    if python := shutil.which("python3"):
        yield os.path.dirname(os.path.dirname(python))
    yield os.path.expanduser("~/.local")


def _python_prefixes(prefix: str) -> list[str]:
    """A virtual environment has no headers, and names the installation that has."""
    home = re.search(r"(?m)^home\s*=\s*(.*?)\s*$", read_source(os.path.join(prefix, "pyvenv.cfg")) or "")
    return [prefix, *([os.path.dirname(home[1])] if home else ())]
