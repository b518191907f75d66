"""What an access costs, in a few words or with a drawing."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cuda_lsp.analysis.architectures import BANKS, SECTOR_BYTES, lanes_served_together
from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.launch_facts import LaunchFacts, ShapeSource
from cuda_lsp.analysis.memory_model import Access, Unknown
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.kernel_accesses import KernelAccesses, PlacedAccess
from cuda_lsp.ide.types import SEPARATOR
from cuda_lsp.isa.opcode import Space
lazy from cuda_lsp.analysis.lanes.swizzle import curing_swizzle

WASTEFUL = 1.5  # times the ideal; a start in mid-sector stays below it
_ON_ARGUMENTS = (
    "Pointers are taken as aligned like cudaMalloc's, and unknown sizes as large multiples of 32: "
    "others can add a sector."
)
_MAX_ROWS, _MAX_ACCESSES = 8, 3


def cost_text(access: Access, before: Access | None = None) -> str:
    """As in `32 sectors, 4 needed` or `8-way conflict`."""
    assert access.figure
    (cost, ideal), bound = access.figure, "≥" if access.unknown else "≤" * access.is_worst_case
    then = before.figure if before and not (before.unknown or access.unknown) else None
    if access.space is Space.GLOBAL:
        change = f" (was {then.cost:.3g})" if then and abs(then.cost - cost) > 0.05 else ""
        return f"{bound}{cost:.3g} sector{'s' * (cost != 1)}{change}, {ideal:.3g} needed"
    change = f" (was {then.ratio:.3g})" if then and abs(then.ratio - access.ratio) > 0.05 else ""
    return f"{bound}{access.ratio:.3g}-way conflict{change}"


def line_labels(accesses: Sequence[PlacedAccess], before: Sequence[PlacedAccess]) -> Iterator[str]:
    """The worst of each space. Both lists have the worst first."""
    for space, gone in ((Space.SHARED, "conflict gone"), (Space.GLOBAL, "coalesced now")):
        own = [each.access for each in accesses if each.access.space is space]
        then = next((each.access for each in before if each.access.space is space), None)
        if own and own[0].ratio >= WASTEFUL:
            yield cost_text(own[0], then)
        elif own and then and then.ratio >= WASTEFUL and not any(each.unknown for each in own):
            yield gone


def worst_summary(instance: Instance) -> str:
    found = sorted(instance.accesses, key=lambda each: (-each.ratio, each.is_worst_case))
    worst = (
        next((each for each in found if each.space is space), None) for space in (Space.GLOBAL, Space.SHARED)
    )
    wasteful = [cost_text(each) for each in worst if each and each.ratio >= WASTEFUL]
    unknown = sum(each.unknown not in (None, Unknown.NOT_REACHED) for each in found)
    return SEPARATOR.join([*wasteful, *[f"{unknown} unknown"] * bool(unknown)]) or (
        "no waste" if found else "-"
    )


def listing_note(access: Access) -> str:
    if access.figure is None:
        return "" if access.space is Space.GENERIC else "?"
    return cost_text(access) if access.ratio > 1 or access.space is Space.GLOBAL else "no conflict"


def stride_sentence(kernel: KernelAccesses, placed: PlacedAccess) -> str:
    if (stride := placed.access.stride) is None:
        return ""
    subject = "Lanes" if stride.lanes == 1 else f"Groups of {stride.lanes} lanes"
    named = kernel.stride_text(placed)
    return (
        f"{subject} are {' '.join(named)} apart."
        if named
        else f"{subject} are apart by a stride from the arguments."
    )


def access_hover(kernel: KernelAccesses, accesses: Sequence[PlacedAccess]) -> str:
    """Instructions with the same figure are told once."""
    alike: dict[object, list[PlacedAccess]] = {}
    for each in accesses:
        access = each.access
        alike.setdefault(
            (access.space, access.site.kind, access.site.size, access.figure, access.unknown), []
        ).append(each)
    shown = list(alike.values())[:_MAX_ACCESSES]
    sections = [md.bullets([_described(kernel, each) for each in shown])]
    worst = accesses[0]
    if worst.access.ratio >= WASTEFUL and worst.access.warp:
        sections += [md.block(_drawing(worst.access)), _swizzle(kernel, worst)]
    if any(each.access.figure for each in accesses):
        sections.append(_assumptions(kernel.instance.launch_facts, [each.access for each in accesses]))
    return "\n\n".join(filter(None, sections))


def _described(kernel: KernelAccesses, alike: Sequence[PlacedAccess]) -> str:
    placed, access = alike[0], alike[0].access
    array, times = kernel.array(placed), f" ×{len(alike)}" * (len(alike) > 1)
    what = (
        f"**{access.space.name.capitalize()} {access.site.kind}**{times}, {access.site.size} B for each lane"
    )
    what += f", of {md.code(array.name)}" if array else ""
    if access.figure is None:
        return f"{what}: not known, since {access.unknown}."
    cost, ideal = access.figure
    figure = cost_text(access)
    if access.space is Space.SHARED:
        figure = f"{figure}: {cost:.3g} wavefronts, {ideal:.3g} needed" if cost > ideal else "no conflict"
    if access.is_from_source:
        figure += ", because of the addresses that it copies from"
    if access.unknown and cost == ideal:
        return f"{what}: not known, since {access.unknown}."
    fewer = " A small stride takes less." * access.is_worst_case
    return f"{what}: {figure}. {md.plain(stride_sentence(kernel, placed))}".rstrip() + fewer


def _drawing(access: Access) -> list[str]:
    """One warp's request: the words that each sector gives, or those that collide in each bank."""
    lanes = {lane: address for lane, address in enumerate(access.warp) if address is not None}
    size, rows = access.site.size, []
    if access.space is Space.GLOBAL:
        by_sector: dict[int, list[int]] = {}
        for lane, address in lanes.items():
            by_sector.setdefault(address // SECTOR_BYTES, []).append(lane)
        for number, own in enumerate(by_sector.values(), 1):
            used = {(lanes[lane] + byte) % SECTOR_BYTES // 4 for lane in own for byte in range(size)}
            words = "".join("■" if word in used else "·" for word in range(SECTOR_BYTES // 4))
            rows.append(f"sector {number:<2} {words}  {_lanes(own)}")
    else:
        group = 8 if access.site.is_matrix else lanes_served_together(size)
        banks: dict[tuple[int, int], dict[int, list[int]]] = {}
        for lane, address in lanes.items():
            if not access.site.is_matrix or lane < 2 * size:
                banks.setdefault((lane // group, address // 4 % BANKS), {}).setdefault(
                    address // 4, []
                ).append(lane)
        for (_, bank), taken in sorted(banks.items(), key=lambda each: (-len(each[1]), each[0])):
            own = sorted(lane for each in taken.values() for lane in each)
            rows.append(f"bank {bank:<2} {'■' * len(taken):{min(32, round(access.ratio))}}  {_lanes(own)}")
    return rows[:_MAX_ROWS] + [f"… and {len(rows) - _MAX_ROWS} more"] * (len(rows) > _MAX_ROWS)


def _lanes(numbers: Sequence[int]) -> str:
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), key=lambda each: each[1] - each[0])
    ]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return f"lane{'s' * (len(numbers) > 1)} {', '.join(texts[:8])}{', …' * (len(texts) > 8)}"


def _swizzle(kernel: KernelAccesses, placed: PlacedAccess) -> str:
    """It must serve each access that may be of the same array."""
    if placed.access.space is not Space.SHARED or placed.access.unknown or not placed.access.is_certain:
        return ""
    array = kernel.array(placed)
    shared = [
        each
        for each in kernel.all
        if each.access.space is Space.SHARED and each.access.unknown is not Unknown.NOT_REACHED
    ]
    same = [each.access for each in shared if not array or kernel.array(each) in (array, None)]
    if (found := curing_swizzle(placed.access, same)) is None:
        return ""
    bits, base, shift = found
    formula = f"offset ^ (offset >> {shift} & {hex((1 << bits) - 1 << base)})"
    scope = f"every use of {md.code(array.name)}" if array else "every shared access"
    return f"A swizzle cures it, as checked on {scope} here: take each byte offset as `{formula}`."


def _assumptions(facts: LaunchFacts, accesses: Sequence[Access]) -> str:
    shapes = " and ".join(
        "×".join(map(str, each[: 1 + max(at for at in range(3) if each[at] > 1 or not at)]))
        for each in facts.shapes
    )
    source = (
        "no launch gives the block, so this holds for"
        if facts.source is ShapeSource.USUAL
        else f"from {facts.source}, the block is"
    )
    text = f"For one warp's request; {source} {shapes}."
    is_guess = facts.source is not ShapeSource.LAUNCH and len(facts.shapes) > 1
    if is_guess and any(each.unknown is Unknown.VARIES for each in accesses):
        text += " To name the real shape, write `// cuda-lsp: block X,Y` above the kernel."
    if any(each.space is Space.GLOBAL or each.stride for each in accesses):
        text += f" {_ON_ARGUMENTS}"
    if any(each.figure and each.rests_on_a_divisor for each in accesses):
        text += " An unknown divisor is taken as large."
    return text
