"""Sums a function's SASS up by inline chain."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from cuda_lsp.analysis.flow import NaturalLoop, counter_movement, find_loops
from cuda_lsp.analysis.ptx_facts import PtxFacts
from cuda_lsp.model.code import Chain, Code, Cost, Listing, Loop, PtxBlocks, Routine, Tag, pack
from cuda_lsp.parse.sass import Frames, Section, mnemonic

_KINDS: dict[str, str] = {
    **dict.fromkeys(["LDS", "STS", "LDSM", "STSM", "ATOMS"], Tag.SHARED),
    **dict.fromkeys(["FADD", "FMUL", "FFMA", "FADD2", "FMUL2", "FFMA2", "FMNMX", "FSETP"], Tag.FP32),
    **dict.fromkeys(["FADD32I", "FMUL32I", "FFMA32I"], Tag.FP32),
    **dict.fromkeys(["DADD", "DMUL", "DFMA", "DSETP", "DMNMX"], Tag.FP64),
    "STL": Tag.LOCAL_STORE,
    "LDL": Tag.LOCAL_LOAD,
}
_GLOBAL = {"LDG": Tag.GLOBAL_LOAD, "LDGSTS": Tag.GLOBAL_LOAD, "STG": Tag.GLOBAL_STORE}
_WORK = {"STG", "STS", "FFMA", "DFMA", "HMMA", "IMMA"}  # what unrolling copies and nothing adds
_WIDTH = re.compile(r"\.[US]?(8|16|64|128|256)\b")
_CALLEE = re.compile(r"`\(([^.][^)]*)\)")
_DIVISION = re.compile(r"__cuda_sm\d+_(?:div|rem)_[su]\d+")
_REGISTER = re.compile(r"\bR(\d+)(\.64)?")
_LABEL = re.compile(r"\.L_\w+")
# Slots of the unit's address table and helper numbers depend on what else is in the unit.
_UNSTABLE = re.compile(r"`\([^.][^)]*\)|c\[0x4\]\[\w+\]")
_SLOT_IN_REGISTER = re.compile(r"MOV (R\d+), \w+(?=\n(?:.*\n){0,60}?.*c\[0x4\]\[\1\])")


def profile(section: Section, chain_of: Callable[[Frames], Chain], ptx: PtxBlocks) -> Code:
    texts = section.texts
    mnemonics = [mnemonic(text) for text in texts]
    opcodes = [name.partition(".")[0] for name in mnemonics]
    starts = [start for _, start in section.routines]
    spans = [range(*pair) for pair in zip(starts, [*starts[1:], len(texts)], strict=True)]
    chains, callers = _chains(section, opcodes, spans, chain_of)
    loops = [loop for span in spans for loop in find_loops(texts, opcodes, section.labels, span)]
    in_loop = {index for loop in loops for index in loop.body}
    facts = PtxFacts(ptx)

    slots: dict[tuple[Chain, int], int] = {}
    cost_of: list[int] = []
    counts: list[dict[str, int]] = []
    marked = [0] * len(spans)
    for routine, span in enumerate(spans):
        for index in span:
            chain, name = chains[index], mnemonics[index]
            slot = slots.setdefault((chain, routine), len(slots))
            if slot == len(counts):
                counts.append({})
            cost_of.append(slot)
            kind = _kind(name)
            if kind is None and index not in section.spills:
                continue
            if index in section.spills:
                tags = _spill_tags(name, index in in_loop)
                marked[routine] += 0 if kind == Tag.SHARED else _bits(name) // 8
            else:
                is_helper = routine > 0 and not section.frames[index]
                tags = _tags(texts[index], name, chain, facts, is_helper)
            for tag in tags:
                counts[slot][tag] = counts[slot].get(tag, 0) + 1

    sizes = Counter(cost_of)
    labels = _renumber_labels(section)
    split = [text for text, opcode in zip(texts, opcodes, strict=True) if opcode == "USETMAXREG"]
    return Code(
        routines=tuple(
            Routine(symbol, span.start, len(span), _registers(texts[span.start : span.stop]), spilled, caller)
            for (symbol, _), span, spilled, caller in zip(
                section.routines, spans, marked, callers, strict=True
            )
        ),
        costs=tuple(
            Cost(chain, routine, sizes[slot], counts[slot]) for (chain, routine), slot in slots.items()
        ),
        loops=tuple(_loop(loop, texts, opcodes, chains, cost_of) for loop in loops),
        digest=_digest(texts),
        register_split=tuple(dict.fromkeys(int(text.split()[-1], 16) for text in split)),
        packed_listing=pack(Listing(section.addresses, texts, cost_of, sorted(section.spills), labels, [])),
        packed_ptx=pack([block for block in ptx if block.text]),
    )


def with_live_registers(code: Code, live: list[int]) -> Code:
    listing = code.listing()
    if len(live) < len(listing.costs):
        return code
    peaks = [0] * len(code.costs)
    for slot, count in zip(listing.costs, live, strict=False):
        if count > peaks[slot]:
            peaks[slot] = count
    return replace(
        code,
        costs=tuple(replace(cost, live=peak) for cost, peak in zip(code.costs, peaks, strict=True)),
        packed_listing=pack(replace(listing, live=live[: len(listing.costs)])),
        has_live=True,
    )


def _spill_tags(name: str, in_loop: bool) -> list[str]:
    tags: list[str] = [Tag.SPILL_STORE if name.startswith("ST") else Tag.SPILL_LOAD]
    if in_loop:
        tags.append(Tag.SPILL_IN_LOOP)
    if _kind(name) == Tag.SHARED:
        tags.append(Tag.SPILL_TO_SHARED)
    return tags


def _tags(text: str, name: str, chain: Chain, facts: PtxFacts, is_helper: bool) -> list[str]:
    kind = _kind(name)
    if kind is None or (kind == Tag.DIVISION_CALL and not _DIVISION.search(text)):
        return []
    if kind in (Tag.LOCAL_STORE, Tag.LOCAL_LOAD):
        return [kind, Tag.SLOW_PATH if is_helper else facts.local_cause(chain, kind == Tag.LOCAL_STORE)]
    if kind == Tag.FP64 and chain and chain[0] in facts.promoted:
        return [kind, Tag.PROMOTED]
    return [kind]


def _chains(
    section: Section, opcodes: list[str], spans: list[range], chain_of: Callable[[Frames], Chain]
) -> tuple[list[Chain], list[Chain]]:
    """Each instruction's chain, and each routine's first call site. A helper takes its caller's chain."""
    known = {frames: chain_of(frames) for frames in set(section.frames)}
    chains = [known[frames] for frames in section.frames]
    numbers = {symbol: number for number, (symbol, _) in enumerate(section.routines)}
    callers: dict[int, Chain] = {0: ()}
    queue = [0] if len(spans) > 1 else []
    for routine in queue:
        for index in spans[routine]:
            chains[index] = chains[index] or callers[routine]
            found = _CALLEE.search(section.texts[index]) if opcodes[index] in ("CALL", "CAL") else None
            callee = numbers.get(found[1], 0) if found else 0
            if callee not in callers:
                callers[callee] = chains[index] + callers[routine]
                queue.append(callee)
    return chains, [callers.get(number, ()) for number in range(len(spans))]


@cache
def _kind(name: str) -> str | None:
    opcode = name.partition(".")[0]
    if opcode in _GLOBAL:
        return f"{_GLOBAL[opcode]} {_bits(name)}"
    if opcode in ("CALL", "CAL"):
        return Tag.DIVISION_CALL  # until its target says otherwise
    return Tag.TENSOR if opcode.endswith("MMA") else _KINDS.get(opcode)


def _bits(name: str) -> int:
    width = _WIDTH.search(name)
    return int(width[1]) if width else 32


def _registers(texts: list[str]) -> int:
    highest = max((int(n) + bool(pair) for n, pair in set(_REGISTER.findall("\n".join(texts)))), default=-1)
    for text in texts:
        # A wide operand is named by its first register alone.
        if (".64 " in text or ".128" in text or ".WIDE" in text or text[0] == "D") and (
            named := _REGISTER.findall(text)
        ):
            name = mnemonic(text)
            data = named[-1] if name.startswith("ST") else named[0]
            highest = max(highest, int(data[0]) + max(_bits(name), 64) // 32 - 1)
    return highest + 1


def _renumber_labels(section: Section) -> dict[int, str]:
    """Numbers branch targets within the function, and rewrites the instructions that name them."""
    users = [index for index, text in enumerate(section.texts) if ".L_" in text]
    named = {label for index in users for label in _LABEL.findall(section.texts[index])}
    targets = sorted({section.labels[label] for label in named if label in section.labels})
    labels = {target: f".L_{number}" for number, target in enumerate(targets)}
    for index in users:
        section.texts[index] = _LABEL.sub(
            lambda m: labels.get(section.labels.get(m[0], -1), m[0]), section.texts[index]
        )
    return labels


def _digest(texts: list[str]) -> str:
    text = "\n".join(texts)
    if "c[0x4][R" in text:
        text = _SLOT_IN_REGISTER.sub("", text)
    return hashlib.blake2b(_UNSTABLE.sub("", text).encode(), digest_size=12).hexdigest()


def _loop(
    loop: NaturalLoop, texts: list[str], opcodes: list[str], chains: list[Chain], cost_of: list[int]
) -> Loop:
    work = Counter(opcodes[index] for index in loop.body if opcodes[index] in _WORK)
    loads = sum(opcodes[index] in ("LDG", "LDS") for index in loop.body)
    advance, strides = counter_movement(texts, loop)
    costs = tuple(sorted({cost_of[index] for index in loop.body}))
    return Loop(chains[loop.branch], costs, advance, strides, math.gcd(*work.values()) or loads)
