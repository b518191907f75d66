"""What the preprocessed text tells, read while the front end works on it."""

import os
import re
from collections.abc import Callable
from functools import cache

from msgspec import Struct

from cuda_lsp.backends.inputs import Fingerprint, Reads, facts_of
from cuda_lsp.backends.job import Job
from cuda_lsp.host.files import parents
from cuda_lsp.model.binary import Launch, Place, Sources
from cuda_lsp.syntax import source
from cuda_lsp.syntax.launches import find_launches
from cuda_lsp.syntax.macros import names_that_depend_on
from cuda_lsp.syntax.preprocessed import OwnCode, is_library

_ASKS_FOR_POSITION = re.compile(r"__builtin_(?:LINE|COLUMN)|source_location")
_MAX_MACRO_LINES = 40


class Survey(Struct, frozen=True):
    reads: Reads
    fingerprint: Fingerprint
    sources: Sources
    launches: tuple[Launch, ...]
    renumbered: frozenset[str]  # headers on disk that have #line


def own_code(job: Job, text: bytes, reads: Reads) -> OwnCode:
    own = {path for path in map(job.resolve, reads.own) if not is_library(path) or path in job.request.texts}
    return OwnCode(text, job.resolve, own.__contains__)


def survey(job: Job, text: bytes, reads: Reads) -> Survey:
    fingerprint = job.fingerprint(reads)
    code = own_code(job, text, reads)
    handwritten = [path for path in fingerprint.own if not is_library(path)]
    lines_of = cache(lambda path: job.text_of(path).split("\n"))

    def line_text(place: Place) -> str:
        return "".join(lines_of(place.file)[place.line - 1 : place.line])

    @cache
    def doubtful_names() -> set[str]:
        """The host pass may read these otherwise than the device pass did."""
        return names_that_depend_on("__CUDA_ARCH__", [job.text_of(path) for path in handwritten])

    launches = find_launches(
        code, lambda place: not doubtful_names().isdisjoint(source.tokens(line_text(place)))
    )
    numbered, quoting = _fragile_lines(code, line_text)
    facts = {path: facts_of(path, job.request.texts) for path in fingerprint.own}
    renumbered = frozenset(path for path, each in facts.items() if each.has_line_directives)
    # A library's lines were not read, and under #line a line's number is not recognised.
    unread = {path for path in fingerprint.own if is_library(path) and path not in job.request.texts}
    if _ASKS_FOR_POSITION.search(code.text):
        unread = set(fingerprint.own)
    numbered |= {Place(path, 0) for path in unread | renumbered}
    system = frozenset(map(job.resolve, reads.system))
    sources = Sources(
        own=fingerprint.own,
        system=system,
        probed=frozenset(name for path in handwritten for name in facts[path].probed),
        links=_links(job, reads),
        numbered=frozenset(numbered),
        quoting=frozenset(quoting),
    )
    return Survey(reads, fingerprint, sources, launches, renumbered - {job.unit, *job.request.texts})


def _links(job: Job, reads: Reads) -> frozenset[str]:
    steps = {step for path in (*reads.own, *job.request.command.paths) for step in (path, *parents(path))}
    links = map(os.path.split, filter(os.path.islink, steps))
    return frozenset(os.path.join(os.path.realpath(folder), name) for folder, name in links)


def _fragile_lines(code: OwnCode, line_text: Callable[[Place], str]) -> tuple[set[Place], set[Place]]:
    """Lines where a macro put in a line number, and lines where one put in a string."""
    numbered: set[Place] = set()
    quoting: set[Place] = set()
    hosts = iter([each for each in code.declarations if code.is_host_function(each)])
    host = next(hosts, None)
    lines = list(code.lines())
    for (offset, place, text), following in zip(lines, [*lines[1:], None], strict=False):
        while host and host.end <= offset:
            host = next(hosts, None)
        in_host = host is not None and host.body < offset + len(text)
        # A macro's expansion stands on its first line, and the rest of its lines are blank.
        end = (
            following[1].line
            if following and following[1].file == place.file
            else place.line + _MAX_MACRO_LINES
        )
        span = range(place.line, min(max(end, place.line + 1), place.line + _MAX_MACRO_LINES))
        if '"' in text and not in_host and text.count('"') > line_text(place).count('"'):
            quoting.update(Place(place.file, line) for line in span)
        visible = code.masked[offset : offset + len(text)] if in_host else text
        numbers = [
            number for number in re.findall(r"\d+", visible) if len(number) < 8 and int(number) in span
        ]
        for number in set(numbers):
            # The host's error checks pass a file and a line, and no device code comes of that.
            before = code.text[max(0, offset - 400) : offset + len(text) + 400] if in_host else ""
            passed = (
                re.search(rf'"(?:\s*,\s*){number}\b|\b{number}\s*,\s*"/', before) and "constexpr" not in text
            )
            if not passed and numbers.count(number) > re.findall(r"\d+", line_text(place)).count(number):
                numbered.update(Place(place.file, line) for line in span)
    return numbered, quoting
