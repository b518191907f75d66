"""`#line`: the code must see the numbers and names that it sets, and results must land on the true lines.

So each directive stays, and a tag that says where it really is goes before its file name. The tools pass the
name on, and `__FILE__` loses the tag to -fmacro-prefix-map. A directive whose number is a macro gets no tag.
"""

import os
import re
from collections.abc import Mapping

from cuda_lsp.model.binary import Place
from cuda_lsp.syntax import source

_MAYBE = re.compile(r"#[ \t]*(?:line[ \t]+)?\d")  # many times faster than the next
_DIRECTIVE = re.compile(
    r'^[ \t\f\v]*(?P<all>#[ \t]*(?:line[ \t]+)?(?P<number>\d{1,10})\b(?:[ \t]*(?P<name>"[^"\n]*")(?: \d)*)?)',
    re.M,
)
_COMMENTS = re.compile(r"(?:[ \t]*/\*.*?\*/)+", re.S)
_MARK = "@cuda-lsp-line-"
# How far it shifts the numbers, the file in hexadecimal, and the line of a directive that has no name.
TAG = re.compile(_MARK + r"(?P<shift>-?\d+)-(?P<path>(?:[0-9a-f]{2})+)(?P<nameless>-\d+)?@")
_TAG_BYTES = re.compile(TAG.pattern.encode())
_TAGGED_MARKER = re.compile(rb'(\n#(?:line)? )(\d+) "(' + _TAG_BYTES.pattern + rb')[^\n]*"')


def has_line_directives(text: str) -> bool:
    return bool(_MAYBE.search(text) and _DIRECTIVE.search(text) and _DIRECTIVE.search(source.mask(text)))


def tagged(text: str, path: str, inherited_names: Mapping[str, str] = frozendict()) -> str:
    """Every line stays where it is."""
    if not has_line_directives(text):
        return text
    masked, name = source.mask(text), source.quoted(path)
    parts, done, line = [], 0, 1
    for match in _DIRECTIVE.finditer(masked):
        # The number is that of the line after the directive, which a comment can make several lines long.
        comments = _COMMENTS.match(text, match.end())
        line += text.count("\n", done, match.end())
        following = line + 1 + (comments[0].count("\n") if comments else 0)
        tag = f"{_MARK}{int(match['number']) - following}-{os.fsencode(path).hex()}"
        tag += "@" if match["name"] else f"-{line}@"
        if match["name"]:
            name = text[slice(*match.span("name"))]
        elif tag in inherited_names:
            name = source.quoted(inherited_names[tag])
        parts += [text[done : match.start("all")], f'#line {match["number"]} "{tag}{name[1:]}']
        done = match.end()
    return "".join([*parts, text[done:]])


def tags(tagged_text: str) -> list[str]:
    return [found[0] for found in TAG.finditer(tagged_text)]


def with_true_lines(preprocessed: bytes) -> bytes:
    def marker(found: re.Match[bytes]) -> bytes:
        place = true_place(Place(found[3].decode(), int(found[2])))
        return b"%s%d %s" % (found[1], place.line, os.fsencode(source.quoted(place.file)))

    if _MARK.encode() not in preprocessed:
        return preprocessed
    # Any others are from `__FILE__`, where the preprocessor has no maps.
    return _TAG_BYTES.sub(b"", _TAGGED_MARKER.sub(marker, preprocessed))


def true_place(place: Place) -> Place:
    """For what a tool says that has read the tags."""
    found = TAG.search(place.file)
    return (
        Place(os.fsdecode(bytes.fromhex(found["path"])), place.line - int(found["shift"])) if found else place
    )
