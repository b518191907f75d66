"""Tells where in host code a number is certainly used only at run time.

Error checks pass `__LINE__` to a host function, so almost any new line changes some of a unit's tokens. Host
code can reach device code only through constant evaluation: template arguments, constants, types. None of
that happens in a call statement of a function that is not constexpr. Whatever is not plainly such a
statement gets no answer here.
"""

import re
from collections.abc import Collection

from cuda_lsp.syntax.preprocessed import OwnCode

_PUNCTUATION = re.compile(r"[(){}\[\];]")
_CONTROL = (
    r"(?:\s*(?:(?:else|do|try)\b|(?:if|for|while|switch|catch)\s*(?:constexpr\s*)?\(\)|[\w :]+:(?!:)))*+"
)
_BLOCK = re.compile(rf"{_CONTROL}\s*\{{")
_CALL = re.compile(rf"{_CONTROL}\s*(?:return\b)?(?P<call>(?:[\w\s:?.]|->|\(\))*\(.*)", re.S)
_CLOSED_ANGLES = re.compile(r"<[\w\s:*]*>")
_MAY_BE_CONSTANT = re.compile(
    r"[<=\[{]|\w\s+\w|\)\s*\(|const|static_assert|decltype|typeof|sizeof|align|noexcept|requires|__attribute"
)


def are_run_time_arguments(code: OwnCode, offsets: Collection[int]) -> bool:
    """Whether the token at each offset is inside the arguments of a plain call in host code."""
    remaining = set(offsets)
    for function in code.declarations:
        inside = sorted(each for each in remaining if function.name and function.body < each < function.end)
        if inside and not (
            code.is_host_function(function) and _all_in_calls(code.masked, function.body, inside)
        ):
            return False
        remaining.difference_update(inside)
    return not remaining


def _all_in_calls(masked: str, body: int, offsets: list[int]) -> bool:
    # For each open bracket, its statement so far, with the insides of closed brackets left out.
    levels, position = [""], body
    for offset in offsets:
        for found in _PUNCTUATION.finditer(masked, position, offset):
            levels[-1] += masked[position : found.end()]
            position = found.end()
            if found[0] in "({[":
                levels.append("")
                continue
            if found[0] != ";" and len(levels) > 1:
                levels.pop()
            ends_block = found[0] == "}" and _BLOCK.fullmatch(levels[-1])
            ends_statement = found[0] == ";" and levels[-2:-1] and levels[-2].endswith("{")
            levels[-1] = "" if ends_block or ends_statement else levels[-1] + found[0]
        blocks = next((at for at, text in enumerate(levels) if not _BLOCK.fullmatch(text)), len(levels))
        statement = _CLOSED_ANGLES.sub(" ", "".join(levels[blocks:]) + masked[position:offset])
        call = _CALL.fullmatch(statement) if blocks < len(levels) - 1 else None
        if call is None or _MAY_BE_CONSTANT.search(call["call"]):
            return False
    return True
