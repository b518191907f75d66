"""Padding for a shared array with bank conflicts: where it cannot change the program, and what it gave."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.ide.access_text import WASTEFUL
from cuda_lsp.ide.figure_help import format_bytes
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.kernel_accesses import KernelAccesses
from cuda_lsp.ide.types import Edit
from cuda_lsp.isa.opcode import Space
from cuda_lsp.syntax import source
from cuda_lsp.syntax.outline import Outline
from cuda_lsp.syntax.variables import Variable, scope_at

_SUBSCRIPT = re.compile(r"\s*\[")
_TAKES_VALUES = re.compile(
    r"if|while|return|float|double|int|f?m(?:in|ax)f?|f?abs\w*|fmaf?|__\w+|(?:exp|log|sqrt)\w*"
)


class Padding(NamedTuple):
    array: Variable
    extents: str  # as they are then written
    edit: Edit


def array_to_pad(analysis: FileAnalysis, instance: Instance, line: int) -> Variable | None:
    kernel = analysis.accesses(instance)
    conflicts = (
        each for each in kernel.by_line(analysis.path).get(line, ()) if each.access.space is Space.SHARED
    )
    worst = next(conflicts, None)
    if not (
        worst
        and worst.access.ratio >= WASTEFUL
        and not worst.access.is_from_source
        and worst.frames[0].file == analysis.path
    ):
        return None
    array = kernel.array(worst)
    return array if array and _is_only_indexed(analysis.outline, array) else None


def paddings(outline: Outline, array: Variable) -> Iterator[Padding]:
    """The smallest first. Larger ones keep the alignment that wide accesses need."""
    position = array.offset + len(array.name)
    for _ in array.extents:
        opening = outline.masked.index("[", position)
        position = outline.pairs[opening]
    written = outline.text[opening + 1 : position]
    for count in (1, 2, 4, 8):
        padded = f"{written} + {count}" if re.fullmatch(r"[\w\s*/+-]+", written) else f"({written}) + {count}"
        last = str(int(written) + count) if written.strip().isdigit() else padded
        extents = "".join(f"[{each}]" for each in (*array.extents[:-1], last))
        yield Padding(
            array, extents, Edit(outline.position_at(opening + 1), outline.position_at(position), last)
        )


def worst_conflict(kernel: KernelAccesses, name: str) -> float:
    """Of all that may be accesses of the array."""
    shared = (each for each in kernel.all if each.access.space is Space.SHARED)
    return max(
        (each.access.ratio for each in shared if (array := kernel.array(each)) is None or array.name == name),
        default=0,
    )


def padding_title(padding: Padding, before: Instance, after: Instance, conflict: float) -> str:
    parts = [
        "no conflict" if conflict <= 1 else f"{conflict:.3g}-way conflict",
        f"+{format_bytes(after.smem - before.smem)} smem",
    ]
    old, new = before.launch_occupancy, after.launch_occupancy
    if old and new and old.text != new.text:
        parts.append(f"occupancy {old.text} → {new.text}")
    widths = [
        max((each.site.size for each in one.accesses if each.space is Space.SHARED), default=0)
        for one in (before, after)
    ]
    counts = [sum(each.space is Space.SHARED for each in one.accesses) for one in (before, after)]
    if widths[1] < widths[0] or counts[1] > counts[0]:
        parts.append(f"narrower accesses ({counts[0]} → {counts[1]} instructions)")
    return f"Pad {padding.array.name} to {padding.extents}: {', '.join(parts)}"


def _is_only_indexed(outline: Outline, array: Variable) -> bool:
    """Each use takes one element by all its subscripts, and no address or reference can get out."""
    scope = scope_at(outline, array.line)
    if scope is None or len(array.extents) < 2 or "extern" in array.words or array.is_indirect:
        return False
    masked, name = outline.masked, re.escape(array.name)
    if re.search(rf"(?m)^\s*#\s*define\b(?:.*\\\n)*.*\b{name}\b", outline.text):
        return False
    end = scope.definition.end
    # The outline leaves out some branches of conditionals, and a use could be in one.
    if len(re.findall(rf"\b{name}\b", source.mask(outline.text)[array.offset : end])) != len(
        re.findall(rf"\b{name}\b", masked[array.offset : end])
    ):
        return False
    for use in re.compile(rf"\b{name}\b").finditer(masked, array.offset + 1, end):
        position, subscripts = use.end(), []
        while bracket := _SUBSCRIPT.match(masked, position):
            position = outline.pairs.get(bracket.end() - 1, end) + 1
            subscripts.append(masked[bracket.end() : position - 1].strip())
        is_flat = set(subscripts[:-1]) == {"0"}  # as in tile[0][i], to run through all of it
        if (
            len(subscripts) != len(array.extents)
            or is_flat
            or _may_be_referred_to(masked, use.start(), position)
        ):
            return False
    return True


def _may_be_referred_to(masked: str, start: int, end: int) -> bool:
    before, after = masked[max(0, start - 200) : start].rstrip(" \t\n"), masked[end : end + 40].lstrip()
    if re.search(r"(?<![\w\])&])\s*&[\s(]*$|\*\s*\)\s*&[\s(]*$|&\s*\)[\s(]*$|&\s*\w+\s*=$", before):
        return True
    if not (before.endswith(("(", ",", "{")) and after.startswith((")", ",", "}"))):
        return False
    depth = 0  # it is a whole argument, which the callee may take by reference
    for at in reversed(range(len(before))):
        depth += (before[at] == ")") - (before[at] == "(")
        if depth < 0:
            callee = re.search(r"(\w+|>)\s*$", before[:at])
            return callee is not None and not _TAKES_VALUES.fullmatch(callee[1])
    return True
