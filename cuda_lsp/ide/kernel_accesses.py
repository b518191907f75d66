"""A kernel's memory accesses in the terms of its source."""

import re
from functools import cached_property
from itertools import pairwise

from msgspec import Struct

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import costs_with_frames
from cuda_lsp.analysis.memory_model import Access, AccessKind
from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.isa.opcode import Space
from cuda_lsp.model.binary import Place
from cuda_lsp.syntax.variables import Variable

_ELEMENTS = frozendict(
    {"float": "floats", "double": "doubles", "int": "ints", "half": "halves", "__half": "halves"}
)


class PlacedAccess(Struct, frozen=True, eq=False):
    access: Access
    frames: list[Place]  # innermost first, from the line that chooses the address
    in_loop: bool
    cost: int


class KernelAccesses:
    def __init__(self, instance: Instance, outlines: Outlines) -> None:
        self.instance, self._outlines = instance, outlines

    @cached_property
    def all(self) -> list[PlacedAccess]:
        function, sources = self.instance.function, self.instance.binary.sources
        if not (function.code and (accesses := self.instance.accesses)):
            return []
        costs, loops = function.code.listing().costs, [each.span for each in function.code.loops]
        chains = [own for _, own in costs_with_frames(function, sources.system)]
        frames = {
            slot: self._from_the_address(chains[slot])
            for slot in {costs[each.site.index] for each in accesses}
        }
        return [
            PlacedAccess(each, frames[slot], any(each.site.index in span for span in loops), slot)
            for each in accesses
            for slot in [costs[each.site.index]]
        ]

    def by_line(self, path: str) -> dict[int, list[PlacedAccess]]:
        """Each on one line: its innermost in the file. The most wasteful come first."""
        found: dict[int, list[PlacedAccess]] = {}
        for each in sorted(self.all, key=lambda each: (-each.access.ratio, each.access.is_worst_case)):
            if line := next((place.line for place in each.frames if place.file == path), None):
                found.setdefault(line, []).append(each)
        # The line table can put a copy of the body's access on the head of its loop.
        outline = self._outlines.of(path)
        for loop in outline.loops if outline else ():
            body = [line for line in range(loop.control_lines[-1] + 1, loop.last_line + 1) if line in found]
            if (
                outline
                and body
                and loop.line in found
                and not re.search(r"\[|->|[^\w\s)]\s*\*", outline.masked_lines[loop.line - 1])
            ):
                inside = {(each.access.space, each.access.ratio > 1) for line in body for each in found[line]}
                if all((each.access.space, each.access.ratio > 1) in inside for each in found[loop.line]):
                    del found[loop.line]
        return found

    def array(self, placed: PlacedAccess) -> Variable | None:
        """The one array or pointer on its line that can be meant. Among several, the address decides."""
        named, access = self._named(placed), placed.access
        if len(named) > 1 and access.space is Space.SHARED:
            at = access.first_address
            named = [each for each in named if at is not None and at in self._extents.get(each, ())]
        elif len(named) > 1:
            function = self.instance.function
            scope = self._outlines.scope(function.place)
            own = scope.parameters if scope and len(scope.parameters) == len(function.parameters) else ()
            pointers = [
                each
                for each, parameter in zip(own, function.parameters, strict=False)
                if each.is_indirect and parameter.offset in access.arguments
            ]
            named = [each for each in named if [each] == pointers]
        return named[0] if len(named) == 1 else None

    @cached_property
    def _extents(self) -> dict[Variable, range]:
        """The shared addresses that surely lie in each array, from the lines that name no other."""
        seen: dict[Variable, list[int]] = {}
        for each in self.all:
            access = each.access
            if access.site.space is Space.SHARED and access.pattern and len(named := self._named(each)) == 1:
                addresses, offset = access.pattern
                if access.unknown is None and not access.arguments:
                    active = addresses[addresses >= -offset] + offset
                    seen.setdefault(named[0], []).extend((active.min(), active.max()) if active.size else ())
        found = {array: range(min(ends), max(ends) + 1) for array, ends in seen.items() if ends}
        # The line table can put an instruction on a neighbour's line.
        ordered = sorted(found.values(), key=lambda each: each.start)
        return {} if any(one.stop > other.start for one, other in pairwise(ordered)) else found

    def _named(self, placed: PlacedAccess) -> list[Variable]:
        place = placed.frames[0]
        if (scope := self._outlines.scope(place)) is None:
            return []
        is_shared, is_store = placed.access.space is Space.SHARED, placed.access.site.kind is AccessKind.STORE
        named = [each for each in scope.named_on(place.line) if ("__shared__" in each.words) == is_shared]
        if not is_shared:
            named = [each for each in named if each.is_indirect and each.position is not None]
        if len(named) > 1 and placed.access.site.kind is not AccessKind.ATOMIC:
            named = [each for each in named if scope.is_written_on(place.line, each) == is_store]
        return named

    def stride_text(self, placed: PlacedAccess) -> tuple[str, str] | None:
        """The argument that parts the lanes, and its unit, as in (`n`, floats)."""
        stride, function = placed.access.stride, self.instance.function
        scope = self._outlines.scope(function.place)
        offsets = [each.offset if each.is_scalar else -1 for each in function.parameters]
        if not (stride and scope and stride.argument in offsets):
            return None
        name = next(
            (each.name for each in scope.parameters if each.position == offsets.index(stride.argument)), None
        )
        times, rest = divmod(stride.bytes_per_unit, placed.access.site.size)
        if name is None:
            return None
        if rest or not times:
            return (name if stride.bytes_per_unit == 1 else f"{stride.bytes_per_unit}·{name}"), "bytes"
        array = self.array(placed)
        is_plain = array and array.element_size == placed.access.site.size
        unit = (
            next((_ELEMENTS[each] for each in array.words if each in _ELEMENTS), "")
            if array and is_plain
            else ""
        )
        return (name if times == 1 else f"{times}·{name}"), unit or "elements"

    def _from_the_address(self, own: list[Place]) -> list[Place]:
        """A wrapper around one load or one `asm` is not where its address is chosen."""
        sources = self.instance.binary.sources
        for depth, place in enumerate(own[:-1]):
            scope = self._outlines.scope(place)
            outline = self._outlines.of(place.file)
            if sources.is_users(place.file) and not (
                scope
                and outline
                and _is_wrapper(outline.masked[scope.definition.body : scope.definition.end])
            ):
                return own[depth:]
        return own[-1:]


def _is_wrapper(body: str) -> bool:
    return "threadIdx" not in body and (
        bool(re.search(r"\basm\b", body)) or not re.search(r"\[\s*[A-Za-z_(]", body)
    )
