"""Sums a function's SASS up by inline chain."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from cuda_lsp.analysis.code_digest import ConstantData, code_digest
from cuda_lsp.analysis.local_accesses import LocalAccesses
from cuda_lsp.analysis.machine_loops import repeated, summarize_loops
from cuda_lsp.analysis.ptx_facts import PtxFacts
from cuda_lsp.analysis.slow_paths import WIDE_DIVISION, slow_paths
from cuda_lsp.analysis.stubs import stub_kind
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Frames, Instruction, Mnemonic
from cuda_lsp.isa.opcode import Flow, Kind, Space
from cuda_lsp.isa.operands import Immediate, Symbol
from cuda_lsp.isa.ptx import with_plain_serials
from cuda_lsp.isa.routine import MachineRoutine
from cuda_lsp.model.code import Chain, Code, Cost, Listing, Peak, PtxBlocks, Routine, Tag, pack


def summarize(
    function: MachineFunction,
    chain_of: Callable[[Frames], Chain],
    ptx: PtxBlocks,
    constants: Callable[[], ConstantData],
) -> Code:
    """Without PTX, nothing says why local memory or doubles are used."""
    instructions, facts = function.instructions, PtxFacts(ptx)
    chains, callers = _chains(function, chain_of)
    _correct_wgmma(instructions, chains, facts)
    divides = any(WIDE_DIVISION.search(each.symbol) for each in function.routines[1:])
    divisions = tuple(facts.divisions()) if divides else ()
    slow = slow_paths(function, has_short_division=any(each.after != each.before for each in divisions))
    spills = [index for index, each in enumerate(instructions) if each.is_spill]
    in_loop = repeated(function) if spills else set()
    local = LocalAccesses(function, facts, chains)

    slots: dict[tuple[Chain, int, bool], int] = {}
    cost_of: list[int] = []
    counts: list[dict[str, int]] = []
    routines = []
    for number, routine in enumerate(function.routines):
        spilled, span = 0, routine.span
        for index in span:
            instruction = instructions[index]
            slot = slots.setdefault((chains[index], number, index in slow), len(slots))
            if slot == len(counts):
                counts.append({})
            cost_of.append(slot)
            if instruction.is_spill:
                tags = _spill_tags(instruction, index in in_loop)
                spilled += 0 if Tag.SPILL_TO_SHARED in tags else (instruction.access_bits or 32) // 8
            elif (tag := _tag(instruction.mnemonic)) in (Tag.LOCAL_LOAD, Tag.LOCAL_STORE):
                tags = [tag, *filter(None, [Tag.SLOW_PATH if index in slow else local.kind(index, routine)])]
            elif tag and (tag is not Tag.DIVISION_CALL or _calls_a_division(instruction)):
                tags = [tag]
            else:
                continue
            for name in tags:
                counts[slot][name] = counts[slot].get(name, 0) + 1
        routines.append(
            Routine(routine.symbol, span.start, len(span), routine.register_count, spilled, callers[number])
        )

    sizes = Counter(cost_of)
    texts, labels = function.listing()
    indirect = {
        index: [function.labels[label] for label in each.indirect_targets if label in function.labels]
        for index, each in enumerate(instructions)
        if each.indirect_targets
    }
    text = "\n".join(texts)
    addresses = [each.address for each in instructions]
    return Code(
        routines=tuple(routines),
        costs=tuple(
            Cost(chain, routine, sizes[slot], counts[slot], is_slow_path=is_slow)
            for (chain, routine, is_slow), slot in slots.items()
        ),
        loops=tuple(summarize_loops(function, facts, chains, cost_of, slow)),
        digest=code_digest(text, {each.symbol for each in routines}, constants),
        register_split=_register_split(instructions),
        packed_listing=pack(Listing(addresses, texts, cost_of, spills, labels, [], indirect)),
        packed_ptx=pack([block._replace(text=with_plain_serials(block.text)) for block in ptx if block.text]),
        locals=tuple(local.objects()),
        divisions=divisions,
        promotions=tuple(facts.promotions()) if any(Tag.FP64 in each for each in counts) else (),
        thread_axes=3 if "SR_TID.Z" in text else 2 if "SR_TID.Y" in text else 1,
        has_ptx=bool(ptx),
        stub=stub_kind(function),
        has_known_flow=all(each.graph.is_complete for each in function.routines),
    )


def with_live_registers(code: Code, by_address: Mapping[int, int]) -> Code:
    listing = code.listing()
    if not (by_address and listing.costs):
        return code
    live = [by_address.get(each, 0) for each in listing.addresses]
    peaks = [0] * len(code.costs)
    for slot, count in zip(listing.costs, live, strict=True):
        if count > peaks[slot]:
            peaks[slot] = count
    return replace(
        code,
        costs=tuple(replace(cost, live=peak) for cost, peak in zip(code.costs, peaks, strict=True)),
        packed_listing=pack(replace(listing, live=live)),
        peak=max(_peaks(code, listing, live), key=lambda each: code.costs[each.cost].instructions),
    )


def _peaks(code: Code, listing: Listing, live: Sequence[int]) -> Iterator[Peak]:
    """At a call nvdisasm counts all that the callee may change, whether it holds a value or not."""
    usual = [
        index
        for index, (slot, text) in enumerate(zip(listing.costs, listing.texts, strict=True))
        if not code.costs[slot].is_slow_path and "CALL" not in text
    ] or [0]
    most = max(live[index] for index in usual)
    return (Peak(index, listing.costs[index], most) for index in usual if live[index] == most)


def _spill_tags(instruction: Instruction, in_loop: bool) -> list[str]:
    tags: list[str] = [Tag.SPILL_STORE if instruction.opcode.kind is Kind.STORE else Tag.SPILL_LOAD]
    if in_loop:
        tags.append(Tag.SPILL_IN_LOOP)
    if instruction.opcode.space is Space.SHARED:
        tags.append(Tag.SPILL_TO_SHARED)
    return tags


@cache
def _tag(mnemonic: Mnemonic) -> Tag | None:
    opcode = mnemonic.opcode
    match opcode.kind, opcode.space:
        case Kind.LOAD, Space.LOCAL:
            return Tag.LOCAL_LOAD
        case Kind.STORE, Space.LOCAL:
            return Tag.LOCAL_STORE
        case Kind.FP64, _:
            return Tag.FP64
    return Tag.DIVISION_CALL if opcode.flow is Flow.CALL else None  # unless its target says otherwise


def _calls_a_division(call: Instruction) -> bool:
    return isinstance(call.target, Symbol) and WIDE_DIVISION.search(call.target.name) is not None


def _chains(
    function: MachineFunction, chain_of: Callable[[Frames], Chain]
) -> tuple[list[Chain], list[Chain]]:
    """Each instruction's chain, and each routine's first call site. A helper takes its caller's chain."""
    frames = [each.frames for each in function.instructions]
    known = {each: chain_of(each) for each in set(frames)}
    chains = [known[each] for each in frames]
    queue = function.routines[:1] if len(function.routines) > 1 else []
    callers: dict[MachineRoutine, Chain] = dict.fromkeys(queue, ())
    for routine in queue:
        for index in routine.span:
            chains[index] = chains[index] or callers[routine]
            if (callee := function.calls.get(index)) and callee not in callers:
                callers[callee] = chains[index] + callers[routine]
                queue.append(callee)
    return chains, [callers.get(routine, ()) for routine in function.routines]


def _correct_wgmma(instructions: Sequence[Instruction], chains: list[Chain], facts: PtxFacts) -> None:
    """The line table can put a wgmma on the fence beside it. ptxas keeps their order, so the PTX tells."""
    indexes = [
        index
        for index, each in enumerate(instructions)
        if each.mnemonic.opcode.kind is Kind.MMA
        and each.opcode.name.endswith("GMMA")
        and " RZ, gdesc" not in each.text
    ]
    written = facts.wgmma_chains if indexes else []
    if len(set(written)) == 1:
        written = written[:1] * len(indexes)
    if len(written) == len(indexes) and Counter(written) != Counter(chains[index] for index in indexes):
        for index, chain in zip(indexes, written, strict=True):
            chains[index] = chain


def _register_split(instructions: Sequence[Instruction]) -> tuple[int, ...]:
    counts = (each.operands[-1] for each in instructions if each.mnemonic.opcode.name == "USETMAXREG")
    return tuple(dict.fromkeys(count.value for count in counts if isinstance(count, Immediate)))
