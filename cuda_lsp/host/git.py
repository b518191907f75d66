"""Runs git. Only plumbing is used: it runs nothing that a repository configures."""

import os
import subprocess
from collections.abc import Collection

from cuda_lsp.host.environment import path_of, safe_environment
from cuda_lsp.host.system import find_program
from cuda_lsp.model.errors import UserError


class Git:
    def __init__(self, folder: str, barred: Collection[str]) -> None:
        self.folder = folder
        self._environment = safe_environment(barred) | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}

    def run(self, failure: str, *arguments: str, given: bytes = b"") -> bytes:
        git = find_program("git", path_of(self._environment))
        if git is None:
            raise UserError("git was not found.")
        argv = [git, "-C", self.folder, "-c", "core.fsmonitor=false", *arguments]
        done = subprocess.run(argv, input=given, capture_output=True, env=self._environment, check=False)
        if done.returncode:
            raise UserError(failure)
        return done.stdout

    def absolute(self, path: bytes) -> str:
        return os.path.normpath(os.path.join(self.folder, os.fsdecode(path)))

    def ignored(self) -> set[str]:
        """The files and whole folders below this one that git ignores, and does not track."""
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = self.run("git could not list the ignored files.", "ls-files", *options).split(b"\0")[:-1]
        return set(map(self.absolute, listed))
