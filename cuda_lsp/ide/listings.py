"""A function's SASS or PTX, interleaved with its source."""

import os
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache

from msgspec import Struct

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.launching import Launches
from cuda_lsp.analysis.lines import costs_with_frames, frames, routine_symbol
from cuda_lsp.ide.access_text import listing_note
from cuda_lsp.model.binary import Binary, Function, Place
from cuda_lsp.syntax.names import parse_name, readable, short_name

_TEXT_WIDTH = 50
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
    function: Function, binary: Binary, kind: ListingKind, text_of: Callable[[str], str]
) -> AnnotatedListing:
    lines_of = cache(lambda path: text_of(path).split("\n"))
    registers = function.resources.registers
    title = f"// {short_name(parse_name(function.symbol), 100)} on {binary.arch}"
    if registers:
        title += f", {registers} registers"
    result = AnnotatedListing([title], [[]])
    current: list[Place] = []
    for own, text in (_ptx_rows if kind is ListingKind.PTX else _sass_rows)(function, binary):
        # A library's code stands under the user's line that leads to it.
        users = next((each for each in own if binary.sources.is_users(each.file)), None)
        headings = list(dict.fromkeys(filter(None, [users, *own[:1]])))
        for depth, place in enumerate(headings):
            if headings[: depth + 1] != current[: depth + 1] or (len(headings) == 1 and len(current) > 1):
                code = "".join(lines_of(place.file)[place.line - 1 : place.line]).strip()
                result.lines.append(
                    f"// {'  ' * depth}{os.path.basename(place.file)}:{place.line}  {code[:160]}"
                )
                result.frames.append(own[own.index(place) :])
        current = headings or current
        result.lines.append(readable(text))
        result.frames.append(own)
    return result


def _sass_rows(function: Function, binary: Binary) -> Iterator[Row]:
    if function.code is None:
        return
    sass = function.code.listing()
    chains = [own for _, own in costs_with_frames(function, binary.sources.system)]
    starts = {routine.start: routine_symbol(function, routine) for routine in function.code.routines[1:]}
    spills, accesses = set(sass.spills), dict[int, list[str]]()
    for each in Instance(function, binary, Launches(binary)).accesses:
        accesses.setdefault(each.site.index, []).append(listing_note(each))
    for index, (address, text, slot) in enumerate(zip(sass.addresses, sass.texts, sass.costs, strict=True)):
        if index in starts:
            yield [], f"{short_name(parse_name(starts[index]))}:"
        if index in sass.labels:
            yield [], f"{sass.labels[index]}:"
        notes = [f"{sass.live[index]:3} live" if sass.live else "", "spill" if index in spills else ""]
        notes += accesses.get(index, ())
        code = f"/*{address:04x}*/ {readable(text.replace(f'${function.symbol}$', ''))} ;"
        yield (
            chains[slot],
            f"  {code:{_TEXT_WIDTH}} // {' '.join(filter(None, notes))}" if any(notes) else f"  {code}",
        )


def _ptx_rows(function: Function, binary: Binary) -> Iterator[Row]:
    for chain, text, _ in function.code.ptx() if function.code else ():
        own = frames(function, chain, binary.sources.system)
        for line in text.replace(f"{function.symbol}_param_", "param_").split("\n"):
            if line.strip() and "inline asm" not in line:
                yield own, line.replace("\t", "  ").rstrip()
