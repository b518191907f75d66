"""Files as a git revision has them."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

from cuda_lsp.host.files import is_within, parents
from cuda_lsp.host.git import Git
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax import source


class Revision:
    def __init__(self, folder: str, name: str, barred: Collection[str]) -> None:
        top = Git(folder, barred).run(f"{folder} is not in a git repository.", "rev-parse", "--show-toplevel")
        self.top = os.path.realpath(os.fsdecode(top.rstrip(b"\n")))
        self._git = Git(self.top, barred)
        unknown = f"git knows no revision {name}."
        tree = self._git.run(
            unknown, "rev-parse", "--verify", "--end-of-options", f"{name}^{{tree}}"
        ).decode()
        self._blobs: dict[str, bytes] = {}
        self._links: dict[str, bytes] = {}
        self._submodules: set[str] = set()
        for entry in self._git.run(unknown, "ls-tree", "-r", "-z", tree.strip()).split(b"\0")[:-1]:
            about, _, path = entry.partition(b"\t")
            mode, kind, blob = about.split()
            if kind == b"blob":
                (self._links if mode == b"120000" else self._blobs)[self._git.absolute(path)] = blob
            else:
                self._submodules.add(self._git.absolute(path))

    def named(self, is_wanted: Callable[[str], bool]) -> list[str]:
        """Its files, by their bare names."""
        return [path for path in self._blobs if is_wanted(os.path.basename(path))]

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
        if self.has(path) or not is_within(path, self.top):
            return False
        steps = (path, *parents(path))
        return not any(
            each in self._ignored or each in self._submodules or each in self._links for each in steps
        )

    @cached_property
    def _ignored(self) -> set[str]:
        return self._git.ignored()

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        """For those of the paths that the revision has."""
        contents = self._contents({path: self._blobs[path] for path in paths if path in self._blobs})
        return {path: source.decode(data) for path, data in contents.items()}

    def _contents(self, blobs: dict[str, bytes]) -> dict[str, bytes]:
        listed = b"".join(blob + b"\n" for blob in blobs.values())
        output = self._git.run(
            "git could not read the revision's files.", "cat-file", "--batch", given=listed
        )
        contents, position = {}, 0
        for path in blobs:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise UserError(f"This clone lacks the revision's copy of {path}.")
            position = start + int(size) + 1
            contents[path] = output[start : position - 1]
        return contents
