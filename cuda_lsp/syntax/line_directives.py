"""`#line`: the code must see the numbers that it sets, and results must land on the true lines.

So each directive stays, and its file name gets a tag that says where it really is.
"""

import os
import re

from cuda_lsp.model.binary import Place
from cuda_lsp.syntax import source

_MAYBE = re.compile(r"#[ \t]*(?:line[ \t]+)?\d")  # many times faster than the next
_DIRECTIVE = re.compile(
    r'^[ \t\f\v]*(?P<all>#[ \t]*(?:line[ \t]+)?(?P<number>\d{1,10})\b(?:[ \t]*(?P<name>"[^"\n]*")(?: \d)*)?)',
    re.M,
)
_COMMENTS = re.compile(r"(?:[ \t]*/\*.*?\*/)+", re.S)
_MARK = "@cuda-lsp-line-"
_TAG = re.compile(_MARK.encode() + rb"(-?\d+)-((?:[0-9a-f]{2})+)")
_TAGGED_MARKER = re.compile(rb'(\n#(?:line)? )(\d+) "[^\n]*' + _TAG.pattern + b'"')


def has_line_directives(text: str) -> bool:
    return bool(_MAYBE.search(text) and _DIRECTIVE.search(text) and _DIRECTIVE.search(source.mask(text)))


def tagged(text: str, path: str) -> str:
    """Every line stays where it is."""
    if not has_line_directives(text):
        return text
    masked, name = source.mask(text), source.quoted(path)
    parts, done, line = [], 0, 1
    for match in _DIRECTIVE.finditer(masked):
        name = text[slice(*match.span("name"))] or name
        # The number is that of the line after the directive, which a comment can make several lines long.
        comments = _COMMENTS.match(text, match.end())
        line += text.count("\n", done, match.end())
        following = line + 1 + (comments[0].count("\n") if comments else 0)
        tag = f"{_MARK}{int(match['number']) - following}-{os.fsencode(path).hex()}"
        parts += [text[done : match.start("all")], f'#line {match["number"]} {name[:-1]}{tag}"']
        done = match.end()
    return "".join([*parts, text[done:]])


def is_tagged(name: bytes) -> bool:
    return _TAG.search(name) is not None


def with_true_lines(preprocessed: bytes) -> bytes:
    def marker(found: re.Match[bytes]) -> bytes:
        place = _place(int(found[2]), found[3], found[4])
        return b"%s%d %s" % (found[1], place.line, os.fsencode(source.quoted(place.file)))

    if _MARK.encode() not in preprocessed:
        return preprocessed
    return _TAG.sub(b"", _TAGGED_MARKER.sub(marker, preprocessed))  # the rest are from __FILE__


def true_place(place: Place) -> Place:
    """For what a tool says that has read the tags."""
    found = _TAG.search(os.fsencode(place.file)) if _MARK in place.file else None
    return _place(place.line, found[1], found[2]) if found else place


def _place(line: int, shift: bytes, path: bytes) -> Place:
    return Place(os.fsdecode(bytes.fromhex(path.decode())), line - int(shift))
