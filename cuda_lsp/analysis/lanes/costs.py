"""What the memory system makes of one request by each warp. The rules are as Nsight Compute measures them.

Addresses are a table of warp by lane, with INACTIVE for a lane that takes no part.
"""

import numpy as np

from cuda_lsp.analysis.architectures import BANKS, SECTOR_BYTES, WARP_SIZE, lanes_served_together
from cuda_lsp.analysis.lanes.values import Table

INACTIVE = -(2**62)
_LANES = np.arange(WARP_SIZE)


def sectors(addresses: Table, size: int) -> tuple[Table, Table]:
    """For each warp, those that it touches, and those that its lanes' bytes would fill side by side."""
    ordered = np.sort(addresses, axis=1)
    touched = _is_first(ordered // SECTOR_BYTES, ordered).sum(axis=1)
    return touched, np.minimum(touched, -(-(ordered != INACTIVE).sum(axis=1) * size // SECTOR_BYTES))


def wavefronts(addresses: Table, size: int, *, is_load: bool) -> tuple[Table, Table]:
    """For each warp, those that it takes, and those that it would take with no conflict.

    One wavefront carries a word from each bank. So 64-bit accesses are served by half-warps, and 128-bit ones
    by quarters. In a load, two of those merge where all pairs of neighbours, or of next neighbours, share an
    address.
    """
    lanes = lanes_served_together(size)
    if size <= 4 or not is_load:
        return _by_groups(addresses, size, lanes)
    twos = addresses.reshape(-1, 2 * lanes)
    is_paired = np.zeros(len(twos), bool)
    for distance in (1, 2):
        partner = twos[:, _LANES[: 2 * lanes] ^ distance]
        is_paired |= ((twos == partner) | (twos == INACTIVE) | (partner == INACTIVE)).all(axis=1)
    found = np.array(_by_groups(twos, size, lanes))
    if is_paired.any():
        found[:, is_paired] = _by_groups(twos[is_paired], size, 2 * lanes)
    found = found.reshape(2, len(addresses), -1).sum(axis=2)
    # Up to half a warp gets one address in one wavefront, wherever its lanes are.
    at_highest = (addresses == addresses.max(axis=1, keepdims=True)).sum(axis=1)
    is_broadcast = (at_highest == (addresses != INACTIVE).sum(axis=1)) & (at_highest <= WARP_SIZE // 2)
    cost, ideal = np.where(is_broadcast, 1, found)
    return cost, ideal


def copy_wavefronts(source: Table, target: Table, size: int) -> Table:
    """cp.async through L1, whose banks the source is read from. Lanes with one address do not merge."""
    reads, writes = (
        _depths(each, size, lanes_served_together(size), merges=False) for each in (source, target)
    )
    found: Table = np.maximum(reads, writes).sum(axis=1)
    return found


def is_consecutive(addresses: Table, size: int) -> bool:
    """Among the lanes that one wavefront serves."""
    lanes = lanes_served_together(size)
    starts, is_active = (
        (addresses - _LANES * size).reshape(-1, lanes),
        addresses.reshape(-1, lanes) != INACTIVE,
    )
    return bool(((starts == starts.max(axis=1, keepdims=True)) | ~is_active).all())


def matrix_wavefronts(addresses: Table, tiles: int) -> tuple[Table, Table]:
    """ldmatrix and stmatrix: eight lanes give the rows of each tile, of 16 bytes each."""
    return _by_groups(addresses[:, : 8 * tiles], 16, 8)


def has_duplicates(addresses: Table) -> bool:
    ordered = np.sort(addresses, axis=1)
    return bool(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != INACTIVE)).any())


def _by_groups(addresses: Table, size: int, lanes: int) -> tuple[Table, Table]:
    depth = _depths(addresses, size, lanes)
    return depth.sum(axis=1), (depth > 0).sum(axis=1)


def _depths(addresses: Table, size: int, lanes: int, *, merges: bool = True) -> Table:
    """For each warp and group of lanes, the most requests that one bank gets."""
    unit = max(size, 4)
    ordered = np.sort(addresses.reshape(-1, lanes), axis=1)
    units, banks = ordered // unit, BANKS * 4 // unit
    counted = _is_first(units, ordered) if merges else ordered != INACTIVE
    slots = (np.arange(len(ordered))[:, None] * banks + units % banks)[counted]
    found: Table = (
        np.bincount(slots, minlength=len(ordered) * banks).reshape(len(addresses), -1, banks).max(axis=2)
    )
    return found


def _is_first(values: Table, ordered: Table) -> Table:
    found: Table = ordered != INACTIVE
    found[:, 1:] &= values[:, 1:] != values[:, :-1]
    return found
