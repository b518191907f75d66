"""What one pass of a loop costs, in a few words or in full."""

from collections.abc import Iterator, Mapping, Sequence

from cuda_lsp.analysis import mix
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.types import SEPARATOR, count
from cuda_lsp.model.code import Loop

_HEADLINE = 3


def loop_parts(loop: Loop, before: Loop | None = None) -> list[str]:
    """The most telling first."""
    now, then = mix.by_opcode(loop.mix), mix.by_opcode((before or loop).mix)
    names = [each for each in mix.headline(loop.mix) if not (loop.spills and each in ("LDL", "STL"))]
    parts = [_changed(f"{now[name]} {name}", now[name], then.get(name, 0)) for name in names[:_HEADLINE]]
    total = _changed(f"{loop.instructions} instr", loop.instructions, (before or loop).instructions)
    if loop.spills:
        parts.insert(1, _changed(count(loop.spills, "spill"), loop.spills, (before or loop).spills))
    is_only_change = "(" in total and not any("(" in each for each in parts)
    return [*parts, total] if len(parts) < 2 or is_only_change else parts


def loop_summary(loop: Loop | None) -> str:
    return SEPARATOR.join(loop_parts(loop)) if loop else "-"


def loop_hover(title: str, loops: Sequence[Loop], before: Loop | None) -> str:
    """`loops` are the machine loops of one loop of the source, the largest first."""
    loop, *others = loops
    facts = [*mix_lines(loop.mix), *filter(None, [intensity(loop)]), *_remarks(loop)]
    if before and before.mix != loop.mix:
        facts.append(f"**Before:** {loop_summary(before)}, of {count(before.instructions, 'instruction')}.")
    if others:
        sizes = ", ".join(str(each.instructions) for each in others[:6])
        facts.append(f"**Other copies** of this loop, such as a remainder, have {sizes} instructions.")
    return f"**{title}: {count(loop.instructions, 'instruction')} per pass**\n\n{md.bullets(facts)}"


def mix_lines(counts: Mapping[str, int]) -> Iterator[str]:
    for title, names in mix.by_category(counts).items():
        yield f"**{title}:** {', '.join(f'{number} {md.plain(name)}' for name, number in names.items())}"


def intensity(loop: Loop) -> str:
    """An inner loop runs an unknown number of times, so no ratio holds for the one around it."""
    loaded = {"global": loop.global_bytes, "shared": loop.shared_bytes}
    ratios = [
        f"{loop.operations / size:.3g} per byte from {space} memory" for space, size in loaded.items() if size
    ]
    if not (ratios and loop.operations) or loop.inner_loops:
        return ""
    return f"**Arithmetic:** {count(loop.operations, 'operation')} for each thread; {', '.join(ratios)}."


def _remarks(loop: Loop) -> Iterator[str]:
    if loop.spills:
        yield f"**Spills:** {loop.spills} of its loads and stores."
    if loop.slow_path:
        yield f"**Slow paths:** {loop.slow_path} of its instructions run only for unusual operands."
    if loop.inner_loops:
        each = "each " * (loop.inner_loops > 1)
        yield f"It holds {count(loop.inner_loops, 'inner loop')}, {each}counted once."
    if loop.has_call:
        yield "A function that it calls is not counted, unless it is inlined."


def _changed(text: str, now: int, then: int) -> str:
    return text if now == then else f"{text} ({now - then:+})" if then else f"{text} (new)"
