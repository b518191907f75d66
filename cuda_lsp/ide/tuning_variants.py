"""What if: the edits to a kernel that are worth compiling."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from cuda_lsp.analysis.architectures import limits
from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.launching import threads, usage
from cuda_lsp.analysis.occupancy import occupancy
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.types import Edit
from cuda_lsp.syntax.outline import Definition

_SMEM_SPILLING = 'asm volatile(".pragma \\"enable_smem_spilling\\";");'
_QUALIFIER = re.compile(r"(?:\w+\s*::\s*)+$")
UNKNOWN_BLOCK = 256
_MAX_BOUNDS = 4  # each one is a compile


class Variant(Struct, frozen=True):
    title: str
    edit: Edit
    caveat: str = ""
    spills_to_shared: bool = False


class _BlockSize(NamedTuple):
    written: str
    threads: int
    caveat: str


def variants(analysis: FileAnalysis, group: KernelGroup) -> list[Variant]:
    definition = group.definition
    if definition is None or "__maxnreg__" in analysis.outline.masked[definition.start : definition.body]:
        return []
    return [*_launch_bounds(analysis, group, definition), *_spill_to_shared(analysis, group, definition)]


def _launch_bounds(analysis: FileAnalysis, group: KernelGroup, definition: Definition) -> Iterator[Variant]:
    bound = group.instances[0].function.max_threads
    if group.instances[0].function.directives.block:
        return  # __block_size__ allows no bounds beside it
    if bound and definition.bounds:
        start, end = definition.bounds
        current, gap = _arguments(analysis.text[analysis.text.index("(", start) + 1 : end - 1]), ""
    elif not bound:
        head = analysis.outline.masked[definition.start : definition.name_start]
        start = end = definition.start + len(_QUALIFIER.sub("", head))
        current, gap = [], " "
    else:
        return  # a macro holds its bounds
    sizes = _block_sizes(group, current)
    for size in sizes:
        for blocks in _block_counts(group.instances[0], size.threads)[: _MAX_BOUNDS // len(sizes)]:
            if (arguments := [size.written, str(blocks), *current[2:]]) != current:
                text = f"__launch_bounds__({', '.join(arguments)})"
                edit = Edit(
                    analysis.outline.position_at(start), analysis.outline.position_at(end), text + gap
                )
                yield Variant(f"Use {' '.join(text.split())}", edit, size.caveat)


def _block_sizes(group: KernelGroup, current: list[str]) -> list[_BlockSize]:
    """The bound that is there, and that of the largest launch."""
    launched = [
        threads(launch, each.function)
        for each in group.everywhere
        for launch in each.launches.of(each.function)
    ]
    # An instance that has no known launch, or whose address is passed on, may be given any block.
    is_open = not all(launched) or any(each.launches.is_exposed(each.function) for each in group.instances)
    is_known = not is_open and all(each.launches.of(each.function) for each in group.instances)
    largest = max(filter(None, launched), default=UNKNOWN_BLOCK)
    caveat = "" if is_known else f" (for blocks of up to {largest} threads)"
    fitted = _BlockSize(str(largest), largest, caveat)
    if not (bound := group.instances[0].function.max_threads):
        return [fitted]
    kept = _BlockSize(current[0], bound, "")
    # A launch of unknown size may well need the bound that is there.
    return [kept, fitted] if not is_open and largest < bound else [kept]


def _block_counts(worst: Instance, block: int) -> list[int]:
    """Blocks for each SM, likeliest first: fewer to end a spill, else more to raise occupancy."""
    arch, found = limits(worst.binary.arch), occupancy(usage(worst.function, worst.binary.arch), block)
    if arch is None or found is None:
        return []
    now, most = found.blocks_per_sm, min(arch.max_blocks_per_sm, arch.max_threads_per_sm // block)
    wanted = [now // 2, 1, now - 1, now * 3 // 4] if worst.spill else [now + 1, now + 2, now * 3 // 2, most]
    return [each for each in dict.fromkeys([*wanted, now]) if 1 <= each <= most]


def _spill_to_shared(analysis: FileAnalysis, group: KernelGroup, definition: Definition) -> Iterator[Variant]:
    if (
        group.instances[0].spill
        and "enable_smem_spilling" not in analysis.text[definition.body : definition.end]
    ):
        line, column = position = analysis.outline.position_at(definition.body + 1)
        following = "".join(analysis.outline.lines[line : line + 1])
        indent = following[: len(following) - len(following.lstrip())] or "  "
        lead = " " if analysis.outline.lines[line - 1][column:].strip() else f"\n{indent}"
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
