"""Files as a git revision has them. Only plumbing is used: it runs nothing that a repository configures."""

import os
import subprocess
from collections.abc import Collection, Iterable
from functools import cached_property

from cuda_lsp.backends.toolchain import path_of, safe_environment
from cuda_lsp.host.files import is_within, parents
from cuda_lsp.host.system import find_program
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.includes import includes_in
from cuda_lsp.project.sources import CUDA_ENDINGS, HOST_ENDINGS
from cuda_lsp.syntax import source


class Revision:
    def __init__(self, folder: str, name: str, barred: Collection[str]) -> None:
        self._folder = folder
        self._environment = safe_environment(barred) | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        top = self._git(f"{folder} is not in a git repository.", "rev-parse", "--show-toplevel")
        self._folder = os.path.realpath(os.fsdecode(top.rstrip(b"\n")))
        unknown = f"git knows no revision {name}."
        tree = self._git(unknown, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}").decode()
        self._blobs: dict[str, bytes] = {}
        self._links: dict[str, bytes] = {}
        self._submodules: set[str] = set()
        for entry in self._git(unknown, "ls-tree", "-r", "-z", tree.strip()).split(b"\0")[:-1]:
            about, _, path = entry.partition(b"\t")
            mode, kind, blob = about.split()
            if kind == b"blob":
                (self._links if mode == b"120000" else self._blobs)[self._absolute(path)] = blob
            else:
                self._submodules.add(self._absolute(path))

    def sources(self) -> dict[str, str]:
        """The texts of its source files, and of any other file whose name they include."""
        texts = self.texts(path for path in self._blobs if path.endswith((*CUDA_ENDINGS, *HOST_ENDINGS)))
        names = {os.path.basename(each.name) for text in texts.values() for each in includes_in(text)}
        others = (path for path in self._blobs.keys() - texts.keys() if os.path.basename(path) in names)
        return texts | self.texts(others)

    def turned_links(self) -> dict[str, str]:
        """Where its links led, for those that lead elsewhere now or are gone."""
        written = self._contents(self._links)
        return {
            path: os.path.normpath(os.path.join(os.path.dirname(path), os.fsdecode(target)))
            for path, target in written.items()
            if not os.path.islink(path) or os.readlink(path) != os.fsdecode(target)
        }

    def has(self, path: str) -> bool:
        return path in self._blobs

    def lacks(self, path: str) -> bool:
        """It is new since then. Of what is ignored, in a submodule or outside, git cannot tell."""
        if self.has(path) or not is_within(path, self._folder):
            return False
        steps = (path, *parents(path))
        return not any(
            each in self._ignored or each in self._submodules or each in self._links for each in steps
        )

    @cached_property
    def _ignored(self) -> set[str]:
        options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
        listed = self._git("git could not list the ignored files.", "ls-files", *options).split(b"\0")[:-1]
        return set(map(self._absolute, listed))

    def _absolute(self, path: bytes) -> str:
        return os.path.join(self._folder, os.path.normpath(os.fsdecode(path)))

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        """For those of the paths that the revision has."""
        contents = self._contents({path: self._blobs[path] for path in paths if path in self._blobs})
        return {path: source.decode(data) for path, data in contents.items()}

    def _contents(self, blobs: dict[str, bytes]) -> dict[str, bytes]:
        listed = b"".join(blob + b"\n" for blob in blobs.values())
        output = self._git("git could not read the revision's files.", "cat-file", "--batch", given=listed)
        contents, position = {}, 0
        for path in blobs:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise UserError(f"This clone lacks the revision's copy of {path}.")
            position = start + int(size) + 1
            contents[path] = output[start : position - 1]
        return contents

    def _git(self, failure: str, *arguments: str, given: bytes = b"") -> bytes:
        git = find_program("git", path_of(self._environment))
        if git is None:
            raise UserError("git was not found.")
        argv = [git, "-C", self._folder, "-c", "core.fsmonitor=false", *arguments]
        done = subprocess.run(argv, input=given, capture_output=True, env=self._environment, check=False)
        if done.returncode:
            raise UserError(failure)
        return done.stdout
