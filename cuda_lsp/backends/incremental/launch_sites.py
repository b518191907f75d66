"""Finds the user's line that instantiates a library's kernel.

The machine code of such a kernel may have no line of the user's. But a `#pragma message` in a template is
printed with the backtrace of its instantiation, and changes no code.
"""

import re
from collections.abc import Iterable
from functools import cache

from cuda_lsp.backends.job import Job
from cuda_lsp.backends.preprocessor import reads_of
from cuda_lsp.backends.translation_unit import library_files
from cuda_lsp.model.binary import Binary, Message, Place
from cuda_lsp.syntax.preprocessed import marker_before, unescape

_SITE = "cuda-lsp site"
_KERNEL = re.compile(rb"__attribute__\(\(global\)\)")
_HEAD_PART = re.compile(rb'#.*|"(?:\\.|[^"\\])*"|\w+|\S')


def mark_library_kernels(job: Job, whole: bytes, start: int = 0) -> bytes:
    """The text from `start` on."""

    @cache
    def libraries() -> set[str]:
        reads = reads_of(job, whole)
        own = library_files(job, set(map(job.resolve, reads.own)))
        return {*reads.system, *(path for path in reads.own if job.resolve(path) in own)}

    text, parts, done = whole[start:], [], 0
    for head in _KERNEL.finditer(text):
        marker = marker_before(text, head.end())
        path = unescape(marker[0]) if marker else job.unit
        is_foreign = job.resolve(path) != job.unit and path in libraries()
        if is_foreign and (body := _body_after(text, head.end())) and (marker := marker_before(text, body)):
            name, line, flags = marker
            here = b'\n# %d "%s"' % (line, name)
            # A system header's remarks are not printed, so this one line is not marked as such.
            remark = b'%s\n#pragma message "%s"%s\n;' % (here, _SITE.encode(), here)
            parts += [text[done:body], remark, here, b" 3" if b"3" in flags else b"", b"\n"]
            done = body
    return b"".join([*parts, text[done:]])


def _body_after(text: bytes, position: int) -> int | None:
    """The offset just inside the body of the function whose head goes on at `position`."""
    depth, previous = 0, b""
    for found in _HEAD_PART.finditer(text, position):
        part = found[0]
        if depth == 0 and part in (b"{", b";", b"}"):
            return found.end() if part == b"{" and previous == b")" else None
        depth += (part == b"(") - (part == b")")
        previous = previous if part.startswith(b"#") else part
    return None


def launch_sites(remarks: Iterable[Message], binary: Binary) -> tuple[tuple[Place, Place], ...]:
    defined = sorted({function.place for function in binary.functions})
    own = binary.sources.own.keys() - binary.sources.libraries
    sites: dict[Place, Place] = {}
    for remark in remarks:
        if _SITE in remark.text and remark.place:
            before = [place for place in defined if place.file == remark.place.file and place <= remark.place]
            users = [each.place for each in remark.related if each.place.file in own]
            if before and users:
                sites.setdefault(before[-1], users[0])
    return tuple(sites.items())
