"""The start of a file that a held compiler reads before the edit is known."""

from msgspec import Struct

from cuda_lsp.syntax.source import Directive, directives, mask


class Preamble(Struct, frozen=True):
    """The start of a file, up to and with its includes."""

    text: str
    guarded: bool  # it ends inside the file's include guard


def preamble(text: str, edited_line: int | None) -> Preamble:
    """The longest preamble that ends before the code under edit, or else before the first kernel."""
    masked = mask(text)
    limit = sum(len(line) + 1 for line in text.split("\n")[: edited_line or 0]) - 1
    if "{" not in masked[: max(0, limit)]:
        limit = masked.find("__global__") % (len(masked) + 1)
    found = directives(masked)
    floor = int(has_guard(found))
    end = depth = 0
    wanted = False
    for index, directive in enumerate(found):
        if directive.end >= limit:
            break
        depth += directive.name.startswith("if") - (directive.name == "endif")
        wanted |= directive.name == "include" or directive.rest == "once" or (floor == 1 and index == 1)
        in_comment = "/*" in text[directive.start : directive.end].rpartition("*/")[2]
        if wanted and depth == floor and not in_comment:
            end, wanted = directive.end + 1, False
    return Preamble(text[:end], guarded=bool(floor and end))


def has_guard(found: list[Directive]) -> bool:
    if [directive.name for directive in found[:2]] != ["ifndef", "define"]:
        return False
    depth = 0
    for directive in found[:-1]:
        depth += directive.name.startswith("if") - (directive.name == "endif")
        if depth == 0 or (depth == 1 and directive.name.startswith("el")):
            return False
    return True
