"""Where the lines of one text are in a later one. Lines count from 1."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import pairwise

_MAX_COMPARED = 400  # difflib's time grows with the square, so it gets only the stretches between anchors


def first_change(old: list[str], new: list[str]) -> int | None:
    head = _shared_start(old, new)
    return None if len(old) == len(new) == head else head + 1


class LineMap:
    def __init__(self, old: list[str], new: list[str]) -> None:
        head = _shared_start(old, new)
        tail = _shared_start(old[head:][::-1], new[head:][::-1])
        self._head, self._old_end, self._new_end = head, len(old) - tail, len(new) - tail
        before = [line.strip() for line in old[head : self._old_end]]
        after = [line.strip() for line in new[head : self._new_end]]
        self._forward = {head + i + 1: head + j + 1 for i, j in _pairs(before, after)}
        self._backward = {new_line: old_line for old_line, new_line in self._forward.items()}

    def forward(self, line: int) -> int | None:
        """None for a line that was deleted."""
        if line > self._old_end:
            return line + self._new_end - self._old_end
        return line if line <= self._head else self._forward.get(line)

    def backward(self, line: int) -> int | None:
        """None for a line that is new."""
        if line > self._new_end:
            return line + self._old_end - self._new_end
        return line if line <= self._head else self._backward.get(line)


def _shared_start(old: list[str], new: list[str]) -> int:
    shortest = min(len(old), len(new))
    return next((index for index in range(shortest) if old[index] != new[index]), shortest)


def _pairs(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    anchors = _anchors(old, new)
    yield from anchors
    for (i, j), (old_end, new_end) in pairwise([(-1, -1), *anchors, (len(old), len(new))]):
        between = _pairs_by_likeness(old[i + 1 : old_end], new[j + 1 : new_end])
        yield from ((i + 1 + a, j + 1 + b) for a, b in between)


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The most lines that stand once in each text, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    where = {line: j for j, line in enumerate(new) if line and in_old[line] == in_new[line] == 1}
    ends: list[tuple[int, int]] = []  # for each length, the last pair of the run that ends earliest
    previous: dict[tuple[int, int], tuple[int, int]] = {}
    for pair in ((i, where[line]) for i, line in enumerate(old) if line in where):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        ends[length : length + 1] = [pair]
        if length:
            previous[pair] = ends[length - 1]
    run = ends[-1:]
    while run and run[-1] in previous:
        run.append(previous[run[-1]])
    return run[::-1]


def _pairs_by_likeness(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """A long stretch with nothing to hold on to is followed only if it has kept its length."""
    if len(old) + len(new) > _MAX_COMPARED:
        yield from ((index, index) for index in range(len(old)) if len(old) == len(new))
    elif old and new:
        for _, i1, i2, j1, j2 in SequenceMatcher(None, old, new).get_opcodes():
            # A changed line keeps what it had. Blank lines that were typed above it take nothing.
            while j2 - j1 > i2 - i1 and not new[j1]:
                j1 += 1
            yield from zip(range(i1, i2), range(j1, j2), strict=False)
