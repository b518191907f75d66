"""Files as a git revision has them. Only plumbing is used: it runs nothing that a repository configures."""

import os
import subprocess
from collections.abc import Collection, Iterable
from functools import cached_property

from cuda_lsp.build.system import find_program
from cuda_lsp.build.toolchain import path_of, safe_environment
from cuda_lsp.model.errors import UserError
from cuda_lsp.parse import source
from cuda_lsp.project.files import is_within, parents
from cuda_lsp.project.includes import includes_in
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS


class Revision:
    def __init__(self, folder: str, name: str, barred: Collection[str]) -> None:
        self._folder = folder
        self._environment = safe_environment(barred) | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        top = self._git(f"{folder} is not in a git repository.", "rev-parse", "--show-toplevel")
        self._folder = top_folder = os.path.realpath(os.fsdecode(top.rstrip(b"\n")))
        unknown = f"git knows no revision {name}."
        tree = self._git(unknown, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}").decode()
        self._blobs: dict[str, bytes] = {}
        for entry in self._git(unknown, "ls-tree", "-r", "-z", tree.strip()).split(b"\0")[:-1]:
            about, _, path = entry.partition(b"\t")
            if about.startswith(b"100"):
                self._blobs[os.path.join(top_folder, os.path.normpath(os.fsdecode(path)))] = about.split()[2]

    def sources(self) -> dict[str, str]:
        """The texts of its source files, and of any other file whose name they include."""
        texts = self.texts(path for path in self._blobs if path.endswith((*CUDA_ENDINGS, *HOST_ENDINGS)))
        names = {os.path.basename(each.name) for text in texts.values() for each in includes_in(text)}
        others = (path for path in self._blobs.keys() - texts.keys() if os.path.basename(path) in names)
        return texts | self.texts(others)

    def has(self, path: str) -> bool:
        return path in self._blobs

    def lacks(self, path: str) -> bool:
        """It is new since then. Of a generated file, or one outside the repository, git cannot tell."""
        if self.has(path) or not is_within(path, self._folder):
            return False
        return not any(each in self._ignored for each in (path, *parents(path)))

    @cached_property
    def _ignored(self) -> set[str]:
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = self._git("git could not list the ignored files.", "ls-files", *options).split(b"\0")[:-1]
        return {os.path.join(self._folder, os.path.normpath(os.fsdecode(path))) for path in listed}

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        """For those of the paths that the revision has."""
        wanted = [path for path in paths if path in self._blobs]
        listed = b"".join(self._blobs[path] + b"\n" for path in wanted)
        output = self._git("git could not read the revision's files.", "cat-file", "--batch", given=listed)
        texts, position = {}, 0
        for path in wanted:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise UserError(f"This clone lacks the revision's copy of {path}.")
            position = start + int(size) + 1
            texts[path] = source.decode(output[start : position - 1])
        return texts

    def _git(self, failure: str, *arguments: str, given: bytes = b"") -> bytes:
        git = find_program("git", path_of(self._environment))
        if git is None:
            raise UserError("git was not found.")
        argv = [git, "-C", self._folder, "-c", "core.fsmonitor=false", *arguments]
        done = subprocess.run(argv, input=given, capture_output=True, env=self._environment, check=False)
        if done.returncode:
            raise UserError(failure)
        return done.stdout
