"""What the registers hold: at a kernel's peak, and where they are spilled.

A register is traced back to the instruction that made its value, through copies and spills. A line makes more
than its result, as `sum += a[i] * b[i]` also loads two operands. So each value says how many of its inlined
frames it leaves: only in those can it be what the statement assigns.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import NamedTuple

from cuda_lsp.analysis.local_accesses import STACK_POINTER
from cuda_lsp.analysis.machine_code import machine_function, per_function
from cuda_lsp.isa.dataflow import FILE_MASKS, bits_of
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.loops import find_loops
from cuda_lsp.isa.opcode import Kind, Space
from cuda_lsp.isa.operands import Constant, File, Memory, Register, RegisterOperand, registers_in
from cuda_lsp.isa.reaching import ENTRY
from cuda_lsp.model.binary import Function
from cuda_lsp.model.code import Chain, Peak

_GENERAL = FILE_MASKS[File.GENERAL]
_MAX_COPIES = 8
_RETURNED_IN = range(4, 8)


class ValueKind(StrEnum):
    ACCUMULATOR = "tensor-core accumulators"
    LOADED = "loaded values"
    ADDRESS = "addresses"
    COMPUTED = "intermediate values"
    ARGUMENT = "arguments and constants from memory"
    CONSTANT = "constants"
    STACK_POINTER = "the stack pointer"
    UNKNOWN = "not traced"


class Carried(Enum):
    """Of a register that the innermost loop around the peak does not write."""

    READ = auto()
    UNREAD = auto()


class Value(NamedTuple):
    kind: ValueKind
    cost: int | None = None  # of the instruction that made it
    frames_left: int = 0


class Held(NamedTuple):
    value: Value
    carried: Carried | None = None


@per_function(4096)
def held_at(function: Function, peak: Peak) -> Counter[Held]:
    """They add up to nvdisasm's count, which takes in the instruction's results and the stack pointer."""
    tracer, index = _tracer(function), peak.index
    machine = tracer.machine
    made = {each for each in machine.instructions[index].defs or () if each.file is File.GENERAL}
    live = sorted((machine.liveness.known_before(index) | made) - {Register(File.GENERAL, STACK_POINTER)})
    read, written = tracer.in_loop_around(index)
    found = Counter[Held]()
    for register in live[: peak.live]:
        bit = 1 << register.number
        carried = None if written & bit else Carried.READ if read & bit else Carried.UNREAD
        found[Held(tracer.value(index, register, made_at=index if register in made else None), carried)] += 1
    if rest := peak.live - found.total():
        found[Held(Value(ValueKind.STACK_POINTER))] = 1
        found[Held(Value(ValueKind.UNKNOWN))] += rest - 1
    return +found


@per_function(4096)
def spilled_values(function: Function) -> dict[int, Counter[Value]]:
    """By the cost of the spill instructions."""
    tracer, found = _tracer(function), defaultdict[int, Counter[Value]](Counter)
    for index, instruction in enumerate(tracer.machine.instructions):
        if instruction.is_spill:
            for register, _ in instruction.spill_slots():
                made_at = index if instruction.opcode.kind is Kind.LOAD else None
                found[tracer.costs[index]][tracer.value(index, register, made_at=made_at)] += 1
    return dict(found)


class _Tracer:
    def __init__(self, function: Function) -> None:
        assert function.code
        self.machine, self.costs = machine_function(function), function.code.listing().costs
        self._instructions = self.machine.instructions
        self._chains = [function.code.costs[slot].chain for slot in self.costs]
        self._values: dict[tuple[int, str], Value] = {}

    def value(self, index: int, register: Register, *, made_at: int | None = None) -> Value:
        """Of the register before the instruction at `index`, or as that at `made_at` writes it."""
        sites = self._definitions(index, register) if made_at is None else [made_at]
        makers = list(self._makers([(site, register) for site in sites]))
        computing = [site for site in makers if not _is_constant(self._instructions[site])]
        if not computing:  # a variable that is still at its first value
            computing = [at for site in makers for at in self._readers[site] if self._updates(at, register)]
        if not (candidates := computing or makers):
            return Value(ValueKind.UNKNOWN)
        # In a loop the first value and the updates both reach it, and the updates say more about it.
        site = max(candidates, key=lambda site: (self._updates(site, register), site < index, site))
        key = self.costs[site], self._instructions[site].mnemonic.text
        if key not in self._values:
            self._values[key] = self._described(site, self._alike[key])
        return self._values[key]

    def in_loop_around(self, index: int) -> tuple[int, int]:
        """The registers that the innermost loop reads and writes. Without a loop, all count as written."""
        routine = self.machine.transfers.routine_of(index)
        block, transfers = routine.graph.block_of(index), self.machine.transfers.of(routine)
        around = [each for each in find_loops(routine.graph) if block in each.blocks]
        read, written = 0, 0 if around else _GENERAL
        for number in around[-1].blocks if around else ():
            for at in routine.graph.blocks[number].span:
                read |= transfers[at].uses
                written |= _GENERAL if (writes := transfers[at].writes) is None else writes
        return read, written

    def _definitions(self, index: int, register: Register) -> list[int]:
        found = self.machine.reaching_definitions.candidates(index, register)
        transfers = self.machine.transfers
        routine = transfers.routine_of(index)
        sites = [
            site
            for site in found - {ENTRY}
            if transfers.of(routine)[site].writes is not None or register.number in _RETURNED_IN
        ]
        calls = (
            at for at, callee in self.machine.calls.items() if callee is routine and at < routine.span.start
        )
        if not sites and (call := next(calls, None)) is not None:
            return self._definitions(call, register)
        return sites

    def _makers(self, reached: list[tuple[int, Register]]) -> Iterator[int]:
        seen = set(reached)
        for _ in range(_MAX_COPIES):
            earlier: list[tuple[int, Register]] = []
            for site, register in reached:
                copied = self._copied(site, register)
                if not copied:
                    yield site
                earlier += ((each, source) for at, source in copied for each in self._definitions(at, source))
            reached = [each for each in dict.fromkeys(earlier) if each not in seen]
            seen.update(reached)

    def _copied(self, site: int, register: Register) -> list[tuple[int, Register]]:
        """Where a copy or a reload takes the value from."""
        instruction = self._instructions[site]
        if instruction.is_spill:
            slot = dict(instruction.spill_slots()).get(register)
            stores = self._spill_stores.get(slot, [])
            return [each for each in stores if each[0] < site][-1:] + [
                each for each in stores if each[0] > site
            ][-1:]
        return [(site, source)] if (source := _copy_of(instruction)) else []

    def _updates(self, site: int, register: Register) -> bool:
        transfer = self.machine.transfers.of(self.machine.transfers.routine_of(site))[site]
        return bool(transfer.uses & transfer.kills & 1 << register.number)

    def _described(self, site: int, alike: list[int]) -> Value:
        instruction, chain = self._instructions[site], self._chains[site]
        opcode, readers = instruction.opcode, {at for each in alike for at in self._readers[each]}
        if _is_constant(instruction):
            return Value(ValueKind.CONSTANT, self.costs[site])
        if opcode.kind is Kind.MMA:
            kind = ValueKind.ACCUMULATOR
        elif opcode.space is Space.CONSTANT or (
            _is_move(instruction) and isinstance(instruction.operands[-1], Constant)
        ):
            kind = ValueKind.ARGUMENT
        elif opcode.kind in (Kind.LOAD, Kind.TEXTURE):
            kind = ValueKind.LOADED
        else:
            kind = ValueKind.ADDRESS if self._is_address(site) else ValueKind.COMPUTED
        # An index or a load that the line itself uses may serve other lines too.
        is_operand = opcode.kind in (Kind.INTEGER, Kind.LOAD) and any(
            self._chains[at] == chain and self._instructions[at].mnemonic is not instruction.mnemonic
            for at in readers
        )
        shared = min(
            (_shared_frames(chain, other) for other in {self._chains[at] for at in readers}),
            default=len(chain),
        )
        return Value(
            kind, self.costs[site], 0 if kind is ValueKind.ARGUMENT or is_operand else len(chain) - shared
        )

    def _is_address(self, site: int) -> bool:
        defs = self._instructions[site].defs or frozenset()
        operands = (each for at in self._readers[site][:4] for each in self._instructions[at].operands)
        return any(isinstance(each, Memory) and not defs.isdisjoint(registers_in(each)) for each in operands)

    @cached_property
    def _alike(self) -> dict[tuple[int, str], list[int]]:
        found = defaultdict(list)
        for index, each in enumerate(self._instructions):
            found[self.costs[index], each.mnemonic.text].append(index)
        return found

    @cached_property
    def _spill_stores(self) -> dict[int | None, list[tuple[int, Register]]]:
        found: dict[int | None, list[tuple[int, Register]]] = {}
        for index, each in enumerate(self._instructions):
            for register, slot in (
                each.spill_slots() if each.is_spill and each.opcode.kind is Kind.STORE else ()
            ):
                found.setdefault(slot, []).append((index, register))
        return found

    @cached_property
    def _readers(self) -> dict[int, list[int]]:
        """By the order of the addresses, which is near enough to tell a result from an operand."""
        found = defaultdict(list)
        for routine in self.machine.routines:
            makers: dict[int, int] = {}  # by register number, or by the complement of a spill's slot
            for index, (uses, _, writes, _) in self.machine.transfers.of(routine).items():
                instruction = self._instructions[index]
                if instruction.is_spill:
                    for (_, number), slot in instruction.spill_slots():
                        source, target = (~slot, number) if writes else (number, ~slot)
                        makers[target] = makers.get(source, ENTRY)
                elif copied := _copy_of(instruction):
                    makers |= dict.fromkeys(bits_of(writes or 0), makers.get(copied.number, ENTRY))
                else:
                    for maker in {makers.get(number, ENTRY) for number in bits_of(uses & _GENERAL)}:
                        found[maker].append(index)
                    makers |= dict.fromkeys(bits_of((writes or 0) & _GENERAL), index)
        return found


@per_function(1)
def _tracer(function: Function) -> _Tracer:
    return _Tracer(function)


def _is_move(instruction: Instruction) -> bool:
    return instruction.mnemonic.text in ("MOV", "IMAD.MOV.U32")


def _copy_of(instruction: Instruction) -> Register | None:
    match instruction.operands[-1] if _is_move(instruction) else None:
        case RegisterOperand(File.GENERAL, int(number), negated=False):
            return Register(File.GENERAL, number)
    return None


def _is_constant(instruction: Instruction) -> bool:
    """The line of such an instruction is often only its neighbour's."""
    is_plain = instruction.opcode.name in ("MOV", "IMAD", "HFMA2", "PRMT") or "SRZ" in instruction.text
    sources = instruction.sources or ()
    return is_plain and not any(isinstance(each, Constant) or registers_in(each) for each in sources)


def _shared_frames(one: Chain, other: Chain) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))
