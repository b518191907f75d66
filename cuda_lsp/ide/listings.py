"""A function's SASS or PTX, interleaved with its source."""

import os
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache

from msgspec import Struct

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.launching import Launches
from cuda_lsp.analysis.lines import costs_with_frames, frames, routine_symbol
from cuda_lsp.ide.access_text import WASTEFUL, listing_note
from cuda_lsp.ide.measured_text import launch_label, mark
from cuda_lsp.ide.measurements import KernelMeasurements
from cuda_lsp.model.binary import Binary, Function, Place
from cuda_lsp.syntax.names import parse_name, readable, short_name

type Row = tuple[list[Place], str]


class ListingKind(StrEnum):
    SASS = "sass"
    PTX = "ptx"

    @property
    def ending(self) -> str:
        """Of a file that holds such a listing."""
        return ".ptx" if self is ListingKind.PTX else ".cudasass"


class AnnotatedListing(Struct, frozen=True):
    lines: list[str]
    frames: list[list[Place]]  # for each line, where it comes from, innermost first


def listing(
    function: Function,
    binary: Binary,
    kind: ListingKind,
    text_of: Callable[[str], str],
    measured: KernelMeasurements | None = None,
) -> AnnotatedListing:
    lines_of = cache(lambda path: text_of(path).split("\n"))
    registers = function.resources.registers
    title = f"// {short_name(parse_name(function.symbol), 100)} on {binary.arch}"
    if registers:
        title += f", {registers} registers"
    if kind is ListingKind.SASS and function.code and function.code.has_live:
        title += "; first column: live"
    result = AnnotatedListing([f"{title}; {launch_label(measured)}" if measured else title], [[]])
    rows = _ptx_rows(function, binary) if kind is ListingKind.PTX else _sass_rows(function, binary, measured)
    by_line = {**measured.lines} if measured and not measured.by_index else {}
    current: list[Place] = []
    for own, text in rows:
        # A library's code stands under the user's line that leads to it.
        users = next((each for each in own if binary.sources.is_users(each.file)), None)
        headings = list(dict.fromkeys(each for each in [users, *own[:1]] if each and each.line))
        for depth, place in enumerate(headings):
            if headings[: depth + 1] != current[: depth + 1] or (len(headings) == 1 and len(current) > 1):
                code = "".join(lines_of(place.file)[place.line - 1 : place.line]).strip()
                measure = by_line.pop(place, None)  # other code was measured, so only its lines are known
                share = f"{mark(measured)} {measured.share(measure):.0%} " if measured and measure else ""
                where = f"{os.path.basename(place.file)}:{place.line}"
                result.lines.append(f"// {'  ' * depth}{share}{where}  {code[:160]}")
                result.frames.append(own[own.index(place) :])
        current = headings or current
        result.lines.append(readable(text))
        result.frames.append(own)
    return result


def _sass_rows(function: Function, binary: Binary, measured: KernelMeasurements | None) -> Iterator[Row]:
    """Live registers and marks come first, so that a narrow pane shows them."""
    if function.code is None:
        return
    sass = function.code.listing()
    chains = [own for _, own in costs_with_frames(function, binary.sources.system)]
    starts = {routine.start: routine_symbol(function, routine) for routine in function.code.routines[1:]}
    spills, notes, marks = set(sass.spills), dict[int, list[str]](), dict[int, str]()
    for each in Instance(function, binary, Launches(binary)).accesses:
        notes.setdefault(each.site.index, []).append(listing_note(each))
        if each.ratio >= WASTEFUL:
            marks[each.site.index] = max(f"{each.ratio:2.0f}×", marks.get(each.site.index, ""))
    marks |= dict.fromkeys(spills, "spill")
    mark_width = max(map(len, marks.values()), default=0)
    for index, (address, text, slot) in enumerate(zip(sass.addresses, sass.texts, sass.costs, strict=True)):
        if index in starts:
            yield [], f"{short_name(parse_name(starts[index]))}:"
        if index in sass.labels:
            yield [], f"{sass.labels[index]}:"
        columns = [f"{sass.live[index]:3}" if sass.live else "", f"{marks.get(index, ''):>{mark_width}}"]
        if measured and measured.by_index:
            share = (measured.by_index[index].samples or 0) / (measured.total.samples or 1)
            columns.append(f"◆{share:3.0%}" if share >= 0.005 else "    ")
        code = f"/*{address:04x}*/ {readable(text.replace(f'${function.symbol}$', ''))} ;"
        note = ", ".join(filter(None, notes.get(index, ())))
        yield chains[slot], " ".join(["", *filter(None, columns), code, *[f"// {note}"] * bool(note)])


def _ptx_rows(function: Function, binary: Binary) -> Iterator[Row]:
    for chain, text, _ in function.code.ptx() if function.code else ():
        own = frames(function, chain, binary.sources.system)
        for line in text.replace(f"{function.symbol}_param_", "param_").split("\n"):
            if line.strip() and "inline asm" not in line:
                yield own, line.replace("\t", "  ").rstrip()
