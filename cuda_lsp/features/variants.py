"""What if: edits and flags worth compiling, and which of their results are worth offering."""

import re
from collections.abc import Iterator

from msgspec import Struct

from cuda_lsp.analysis.architectures import limits
from cuda_lsp.analysis.launching import threads, usage
from cuda_lsp.analysis.occupancy import occupancy
from cuda_lsp.features.shown import Edit
from cuda_lsp.features.view import FileView, Group
from cuda_lsp.parse.outline import Definition

_SMEM_SPILLING = 'asm volatile(".pragma \\"enable_smem_spilling\\";");'
UNKNOWN_BLOCK = 256
_MAX_BOUNDS = 4  # each one is a compile


class Variant(Struct, frozen=True):
    title: str
    edit: Edit
    caveat: str = ""
    spills_to_shared: bool = False


def variants(view: FileView, group: Group) -> list[Variant]:
    definition = group.definition
    if definition is None or "__maxnreg__" in view.outline.masked[definition.start : definition.body]:
        return []
    return [*_launch_bounds(view, group, definition), *_spill_to_shared(view, group, definition)]


def _launch_bounds(view: FileView, group: Group, definition: Definition) -> Iterator[Variant]:
    outline, worst = view.outline, group.instances[0]
    arch, bound = limits(worst.build.arch), worst.function.max_threads
    if arch is None or (bound and not definition.bounds):  # a macro holds its bounds
        return
    launched = [
        threads(e, each.name) or 0 for each in group.everywhere for e in each.launches.of(each.function)
    ]
    largest = max(launched, default=0) or UNKNOWN_BLOCK
    caveat = "" if launched and all(launched) else f" (for blocks of up to {largest} threads)"
    sizes, current = [(str(largest), largest, caveat)], []
    if definition.bounds and bound:
        start, end = definition.bounds
        current = _arguments(view.text[view.text.index("(", start) + 1 : end - 1])
        # A launch of unknown size may well need the bound that is there.
        sizes = [(current[0], bound, ""), *sizes * (largest < bound and all(launched))]
    else:
        head = outline.masked[definition.start : definition.name_start]
        start = end = definition.start + len(re.sub(r"(?:\w+\s*::\s*)+$", "", head))
    for written, block, note in sizes:
        found = occupancy(usage(worst.function, worst.build.arch), block)
        now = found.blocks_per_sm if found else 1
        most = min(arch.max_blocks_per_sm, arch.max_threads_per_sm // block)
        wanted = (
            [now // 2, 1, now - 1, now * 3 // 4] if worst.spill else [now + 1, now + 2, now * 3 // 2, most]
        )
        counts = list(dict.fromkeys(each for each in [*wanted, now] if 1 <= each <= most))
        for blocks in counts[: _MAX_BOUNDS // len(sizes)]:
            if (arguments := [written, str(blocks), *current[2:]]) != current:
                text = f"__launch_bounds__({', '.join(arguments)})"
                edit = Edit(
                    outline.position_at(start), outline.position_at(end), text + (" " if start == end else "")
                )
                yield Variant(f"Use {' '.join(text.split())}", edit, note)


def _spill_to_shared(view: FileView, group: Group, definition: Definition) -> Iterator[Variant]:
    if group.instances[0].spill and "enable_smem_spilling" not in view.text[definition.body : definition.end]:
        line, column = position = view.outline.position_at(definition.body + 1)
        following = "".join(view.outline.lines[line : line + 1])
        indent = following[: len(following) - len(following.lstrip())] or "  "
        lead = " " if view.outline.lines[line - 1][column:].strip() else f"\n{indent}"
        yield Variant(
            "Spill to shared memory", Edit(position, position, lead + _SMEM_SPILLING), spills_to_shared=True
        )


def _arguments(text: str) -> list[str]:
    """Splits at the commas outside brackets."""
    parts, depth = [""], 0
    for piece in re.findall(r"<<|>>(?=\s*\w)|[<>]=|->|\s[<>]\s|.", text, re.S):
        depth += (piece in "(<[{") - (piece in ")>]}")
        if piece == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]
