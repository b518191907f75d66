"""What is known of a kernel's launches that decides its addresses."""

import math
from enum import StrEnum

from msgspec import Struct

from cuda_lsp.analysis.launching import Launches
from cuda_lsp.model.binary import Block, Dims, Function

# By how many of the thread's indexes the kernel reads.
_USUAL_SHAPES = (
    ((256, 1, 1), (128, 1, 1)),
    ((32, 8, 1), (16, 16, 1), (8, 8, 1), (64, 4, 1)),
    ((32, 4, 2), (16, 4, 4), (8, 8, 4), (32, 8, 1)),
)


class ShapeSource(StrEnum):
    LAUNCH = "its launch"
    STATED = "its `block` comment or setting"
    BOUNDS = "its launch bounds"
    USUAL = "the usual shapes"


class LaunchFacts(Struct, frozen=True):
    shapes: tuple[Block, ...]
    source: ShapeSource
    grid: Dims = (None, None, None)
    arguments: tuple[tuple[int, int], ...] = ()  # words that all launches agree on, by their offset


def launch_facts(function: Function, launches: Launches) -> LaunchFacts:
    """A launch of unknown size may be the usual one, so the known ones then count no more than a guess."""
    own = launches.of(function)
    shapes = [
        (x, y, z) for x, y, z in (function.directives.block or each.block for each in own) if x and y and z
    ]
    if own and len(shapes) == len(own) and all(math.prod(each) <= 1024 for each in shapes):
        found, source = tuple(dict.fromkeys(shapes))[:8], ShapeSource.LAUNCH
    elif stated := function.directives.block or launches.stated_block(function):
        found, source = (stated,), ShapeSource.STATED
    else:
        found, source = _usual(function, [each.block for each in own])
    # No size needs more than 32 bits, and the upper half of a pointer decides nothing.
    words = {each.offset + 4: 0 for each in function.parameters if each.is_scalar and each.size == 8}
    if not own or launches.is_exposed(function):
        return LaunchFacts(found, source, arguments=tuple(words.items()))
    x, y, z = (
        own[0].grid[axis] if len({each.grid[axis] for each in own}) == 1 else None for axis in range(3)
    )
    if all(len(each.arguments) == len(function.parameters) for each in own):
        for position, parameter in enumerate(function.parameters):
            value, *others = {each.arguments[position] for each in own}
            if isinstance(value, int) and not others and parameter.is_scalar:
                words |= {parameter.offset + 4 * at: value >> 32 * at for at in range(parameter.size // 4)}
    return LaunchFacts(found, source, (x or None, y or None, z or None), tuple(words.items()))


def _usual(function: Function, partly_known: list[Dims]) -> tuple[tuple[Block, ...], ShapeSource]:
    axes = function.code.thread_axes if function.code else 1
    if partly_known and all(each[1:] == (1, 1) for each in partly_known):
        axes = 1
    widths = {each[0] for each in partly_known}
    if axes > 1 and len(widths) == 1 and (width := widths.pop()) and width <= 256:
        return ((width, max(1, 256 // width), 1), (width, max(1, 128 // width), 1)), ShapeSource.USUAL
    most = function.max_threads
    if not most or most > 1024:
        return _USUAL_SHAPES[axes - 1], ShapeSource.USUAL
    if axes == 1:
        return ((most, 1, 1),), ShapeSource.BOUNDS
    fitting = tuple((x, most // x // z, z) for x, _, z in _USUAL_SHAPES[axes - 1] if most % (x * z) == 0)
    return (
        (tuple(dict.fromkeys(fitting)), ShapeSource.BOUNDS)
        if fitting
        else (_USUAL_SHAPES[axes - 1], ShapeSource.USUAL)
    )
