"""Adds up the requests of each memory instruction, and decides whether they make a figure."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes import costs
from cuda_lsp.analysis.lanes.interpreter import Interpreter, Passes, Path
from cuda_lsp.analysis.lanes.requests import Addresses, KnownRequests, Request, granule
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.values import (
    ARGUMENT,
    DATA,
    FIRST_WORD,
    QUOTIENT,
    STRIDE,
    WINDOW,
    YES,
    Lanes,
    Registers,
    Table,
)
from cuda_lsp.analysis.memory_model import Access, RequestCost, Site, Stride, Unknown
from cuda_lsp.isa.dataflow import bits_of
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Space
from cuda_lsp.isa.operands import Memory, Predicate, registers_in

_ROUNDING = 1e-9
_ALL_ALIGNMENTS = 8  # passes of a loop


class _Record:
    def __init__(self, site: Site, instruction: Instruction) -> None:
        operand = instruction.operands[site.operand]
        assert isinstance(operand, Memory)
        self.site, self.operand = site, operand
        self.offset = operand.offset if isinstance(operand.offset, int) else 0
        self.turn = self.offset % granule(site)
        self.form = self.turn, site.space, site.size, site.kind, site.is_matrix, operand.scale
        self.requests: dict[Request, int] = {}
        self.examples: dict[Request, Addresses] = {}
        self.unknown: Unknown | None = None
        self.on = 0
        self.first: tuple[Lanes, Passes | None] | None = None
        self.step: Table | None = None  # how far the address moves from one pass of its loop to the next


class Tally:
    def __init__(
        self, function: MachineFunction, samples: Samples, sites: list[Site], slow: set[int]
    ) -> None:
        self._instructions, self._samples, self._graph = (
            function.instructions,
            samples,
            function.routines[0].graph,
        )
        self._records = [_Record(site, function.instructions[site.index]) for site in sites]
        self._at: dict[int, list[_Record]] = {}
        for record in self._records:
            if record.site.index in function.routines[0].span:
                self._at.setdefault(record.site.index, []).append(record)
        self._conditions = {index: _conditions(function.instructions[index]) for index in self._at}
        self._interpreter = Interpreter(function, samples, self._at, slow)
        self._copies: dict[int, Counter[tuple[Request, Request]]] = {}  # source and target
        self._requests: KnownRequests = {}
        # With the registers' values, which must live as long as their ids are keys.
        self._by_registers: dict[object, tuple[Addresses, object]] = {}
        self._ran = self._interpreter.can_run

    def accesses(self) -> list[Access]:
        if self._ran:
            with np.errstate(all="ignore"):
                self._interpreter.run(self._visit)
        return [self._as_copied(self._access(each)) for each in self._records]

    def _as_copied(self, access: Access) -> Access:
        """A copy can take more than each side's addresses say. Where that is unknown, they give a bound."""
        site, sides = access.site, self._at.get(access.site.index, [])
        if access.unknown or access.figure is None or len(sides) < 2:
            return access
        bound, pairs = replace(access, unknown=Unknown.COPY), self._copies.get(site.index)
        source = next(each for each in sides if each.site.space is not Space.SHARED)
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
        reader, (guard, conditions) = self._interpreter.reader, self._conditions[index]
        mask, is_doubtful, has_changed = path.mask, bool(path.doubts), False
        reader.enter(guard, path.registers)
        for each in conditions:
            test = reader.truth(each, path.registers)
            mask = mask if test.may_hold is YES or test.may_hold.all() else mask & test.may_hold
            is_doubtful |= bool(test.on & DATA)
        sides = {}
        for record in self._at[index]:
            addresses = self._addresses(record, mask, path.registers)
            base = addresses.base
            record.on |= base.on
            if record.first is None:
                record.first = base, passes
            elif record.step is None and passes is record.first[1] and base.bits is not None:
                record.step = None if record.first[0].bits is None else base.bits - record.first[0].bits
            if not addresses.are_known:
                record.unknown = Unknown.ADDRESS
            elif is_doubtful or (request := addresses.request).is_serial:
                record.unknown = record.unknown or Unknown.LANES
            elif request.mean:
                record.requests[request] = record.requests.get(request, 0) + 1
                record.examples.setdefault(request, addresses)
                has_changed |= len(record.requests) > 1
                sides[record.site.space] = request
        if len(sides) == 2:
            self._copies.setdefault(index, Counter())[sides[Space.GLOBAL], sides[Space.SHARED]] += 1
        return has_changed

    def _addresses(self, record: _Record, mask: Table, registers: Registers) -> Addresses:
        """Neighbouring instructions mostly differ only by their offset."""
        reader = self._interpreter.reader
        held = [reader.get(location, registers) for location in record.site.locations]
        key = *map(id, held), id(mask), record.form
        if (known := self._by_registers.get(key)) is None:
            base = reader.address(record.operand, registers)
            known = self._by_registers[key] = (
                Addresses(base, record.turn, mask, record.site, self._requests),
                held,
            )
        return known[0]

    def _access(self, record: _Record) -> Access:
        site = record.site
        is_window = bool(record.on & WINDOW) and not record.on & ARGUMENT
        if site.space is Space.GENERIC and not is_window:
            return Access(site, unknown=Unknown.SPACE)
        is_invariant = record.step is not None and not record.step.any()
        arguments = frozenset(4 * each for each in bits_of(record.on // FIRST_WORD))
        if record.unknown or not record.requests or record.first is None:
            why = record.unknown or (
                Unknown.NOT_REACHED if self._ran and site.index in self._at else Unknown.FLOW
            )
            return Access(
                site, unknown=why, may_be_shared=is_window, is_invariant=is_invariant, arguments=arguments
            )
        totals = np.zeros((3, self._samples.count), np.int64)
        for each, count in record.requests.items():
            totals += each.totals * count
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
        base, example = record.first[0], record.examples[worst]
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
                for each in example.by_warp[worst.excess.argmax()].tolist()
            )
            if is_wasteful
            else (),
            first_address=int(base.bits[0, 0]) + record.offset if base.bits is not None else None,
            lane_step=_lane_step(base),
            pattern=(example.by_warp, record.offset - record.turn)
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


def _copy_totals(source: Request, target: Request, size: int) -> Table:
    """Requests and wavefronts, by sample."""
    both = np.broadcast_arrays(
        *(each.addresses.reshape(each.totals.shape[1], -1) for each in (source, target))
    )
    reads, writes = (each.reshape(-1, WARP_SIZE) for each in both)
    cost = costs.copy_wavefronts(reads, writes, size)
    totals: Table = np.array([cost > 0, cost]).reshape(2, len(both[0]), -1).sum(axis=2)
    return totals


def _conditions(instruction: Instruction) -> tuple[Predicate | None, list[Predicate]]:
    """Its guard, and all that must hold: cp.async also has a predicate, and gives zeros where it fails."""
    own = (each for each in instruction.sources or () if isinstance(each, Predicate) and registers_in(each))
    return instruction.guard, [*filter(None, [instruction.guard]), *own]


def _agree(figures: list[tuple[float, float]], slack: int) -> bool:
    """Alignment alone adds one sector at most."""
    return all(max(each) - min(each) <= slack + _ROUNDING for each in zip(*figures, strict=True))


def _lane_step(base: Lanes) -> int | None:
    if base.bits is None or base.bits.shape[1] == 1:
        return None
    steps: set[int] = {second - first for first, second in base.bits[:, :2].tolist()}
    return steps.pop() if len(steps) == 1 else None
