"""One execution of a memory instruction by all warps, and what it costs.

Moving all lanes of a warp by whole sectors, or by whole words of the banks, changes no cost. So a request is
known by its addresses less that shift, and most passes of a loop and most unrolled copies share one.
"""

from functools import cached_property

import numpy as np

from cuda_lsp.analysis.architectures import SECTOR_BYTES, WARP_SIZE
from cuda_lsp.analysis.lanes import costs
from cuda_lsp.analysis.lanes.values import PATTERN, WORD, Lanes, Table
from cuda_lsp.analysis.memory_model import AccessKind, Site
from cuda_lsp.isa.opcode import Space


class Request:
    def __init__(self, addresses: Table, site: Site) -> None:
        self.addresses = addresses.reshape(-1, WARP_SIZE)  # warps of all samples, by lane
        self.size = site.size
        cost, ideal = request_cost(self.addresses, site)
        self.excess = cost - ideal
        # Requests, cost and ideal, each by sample.
        self.totals: Table = np.array([cost > 0, cost, ideal]).reshape(3, len(addresses), -1).sum(axis=2)
        requests, all_cost, all_ideal = self.totals.sum(axis=1).tolist()
        self.mean = (all_cost / requests, all_ideal / requests) if requests else None
        self.is_serial = site.kind is AccessKind.ATOMIC and site.space is Space.SHARED and self.has_duplicates

    @cached_property
    def has_duplicates(self) -> bool:
        return costs.has_duplicates(self.addresses)

    @cached_property
    def is_consecutive(self) -> bool:
        return costs.is_consecutive(self.addresses, self.size)


type KnownRequests = dict[tuple[object, ...], Request]


class Addresses:
    """What the address registers hold, for the active lanes. `offset` is less than the site's granule."""

    __slots__ = ("_by_warp", "_mask", "_offset", "_request", "_site", "are_known", "base")

    def __init__(self, base: Lanes, offset: int, mask: Table, site: Site) -> None:
        self.base, self._offset, self._mask, self._site = base, offset, mask, site
        self.are_known = base.bits is not None and not base.on & PATTERN
        self._request: Request | None = None
        self._by_warp: Table | None = None

    def request(self, known: KnownRequests) -> Request:
        if self._request is None:
            site, bits, mask = self._site, self.base.bits, self._mask
            assert bits is not None
            warps = bits.reshape(len(bits), -1, min(bits.shape[1], WARP_SIZE))
            first = warps[:, :, :1]
            apart, turns = warps - first, first & granule(site) - 1
            form = site.space, site.size, site.kind, site.is_matrix
            quick = (
                apart.tobytes(),
                turns.tobytes(),
                self._offset,
                bits.shape,
                mask.tobytes(),
                mask.shape,
                form,
            )
            if (found := known.get(quick)) is None:
                table = self._of_active_lanes(
                    (apart + (turns + self._offset) % granule(site)).reshape(bits.shape)
                )
                key = table.tobytes(), form
                found = known[key] = known[quick] = known.get(key) or Request(table, site)
            self._request = found
        return self._request

    def by_warp(self, request: Request) -> Table:
        """In shared memory they keep their shift, which tells the array and the banks."""
        if self._site.space is Space.GLOBAL:
            return request.addresses
        if self._by_warp is None:
            assert self.base.bits is not None
            self._by_warp = self._of_active_lanes(self.base.bits + self._offset).reshape(-1, WARP_SIZE)
        return self._by_warp

    def _of_active_lanes(self, bits: Table) -> Table:
        bits = _distinct(bits if self._site.space is Space.GLOBAL else bits & WORD)
        return _distinct(np.where(self._mask, bits, costs.INACTIVE))


def _distinct(table: Table) -> Table:
    """One sample only, where all are alike."""
    return table[:1] if len(table) > 1 and table[1:].tobytes() == table[:-1].tobytes() else table


def granule(site: Site) -> int:
    """The least shift that changes no cost."""
    return SECTOR_BYTES if site.space is Space.GLOBAL else max(site.size, 4)


def request_cost(addresses: Table, site: Site) -> tuple[Table, Table]:
    if site.space is Space.GLOBAL:
        return costs.sectors(addresses, site.size)
    if site.is_matrix:
        return costs.matrix_wavefronts(addresses, site.size // 4)
    return costs.wavefronts(addresses, site.size, is_load=site.kind is AccessKind.LOAD)
