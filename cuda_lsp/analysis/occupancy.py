"""How many blocks of a kernel fit on one multiprocessor, by the rules of NVIDIA's occupancy calculator.

Shared memory is taken at its largest carve-out, with large dynamic allocations opted in.
"""

from msgspec import Struct

from cuda_lsp.analysis.architectures import (
    MAX_REGISTERS_PER_THREAD,
    MAX_THREADS_PER_BLOCK,
    VIRTUAL_RESOURCES_PER_SM,
    WARP_SIZE,
    ArchLimits,
    limits,
)

_REGISTER_GRANULE = 8
# The launch check assumes that a block's warps spread evenly over four register files, even on sm_60.
_LAUNCH_PARTITIONS = 4


class Usage(Struct, frozen=True):
    arch: str
    registers: int
    smem: int = 0
    dynamic_smem: int = 0
    barriers: int = 0
    virtual_resources: int = 0


class Occupancy(Struct, frozen=True):
    blocks_per_sm: int  # 0 where the kernel cannot launch
    warps: int
    max_warps: int
    limiters: tuple[str, ...]  # keys of `block_ceilings`

    @property
    def percent(self) -> float:
        return 100 * self.warps / self.max_warps


def allocated_registers(registers: int) -> int:
    return _round_up(registers, _REGISTER_GRANULE)


def occupancy(usage: Usage, block: int) -> Occupancy | None:
    arch = limits(usage.arch)
    if arch is None:
        return None
    ceilings = block_ceilings(arch, usage, block)
    blocks = min(ceilings.values())
    return Occupancy(
        blocks_per_sm=blocks,
        warps=blocks * warps_in(block),
        max_warps=arch.max_threads_per_sm // WARP_SIZE,
        limiters=tuple(resource for resource, ceiling in ceilings.items() if ceiling == blocks),
    )


def launch_failure(usage: Usage, block: int) -> str | None:
    """Why the launch is certain to fail, whatever the host code opts in to."""
    if block < 1:
        return "A block needs at least one thread."
    if block > MAX_THREADS_PER_BLOCK:
        return f"{block} threads per block is over the limit of {MAX_THREADS_PER_BLOCK}."
    arch = limits(usage.arch)
    if arch is None:
        return None
    if usage.registers > MAX_REGISTERS_PER_THREAD:
        return f"{usage.registers} registers per thread is over the limit of {MAX_REGISTERS_PER_THREAD}."
    needed = _registers_at_launch(usage.registers, block)
    if needed > arch.max_registers_per_block:
        warps = arch.max_registers_per_block // (allocated_registers(usage.registers) * WARP_SIZE)
        return (
            f"{block} threads of {usage.registers} registers are allocated {needed:,} registers, and a block "
            f"on {usage.arch} can have {arch.max_registers_per_block:,}: at most "
            f"{(warps - warps % _LAUNCH_PARTITIONS) * WARP_SIZE} threads fit."
        )
    smem = usage.smem + usage.dynamic_smem
    if smem > arch.max_smem_per_block:
        return (
            f"The block needs {smem:,} bytes of shared memory, and a block on {usage.arch} can have "
            f"{arch.max_smem_per_block:,}."
        )
    return None


def block_ceilings(arch: ArchLimits, usage: Usage, block: int) -> dict[str, int]:
    """How many blocks each resource has room for. A resource that the kernel does not use is left out."""
    if not 1 <= block <= MAX_THREADS_PER_BLOCK:
        return {"warps": 0}
    ceilings = {}
    if usage.registers:
        ceilings["registers"] = blocks_by_registers(arch, usage.registers, block)
    smem = usage.smem + usage.dynamic_smem
    if allocated := _round_up(smem + arch.reserved_smem_per_block, arch.smem_granule):
        ceilings["shared memory"] = arch.smem_per_sm // allocated if smem <= arch.max_smem_per_block else 0
    if usage.barriers and arch.barriers_per_sm:
        ceilings["barriers"] = arch.barriers_per_sm // usage.barriers
    if usage.virtual_resources:
        ceilings["tensor memory"] = VIRTUAL_RESOURCES_PER_SM // usage.virtual_resources
    ceilings["warps"] = arch.max_threads_per_sm // WARP_SIZE // warps_in(block)
    ceilings["blocks"] = arch.max_blocks_per_sm
    return ceilings


def blocks_by_registers(arch: ArchLimits, registers: int, block: int) -> int:
    if registers > MAX_REGISTERS_PER_THREAD:
        return 0
    if _registers_at_launch(registers, block) > arch.max_registers_per_block:
        return 0
    per_file = arch.registers_per_sm // arch.register_files // (allocated_registers(registers) * WARP_SIZE)
    return per_file * arch.register_files // warps_in(block)


def _registers_at_launch(registers: int, block: int) -> int:
    return allocated_registers(registers) * WARP_SIZE * _round_up(warps_in(block), _LAUNCH_PARTITIONS)


def warps_in(block: int) -> int:
    return _round_up(block, WARP_SIZE) // WARP_SIZE


def _round_up(value: int, granule: int) -> int:
    return -(-value // granule) * granule
