"""The smallest change that raises a kernel's occupancy."""

from msgspec.structs import replace

from cuda_lsp.analysis.architectures import (
    MAX_REGISTERS_PER_THREAD,
    MAX_THREADS_PER_BLOCK,
    WARP_SIZE,
    ArchLimits,
    limits,
)
from cuda_lsp.analysis.occupancy import (
    Occupancy,
    Usage,
    block_ceilings,
    blocks_by_registers,
    occupancy,
    warps_in,
)

_LOWEST_CAP = 16  # ptxas refuses a lower one


def next_step(usage: Usage, block: int) -> str | None:
    """The smallest change that puts more warps on a multiprocessor. None where there is none."""
    arch, now = limits(usage.arch), occupancy(usage, block)
    if arch is None or now is None or now.warps == now.max_warps:
        return None
    return _smaller_usage(arch, usage, block, now) or _better_block(arch, usage, block, now)


def next_step_for_block(usage: Usage, block: int, least_registers: int) -> str | None:
    """A real kernel's indexing may need this very block, and its code needs some registers."""
    arch, now = limits(usage.arch), occupancy(usage, block)
    return _smaller_usage(arch, usage, block, now, least_registers) if arch and now else None


def _smaller_usage(
    arch: ArchLimits, usage: Usage, block: int, now: Occupancy, least_registers: int = _LOWEST_CAP
) -> str | None:
    if {"warps", "blocks", "tensor memory"} & set(now.limiters):
        return None
    wanted = now.blocks_per_sm + 1
    changes = []
    if "registers" in now.limiters:
        counts = range(MAX_REGISTERS_PER_THREAD, max(least_registers, _LOWEST_CAP) - 1, -1)
        registers = next((n for n in counts if blocks_by_registers(arch, n, block) >= wanted), None)
        if registers is None:
            return None
        usage = replace(usage, registers=registers)
        changes.append(f"{registers} registers or fewer")
    if "shared memory" in now.limiters:
        share = arch.smem_per_sm // wanted // arch.smem_granule * arch.smem_granule
        smem = min(share - arch.reserved_smem_per_block, arch.max_smem_per_block)
        usage = replace(usage, smem=smem, dynamic_smem=0)
        changes.append(f"{smem:,} bytes of shared memory or less")
    if "barriers" in now.limiters and arch.barriers_per_sm:
        usage = replace(usage, barriers=arch.barriers_per_sm // wanted)
        changes.append("1 barrier" if usage.barriers == 1 else f"{usage.barriers} barriers or fewer")
    blocks = min(block_ceilings(arch, usage, block).values())
    if blocks < wanted:
        return None
    if now.blocks_per_sm == 0:
        gain = "lets it launch"
    else:
        gain = f"gives a {_ordinal(blocks)} block" if blocks == wanted else f"gives {blocks} blocks"
    return f"{' with '.join(changes)} {gain}"


def _better_block(arch: ArchLimits, usage: Usage, block: int, now: Occupancy) -> str | None:
    sizes = range(WARP_SIZE, MAX_THREADS_PER_BLOCK + 1, WARP_SIZE)
    warps = {size: min(block_ceilings(arch, usage, size).values()) * warps_in(size) for size in sizes}
    best = max(sizes, key=lambda size: (warps[size], -abs(size - block)))
    if warps[best] <= now.warps:
        return None
    return f"{best} threads per block gives {warps[best]} of {now.max_warps} warps"


def _ordinal(number: int) -> str:
    suffix = "th" if 10 < number < 20 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
