"""Decides whether the requests of a memory instruction make a figure, and what else they show."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes import costs
from cuda_lsp.analysis.lanes.requests import Addresses, Request, granule
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.values import (
    ARGUMENT,
    CLEARED,
    FIRST_WORD,
    QUOTIENT,
    STRIDE,
    WINDOW,
    Lanes,
    Table,
)
from cuda_lsp.analysis.memory_model import Access, RequestCost, Site, Stride, Unknown
from cuda_lsp.isa.dataflow import bits_of
from cuda_lsp.isa.opcode import Space

ROUNDING = 1e-9
_ALL_ALIGNMENTS = 8  # passes of a loop


class Record:
    """What was seen of one site."""

    def __init__(self, site: Site, offset: int) -> None:
        self.site, self.offset, self.turn = site, offset, offset % granule(site)
        self.requests: dict[Request, int] = {}
        self.examples: dict[Request, Addresses] = {}
        self.unknown: Unknown | None = None
        self.on = 0
        self.failed_tests: set[tuple[Lanes, ...]] = set()  # what its predicates held when no lane took part
        # Its address registers at first, and in the next pass of that run of its loop.
        self.first: Lanes | None = None
        self.second: Lanes | None = None
        self._run: object = None

    def note(self, base: Lanes, run: object) -> None:
        self.on |= base.on
        if self.first is None:
            self.first, self._run = base, run
        elif self.second is None and run is self._run and base.bits is not None:
            self.second = base

    def count(self, request: Request, addresses: Addresses) -> None:
        if request in self.requests:
            self.requests[request] += 1
        else:
            self.requests[request], self.examples[request] = 1, addresses


class _Mean(NamedTuple):
    figure: RequestCost  # the mildest case, where they differ
    is_known: bool
    worst: Request | None  # where that is wasteful


class Figures:
    """Unrolled copies of an access have most of this in common."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._mean, self._stride = cache(partial(_mean, samples)), cache(partial(_stride, samples))
        self._stays, self._lane_step = cache(_stays), cache(_lane_step)
        self._by_warp, self._arguments = cache(Addresses.by_warp), cache(_arguments)

    def access(self, record: Record, *, is_cut_short: bool) -> Access:
        site, on, first = record.site, record.on, record.first
        is_window = bool(on & WINDOW) and not on & ARGUMENT
        if site.space is Space.GENERIC and not is_window:
            return Access(site, unknown=Unknown.SPACE)
        is_invariant = self._stays(first, record.second)
        if record.unknown or not record.requests or first is None or first.bits is None:
            return Access(
                site,
                unknown=record.unknown or Unknown.NOT_REACHED,
                may_be_shared=is_window,
                is_invariant=is_invariant,
                arguments=self._arguments(on),
            )
        is_global = site.space is Space.GLOBAL
        is_every_launch = self._samples.is_every_block and not on % FIRST_WORD & ~(
            ARGUMENT | WINDOW | CLEARED
        )
        figure, is_known, worst = self._mean(
            tuple(record.requests.items()), is_global, is_cut_short, is_every_launch
        )
        example = record.examples[worst or next(iter(record.requests))]
        return Access(
            site,
            figure=figure,
            unknown=None if is_known else Unknown.VARIES,
            stride=self._stride(first, record.second) if worst and on & STRIDE else None,
            rests_on_a_divisor=bool(on & QUOTIENT and on & STRIDE),
            may_be_shared=is_window,
            is_invariant=is_invariant,
            arguments=self._arguments(on),
            warp=_worst_warp(self._by_warp(example), worst) if worst else (),
            first_address=first.bits.item(0) + record.offset,
            lane_step=self._lane_step(first),
            pattern=None if is_global else (self._by_warp(example), record.offset - record.turn),
        )


def _mean(
    samples: Samples,
    counted: tuple[tuple[Request, int], ...],
    is_global: bool,
    is_cut_short: bool,
    is_every_launch: bool,
) -> _Mean:
    totals = np.zeros((3, samples.count), np.int64)
    for each, count in counted:
        totals += each.totals * count
    requests, cost, ideal = totals.tolist()
    by_sample = [(c / r, i / r) for r, c, i in zip(requests, cost, ideal, strict=True) if r]
    by_pass = [each.mean for each, _ in counted if each.mean and is_cut_short]
    samples_agree = is_every_launch or _agree(by_sample, int(len(set(samples.shapes)) == 1 and is_global))
    has_all_alignments = sum(count for _, count in counted) >= _ALL_ALIGNMENTS
    is_known = samples_agree and _agree(by_pass, int(is_global and has_all_alignments))
    if is_known:
        figure = RequestCost(sum(cost) / sum(requests), sum(ideal) / sum(requests))
    else:
        figure = RequestCost(*min([*by_sample, *by_pass], key=lambda each: each[0] / each[1]))
    if figure.cost <= figure.ideal:
        return _Mean(figure, is_known, None)
    return _Mean(
        figure, is_known, max((each for each, _ in counted), key=lambda each: int(each.excess.max()))
    )


def _stride(samples: Samples, first: Lanes, second: Lanes | None) -> Stride | None:
    """Where the distance between lanes comes from an argument that is not known."""
    if (bits := first.bits) is None or min(bits.shape) == 1:
        return None
    shapes = samples.shapes
    alike = [at for at, each in enumerate(shapes) if each == shapes[0]]
    gaps = np.diff(bits[alike, :WARP_SIZE], axis=1)
    if not len(moving := np.flatnonzero((gaps != gaps[:1]).any(axis=0))):
        return None
    gap: list[int] = gaps[:, moving[0]].tolist()
    moves = [_step(first, second), bits[:, shapes[0][0] :][:, :1] - bits[:, :1]]
    is_row_length = any(
        each is not None
        and each.size
        and each[0, 0]
        and (each[alike if len(each) > 1 else [0], 0] == each[0, 0]).all()
        for each in moves
    )
    for offset, argument in samples.arguments.items():
        values: list[int] = argument[alike, 0].tolist()
        factor = round(gap[0] / values[0])
        rests = {each - factor * value for each, value in zip(gap, values, strict=True)}
        if factor > 0 and len(rests) == 1 and offset >= 0:
            return Stride(offset, factor, int(moving[0]) + 1, is_row_length)
    return Stride(None, 0, int(moving[0]) + 1, is_row_length)


def with_row_lengths(accesses: list[Access]) -> list[Access]:
    """A stride that one access shows to be a row's length is that for all from the same arguments."""
    rows = {
        (each.arguments, each.stride) for each in accesses if each.stride and each.stride.argument is not None
    }
    return [
        replace(each, stride=row)
        if each.stride and (each.arguments, row := replace(each.stride, is_row_length=True)) in rows
        else each
        for each in accesses
    ]


def _agree(figures: list[tuple[float, float]], slack: int) -> bool:
    """Alignment alone adds one sector at most."""
    return all(max(each) - min(each) <= slack + ROUNDING for each in zip(*figures, strict=True))


def _step(first: Lanes | None, second: Lanes | None) -> Table | None:
    """How far the address moves from one pass of its loop to the next."""
    if first is None or second is None or first.bits is None or second.bits is None:
        return None
    step: Table = second.bits - first.bits
    return step


def _stays(first: Lanes | None, second: Lanes | None) -> bool:
    return (step := _step(first, second)) is not None and not step.any()


def _lane_step(base: Lanes) -> int | None:
    if base.bits is None or base.bits.shape[1] == 1:
        return None
    steps: set[int] = {second - first for first, second in base.bits[:, :2].tolist()}
    return steps.pop() if len(steps) == 1 else None


def _worst_warp(by_warp: Table, request: Request) -> tuple[int | None, ...]:
    lanes = by_warp[request.excess.argmax()].tolist()
    return tuple([None if each == costs.INACTIVE else each for each in lanes])


def _arguments(on: int) -> frozenset[int]:
    return frozenset(4 * each for each in bits_of(on // FIRST_WORD))
