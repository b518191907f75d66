"""Edits that change no code: an earlier result still holds, on other lines.

The source text cannot tell which edits those are, since a macro can turn a line's number or its spacing into
code. So the new text is preprocessed, and its tokens are compared with those that the result was compiled
from, line by line. Only numbers that host code passes at run time may differ.

The front end knows lines too. Nothing is moved in a unit that asks it for one, or whose messages name one.
"""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from cuda_lsp.backends.backend import Compilation
from cuda_lsp.backends.job import Job
from cuda_lsp.backends.translation_unit import TranslationUnit
from cuda_lsp.model.binary import Place, Shortcut
from cuda_lsp.syntax import source
from cuda_lsp.syntax.preprocessed import Run, runs, unescape
from cuda_lsp.syntax.run_time import are_run_time_arguments

_ASKS_FOR_POSITION = (b"__builtin_LINE", b"__builtin_COLUMN", b"__builtin_source_location")
_RAW_STRING = re.compile(rb'R"[^\s()\\]{0,16}\(')  # its blank lines count
_LINE_NUMBER = re.compile(r"[1-9]\d{0,8}")

type _Line = tuple[Place, bool, str]  # with whether it counts as a system header's


class Origin:
    """A result that the compilers gave, with the texts that it came from."""

    def __init__(self, job: Job, done: Compilation) -> None:
        self._key, self._texts, self._done = job.key, job.input.texts, done

    def is_worth_comparing(self, job: Job) -> bool:
        """A quick look, so that an ordinary edit does not wait for the comparison."""
        texts = job.input.texts
        return job.key == self._key and all(
            _squeezed(texts[path]) == _squeezed(self._texts[path])
            for path in self._done.unit.sources.own.keys() & texts.keys() & self._texts.keys()
            if texts[path] != self._texts[path]
        )

    def moved(self, job: Job, unit: TranslationUnit) -> Compilation | None:
        old, binary = self._done.unit, self._done.binary
        if old.fingerprint.own.keys() != unit.fingerprint.own.keys() or not self._ignores_positions:
            return None
        if old.fingerprint.rest != unit.fingerprint.rest:
            return None
        changed = {
            path for path, digest in unit.fingerprint.own.items() if digest != old.fingerprint.own[path]
        }
        if (moves := self._moves(job, unit, changed)) is None:
            return None
        try:
            moved = binary.relocated(lambda place: moves[place] if place.file in changed else place)
        except KeyError:  # something is on a line without tokens
            return None
        shortcuts = binary.shortcuts | {Shortcut.MOVED}
        return Compilation(
            replace(moved, command=job.command, sources=unit.sources, shortcuts=shortcuts), unit
        )

    def _moves(self, job: Job, unit: TranslationUnit, changed: set[str]) -> dict[Place, Place] | None:
        moves: dict[Place, Place] = {}
        numbers: list[int] = []
        for old, new in _paired_lines(job, self._runs, runs(unit.text), changed):
            if old is None or new is None or (old[0].file, old[1]) != (new[0].file, new[1]):
                return None
            if moves.setdefault(old[0], new[0]) != new[0] or (old[0].file not in changed and old != new):
                return None
            if old[2] != new[2]:
                if (offsets := self._numbers_that_differ(old[0], old[2], new[2])) is None:
                    return None
                numbers += offsets
        is_one_to_one = len(set(moves.values())) == len(moves)
        return (
            moves
            if is_one_to_one and (not numbers or are_run_time_arguments(self._done.unit.code, numbers))
            else None
        )

    def _numbers_that_differ(self, place: Place, old: str, new: str) -> list[int] | None:
        """Their offsets in the origin's own code. None where anything else differs."""
        before, after = source.tokens(old), source.tokens(new)
        if before == after:
            return []
        starts = self._line_starts.get((place, old))
        if len(before) != len(after) or starts is None:
            return None
        offsets, column = [], 0
        for was, now in zip(before, after, strict=True):
            column = old.index(was, column)
            if was != now and not (_LINE_NUMBER.fullmatch(was) and _LINE_NUMBER.fullmatch(now)):
                return None
            offsets += [start + column for start in starts] if was != now else []
            column += len(was)
        return offsets

    @cached_property
    def _ignores_positions(self) -> bool:
        names_a_line = any(" line " in each.text for each in self._done.binary.messages)
        return not names_a_line and not any(name in self._done.unit.text for name in _ASKS_FOR_POSITION)

    @cached_property
    def _runs(self) -> list[Run]:
        return runs(self._done.unit.text)

    @cached_property
    def _line_starts(self) -> Mapping[tuple[Place, str], list[int]]:
        starts: dict[tuple[Place, str], list[int]] = {}
        for offset, place, text in self._done.unit.code.lines():
            starts.setdefault((place, text), []).append(offset)
        return starts


def _paired_lines(
    job: Job, old: list[Run], new: list[Run], changed: set[str]
) -> Iterator[tuple[_Line | None, _Line | None]]:
    """The lines that hold code, but for equal runs of unchanged files. None: there is no line to compare."""
    names = {name: job.resolve(unescape(name)) for name in {run.name for run in (*old, *new)}}
    sides = [(deque(old), deque[_Line | None]()), (deque(new), deque[_Line | None]())]
    (old_runs, old_lines), (new_runs, new_lines) = sides
    while old_runs or new_runs or old_lines or new_lines:
        is_aligned = old_runs and new_runs and not (old_lines or new_lines)
        if is_aligned and old_runs[0] == new_runs[0] and names[old_runs[0].name] not in changed:
            old_runs.popleft()
            new_runs.popleft()
            continue
        for waiting, lines in sides:
            if not lines:
                lines.extend(_lines(waiting.popleft(), names) if waiting else [None])
        yield old_lines.popleft(), new_lines.popleft()


def _lines(run: Run, names: Mapping[bytes, str]) -> list[_Line | None]:
    if _RAW_STRING.search(run.text):
        return [None]
    numbered = enumerate(run.text.split(b"\n"), run.line - 1)
    return [
        (Place(names[run.name], number), run.is_system, text.decode("latin-1"))
        for number, text in numbered
        if text.strip()
    ]


def _squeezed(text: str) -> str:
    return "".join(source.without_comments(text).split())
