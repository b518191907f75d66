"""What one multiprocessor of each architecture can hold."""

import re

from msgspec import Struct

KB = 1024
WARP_SIZE = 32
SECTOR_BYTES = 32
BANKS = 32  # of shared memory, each a word wide
MAX_THREADS_PER_BLOCK = 1024
MAX_REGISTERS_PER_THREAD = 255
MAX_SMEM_WITHOUT_OPT_IN = 48 * KB
RESERVED_SMEM = 1024  # the driver's, which from sm_90 on counts into a cubin's and nvlink's figure
VIRTUAL_RESOURCES_PER_SM = 128  # how the occupancy calculator counts tensor memory


class ArchLimits(Struct, frozen=True):
    max_threads_per_sm: int
    max_blocks_per_sm: int
    smem_per_sm: int
    max_smem_per_block: int  # with the opt-in
    reserved_smem_per_block: int = 0  # the driver's; not part of ptxas's `smem`
    smem_granule: int = 256
    barriers_per_sm: int | None = None  # None where barriers never limit occupancy
    registers_per_sm: int = 64 * KB
    max_registers_per_block: int = 64 * KB
    register_files: int = 4

    @property
    def has_clusters(self) -> bool:
        """They came with sm_90, as the limit on barriers did."""
        return self.barriers_per_sm is not None


def _since_ampere(threads: int, blocks: int, smem_kb: int, barriers: int | None = None) -> ArchLimits:
    return ArchLimits(threads, blocks, smem_kb * KB, (smem_kb - 1) * KB, KB, 128, barriers)


_LIMITS = {
    50: ArchLimits(2048, 32, 64 * KB, 48 * KB),
    52: ArchLimits(2048, 32, 96 * KB, 48 * KB),
    53: ArchLimits(2048, 32, 64 * KB, 48 * KB, max_registers_per_block=32 * KB),
    60: ArchLimits(2048, 32, 64 * KB, 48 * KB, register_files=2),
    61: ArchLimits(2048, 32, 96 * KB, 48 * KB),
    62: ArchLimits(2048, 32, 64 * KB, 48 * KB, max_registers_per_block=32 * KB),
    70: ArchLimits(2048, 32, 96 * KB, 96 * KB),
    72: ArchLimits(2048, 32, 96 * KB, 96 * KB),
    75: ArchLimits(1024, 16, 64 * KB, 64 * KB),
    80: _since_ampere(2048, 32, 164),
    86: _since_ampere(1536, 16, 100),
    87: _since_ampere(1536, 16, 164),
    88: _since_ampere(1536, 16, 100),
    89: _since_ampere(1536, 24, 100),
    90: _since_ampere(2048, 32, 228, barriers=64),
    100: _since_ampere(2048, 32, 228, barriers=64),
    101: _since_ampere(1536, 24, 228, barriers=24),  # CUDA 13 renamed it sm_110
    103: _since_ampere(2048, 32, 228, barriers=32),
    107: _since_ampere(1024, 16, 228, barriers=16),
    110: _since_ampere(1536, 24, 228, barriers=24),
    120: _since_ampere(1536, 24, 100, barriers=24),
    121: _since_ampere(1536, 24, 100, barriers=24),
}
MAX_SMEM_ANYWHERE = max(each.max_smem_per_block for each in _LIMITS.values())
KNOWN_ARCHS = tuple(f"sm_{number}" for number in _LIMITS)


def limits(arch: str) -> ArchLimits | None:
    match = re.fullmatch(r"sm_([0-9]{2,3})[af]?", arch)
    return _LIMITS.get(int(match[1])) if match else None


def lanes_served_together(size: int) -> int:
    """By one wavefront of shared memory, where each takes `size` bytes."""
    return BANKS * 4 // max(size, 4)
