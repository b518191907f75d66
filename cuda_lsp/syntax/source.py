"""C++ text at the level of comments, literals and directives."""

import hashlib
import re

from msgspec import Struct

_COMMENT = r"(?P<comment>//(?:\\[ \t]*\n|[^\n])*|/\*.*?(?:\*/|\Z))"
_LITERAL = (
    r'(?P<literal>R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"'
    r"|'(?<![0-9A-Fa-f]')(?:\\.|[^'\\\n])*'|<(?<=include <)[^>\n]*>)"
)
_LEXEME = re.compile(f"(?=[/R\"'<])(?:{_COMMENT}|{_LITERAL})", re.S)
_DIRECTIVE = re.compile(r"^[ \t\f\v]*#[ \t]*(\w*)((?:\\\n|[^\n])*)", re.M)
# A run of operators is taken as one token, so texts that are equal by this are equal to the compiler.
_TOKEN = re.compile(
    r"""\.?\d(?:[eEpP][+-]|[\w.'])*|\w*"(?:\\.|[^"\\])*"\w*|\w*'(?:\\.|[^'\\])*'\w*"""
    r"|[\w$]+|[-+*/%&|^<>=!:.#]+|[^ \t\n\f\v]"
)


def decode(data: bytes) -> str:
    return normalize(data.decode("utf-8", "surrogateescape"))


def encode(text: str) -> bytes:
    return text.encode("utf-8", "replace" if re.search("[\ud800-\udc7f]", text) else "surrogateescape")


def normalize(text: str) -> str:
    """The text as the compiler sees it. Everything past this point splits lines at \\n alone."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def digest(text: str) -> str:
    return hashlib.blake2b(encode(text), digest_size=16).hexdigest()


def blank(text: str) -> str:
    """Spaces of the same length, with the line breaks kept."""
    return "\n".join(" " * len(line) for line in text.split("\n"))


def mask(text: str) -> str:
    """The text with its comments and the insides of its literals blanked. Offsets stay."""
    return _LEXEME.sub(
        lambda m: blank(m[0]) if m["comment"] else m[0][0] + blank(m[0][1:-1]) + m[0][-1], text
    )


def comments(text: str) -> list[tuple[int, str]]:
    """(offset, text) of each comment."""
    return [(m.start(), m[0]) for m in _LEXEME.finditer(text) if m["comment"]]


def tokens(line: str) -> list[str]:
    return _TOKEN.findall(line)


class Directive(Struct, frozen=True):
    name: str
    rest: str
    start: int
    end: int


def directives(masked: str) -> list[Directive]:
    return [Directive(m[1], m[2].strip(), m.start(), m.end()) for m in _DIRECTIVE.finditer(masked)]


def without_comments(text: str) -> str:
    return _LEXEME.sub(lambda m: m["literal"] or " ", text)


def quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
