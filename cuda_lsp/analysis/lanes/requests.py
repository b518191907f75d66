"""One execution of a memory instruction by all warps, and what it costs.

Moving all lanes of a warp by whole sectors, or by whole words of the banks, changes no cost. So a request is
known by its addresses less that shift, and most passes of a loop and most unrolled copies share one.
"""

from functools import cache, cached_property

import numpy as np
from msgspec import Struct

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


class Addresses(Struct, eq=False, gc=False):
    """What the address registers hold, for the active lanes. `offset` is less than the site's granule."""

    base: Lanes
    offset: int
    mask: Table
    site: Site
    request: Request | None = None

    @property
    def are_known(self) -> bool:
        return self.base.bits is not None and not self.base.on & PATTERN

    def by_warp(self) -> Table:
        """In shared memory they keep their shift, which tells the array and the banks."""
        assert self.request
        assert self.base.bits is not None
        if self.site.space is Space.GLOBAL:
            return self.request.addresses
        return self.of_active_lanes(self.base.bits + self.offset).reshape(-1, WARP_SIZE)

    def of_active_lanes(self, bits: Table) -> Table:
        bits = _distinct(bits if self.site.space is Space.GLOBAL else bits & WORD)
        return _distinct(np.where(self.mask, bits, costs.INACTIVE))


class Requests:
    """Those of one kernel."""

    def __init__(self) -> None:
        self._layout = cache(_layout)
        self._known: dict[tuple[object, ...], Request] = {}

    def of(self, addresses: Addresses) -> Request:
        site, bits, mask, unit = addresses.site, addresses.base.bits, addresses.mask, granule(addresses.site)
        assert bits is not None
        form = site.space, site.size, site.kind, site.is_matrix
        quick = (
            self._layout(addresses.base, unit),
            bits.shape,
            addresses.offset,
            mask.tobytes(),
            mask.shape,
            form,
        )
        if (found := self._known.get(quick)) is None:
            warps = bits.reshape(len(bits), -1, min(bits.shape[1], WARP_SIZE)) + addresses.offset
            table = addresses.of_active_lanes((warps - (warps[:, :, :1] & -unit)).reshape(bits.shape))
            key = table.tobytes(), form
            found = self._known[key] = self._known[quick] = self._known.get(key) or Request(table, site)
        addresses.request = found
        return found


def _layout(base: Lanes, unit: int) -> bytes:
    """Where each warp starts within a granule, and how far each other lane is from the one before."""
    assert base.bits is not None
    lanes, width = base.bits.ravel(), min(base.bits.shape[1], WARP_SIZE)
    steps = np.empty_like(lanes)
    np.subtract(lanes[1:], lanes[:-1], steps[1:])
    steps[::width] = lanes[::width] & unit - 1
    return steps.tobytes()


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
