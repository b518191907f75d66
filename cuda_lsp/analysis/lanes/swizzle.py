"""Searches for an XOR swizzle that removes a bank conflict."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from cuda_lsp.analysis.lanes.costs import INACTIVE
from cuda_lsp.analysis.lanes.requests import request_cost
from cuda_lsp.analysis.memory_model import Access, Unknown

_ROW_BITS = 7  # all banks together hold 128 bytes


def curing_swizzle(worst: Access, same_array: Sequence[Access]) -> tuple[int, int, int] | None:
    """As CuTe's Swizzle<bits, base, shift> on bytes. It cures `worst`, and makes no other access worse."""
    if any(each.pattern is None or each.unknown not in (None, Unknown.COPY) for each in same_array):
        return None
    patterns = {
        (id(each.pattern[0]), each.pattern[1]): (each.site, *each.pattern)
        for each in (worst, *same_array)
        if each.pattern
    }
    start = min(
        int(addresses[addresses != INACTIVE].min()) + offset for _, addresses, offset in patterns.values()
    )
    # What one instruction moves for a lane must stay together.
    base = max(2, *((16 if each.site.is_matrix else each.site.size).bit_length() - 1 for each in same_array))
    for bits, shift in product(range(1, _ROW_BITS - base + 1), range(1, 12)):
        for low in range(base, _ROW_BITS - bits + 1) if shift >= bits else ():
            for number, (site, addresses, offset) in enumerate(patterns.values()):
                own = addresses + offset - start
                moved = np.where(addresses == INACTIVE, INACTIVE, own ^ own >> shift & (1 << bits) - 1 << low)
                cost, ideal = request_cost(moved, site)
                if cost.sum() > (request_cost(addresses, site)[0] if number else ideal).sum():
                    break
            else:
                return bits, low, shift
    return None
