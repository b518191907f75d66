"""Opcodes of the tensor cores, tensor memory and the TMA unit."""

from functools import partial

from cuda_lsp.isa import widths
from cuda_lsp.isa.opcode import Kind, Space, Writes, family

OPCODES = (
    *family(
        Kind.MMA,
        Writes.FIRST,
        partial(widths.warp_mma, 16),
        HMMA="Tensor core multiply-accumulate on FP16, BF16 or TF32 matrices, by one warp.",
    ),
    *family(
        Kind.MMA,
        Writes.FIRST,
        partial(widths.warp_mma, 8),
        IMMA="Tensor core multiply-accumulate on integer matrices, by one warp.",
        QMMA="Tensor core multiply-accumulate on floats of 8 bits or fewer, by one warp.",
    ),
    *family(
        Kind.MMA,
        Writes.FIRST,
        partial(widths.warp_mma, 64),
        DMMA="Tensor core multiply-accumulate on FP64 matrices, by one warp.",
    ),
    *family(
        Kind.MMA,
        Writes.FIRST,
        partial(widths.warp_mma, 4),
        OMMA="Tensor core multiply-accumulate on 4-bit floats, by one warp.",
    ),
    *family(
        Kind.MMA,
        Writes.FIRST,
        partial(widths.warp_mma, 1),
        BMMA="Tensor core multiply-accumulate on bit matrices, by one warp.",
    ),
    *family(
        Kind.MMA,
        Writes.FIRST,
        widths.warpgroup_mma,
        HGMMA="Asynchronous multiply-accumulate on FP16, BF16 or TF32 matrices, by four warps (wgmma).",
        IGMMA="Asynchronous multiply-accumulate on integer matrices, by four warps (wgmma).",
        QGMMA="Asynchronous multiply-accumulate on FP8 matrices, by four warps (wgmma).",
        BGMMA="Asynchronous multiply-accumulate on bit matrices, by four warps (wgmma).",
    ),
    *family(
        Kind.MMA,
        Writes.NOTHING,
        widths.tensor_memory_mma,
        UTCHMMA="Multiply-accumulate on FP16, BF16 or TF32 matrices into tensor memory (tcgen05.mma).",
        UTCIMMA="Multiply-accumulate on integer matrices into tensor memory (tcgen05.mma).",
        UTCQMMA="Multiply-accumulate on floats of 8 bits or fewer into tensor memory (tcgen05.mma).",
        UTCOMMA="Multiply-accumulate on 4-bit floats into tensor memory (tcgen05.mma).",
    ),
    *family(
        Kind.BARRIER,
        Writes.NOTHING,
        WARPGROUP="Synchronizes a group of four warps with its wgmma operations.",
        UTCBAR="Signals an mbarrier when earlier tensor core work ends (tcgen05.commit).",
        UTMACMDFLUSH="Closes a group of bulk copies, so that it can be waited for.",
    ),
    *family(Kind.OTHER, Writes.UNKNOWN, WARPGROUPSET="Sets the counters of a group of four warps."),
    *family(
        Kind.OTHER,
        Writes.VALUE,
        UTCATOMSWS="Atomically updates the record of tensor memory in use (tcgen05.alloc, tcgen05.dealloc).",
    ),
    *family(
        Kind.LOAD,
        Writes.BEFORE_ADDRESS,
        widths.tensor_memory_access,
        Space.TENSOR,
        LDTM="Loads from tensor memory into registers.",
    ),
    *family(Kind.LOAD, Writes.UNKNOWN, space=Space.TENSOR, LDT="Loads from tensor memory into registers."),
    *family(
        Kind.STORE,
        Writes.NOTHING,
        widths.tensor_memory_access,
        Space.TENSOR,
        STTM="Stores registers to tensor memory.",
    ),
    *family(Kind.STORE, Writes.UNKNOWN, space=Space.TENSOR, STT="Stores registers to tensor memory."),
    *family(
        Kind.BULK_COPY,
        Writes.NOTHING,
        space=Space.TENSOR,
        UTCCP="Copies from shared to tensor memory asynchronously (tcgen05.cp).",
        UTCSHIFT="Moves the rows of a matrix in tensor memory by one (tcgen05.shift).",
    ),
    *family(
        Kind.BULK_COPY,
        Writes.NOTHING,
        partial(widths.tensor_copy, 2),
        Space.GLOBAL,
        UTMALDG="Has the TMA unit copy a tensor tile from global to shared memory.",
    ),
    *family(
        Kind.BULK_COPY,
        Writes.NOTHING,
        partial(widths.tensor_copy, 1),
        Space.GLOBAL,
        UTMASTG="Has the TMA unit copy a tensor tile from shared to global memory.",
        UTMAREDG="Has the TMA unit reduce a tensor tile from shared into global memory.",
    ),
    *family(
        Kind.BULK_COPY,
        Writes.NOTHING,
        widths.bulk_copy,
        UBLKCP="Copies a contiguous block of memory asynchronously.",
        UBLKRED="Reduces a contiguous block of shared memory into other memory, asynchronously.",
    ),
    *family(
        Kind.BULK_COPY,
        Writes.NOTHING,
        widths.always_single,
        Space.SHARED,
        UMEMSETS="Fills a range of shared memory with zeros (st.bulk).",
    ),
    *family(
        Kind.CACHE,
        Writes.NOTHING,
        partial(widths.tensor_copy, 0),
        UTMAPF="Has the TMA unit prefetch a tensor tile into L2.",
    ),
    *family(
        Kind.CACHE,
        Writes.NOTHING,
        widths.wide_address,
        UBLKPF="Prefetches a contiguous block of memory into L2.",
        UTMACCTL="Prefetches or invalidates a tensor map in the TMA unit's cache.",
    ),
)
