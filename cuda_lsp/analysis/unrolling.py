"""Which loop of the source a machine loop is, and how often it was unrolled."""

from collections.abc import Collection

from cuda_lsp.model.code import Loop
from cuda_lsp.syntax.outline import Outline, SourceLoop


def source_loop(outline: Outline, branch: int, lines: Collection[int], is_inlined: bool) -> SourceLoop | None:
    """From the line of its closing branch, and all its lines. The branch may be in a call on that line."""
    around = outline.loops_around.get(branch, [])[::-1]
    for each in around:
        if branch in each.control_lines and not (is_inlined and each.line == each.last_line and each.step):
            return each
    # A `break` or a `continue` closes it. Any other loop here is the compiler's, as to fill an array.
    innermost = around[0] if around and not is_inlined else None
    is_whole = innermost and (innermost.is_endless or any(line in lines for line in innermost.control_lines))
    return innermost if is_whole else None


def unroll_factor(source: SourceLoop, loop: Loop) -> int:
    """Trips of the source loop in one trip of the machine's, if its counter and its work agree. Else 0."""
    if source.step and loop.advance % source.step == 0:
        factor = loop.advance // source.step
    else:
        factor = loop.strides if source.step == 0 else 0
    return factor if factor > 1 and loop.work and loop.work % factor == 0 and not source.is_kept_rolled else 0


def fully_unrolled(outline: Outline, with_code: Collection[int], in_loops: Collection[int]) -> set[int]:
    """The lines of the counted loops that left code, but no branch back on any of their lines."""
    reached = {each for line in with_code for each in outline.loops_around.get(line, ())}
    return {
        each.line
        for each in reached
        if each.step is not None
        and not any(line in in_loops for line in range(each.line, each.last_line + 1))
    }
