"""Where to split a file, so that its start can be compiled before the next edit is known.

The split is only a proposal. The preprocessor shows whether it is one: see backends/incremental/preamble.py.
"""

from msgspec import Struct

from cuda_lsp.syntax.source import directives, mask


class PreambleBounds(Struct, frozen=True):
    text: str  # the start of the file, up to and with its includes
    open_conditionals: int


def preamble_bounds(text: str, edited_line: int | None) -> PreambleBounds:
    """The longest preamble that ends before the code under edit, or else before the first kernel."""
    masked = mask(text)
    limit = sum(len(line) + 1 for line in text.split("\n")[: edited_line or 0]) - 1
    if "{" not in masked[: max(0, limit)]:
        limit = masked.find("__global__") % (len(masked) + 1)
    # For each branch that is open at the limit: its last possible end, and whether an include has come since.
    ends, pending = [0], [False]
    for directive in directives(masked):
        if directive.end >= limit:
            break
        if directive.name.startswith(("el", "endif")) and len(ends) > 1:
            has_include = (ends.pop() > 0) | pending.pop()
            pending[-1] |= has_include
        if directive.name.startswith(("if", "el")):
            ends.append(0)
            pending.append(False)
            continue
        pending[-1] |= directive.name == "include" or directive.rest == "once"
        if pending[-1] and "/*" not in text[directive.start : directive.end].rpartition("*/")[2]:
            ends[-1], pending[-1] = directive.end + 1, False
    return PreambleBounds(text[: max(ends)], ends.index(max(ends)))
