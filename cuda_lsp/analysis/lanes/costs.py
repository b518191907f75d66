"""What the memory system makes of one request by each warp. The rules are as Nsight Compute measures them.

Addresses are a table of warp by lane, with INACTIVE for a lane that takes no part.
"""

import numpy as np

from cuda_lsp.analysis.architectures import BANKS, SECTOR_BYTES, WARP_SIZE
from cuda_lsp.analysis.lanes.values import Table

INACTIVE = -(2**62)
_LANES = np.arange(WARP_SIZE)


def sectors(addresses: Table, size: int) -> tuple[Table, Table]:
    """For each warp, those that it touches, and the fewest that could hold its bytes."""
    ordered = np.sort(addresses, axis=1)
    touched = _is_first(ordered // SECTOR_BYTES, ordered).sum(axis=1)
    return touched, -(-_is_first(ordered, ordered).sum(axis=1) * size // SECTOR_BYTES)


def wavefronts(addresses: Table, size: int) -> tuple[Table, Table]:
    """For each warp, those that it takes, and the fewest that it could.

    One wavefront carries a word from each bank. So 64-bit accesses are served by half-warps, and 128-bit ones
    by quarters. Two of those merge where all pairs of neighbours, or of next neighbours, share an address.
    """
    cost, ideal = _by_groups(addresses, size, WARP_SIZE * 4 // max(size, 4))
    if size > 4:
        is_paired = np.zeros(len(addresses), bool)
        for distance in (1, 2):
            partner = addresses[:, _LANES ^ distance]
            is_paired |= ((addresses == partner) | (addresses == INACTIVE) | (partner == INACTIVE)).all(
                axis=1
            )
        if is_paired.any():
            merged_cost, merged_ideal = _by_groups(addresses, size, WARP_SIZE * 8 // size)
            return np.where(is_paired, merged_cost, cost), np.where(is_paired, merged_ideal, ideal)
    return cost, ideal


def matrix_wavefronts(addresses: Table, tiles: int) -> tuple[Table, Table]:
    """ldmatrix and stmatrix: eight lanes give the rows of each tile, of 16 bytes each."""
    return _by_groups(addresses[:, : 8 * tiles], 16, 8)


def has_duplicates(addresses: Table) -> bool:
    ordered = np.sort(addresses, axis=1)
    return bool(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != INACTIVE)).any())


def _by_groups(addresses: Table, size: int, lanes: int) -> tuple[Table, Table]:
    unit = max(size, 4)
    ordered = np.sort(addresses.reshape(-1, lanes), axis=1)
    units, banks = ordered // unit, BANKS * 4 // unit
    slots = (np.arange(len(ordered))[:, None] * banks + units % banks)[_is_first(units, ordered)]
    depth = np.bincount(slots, minlength=len(ordered) * banks).reshape(len(addresses), -1, banks).max(axis=2)
    return depth.sum(axis=1), (depth > 0).sum(axis=1)


def _is_first(values: Table, ordered: Table) -> Table:
    found: Table = ordered != INACTIVE
    found[:, 1:] &= values[:, 1:] != values[:, :-1]
    return found
