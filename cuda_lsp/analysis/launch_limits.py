"""The limits that the driver holds a launch to. Only a size that is known can break one."""

from collections.abc import Iterator
from enum import Enum, auto
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import (
    MAX_SMEM_ANYWHERE,
    MAX_SMEM_WITHOUT_OPT_IN,
    MAX_THREADS_PER_BLOCK,
    limits,
)
from cuda_lsp.analysis.occupancy import Usage, launch_failure
from cuda_lsp.model.binary import Dims, Function, Launch

_MAX_BLOCK = (1024, 1024, 64)
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_PORTABLE_CLUSTER = 8


class Cause(Enum):
    """What would have to be otherwise for the launch to work."""

    LAUNCH = auto()  # no device takes it
    OPT_IN = auto()
    KERNEL = auto()  # as it is compiled for this architecture
    ARCHITECTURE = auto()


class LaunchFailure(Struct, frozen=True):
    reason: str
    cause: Cause
    size: int | None = None  # the launch's own figure that is over the limit


class Permissions(Struct, frozen=True):
    """What `cudaFuncSetAttribute` may be given for the kernel. None is a value that is not known."""

    smem: tuple[int | None, ...]
    large_clusters: tuple[int | None, ...]


def failures(
    launch: Launch, arch: str, kernel: Function | None, used: Usage | None, permissions: Permissions
) -> Iterator[LaunchFailure]:
    """Without the kernel and its usage, only the limits that hold for any."""
    yield from _extents("block", launch.block, _MAX_BLOCK)
    yield from _extents("grid", launch.grid, _MAX_GRID)
    least = prod(each or 1 for each in launch.block)
    if least > MAX_THREADS_PER_BLOCK:
        yield LaunchFailure(str(launch_failure(Usage(arch, 0), least)), Cause.LAUNCH, least)
    if kernel and used:
        yield from _block(launch, least, kernel, used)
        yield from _shared_memory(used, permissions)
        yield from _cluster(launch, arch, kernel, permissions)


def _extents(what: str, sizes: Dims, most: tuple[int, int, int]) -> Iterator[LaunchFailure]:
    for axis, size, limit in zip("xyz", sizes, most, strict=True):
        if size == 0:
            yield LaunchFailure(f"The {what}'s {axis} is 0.", Cause.LAUNCH)
        elif size and size > limit != MAX_THREADS_PER_BLOCK:  # the count of threads says that better
            yield LaunchFailure(
                f"The {what}'s {axis} is {size:,}, over the limit of {limit:,}.", Cause.LAUNCH, size
            )


def _block(launch: Launch, least: int, kernel: Function, used: Usage) -> Iterator[LaunchFailure]:
    if required := kernel.directives.block:
        if None not in launch.block and least not in (1, prod(required)):
            reason = f"Its __block_size__ is {_shape(required)}, so the launch must give that or 1."
            yield LaunchFailure(reason, Cause.KERNEL, least)
        least = prod(required)
    elif kernel.max_threads and least > kernel.max_threads:
        reason = f"{least} threads are more than the {kernel.max_threads} of its __launch_bounds__."
        yield LaunchFailure(reason, Cause.KERNEL, least)
    if least <= MAX_THREADS_PER_BLOCK and (
        why := launch_failure(replace(used, smem=0, dynamic_smem=0), least)
    ):
        yield LaunchFailure(why, Cause.KERNEL, least)


def _shared_memory(used: Usage, permissions: Permissions) -> Iterator[LaunchFailure]:
    arch, total, size = limits(used.arch), used.smem + used.dynamic_smem, used.dynamic_smem
    if arch is None or not size or total <= MAX_SMEM_WITHOUT_OPT_IN:
        return
    if total > arch.max_smem_per_block:
        cause = Cause.LAUNCH if size > MAX_SMEM_ANYWHERE else Cause.ARCHITECTURE
        yield LaunchFailure(str(launch_failure(replace(used, registers=0), 1)), cause, size)
    if None in permissions.smem:
        return
    asked = [each for each in permissions.smem if each is not None]
    if not asked:
        reason = (
            f"{total:,} B of shared memory is over 48 KB, and nothing raises this kernel's limit with "
            "cudaFuncSetAttribute."
        )
        yield LaunchFailure(reason, Cause.OPT_IN, size)
    elif max(asked) < size:
        reason = (
            f"It has {size:,} B of dynamic shared memory, and cudaFuncSetAttribute allows {max(asked):,}."
        )
        yield LaunchFailure(reason, Cause.OPT_IN, size)
    elif (enough := min(each for each in asked if each >= size)) + used.smem > arch.max_smem_per_block:
        reason = (
            f"Its cudaFuncSetAttribute asks for {enough:,} B of shared memory, which is refused: "
            f"{arch.max_smem_per_block - used.smem:,} B are to be had."
        )
        yield LaunchFailure(reason, Cause.ARCHITECTURE, size)


def _cluster(
    launch: Launch, arch: str, kernel: Function, permissions: Permissions
) -> Iterator[LaunchFailure]:
    directives = kernel.directives
    shape = directives.cluster or launch.cluster
    if shape is None:
        return
    blocks = prod(each or 1 for each in shape)
    if blocks > 1 and (known := limits(arch)) and not known.has_clusters:
        yield LaunchFailure("Clusters need sm_90 or later.", Cause.ARCHITECTURE)
        return
    if directives.grid_counts_clusters:
        pass
    elif directives.cluster and launch.cluster and None not in launch.cluster and launch.cluster != shape:
        reason = (
            f"Its cluster is {_shape(launch.cluster)}, and the kernel's __cluster_dims__ is {_shape(shape)}."
        )
        yield LaunchFailure(reason, Cause.KERNEL)
    else:
        for axis, grid, size in zip("xyz", launch.grid, shape, strict=True):
            if grid and size and grid % size:
                reason = f"The grid's {axis} is {grid:,}, which is no multiple of the cluster's {size}."
                yield LaunchFailure(reason, Cause.KERNEL)
    if directives.max_cluster and blocks > directives.max_cluster:
        reason = f"Its cluster has {blocks} blocks, and __launch_bounds__ allows {directives.max_cluster}."
        yield LaunchFailure(reason, Cause.KERNEL)
    if blocks > _MAX_PORTABLE_CLUSTER and all(each == 0 for each in permissions.large_clusters):
        reason = (
            f"A cluster of {blocks} blocks is over {_MAX_PORTABLE_CLUSTER}, and nothing sets "
            "cudaFuncAttributeNonPortableClusterSizeAllowed for this kernel."
        )
        yield LaunchFailure(reason, Cause.OPT_IN)


def _shape(sizes: Dims) -> str:
    return " × ".join(map(str, sizes))
