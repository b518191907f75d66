"""A function's costs by source line."""

from collections import Counter
from collections.abc import Collection, Iterator
from operator import attrgetter

from msgspec import Struct, field

from cuda_lsp.model.binary import Binary, Function, Place
from cuda_lsp.model.code import Chain, Cost, Loop, Routine, Tag


class LineCost(Struct):
    instructions: int = 0
    inlined: int = 0  # those of them that come from functions that the line calls
    slow_path: int = 0  # those of them that run only for unusual operands
    live: int = 0  # apart from slow paths
    live_anywhere: int = 0
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, cost: Cost, inlined: bool = False) -> None:
        self.instructions += cost.instructions
        self.inlined += cost.instructions * inlined
        self.slow_path += cost.instructions * cost.is_slow_path
        self.live = max(self.live, 0 if cost.is_slow_path else cost.live)
        self.live_anywhere = max(self.live_anywhere, cost.live)
        if cost.counts:
            self.counts.update(cost.counts)

    @property
    def usual(self) -> int:
        return self.instructions - self.slow_path

    @property
    def spills(self) -> int:
        return self.counts[Tag.SPILL_STORE] + self.counts[Tag.SPILL_LOAD]


def frames(function: Function, chain: Chain, system: Collection[str]) -> list[Place]:
    """The frames outside the toolkit's and the system's headers, innermost first."""
    return [place for index in chain if (place := function.places[index]).file not in system]


def frames_of(function: Function, cost: Cost, system: Collection[str]) -> list[Place]:
    """Code with no frame of its own belongs to the line that calls it, or else to the function's name."""
    assert function.code
    caller = function.code.routines[cost.routine].caller
    return frames(function, cost.chain, system) or frames(function, caller, system) or [function.place]


def costs_with_frames(function: Function, system: Collection[str]) -> Iterator[tuple[Cost, list[Place]]]:
    return (
        (cost, frames_of(function, cost, system)) for cost in (function.code.costs if function.code else ())
    )


def by_innermost_line(function: Function, system: Collection[str]) -> dict[Place, LineCost]:
    """Each instruction counts once."""
    lines: dict[Place, LineCost] = {}
    for cost, own in costs_with_frames(function, system):
        lines.setdefault(own[0], LineCost()).add(cost)
    return lines


def by_line_of(path: str, function: Function, system: Collection[str]) -> dict[int, LineCost]:
    """Each instruction counts on its own line and on each call site that it was inlined at."""
    lines: dict[int, LineCost] = {}
    for cost, own in costs_with_frames(function, system):
        for place in dict.fromkeys(own):
            if place.file == path:
                lines.setdefault(place.line, LineCost()).add(cost, place != own[0])
    return lines


def peak(function: Function, system: Collection[str]) -> tuple[int, list[Place]] | None:
    """The most registers that are live at once, and the frames of the busiest line where they are."""
    if not (function.code and (found := function.code.peak)):
        return None
    return found.live, frames_of(function, function.code.costs[found.cost], system)


def usual_loops(function: Function) -> list[Loop]:
    return [each for each in function.code.loops if not each.is_slow_path] if function.code else []


def main_loop(function: Function) -> Loop | None:
    """The innermost loop that holds half of the most arithmetic in any, or else of the most instructions."""
    loops = usual_loops(function)
    weight = attrgetter("operations" if any(each.operations for each in loops) else "instructions")
    most = max(map(weight, loops), default=0)
    heavy = [each for each in loops if 2 * weight(each) > most]
    return max(heavy, key=lambda each: (not each.inner_loops, each.depth, weight(each)), default=None)


def routine_symbol(function: Function, routine: Routine) -> str:
    """nvdisasm names a kernel's private copy of a function `$kernel$function`."""
    return routine.symbol.removeprefix(f"${function.symbol}$")


def spill_bytes(function: Function) -> int:
    """Its own and its callees'."""
    every = [function.resources, *(callee.resources for callee in function.assembled.callees)]
    return sum(max(0, each.spill_stores or each.spill_loads) for each in every)


def stack_bytes(function: Function) -> int:
    return max(function.resources.stack, function.resources.cumulative_stack or 0)


class CompiledFunction(Struct, frozen=True):
    """The compiled function whose costs are shown on some lines."""

    function: Function
    binary: Binary
