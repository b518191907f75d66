"""Adds up the requests of each memory instruction, and decides whether they make a figure."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import SECTOR_BYTES, WARP_SIZE
from cuda_lsp.analysis.lanes import costs
from cuda_lsp.analysis.lanes.interpreter import Interpreter, Passes, Path
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.values import (
    ARGUMENT,
    DATA,
    FIRST_WORD,
    PATTERN,
    QUOTIENT,
    STRIDE,
    WINDOW,
    WORD,
    Lanes,
    Table,
)
from cuda_lsp.analysis.memory_model import Access, AccessKind, RequestCost, Site, Stride, Unknown
from cuda_lsp.isa.dataflow import bits_of
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Space
from cuda_lsp.isa.operands import Memory, Predicate, registers_in

_ROUNDING = 1e-9
_ALL_ALIGNMENTS = 8  # passes of a loop


class _Request:
    """What one execution of an instruction costs. Instructions with the same pattern share one."""

    def __init__(self, addresses: Table, site: Site, samples: int) -> None:
        self.addresses = addresses  # warps of all samples, by lane
        cost, ideal = request_cost(addresses, site)
        self.excess = cost - ideal
        sums = np.array([cost > 0, cost, ideal]).reshape(3, samples, -1).sum(axis=2)
        self.totals: Table = sums  # requests, cost and ideal, each by sample
        requests, all_cost, all_ideal = sums.sum(axis=1).tolist()
        self.mean = (all_cost / requests, all_ideal / requests) if requests else None
        self.is_serial = (
            site.kind is AccessKind.ATOMIC and site.space is Space.SHARED and costs.has_duplicates(addresses)
        )


class _Record:
    def __init__(self) -> None:
        self.requests: dict[_Request, int] = {}
        self.unknown: Unknown | None = None
        self.on = 0
        self.first: tuple[Lanes, int, Table, Passes | None] | None = None
        self.step: Table | None = None  # how far the address moves from one pass of its loop to the next


def request_cost(addresses: Table, site: Site) -> tuple[Table, Table]:
    if site.space is Space.GLOBAL:
        return costs.sectors(addresses, site.size)
    return (
        costs.matrix_wavefronts(addresses, site.size // 4)
        if site.is_matrix
        else costs.wavefronts(addresses, site.size, is_load=site.kind is AccessKind.LOAD)
    )


class Tally:
    def __init__(
        self, function: MachineFunction, samples: Samples, sites: list[Site], slow: set[int]
    ) -> None:
        self._instructions, self._samples, self._graph = (
            function.instructions,
            samples,
            function.routines[0].graph,
        )
        self._records = {site: _Record() for site in sites}
        self._sites: dict[int, list[Site]] = {}
        for site in sites:
            if site.index in function.routines[0].span:
                self._sites.setdefault(site.index, []).append(site)
        self._interpreter = Interpreter(function, samples, self._sites, slow)
        self._copies: dict[int, Counter[tuple[_Request, _Request]]] = {}  # source and target
        self._by_values: dict[object, _Request] = {}
        self._by_registers: dict[object, tuple[Lanes, object, Table, _Request | None]] = {}
        self._ran = self._interpreter.can_run

    def accesses(self) -> list[Access]:
        if self._ran:
            with np.errstate(all="ignore"):
                self._interpreter.run(self._visit)
        return [self._as_copied(self._access(site, record)) for site, record in self._records.items()]

    def _as_copied(self, access: Access) -> Access:
        """A copy can take more than each side's addresses say. Where that is unknown, they give a bound."""
        site, sides = access.site, self._sites.get(access.site.index, [])
        if access.unknown or access.figure is None or len(sides) < 2:
            return access
        bound, pairs = replace(access, unknown=Unknown.COPY), self._copies.get(site.index)
        source = self._records[next(each for each in sides if each.space is not Space.SHARED)]
        patterns = [each.addresses for each in source.requests]
        if "BYPASS" in self._instructions[site.index].modifiers:
            if site.space is not Space.SHARED:  # only L1 merges the lanes that read one address
                return bound if any(map(costs.has_duplicates, patterns)) else access
            is_plain = all(costs.is_consecutive(each, site.size) for each in patterns)
            return access if is_plain and not source.unknown else bound
        if site.space is not Space.SHARED:
            return access
        if source.unknown or not pairs:
            return bound
        totals = sum(_copy_totals(*pair, site.size) * n for pair, n in pairs.items()) + np.zeros(
            (2, self._samples.count)
        )
        means = totals[1, totals[0] > 0] / totals[0, totals[0] > 0]
        if np.ptp(means) > _ROUNDING:
            return bound
        if means[0] <= access.figure.cost + _ROUNDING:
            return access
        return replace(
            access, figure=RequestCost(float(means[0]), access.figure.ideal), is_from_source=True, warp=()
        )

    def _visit(self, index: int, path: Path, passes: Passes | None) -> bool:
        instruction, executor = self._instructions[index], self._interpreter.executor
        mask, is_doubtful, has_changed = path.mask, bool(path.doubts), False
        executor.enter(instruction, path.registers)
        for each in _conditions(instruction):
            test = executor.truth(each, path.registers)
            mask = mask if test.may_hold.all() else mask & test.may_hold
            is_doubtful |= bool(test.on & DATA)
        sides = {}
        for site in self._sites[index]:
            record, operand = self._records[site], instruction.operands[site.operand]
            assert isinstance(operand, Memory)
            offset = operand.offset if isinstance(operand.offset, int) else 0
            # Neighbouring instructions mostly differ only by their offset.
            held = [executor.get(path.registers, location) for location in site.locations]
            turn = offset % (SECTOR_BYTES if site.space is Space.GLOBAL else max(site.size, 4))
            key = (
                *map(id, held),
                id(mask),
                turn,
                site.space,
                site.size,
                site.kind,
                site.is_matrix,
                operand.scale,
            )
            if (known := self._by_registers.get(key)) is None:
                base = executor.address(operand, path.registers)
                known = self._by_registers[key] = base, held, mask, self._request(base, turn, mask, site)
            base, _, _, request = known
            record.on |= base.on
            if record.first is None:
                record.first = base, offset, mask, passes
            elif record.step is None and passes is record.first[3] and base.bits is not None:
                record.step = None if record.first[0].bits is None else base.bits - record.first[0].bits
            if request is None:
                record.unknown = Unknown.ADDRESS
            elif is_doubtful or request.is_serial:
                record.unknown = record.unknown or Unknown.LANES
            elif request.mean:
                record.requests[request] = record.requests.get(request, 0) + 1
                has_changed |= len(record.requests) > 1
                sides[site.space] = request
        if len(sides) == 2:
            self._copies.setdefault(index, Counter())[sides[Space.GLOBAL], sides[Space.SHARED]] += 1
        return has_changed

    def _request(self, base: Lanes, offset: int, mask: Table, site: Site) -> _Request | None:
        if base.bits is None or base.on & PATTERN:
            return None
        bits = np.add(base.bits, offset, order="C")  # so that a view by warps can change it
        if site.space is not Space.GLOBAL:
            bits &= WORD
        else:  # only the place within a sector counts, so many patterns become one
            warps = bits.reshape(-1, min(bits.shape[1], WARP_SIZE))
            warps -= warps[:, :1] & -SECTOR_BYTES
        addresses = np.where(mask, bits, costs.INACTIVE)
        if len(addresses) > 1 and (addresses == addresses[:1]).all():
            addresses = addresses[:1]
        key = addresses.tobytes(), site.space, site.size, site.kind, site.is_matrix
        if key not in self._by_values:
            self._by_values[key] = _Request(addresses.reshape(-1, WARP_SIZE), site, len(addresses))
        return self._by_values[key]

    def _access(self, site: Site, record: _Record) -> Access:
        is_window = bool(record.on & WINDOW) and not record.on & ARGUMENT
        if site.space is Space.GENERIC and not is_window:
            return Access(site, unknown=Unknown.SPACE)
        is_invariant = record.step is not None and not record.step.any()
        arguments = frozenset(4 * each for each in bits_of(record.on // FIRST_WORD))
        if record.unknown or not record.requests or record.first is None:
            why = record.unknown or (
                Unknown.NOT_REACHED if self._ran and site.index in self._sites else Unknown.FLOW
            )
            return Access(
                site, unknown=why, may_be_shared=is_window, is_invariant=is_invariant, arguments=arguments
            )
        totals = sum(
            np.broadcast_to(each.totals, (3, self._samples.count)) * n for each, n in record.requests.items()
        )
        assert isinstance(totals, np.ndarray)
        requests, cost, ideal = totals[:, totals[0] > 0].tolist()
        by_sample = [(c / r, i / r) for r, c, i in zip(requests, cost, ideal, strict=True)]
        by_pass = [each.mean for each in record.requests if each.mean]
        is_cut_short = self._graph.block_of(site.index) in self._interpreter.cut_short
        is_one_shape = len(set(self._samples.shapes)) == 1
        samples_agree = _agree(by_sample, 0) or (
            is_one_shape and _agree(by_sample, 1) and site.space is Space.GLOBAL
        )
        is_every_launch = self._samples.is_every_block and not record.on % FIRST_WORD & ~(ARGUMENT | WINDOW)
        visits = sum(record.requests.values())
        passes_agree = not is_cut_short or _agree(
            by_pass, int(site.space is Space.GLOBAL and visits >= _ALL_ALIGNMENTS)
        )
        is_known = (samples_agree or is_every_launch) and passes_agree
        mean = sum(cost) / sum(requests), sum(ideal) / sum(requests)
        mildest = (
            mean
            if is_known
            else min([*by_sample, *by_pass * is_cut_short], key=lambda each: each[0] / each[1])
        )
        is_wasteful = mildest[0] > mildest[1]
        worst = (
            max(record.requests, key=lambda each: int(each.excess.max()))
            if is_wasteful
            else next(iter(record.requests))
        )
        base, offset = record.first[:2]
        return Access(
            site,
            figure=RequestCost(*mildest),
            unknown=None if is_known else Unknown.VARIES,
            stride=self._stride(record) if is_wasteful else None,
            rests_on_a_divisor=bool(record.on & QUOTIENT and record.on & STRIDE),
            may_be_shared=is_window,
            is_invariant=is_invariant,
            arguments=arguments,
            warp=tuple(
                None if each == costs.INACTIVE else each
                for each in worst.addresses[worst.excess.argmax()].tolist()
            )
            if is_wasteful
            else (),
            first_address=int(base.bits[0, 0]) + offset if base.bits is not None else None,
            lane_step=_lane_step(base),
            pattern=(worst.addresses, offset - offset % max(site.size, 4))
            if site.space is not Space.GLOBAL
            else None,
        )

    def _stride(self, record: _Record) -> Stride | None:
        """Where the distance between lanes comes from an argument that is not known."""
        assert record.first
        bits = record.first[0].bits
        if bits is None or not record.on & STRIDE or min(bits.shape) == 1:
            return None
        shapes = self._samples.shapes
        alike = [at for at, each in enumerate(shapes) if each == shapes[0]]
        gaps = np.diff(bits[alike, :WARP_SIZE], axis=1)
        if not len(moving := np.flatnonzero((gaps != gaps[:1]).any(axis=0))):
            return None
        gap: list[int] = gaps[:, moving[0]].tolist()
        moves: list[Table | None] = [record.step, bits[:, shapes[0][0] :][:, :1] - bits[:, :1]]
        is_row_length = any(
            each is not None
            and each.size
            and each[0, 0]
            and (each[alike if len(each) > 1 else [0], 0] == each[0, 0]).all()
            for each in moves
        )
        for offset, samples in self._samples.arguments.items():
            values: list[int] = samples[alike, 0].tolist()
            factor = round(gap[0] / values[0])
            rests = {each - factor * value for each, value in zip(gap, values, strict=True)}
            if factor > 0 and len(rests) == 1 and offset >= 0:
                return Stride(offset, factor, int(moving[0]) + 1, is_row_length)
        return Stride(None, 0, int(moving[0]) + 1, is_row_length)


def _copy_totals(source: _Request, target: _Request, size: int) -> Table:
    """Requests and wavefronts, by sample."""
    both = np.broadcast_arrays(
        *(each.addresses.reshape(each.totals.shape[1], -1) for each in (source, target))
    )
    reads, writes = (each.reshape(-1, WARP_SIZE) for each in both)
    cost = costs.copy_wavefronts(reads, writes, size)
    totals: Table = np.array([cost > 0, cost]).reshape(2, len(both[0]), -1).sum(axis=2)
    return totals


def _conditions(instruction: Instruction) -> list[Predicate]:
    """cp.async has a predicate of its own, and fills in zeros where it fails."""
    own = (each for each in instruction.sources or () if isinstance(each, Predicate) and registers_in(each))
    return [*filter(None, [instruction.guard]), *own]


def _agree(figures: list[tuple[float, float]], slack: int) -> bool:
    """Alignment alone adds one sector at most."""
    return bool((np.ptp(figures, axis=0) <= slack + _ROUNDING).all())


def _lane_step(base: Lanes) -> int | None:
    if base.bits is None or base.bits.shape[1] == 1:
        return None
    steps = base.bits[:, 1] - base.bits[:, 0]
    return int(steps[0]) if (steps == steps[0]).all() else None
