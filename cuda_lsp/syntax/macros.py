"""Which macros and constants rest on a built-in macro."""

import re
from functools import lru_cache

from cuda_lsp.syntax.source import directives, mask

_DECLARED = re.compile(r"\b(\w++)\s*+[=({]")


def names_that_depend_on(macro: str, texts: list[str]) -> set[str]:
    """Through their value or a condition around them. The macro itself is one of them."""
    names = {macro}
    if not any(macro in text for text in texts):
        return names
    uses = [use for text in texts for use in _dependencies(text)]
    while added := {name for name, used in uses if name not in names and not names.isdisjoint(used)}:
        names |= added
    return names


@lru_cache(maxsize=64)
def _dependencies(text: str) -> list[tuple[str, set[str]]]:
    """Each name that is defined, with the macros in its value and in the conditions around it."""
    masked = mask(text)
    uses: list[tuple[str, set[str]]] = []
    conditions: list[set[str]] = []
    position = 0
    for directive in directives(masked):
        around = set().union(*conditions)
        if around:
            uses += [(name, around) for name in set(_DECLARED.findall(masked, position, directive.start))]
        words = re.findall(r"\w+", directive.rest)
        if directive.name.startswith("if"):
            conditions.append(set(words))
        elif directive.name.startswith("el") and conditions:
            conditions[-1].update(words)
        elif directive.name == "endif" and conditions:
            conditions.pop()
        elif directive.name == "define" and words:
            uses.append((words[0], around | set(words[1:])))
        position = directive.end
    return uses
