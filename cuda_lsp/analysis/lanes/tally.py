"""Counts the requests of each memory instruction while a kernel is run."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cuda_lsp.analysis.lanes.control import Control
from cuda_lsp.analysis.lanes.copies import as_copied
from cuda_lsp.analysis.lanes.figures import Figures, Record, with_row_lengths
from cuda_lsp.analysis.lanes.interpreter import Interpreter
from cuda_lsp.analysis.lanes.passes import Passes
from cuda_lsp.analysis.lanes.paths import Path, narrowed
from cuda_lsp.analysis.lanes.reading import Input, Inputs, Reader
from cuda_lsp.analysis.lanes.requests import Addresses, Request, Requests
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.values import DATA, Lanes, Table
from cuda_lsp.analysis.memory_model import Access, Site, Unknown
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.operands import Memory, Predicate


class _Seen(Struct, gc=False):
    addresses: Addresses
    rests_on_data: bool  # which lanes take part
    mask: Table  # the path's, which must live as long as its id is a key


class _Side(NamedTuple):
    """An instruction's address, and then what must hold for a lane to take part."""

    record: Record
    sources: Inputs
    tests: int  # how many of the last words are predicates
    # By the mask and the words. Neighbouring instructions mostly differ only by their offset, and share it.
    known: dict[tuple[object, ...], _Seen]


class Tally:
    def __init__(
        self, function: MachineFunction, samples: Samples, sites: list[Site], slow: set[int]
    ) -> None:
        self._function, self._samples, self._reader = function, samples, Reader(samples)
        self._records: list[Record] = []
        self._sides: dict[int, list[_Side]] = {}
        self._sources: dict[object, Inputs] = {}
        self._known: dict[object, dict[tuple[object, ...], _Seen]] = {}
        for site in sites:
            self._add(site)
        self._control = Control(function, slow)
        self._copies: dict[int, Counter[tuple[Request, ...]]] = {}  # target and source
        self._requests = Requests()
        self._values: dict[tuple[object, ...], list[Lanes]] = {}

    def accesses(self) -> list[Access]:
        interpreter = Interpreter(self._function, self._control, self._samples, self._reader, self._sides)
        if can_run := self._control.can_run:
            with np.errstate(all="ignore"):
                interpreter.run(self._visit)
        figures, found = Figures(self._samples), []
        for record in self._records:
            index = record.site.index
            sides, block = self._sides.get(index), self._control.graph.block_of(index)
            is_cut_short = block in interpreter.cut_short
            may_run_later = is_cut_short and not record.requests and len(record.failed_tests) > 1
            if not (can_run and sides):
                record.unknown = Unknown.FLOW
            elif may_run_later or block in interpreter.unjudged:
                record.unknown = record.unknown or Unknown.VARIES
            access = figures.access(record, is_cut_short=is_cut_short)
            if sides and len(sides) == 2:
                bypasses = "BYPASS" in self._function.instructions[index].modifiers
                access = as_copied(access, sides[1].record, self._copies.get(index), bypasses_l1=bypasses)
            found.append(access)
        return with_row_lengths(found)

    def _add(self, site: Site) -> None:
        guard, operands, _, sources = self._function.instructions[site.index].decoded
        operand = operands[site.operand]
        assert isinstance(operand, Memory)
        self._records.append(record := Record(site, operand.offset if isinstance(operand.offset, int) else 0))
        if site.index not in self._function.routines[0].span:
            return
        # cp.async has a predicate besides its guard, and gives zeros where that fails.
        tests = tuple(
            [each for each in sources or () if isinstance(each, Predicate) and each.number is not None]
        )
        key = operand.base, operand.uniform, operand.scale, tests, guard
        if (read := self._sources.get(key)) is None:
            source = self._reader.source
            own: list[Input] = [self._reader.address(operand), *map(source, tests)]
            read = self._sources[key] = Inputs.of(own, source(guard) if guard else None)
        form = read, record.turn, site.space, site.size, site.kind, site.is_matrix
        side = _Side(record, read, len(tests) + bool(guard), self._known.setdefault(form, {}))
        self._sides.setdefault(site.index, []).append(side)

    def _visit(self, index: int, path: Path, passes: Passes | None) -> bool:
        has_changed, requests = False, []
        for record, sources, tests, known in self._sides[index]:
            words = sources.words(path.registers)
            if (seen := known.get(key := (id(path.mask), *words))) is None:
                seen = known[key] = self._seen(record, sources, words, path.mask)
            addresses = seen.addresses
            record.note(addresses.base, passes)
            if not addresses.are_known:
                record.unknown = Unknown.ADDRESS
            elif record.unknown:
                continue
            elif (
                seen.rests_on_data
                or path.doubts
                or path.is_apart
                or (request := addresses.request or self._requests.of(addresses)).is_serial
            ):
                record.unknown = Unknown.LANES
            elif request.mean:
                record.count(request, addresses)
                has_changed |= len(record.requests) > 1
                requests.append(request)
            else:
                record.failed_tests.add(tuple(words[len(words) - tests :]))
        if len(requests) == 2:
            self._copies.setdefault(index, Counter())[*requests] += 1
        return has_changed

    def _seen(self, record: Record, sources: Inputs, words: list[Lanes], mask: Table) -> _Seen:
        if (values := self._values.get(key := (sources, *words))) is None:
            values = self._values[key] = sources.values(words)
        active, on = mask, 0
        for test in values[1:]:
            active, on = narrowed(active, test.may_hold), on | test.on
        return _Seen(Addresses(values[0], record.turn, active, record.site), bool(on & DATA), mask)
