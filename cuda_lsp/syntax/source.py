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
_TOKEN = re.compile(r"\.?\d(?:[eEpP][+-]|[\w.'])*|[\w$]+|[-+*/%&|^<>=!:.#]+|[^ \t\n\f\v]")
_SPACES = re.compile(r"[ \t\f\v]+")  # to the compiler, no other character is one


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


def code_lines(text: str) -> list[tuple[int, str]]:
    """(line, code) for each line that holds any: comments gone, each run of spaces made one."""

    def plain(match: re.Match[str]) -> str:
        found, breaks = match[0], match[0].count("\n")
        if match["literal"]:
            return f'"{encode(found).hex()}"' + "\n" * breaks
        unclosed = found.startswith("/*") and not found[2:].endswith("*/")
        # Code after a comment of several lines continues the line on which the comment began.
        continues = breaks and text[match.end() : match.end() + 200].split("\n")[0].strip()
        return " " + "\n" * breaks + ("\0" if unclosed or continues else "")

    lines, continued = [], False
    for number, line in enumerate(_LEXEME.sub(plain, text).split("\n"), 1):
        code = _SPACES.sub(" ", line).strip(" ")
        if code or continued:
            lines.append((number, f"\0 {code}" if continued else code))
        continued = code.endswith("\\")
    return lines


def quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
