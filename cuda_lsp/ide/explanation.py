"""One compiled function in the terms of its source: its loops, what holds its registers, and its locals."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from cuda_lsp.analysis.holders import Carried, Held, Value, ValueKind, held_at, spilled_values
from cuda_lsp.analysis.lines import costs_with_frames, frames, frames_of, main_loop, usual_loops
from cuda_lsp.analysis.unrolling import source_loop, unroll_factor
from cuda_lsp.ide.local_names import Declared, local_names
from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.model.binary import Function, Place, Sources
from cuda_lsp.model.code import Chain, LocalObject, Loop
from cuda_lsp.syntax.outline import SourceLoop
from cuda_lsp.syntax.variables import FunctionScope, Variable

_LARGE_GROUP = 8
_BESIDES_THE_STATE = 16  # registers for a loop's addresses, counter and operands


class PlacedLoop(Struct, frozen=True):
    loop: Loop
    place: Place  # of its `for` or `while`; for a library's loop, of the call that leads to it
    source: SourceLoop | None
    unrolled: int


class Holder(Struct, frozen=True):
    """Registers with one origin."""

    place: Place | None
    declared: Declared | None
    kind: ValueKind
    carried: Carried | None = None
    is_hoisted: bool = False  # its line is inside the loop, and its instruction before it

    @property
    def name(self) -> str | None:
        return self.declared.variable.name if self.declared else None


class Local(Struct, frozen=True):
    object: LocalObject
    declared: Declared | None
    size: int
    cause: list[Place]  # its frames, innermost first
    uses: list[list[Place]]
    is_in_kernels_frame: bool

    @property
    def name(self) -> str | None:
        return self.declared.variable.name if self.declared else None


class Explanation:
    """For a function that has machine code."""

    def __init__(self, function: Function, sources: Sources, outlines: Outlines) -> None:
        assert function.code
        self.function, self.code, self._sources, self._outlines = function, function.code, sources, outlines

    @cached_property
    def loops(self) -> list[PlacedLoop]:
        return [self._placed(each) for each in usual_loops(self.function)]

    @property
    def main_loop(self) -> PlacedLoop | None:
        main = main_loop(self.function)
        return next((each for each in self.loops if each.loop is main), None)

    @cached_property
    def loop_at_peak(self) -> PlacedLoop | None:
        peak = self.code.peak
        around = (each for each in self.loops if peak and peak.index in each.loop.span)
        return max(around, key=lambda each: each.loop.depth, default=None)

    @cached_property
    def holders(self) -> Counter[Holder]:
        found = Counter[Holder]()
        for held, registers in held_at(self.function, self.code.peak).items() if self.code.peak else ():
            found[self._holder(held)] += registers
        return found

    @property
    def least_registers(self) -> int:
        """A cap below this would spill: the large groups that are being computed, and room to work."""
        sizes = Counter[object]()
        for holder, registers in self.holders.items():
            is_state = holder.declared or holder.kind in (ValueKind.ACCUMULATOR, ValueKind.COMPUTED)
            if is_state and holder.carried is not Carried.READ:
                sizes[holder.declared or holder.place] += registers
        return sum(each for each in sizes.values() if each >= _LARGE_GROUP) + _BESIDES_THE_STATE

    def spilled(self, costs: Iterable[int]) -> Counter[Holder]:
        values, found = spilled_values(self.function), Counter[Holder]()
        for value, registers in sum(
            (values.get(each, Counter()) for each in costs), Counter[Value]()
        ).items():
            found[self._holder(Held(value))] += registers
        return found

    @cached_property
    def locals(self) -> list[Local]:
        """Each kernel's frame is ptxas's, which can leave out what the PTX has."""
        function, found = self.function, []
        objects = self.code.locals
        own_frames = {
            each.symbol: each.resources.stack for each in function.assembled.callees if each.resources.stack
        }
        room = {function.symbol: function.resources.stack} | own_frames
        named = zip(objects, local_names(function, objects, self._outlines), strict=True)
        for each, declared in sorted(named, key=lambda pair: -pair[0].size):
            frame = each.function if each.function in own_frames else function.symbol
            size = (declared and declared.variable.size) or each.size
            if size <= room[frame]:
                room[frame] -= size
                uses = list(filter(None, map(self._frames, each.uses)))
                found.append(
                    Local(
                        each, declared, size, self._frames(each.cause_chain), uses, frame == function.symbol
                    )
                )
        return sorted(found, key=lambda each: -each.size)

    @cached_property
    def places(self) -> list[Place]:
        """For each cost, its innermost frame that is the user's."""
        return [self.users_place(own) for _, own in costs_with_frames(self.function, self._sources.system)]

    def users_place(self, own: list[Place]) -> Place:
        """The innermost frame that is the user's, if any is."""
        return next((each for each in own if self._sources.is_users(each.file)), own[0])

    def _frames(self, chain: Chain) -> list[Place]:
        return frames(self.function, chain, self._sources.system)

    def _placed(self, loop: Loop) -> PlacedLoop:
        function = self.function
        place = self.users_place(self._frames(loop.chain) or [function.place])
        if (outline := self._outlines.of(place.file)) is None or not loop.chain:
            return PlacedLoop(loop, place, None, 0)
        inside = (function.places[at] for slot in loop.costs for at in self.code.costs[slot].chain)
        lines = {each.line for each in inside if each.file == place.file}
        source = source_loop(outline, place.line, lines, function.places[loop.chain[0]] != place)
        if source is None:
            return PlacedLoop(loop, place, None, 0)
        is_alone = sum(each.line == source.line for each in outline.loops_around[source.line]) == 1
        return PlacedLoop(
            loop, Place(place.file, source.line), source, unroll_factor(source, loop) * is_alone
        )

    def _holder(self, held: Held) -> Holder:
        value = held.value
        if value.cost is None:
            return Holder(None, None, value.kind)
        cost = self.code.costs[value.cost]
        own = frames_of(self.function, cost, self._sources.system)
        loop = self.loop_at_peak
        is_hoisted = bool(
            held.carried is Carried.READ
            and loop
            and loop.source
            and value.kind in (ValueKind.COMPUTED, ValueKind.ADDRESS, ValueKind.LOADED)
            and any(
                each.file == loop.place.file and loop.source.line < each.line <= loop.source.last_line
                for each in own
            )
        )
        places = [self.function.places[at] for at in cost.chain]
        declared = next(self._assigned(places, value.frames_left), None)
        return Holder(self.users_place(own), declared, value.kind, held.carried, is_hoisted)

    def _assigned(self, places: list[Place], frames_left: int) -> Iterator[Declared]:
        """A returned value is what the caller assigns, and a parameter is what the caller passes."""
        passed: tuple[FunctionScope, Variable] | None = None
        for depth, place in enumerate(places):
            if (scope := self._outlines.scope(place)) is None:
                if passed or self._sources.is_users(place.file):
                    break
                continue
            if passed:
                variable = scope.argument(place.line, passed[0].definition.name, passed[1].position or 0)
            elif depth >= frames_left:
                break
            elif scope.returns_on(place.line):
                continue
            else:
                variable = scope.assigned_on(place.line)
            if variable and variable.position is not None and (variable.is_indirect or variable.extents):
                passed = scope, variable
            else:
                yield from [Declared(place.file, variable)] if variable else ()
                break
