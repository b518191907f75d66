"""Preprocessor output: which files it came from, and which parts of it are the project's own."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from cuda_lsp.model.binary import Place
from cuda_lsp.syntax import line_directives, source
from cuda_lsp.syntax.declarations import Declaration, bracket_pairs, declarations

_MARKER = re.compile(rb'\n#(?:line)? (\d+) "([^\n]*)"([ \d]*)(?=\r?\n)')
# Microsoft's preprocessor writes `#line`, and no flag that tells an include from any other line 1.
_ENTERED = re.compile(rb'\n#(?:line| (?=1 "[^\n]*" 1)) ?1 "([^\n]*)"([ \d]*)(?=\r?\n)')
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|.)")
_DEVICE_CODE = re.compile(r"\(\((?:global|device|tile\w*)\)\)|\bconst(?:expr|eval)\b")

type Resolve = Callable[[str], str]


class Run(NamedTuple):
    """The text between two line markers. It starts with the end of its marker's line."""

    name: bytes
    line: int
    is_system: bool
    text: bytes


def unescape(name: bytes) -> str:
    """A file name as a C string spells it."""
    return os.fsdecode(
        _ESCAPE.sub(lambda m: bytes([int(m[1], 8) & 255]) if m[1][0] in b"01234567" else m[1], name)
    )


def included_files(output: bytes) -> dict[str, bool]:
    """Each file as it was spelled, and whether it is a system header."""
    files: dict[str, bool] = {}
    for name, flags in dict.fromkeys(_ENTERED.findall(output)):
        path = unescape(name)
        if not path.startswith("<") and not line_directives.TAG.match(path):
            files.setdefault(path, b"3" in flags)
    return files


def inherited_names(output: bytes) -> Iterator[tuple[str, str, str]]:
    """For each #line that had no name: its tag, the name that it was given, and the one that held before."""
    seen, current = set(), ""
    for _, quoted, _ in _MARKER.findall(output):
        name = unescape(quoted)
        tag = line_directives.TAG.match(name)
        if not (tag and tag["nameless"]):
            current = name[tag.end() if tag else 0 :]
        elif tag[0] not in seen:
            seen.add(tag[0])
            yield tag[0], name[tag.end() :], current
        else:
            current = name[tag.end() :]


def runs(output: bytes) -> list[Run]:
    """Those that hold any code."""
    parts = _MARKER.split(b"\n" + output)
    found = zip(parts[1::4], parts[2::4], parts[3::4], parts[4::4], strict=True)
    return [Run(name, int(line), b"3" in flags, text) for line, name, flags, text in found if text.strip()]


def include_sites(output: bytes, resolve: Resolve) -> dict[str, Place]:
    """For each file, the `#include` that first brought it in."""
    sites: dict[str, Place] = {}
    current = ""
    for line, name, flags in _MARKER.findall(output):
        path = resolve(unescape(name))
        if flags.startswith(b" 2") and path != current:
            sites.setdefault(current, Place(path, max(1, int(line) - 1)))
        current = path
    return sites


def end_of_file(output: bytes, resolve: Resolve, path: str) -> int:
    """The offset at which the file's first inclusion ends."""
    current = ""
    for marker in _MARKER.finditer(output):
        if current == path and marker[3].startswith(b" 2"):
            return marker.start()
        current = resolve(unescape(marker[2]))
    return len(output)


def first_return(output: bytes) -> int:
    """The offset at which it first goes back to an including file."""
    return next((each.start() for each in _MARKER.finditer(output) if each[3].startswith(b" 2")), len(output))


def marker_before(output: bytes, offset: int) -> tuple[bytes, int, bytes] | None:
    """The quoted name, line and flags that hold at `offset`."""
    start = output.rfind(b"\n# ", 0, offset)
    marker = _MARKER.match(output, start) if start >= 0 else None
    if marker is None:
        return None
    return marker[2], int(marker[1]) + output.count(b"\n", marker.end(), offset) - 1, marker[3]


class OwnCode:
    """The parts of the output that come from the files that `is_own` accepts, joined."""

    def __init__(self, output: bytes, resolve: Resolve, is_own: Callable[[str], bool]) -> None:
        self._starts: list[int] = []
        self._origins: list[tuple[int, Place]] = []  # (offset in the output, its place)
        parts: list[str] = []
        length = 0
        owned: dict[bytes, str | None] = {}
        markers = list(_MARKER.finditer(output))
        for marker, end in zip(markers, [*(m.start() + 1 for m in markers[1:]), len(output)], strict=False):
            if marker[2] not in owned:
                path = resolve(unescape(marker[2]))
                owned[marker[2]] = path if is_own(path) else None
            if (own := owned[marker[2]]) and end > marker.end() + 1:
                self._starts.append(length)
                self._origins.append((marker.end() + 1, Place(own, int(marker[1]))))
                # Latin-1 keeps offsets equal to the output's.
                parts.append(output[marker.end() + 1 : end].decode("latin-1"))
                length += len(parts[-1])
        self.text = "".join(parts)

    @cached_property
    def masked(self) -> str:
        return re.sub(r"(?m)^ *#.*", lambda m: " " * len(m[0]), source.mask(self.text))

    @cached_property
    def declarations(self) -> list[Declaration]:
        return declarations(self.masked, bracket_pairs(self.masked))

    def is_host_function(self, found: Declaration) -> bool:
        """A function that neither holds device code nor can be evaluated by the compiler."""
        head, body = self.masked[found.start : found.body], self.masked[found.body : found.end]
        return bool(found.name) and not _DEVICE_CODE.search(head) and "((device))" not in body

    def place_at(self, offset: int) -> Place:
        index = bisect_right(self._starts, offset) - 1
        place = self._origins[index][1]
        lines = bisect_left(self._line_ends, offset) - bisect_left(self._line_ends, self._starts[index])
        return Place(place.file, place.line + lines)

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    def output_offset(self, offset: int) -> int:
        index = bisect_right(self._starts, offset) - 1
        return self._origins[index][0] + offset - self._starts[index]

    def lines(self) -> Iterator[tuple[int, Place, str]]:
        """(offset, place, text) of each line that is not blank."""
        for start, end, (_, place) in zip(
            self._starts, [*self._starts[1:], None], self._origins, strict=False
        ):
            for index, line in enumerate(self.text[start:end].split("\n")):
                if line.strip():
                    yield start, Place(place.file, place.line + index), line
                start += len(line) + 1
