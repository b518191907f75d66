"""What holds a kernel's registers, and what it spills, in words."""

import os
from collections import Counter
from collections.abc import Iterator

from cuda_lsp.analysis.holders import Carried, ValueKind
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.explanation import Explanation, Holder
from cuda_lsp.ide.local_names import Declared

_MAX_HOLDERS, _MAX_SPILLED = 6, 3
_LARGE, _LARGE_SHARE = 16, 0.2
_WORTH_TELLING = 8  # registers, and a tenth of those that are live
_CARRIED = frozendict(
    {
        Carried.READ: "set before the loop, and only read in it",
        Carried.UNREAD: "only carried through the loop",
    }
)


def large_holders(explanation: Explanation) -> dict[Declared, int]:
    live = explanation.code.peak.live if explanation.code.peak else 0
    sizes = Counter[Declared]()
    for holder, registers in explanation.holders.items() if live > _LARGE else ():
        if holder.declared:
            sizes[holder.declared] += registers
    return {each: size for each, size in sizes.items() if size >= max(_LARGE, live * _LARGE_SHARE)}


def peak_hover(explanation: Explanation, here: str, where: str) -> str:
    peak = explanation.code.peak
    if peak is None:
        return ""
    merged = _merged(explanation.holders)
    shown = [(each, size) for each, size in merged.most_common(_MAX_HOLDERS) if size > 1 and each.place]
    rows = [f"**{size}** {_described(each, here)}" for each, size in shown]
    if shown and (rest := peak.live - sum(size for _, size in shown)):
        rows.append(f"**{rest}** in smaller groups")
    title = f"**Peak: {peak.live} live registers**{where}."
    return "\n\n".join(filter(None, [title, md.bullets(rows), *_causes(explanation, here)]))


def spilled_text(spilled: Counter[Holder], here: str) -> str:
    """Plain text, as in `acc and addresses from line 12`."""
    names: dict[str, None] = {}
    for holder, _ in _merged(spilled).most_common():
        if holder.name:
            names[holder.name] = None
        elif holder.place:
            file = "line " if holder.place.file == here else f"{os.path.basename(holder.place.file)}:"
            names[
                holder.kind
                if holder.kind is ValueKind.CONSTANT
                else f"{holder.kind} from {file}{holder.place.line}"
            ] = None
    listed = [*list(names)[:_MAX_SPILLED], *["others"] * (len(names) > _MAX_SPILLED)]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def _merged(holders: Counter[Holder]) -> Counter[Holder]:
    """A variable is one holder, on the line that gives it most of its registers."""
    first: dict[object, Holder] = {}
    found = Counter[Holder]()
    for holder, registers in holders.most_common():
        key = (holder.declared, holder.carried, holder.is_hoisted) if holder.declared else holder
        found[first.setdefault(key, holder)] += registers
    return found


def _described(holder: Holder, here: str) -> str:
    what = f"for {md.code(holder.name)}" if holder.name else f"for {holder.kind}"
    if holder.place and holder.kind is not ValueKind.CONSTANT:
        what += f", from {md.link(holder.place, here)}"
    how = "hoisted out of the loop" if holder.is_hoisted else holder.carried and _CARRIED[holder.carried]
    return f"{what}: {how}" if how else what


def _causes(explanation: Explanation, here: str) -> Iterator[str]:
    holders, loop = explanation.holders, explanation.loop_at_peak
    least = max(_WORTH_TELLING, holders.total() // 10)
    hoisted = sum(size for each, size in holders.items() if each.is_hoisted)
    unread = sum(size for each, size in holders.items() if each.carried is Carried.UNREAD)
    if loop and hoisted >= least:
        yield (
            f"The compiler moved {hoisted} of them out of the loop at {md.link(loop.place, here)}, since "
            "they "
            "are the same in each pass. That saves instructions, but holds the registers throughout. It does "
            "not happen to a value that depends on the pass, or that an `asm volatile` in the loop may "
            "change."
        )
    if loop and unread >= least:
        yield (
            f"The loop at {md.link(loop.place, here)} does not use {unread} of them. A value that is "
            "computed "
            "or loaded after the loop takes no register in it."
        )
