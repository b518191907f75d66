"""The environment that tools run in."""

import os
from collections.abc import Collection

# The Command already holds what the first three add; the others make the host compiler write files.
_DROPPED_VARIABLES = {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"}
_DROPPED_VARIABLES |= {"DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"}


def safe_environment(barred: Collection[str]) -> dict[str, str]:
    """This process's environment, less the barred search entries and those for the working folder."""
    environment = {name: value for name, value in os.environ.items() if name not in _DROPPED_VARIABLES}
    for name in ("PATH", "LD_LIBRARY_PATH"):
        folders = environment.pop(name, "").split(os.pathsep)
        if kept := usable_folders(folders, barred):
            environment[name] = os.pathsep.join(kept)
    # Tools run in a scratch folder, and what they leave there goes with it.
    return environment | {"TMPDIR": ".", "TEMP": ".", "TMP": ".", "LC_ALL": "C"}


def path_of(environment: dict[str, str]) -> list[str]:
    return [folder for folder in environment.get("PATH", "").split(os.pathsep) if folder]


def usable_folders(folders: list[str], barred: Collection[str]) -> list[str]:
    return [folder for folder in folders if os.path.isabs(folder) and folder not in barred]
