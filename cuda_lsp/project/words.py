"""The ways in which a command line is cut into words. None expands or runs anything."""

import re

_POSIX_WORD = re.compile(r"""(?:[^\s'"\\]+|\\.?|'[^']*'?|"(?:[^"\\]+|\\.?)*+"?)++""", re.S | re.A)
_POSIX_QUOTING = re.compile(r"""\\(.?)|'([^']*)'?|"((?:[^"\\]+|\\.?)*+)"?""", re.S)
_ESCAPE_IN_QUOTES = re.compile(r'\\([$`"\\])')
_WINDOWS_PART = re.compile(r'(\\*+)"|(\s+)|[^\s"\\]+|\\+', re.A)
_OPTIONS_FILE_WORD = re.compile(r'(?:[^\s"\\]+|\\.?|"(?:[^"\\]+|\\.?)*+"?)++', re.S | re.A)
_LIST_ITEM = re.compile(r'(?:[^,"\\]+|\\.?|"(?:[^"\\]+|\\.?)*+"?)++', re.S)
_COMMAND = re.compile(
    r"""(?:[^;&|()'"\\`$]+|\\.?|'[^']*'?|"(?:[^"\\]+|\\.?)*+"?|`[^`]*`?|\$(?:\([^)]*\))?)++""", re.S
)
_BARE_QUOTE = re.compile(r'(\\.)|"', re.S)
_ESCAPE = re.compile(r"\\(.)", re.S)


def split_posix(line: str) -> list[str]:
    """As a shell would. shlex keeps the backslash of "\\$", which CMake writes, and is far slower."""
    words = _POSIX_WORD.findall(line)
    return [_POSIX_QUOTING.sub(_unquote, word) for word in words if word != "\\\n"]


def split_commands(line: str) -> list[str]:
    """The simple commands of a shell's line."""
    return _COMMAND.findall(line)


def _unquote(match: re.Match[str]) -> str:
    escaped, single, double = match.groups()
    return _ESCAPE_IN_QUOTES.sub(r"\1", double) if double else escaped or single or ""


def split_windows(line: str) -> list[str]:
    """As the C runtime would: backslashes are text unless a quote follows them."""
    words: list[list[str]] = [[]]
    quoted = False
    for match in _WINDOWS_PART.finditer(line):
        backslashes, space = match.groups()
        if backslashes is not None:
            pairs, escaped = divmod(len(backslashes), 2)
            words[-1].append("\\" * pairs + '"' * escaped)
            quoted ^= not escaped
        elif space and not quoted:
            words.append([])
        else:
            words[-1].append(match[0])
    return ["".join(parts) for parts in words if parts]


def split_options_file(text: str) -> list[str]:
    """As nvcc would: single quotes are text, and a double quote survives only if escaped twice."""
    return [_BARE_QUOTE.sub(r"\1", unescape(word)) for word in _OPTIONS_FILE_WORD.findall(text)]


def split_list(value: str) -> list[str]:
    """The items of an nvcc list value, cut at each comma that is neither quoted nor escaped."""
    return _LIST_ITEM.findall(value)


def unescape(item: str) -> str:
    return _ESCAPE.sub(r"\1", item)
