"""Gives `__FILE__` the build's value.

Code can depend on it, if only by its length. The build names its files as its command spells them, often by
relative paths; here they have absolute ones, inside an overlay. The preprocessor's -fmacro-prefix-map turns
the second into the first.

One folder can be spelled in two ways in one command, and a map sees only the text of a path. So each path of
the command is marked by starting with its own number of `/.`, which leads nowhere else.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from cuda_lsp.backends.overlay import Overlay
from cuda_lsp.model.command import Command

_MARK = re.compile(r"(?<![\w./])(?:/\.)+(?=/)")


class FileNames:
    def __init__(self, command: Command, overlay: Overlay) -> None:
        self._overlay, self._command = overlay, command
        self._maps = [("", ""), (overlay.root, "")]  # the last that fits counts

    def given(self, path: str, named: str, *, keeps_mark: bool = True) -> str:
        """What to give the compiler for `path`, which the command calls `named`."""
        written = dict(self._command.spellings).get(named, named)
        if written == path or os.sep != "/":
            return self._overlay.path(path)
        given = self._overlay.root + "/." * len(self._maps) * keeps_mark + path
        if os.path.isdir(path):
            self._maps.append((os.path.join(given, ""), os.path.join(written, "")))
        else:  # and the files that it includes from beside it
            folders = (os.path.join(os.path.dirname(each), "") for each in (given, written))
            self._maps += [(next(folders), next(folders)), (given, written)]
        return given

    def as_built(self, given: str) -> str:
        """The build's name for a file, before its own maps."""
        old, new = next(pair for pair in reversed(self._maps) if given.startswith(pair[0]))
        return new + given.removeprefix(old)

    def options(self, tags: Iterable[str]) -> list[str]:
        """`tags` are prefixes that we have put on the names in #line directives."""
        ours = [*self._maps, *((tag, "") for tag in tags)]
        maps = (pair for old, new in ours for pair in _composed(old, new, self._command.prefix_maps))
        return [f"-fmacro-prefix-map={old}={new}" for old, new in maps if old and "=" not in new]


def without_marks(message: str) -> str:
    return _MARK.sub("", message)


def _composed(old: str, new: str, builds: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """The preprocessor applies only one map to a name, so the build's own are folded into ours."""
    yield old, new
    for source, target in builds:
        if new.startswith(source):
            yield old, target + new.removeprefix(source)
        elif source.startswith(new):
            yield old + source.removeprefix(new), target
