"""The files that describe a build, and the command that makes each kind tell its flags."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cuda_lsp.host.cache import cache_folder, key_of
from cuda_lsp.host.files import StatCache, read_text
from cuda_lsp.syntax import source

_CMAKE, _MESON = "CMakeLists.txt", "meson.build"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# A unit in a rule or a variable, a recipe that starts with nvcc, or rules from elsewhere.
_NAMES_A_UNIT = re.compile(r"^(?!\t).*\.cu\b|^\t\S*nvcc|^\t.*\.cu\s*\\$|^\s*include\s.*\.mk", re.I | re.M)
_NAMES_CUDA = re.compile(r"cuda|\.cu\b", re.I)
# In order of preference, each with the sign that it compiles CUDA. Many a Makefile only calls CMake.
_KINDS = frozendict(
    {"setup.py": _NAMES_CUDA, "build.rs": _NAMES_CUDA}
    | dict.fromkeys(_MAKEFILES, _NAMES_A_UNIT)
    | {_CMAKE: _NAMES_CUDA, _MESON: _NAMES_CUDA}
)
_PROJECT = re.compile(r"^\s*project\s*\(", re.I | re.M)
_CUDA_OPTION = re.compile(r"^\s*option\s*\(\s*(\w*CUDA)\s+\"[^\"]*\"\s+OFF\s*\)", re.I | re.M)
_WHOLE_BUILDS = frozendict({"setup.py": "pip install --no-build-isolation -e .", "build.rs": "cargo build"})
_texts = StatCache(read_text)


class Reading(NamedTuple):
    """A command that tells a build's flags, and compiles nothing."""

    argv: list[str]
    output: str | None = None  # the folder that it configures


def nearest_build_file(folders: Sequence[str]) -> str | None:
    """`folders` are those above a source, nearest first. CMake and Meson start at a file with `project`."""
    for at, folder in enumerate(folders):
        for name, sign in _KINDS.items():
            if sign.search(_text(path := os.path.join(folder, name))):
                above = (os.path.join(each, name) for each in folders[at:] if name in (_CMAKE, _MESON))
                return next((each for each in above if _PROJECT.search(_text(each))), path)
    return None


def digests(folders: Iterable[str]) -> dict[str, str]:
    """Of the files in these folders that can change a build's flags."""
    paths = (
        os.path.join(folder, name)
        for folder in folders
        for name in os.listdir(folder)
        if name in _KINDS or name.endswith((".mk", ".cmake"))
    )
    return {path: digest(path) for path in paths if os.path.isfile(path)}


def digest(path: str) -> str:
    return source.digest(_text(path))


def reading_of(build_file: str) -> Reading | None:
    """It runs in the file's folder. None where only the whole build would tell."""
    name, output = os.path.basename(build_file), os.path.join(cache_folder(), "builds", key_of(build_file))
    if name in _MAKEFILES:
        # Even a dry run would remake the Makefile itself, unless that is called old.
        return Reading(["make", "--dry-run", "--always-make", "--keep-going", f"--old-file={name}"])
    if name == _CMAKE:
        switches = [f"-D{each}=ON" for each in _CUDA_OPTION.findall(_text(build_file))]
        usual = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        return Reading(["cmake", "-S", ".", "-B", output, *usual, *switches], output)
    return Reading(["meson", "setup", "--buildtype=release", output], output) if name == _MESON else None


def capture_command(build_file: str) -> str:
    """As a user would type it in the file's folder."""
    name = os.path.basename(build_file)
    if name in _MAKEFILES or name in _WHOLE_BUILDS:
        return f"cuda-lsp capture -- {_WHOLE_BUILDS.get(name, 'make -n -B')}"
    return f"cuda-lsp capture {shlex.quote(name)}"


def _text(path: str) -> str:
    try:
        return _texts.get(path)
    except OSError:
        return ""
