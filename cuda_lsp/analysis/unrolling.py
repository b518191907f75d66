"""What became of a source loop, where the machine code shows it."""

from cuda_lsp.model.binary import Function
from cuda_lsp.model.code import Chain, Loop
from cuda_lsp.syntax.outline import Outline, SourceLoop


def unrolling(path: str, outline: Outline, function: Function) -> dict[int, str]:
    """`unrolled ×4` or `fully unrolled`, by the line of each loop for which that is established."""
    code = function.code
    if code is None:
        return {}

    def lines_of(chain: Chain) -> list[int]:
        return [place.line for index in chain if (place := function.places[index]).file == path]

    cost_lines = [lines_of(cost.chain) for cost in code.costs]
    with_code = {line for lines in cost_lines for line in lines}
    reached = dict.fromkeys(each for line in with_code for each in outline.loops_around.get(line, ()))
    controls = {line for each in reached for line in each.control_lines}
    # Lines inside machine loops whose branch is on no loop's line: any source loop there may be that loop.
    doubtful: set[int] = set()
    closing: dict[int, list[Loop]] = {}
    for loop in code.loops:
        place = function.places[loop.chain[0]] if loop.chain else None
        if place and place.file == path and place.line in controls:
            closing.setdefault(place.line, []).append(loop)
        elif place is None or place.file == path:
            doubtful.update(line for index in loop.costs for line in cost_lines[index])
    branches = {line for loop in code.loops for line in lines_of(loop.chain)}
    found: dict[int, str] = {}
    for each in reached:
        span = range(each.line, each.last_line + 1)
        if sum(other.line == each.line for other in outline.loops_around[each.line]) > 1:
            continue
        own = [loop for line in each.control_lines for loop in closing.get(line, [])]
        if factor := max((_factor(each, loop) for loop in own), default=0):
            found[each.line] = f"unrolled ×{factor}"
        elif branches.isdisjoint(span) and doubtful.isdisjoint(span) and each.step is not None:
            found[each.line] = "fully unrolled"
    return found


def _factor(source: SourceLoop, loop: Loop) -> int:
    """Trips of the source loop in one trip of the machine's, if its counter and its work agree."""
    if source.step and loop.advance % source.step == 0:
        factor = loop.advance // source.step
    else:
        factor = loop.strides if source.step == 0 else 0
    return factor if factor > 1 and loop.work and loop.work % factor == 0 else 0
