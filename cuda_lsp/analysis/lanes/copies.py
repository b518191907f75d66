"""cp.async, which can take more than each side's addresses say. Where that is unknown, they give a bound."""

from collections import Counter
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes import costs
from cuda_lsp.analysis.lanes.figures import ROUNDING, Record
from cuda_lsp.analysis.lanes.requests import Request
from cuda_lsp.analysis.lanes.values import Table
from cuda_lsp.analysis.memory_model import Access, RequestCost, Unknown
from cuda_lsp.isa.opcode import Space


def as_copied(
    access: Access, source: Record, pairs: Counter[tuple[Request, ...]] | None, *, bypasses_l1: bool
) -> Access:
    """`pairs` has the requests for the target and the source that were made together."""
    site = access.site
    if access.unknown or access.figure is None:
        return access
    bound = replace(access, unknown=Unknown.COPY)
    if site.space is not Space.SHARED:  # only L1 merges the lanes that read one address
        return bound if bypasses_l1 and any(each.has_duplicates for each in source.requests) else access
    if source.unknown:
        return bound
    if bypasses_l1:
        return access if all(each.is_consecutive for each in source.requests) else bound
    if not pairs:
        return bound
    totals = np.zeros((2, 1))
    for pair, count in pairs.items():
        totals = totals + _totals(*pair) * count
    means = totals[1, totals[0] > 0] / totals[0, totals[0] > 0]
    if np.ptp(means) > ROUNDING:
        return bound
    if means[0] <= access.figure.cost + ROUNDING:
        return access
    return replace(
        access, figure=RequestCost(float(means[0]), access.figure.ideal), is_from_source=True, warp=()
    )


@lru_cache(maxsize=16)
def _totals(target: Request, source: Request) -> Table:
    """Requests and wavefronts, by sample."""
    both = np.broadcast_arrays(
        *(each.addresses.reshape(each.totals.shape[1], -1) for each in (source, target))
    )
    reads, writes = (each.reshape(-1, WARP_SIZE) for each in both)
    cost = costs.copy_wavefronts(reads, writes, target.size)
    totals: Table = np.array([cost > 0, cost]).reshape(2, len(both[0]), -1).sum(axis=2)
    return totals
