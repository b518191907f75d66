"""Runs one instruction for all threads of all samples."""

import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from operator import is_
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.arithmetic import SEMANTICS, Unsupported, compare
from cuda_lsp.analysis.lanes.reading import Reader
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.slicing import is_traced, slot_locations
from cuda_lsp.analysis.lanes.values import (
    ARGUMENT,
    DATA,
    EITHER,
    LOADED,
    NO,
    PATTERN,
    QUOTIENT,
    STRIDE,
    TRUE,
    UNKNOWN,
    WORD,
    ZERO,
    Guarded,
    Lanes,
    Registers,
    Table,
    Truth,
    Value,
    as_truth,
    chosen,
    constant,
    exact,
    judged,
    splits_warps,
    varies,
)
from cuda_lsp.isa.dataflow import bit_of, bits_of
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Kind, Space
from cuda_lsp.isa.operands import (
    Constant,
    File,
    Immediate,
    Memory,
    Operand,
    Predicate,
    RegisterOperand,
)

_COPIES = frozenset({"MOV", "S2R", "S2UR", "CS2R", "CS2UR", "LDC", "LDCU", "ULDC"})
_LINEAR = _COPIES | {"IADD", "IADD3", "VIADD", "IMAD", "LEA", "R2UR", "ISETP", "PLOP3", "HFMA2"}
_PACKS_PREDICATES = ("P2R", "UP2UR")
_COMBINATIONS = frozendict(AND=0xC0, OR=0xFC, XOR=0x3C)

type _Results = Callable[[Registers], Registers]


class Operation(Struct):
    """An instruction, decoded once for all passes of its loops."""

    instruction: Instruction
    guard: Predicate | None
    wanted: list[int]  # the locations that it writes and that are needed
    results: _Results
    is_linear: bool
    last: Registers | None = None  # its results


class _Destination(NamedTuple):
    location: int
    width: int  # 0 for a predicate


class Executor:
    def __init__(self, samples: Samples) -> None:
        self._samples, self.reader = samples, Reader(samples)

    def decode(self, instruction: Instruction, wanted: int) -> Operation:
        return Operation(
            instruction,
            instruction.guard,
            [*bits_of(wanted)],
            self._results_of(instruction, wanted),
            _is_linear(instruction),
        )

    def run(self, operation: Operation, registers: Registers) -> bool:
        """Whether it made a value that need not change by the same step in each pass of a loop."""
        instruction, wanted = operation.instruction, operation.wanted
        test = self.reader.enter(operation.guard, registers)
        try:
            results = operation.results(registers)
        except Unsupported:
            results = {}
        has_changed, operation.last = operation.last is not None and operation.last is not results, results
        for location in wanted:
            if location not in results:
                results = results | {location: self._unknown(instruction, registers)}
        for location in wanted:
            new = results[location]
            # A register that was never written is needed only where the guard holds.
            if test and self.reader.guard and (old := registers.get(location)):
                predicate, negated = self.reader.guard
                if old.guarded and old.guarded.predicate is predicate and old.guarded.negated != negated:
                    old = old.guarded.value
                merged = self._select(test, new, old, instruction.address)
                merged.guarded, new = Guarded(predicate, negated, new), merged
            registers[location] = new
        return has_changed and not operation.is_linear and results[wanted[0]].bits is not None

    def _unknown(self, instruction: Instruction, registers: Registers) -> Lanes:
        """A load from one address gives all lanes one value, so a test of it splits no warp."""
        address = next((each for each in instruction.operands if isinstance(each, Memory)), None)
        opcode = instruction.opcode
        if opcode.kind is Kind.LOAD and opcode.name in ("LDG", "LDS", "LD") and address:
            return Lanes(None, DATA if varies(self.reader.address(address, registers)) else LOADED)
        is_uniform = opcode.uniform_of or opcode.name in (
            "VOTE",
            "VOTEU",
            "REDUX",
            "SYNCS",
            "S2UR",
            "ULDC",
            "LDCU",
            "B2R",
        )
        if is_uniform or (opcode.space is Space.CONSTANT and "[R" not in instruction.text):
            return Lanes(None, LOADED)
        return UNKNOWN

    def _results_of(self, instruction: Instruction, wanted: int) -> _Results:
        reader = self.reader
        if instruction.is_spill:
            pairs = slot_locations(instruction)
            moves = pairs if instruction.opcode.kind is Kind.LOAD else [(slot, each) for each, slot in pairs]
            return lambda registers: {target: reader.get(source, registers) for target, source in moves}
        name = instruction.opcode.uniform_of or instruction.opcode.name
        sources, results, widths = instruction.sources, instruction.results, instruction.mnemonic.widths
        if sources is None or not results or widths is None:
            return lambda _: {}
        if name in ("R2P", "UR2UP"):
            return partial(self._predicates_from, instruction)
        if name in _COPIES:
            return self._copy(instruction, results[0], sources[0])
        sizes = itertools.chain(widths.sources, itertools.repeat(1))
        reads: list[Callable[[Registers], Value]] = [
            partial(reader.truth, each) if isinstance(each, Predicate) else reader.of(each, next(sizes))
            for each in (sources if is_traced(instruction) else ())
        ]
        targets = [*map(_destination, results)]
        while targets and not (targets[-1] and wanted >> targets[-1].location & 3):
            targets.pop()
        is_arithmetic = name in SEMANTICS and instruction.modifiers != ("MOV", "U32")

        last: tuple[list[Value], Registers] | None = None

        def results_from(registers: Registers) -> Registers:
            nonlocal last
            values = [read(registers) for read in reads]
            # A kernel that is short of registers works out the same addresses again in each pass.
            if last and all(map(is_, values, last[0], strict=True)):
                return last[1]
            if is_arithmetic:
                found = _stored(targets, _computed(name, instruction, values))
            else:
                found = _stored(targets, self._compute(name, instruction, values, registers))
            if name not in _PACKS_PREDICATES and all(each.bits is not None for each in values):
                last = values, found
            return found

        return results_from

    def _copy(self, instruction: Instruction, result: Operand, source: Operand) -> _Results:
        target = _destination(result)
        if not (target and target.width) or (instruction.access_bits or 32) < 32:
            return lambda _: {}
        if isinstance(source, Constant) and isinstance(source.offset, int):
            words = {
                target.location + at: self.reader.of(
                    Constant(source.bank, source.index, source.offset + 4 * at)
                )
                for at in range(target.width)
            }
            return lambda registers: {location: read(registers) for location, read in words.items()}
        read = self.reader.of(source, target.width)
        return lambda registers: _stored([target], [read(registers)])

    def _compute(
        self, name: str, instruction: Instruction, values: list[Value], registers: Registers
    ) -> Iterable[Value]:
        match name, values:
            case "IMAD", [_, _, value]:  # IMAD.MOV.U32
                return [value]
            case "SEL", [one, other, Truth() as test]:
                return [self._select(test, one, other, instruction.address)]
            case "ISETP", [Lanes() as a, Lanes() as b, Truth() as other, *low]:
                test = _comparison(instruction, a, b, as_truth(low[0]) if low else None)
                table = next(_COMBINATIONS[each] for each in instruction.modifiers if each in _COMBINATIONS)
                return (_combined(table, test.negated() if at else test, other, TRUE) for at in (0, 1))
            case "FSETP", [Lanes() as a, Lanes() as b, Truth() as other] if "AND" in instruction.modifiers:
                return [
                    _combined(0xC0, judged(None, DATA if varies(a) or varies(b) else LOADED), other, TRUE)
                ]
            case "PLOP3", [Truth() as a, Truth() as b, Truth() as c, *_]:
                tables = (each.value for each in instruction.operands if isinstance(each, Immediate))
                return [_combined(int(next(tables)), a, b, c)]
            case "R2UR", [Lanes(bits, on)]:
                return [Lanes(bits, on & ~DATA | LOADED * (bits is None))] * len(instruction.results or ())
            case "SHFL", [Lanes() as value, Lanes() as lane, Lanes() as bounds]:
                return [UNKNOWN, self._shuffled(instruction.modifiers[0], value, lane, bounds)]
            case _, [_, Lanes() as value, Lanes(bits=np.ndarray() as mask)] if (
                name in _PACKS_PREDICATES and not instruction.modifiers
            ):
                return [self._with_predicates(instruction, value, int(mask[0, 0]), registers)]
            case "ELECT", _:
                return [exact(np.arange(self._samples.threads)[None, :] % WARP_SIZE == 0, 0)]
            case "HFMA2", _ if "-RZ, RZ, " in instruction.text:
                return [_packed_halves(instruction)]
        raise Unsupported

    def _select(self, test: Truth, one: Value, other: Value, seed: int) -> Value:
        if isinstance(one, Truth) or isinstance(other, Truth):
            one, other = as_truth(one), as_truth(other)
        # A division tests its divisor for zero, which the samples never are.
        if test.bits is not None and not (test.on & EITHER and not (one.on | other.on) & QUOTIENT):
            return chosen(test.bits, one, other, test.on & ~EITHER)
        where = test.may_hold & (~test.may_fail | self._samples.alternating(seed >> 4))
        return chosen(where, one, other, test.on & DATA | ARGUMENT)

    def _shuffled(self, mode: str, value: Lanes, lane: Lanes, bounds: Lanes) -> Lanes:
        if lane.bits is None or bounds.bits is None or mode not in ("IDX", "BFLY"):
            return UNKNOWN
        if value.bits is None:
            is_one_lane = mode == "IDX" and lane.bits.size == 1 and not (bounds.bits >> 8).any()
            return Lanes(None, LOADED if is_one_lane else value.on)
        thread, segment = np.arange(self._samples.threads)[None, :], bounds.bits >> 8 & 31
        source = (
            thread ^ lane.bits & 31
            if mode == "BFLY"
            else thread & (~31 | segment) | lane.bits & 31 & ~segment
        )
        bits, source = np.broadcast_arrays(value.bits, source)
        return Lanes(np.take_along_axis(bits, source, axis=1), value.on | lane.on)

    def _with_predicates(
        self, instruction: Instruction, value: Lanes, mask: int, registers: Registers
    ) -> Lanes:
        file = File.PREDICATE if instruction.opcode.name == "P2R" else File.UNIFORM_PREDICATE
        bits, on = value.bits, value.on
        for number in bits_of(mask & 0x7F):
            truth = self.reader.truth(Predicate(file, number), registers)
            bits = None if bits is None else bits & ~(1 << number) | truth.may_hold.astype(np.int64) << number
            on |= truth.on
        return Lanes(None if on & DATA else bits, on)

    def _predicates_from(self, instruction: Instruction, registers: Registers) -> Registers:
        source = instruction.operands[1]
        value = self.reader.of(source)(registers)
        suffixes = source.suffixes if isinstance(source, RegisterOperand) else ()
        bits = None if value.bits is None else value.bits >> 8 * int(suffixes[0][1] if suffixes else 0)
        return {
            bit_of(*each): judged(None if bits is None else bits >> each.number & 1 != 0, value.on)
            for each in instruction.defs or ()
        }


def _is_linear(instruction: Instruction) -> bool:
    name = instruction.opcode.uniform_of or instruction.opcode.name
    if name == "SHF":  # to the left by a constant, or the sign of a 64-bit index
        return " RZ, 0x1f," in instruction.text.replace("URZ", "RZ") or (
            "L" in instruction.modifiers and isinstance(instruction.operands[2], Immediate)
        )
    return name in _LINEAR or instruction.is_spill


@lru_cache(maxsize=4096)
def _destination(result: Operand) -> _Destination | None:
    match result:
        case Predicate(file, int(number)):
            return _Destination(bit_of(file, number), 0)
        case RegisterOperand(file, int(number), width) if file is not File.BARRIER:
            return _Destination(bit_of(file, number), width)
    return None


def _stored(targets: Iterable[_Destination | None], values: Iterable[Value]) -> Registers:
    """Values beyond the last target are not worked out."""
    found: Registers = {}
    for target, value in zip(targets, values, strict=False):
        if target is None:
            continue
        location, width = target
        if width < 2:
            found[location] = value if width else as_truth(value)
        elif value.bits is None:
            found[location] = found[location + 1] = Lanes(None, value.on)
        else:
            found[location] = Lanes(value.bits & WORD, value.on)
            found[location + 1] = Lanes(value.bits >> 32 & WORD, value.on)
    return found


def _computed(name: str, instruction: Instruction, values: Sequence[Value]) -> Iterator[Value]:
    on, tables = 0, []
    for each in values:
        on |= each.on
        if each.bits is not None:
            tables.append(each.bits)
    if len(tables) < len(values):
        return itertools.repeat(Lanes(None, on))
    on = on & ~EITHER | QUOTIENT * (name == "I2F")
    if (
        name == "IMAD"
        and not on & STRIDE
        and any(values[at].on & ARGUMENT and _varies(values[1 - at]) for at in (0, 1))
    ):
        on |= STRIDE
    if name in ("MUFU", "F2I") and not on & QUOTIENT:
        return iter([Lanes(None, on | (DATA if any(map(_varies, values)) else LOADED))])
    if on & ARGUMENT and _is_bit_pattern(name, values):
        on |= PATTERN
    return map(
        partial(_value, name, on),
        instruction.results or (),
        SEMANTICS[name](instruction, tables),
        strict=False,
    )


def _value(name: str, on: int, result: Operand, bits: Table) -> Value:
    if isinstance(result, Predicate):
        return judged(bits, on | DATA * bool(on & PATTERN)) if name == "LOP3" else exact(bits, on)
    return Lanes(bits if isinstance(result, RegisterOperand) and result.width > 1 else bits & WORD, on)


def _varies(value: Value) -> bool:
    return isinstance(value, Lanes) and varies(value)


def _is_bit_pattern(name: str, values: Sequence[Value]) -> bool:
    """An argument serves as a shift or a mask."""
    if name == "SHF":
        return bool(values[1].on & ARGUMENT)
    if name != "LOP3" or not any(map(_varies, values[:3])):
        return False
    return any(each.on & ARGUMENT and not each.on & QUOTIENT and not _varies(each) for each in values[:3])


def _comparison(instruction: Instruction, a: Lanes, b: Lanes, low: Truth | None) -> Truth:
    """`low` is the result for the low words of 64-bit values."""
    on = a.on | b.on | (low.on if low else 0)
    bits = None if a.bits is None or b.bits is None else compare(instruction, a.bits, b.bits)
    if low and bits is not None:
        bits = None if low.bits is None else np.where(a.bits == b.bits, low.bits, bits)
    if on & PATTERN and instruction.modifiers[0] == "GE" and b is ZERO:
        on &= ~PATTERN  # a signed division finds its sign by an XOR
    elif on & PATTERN and (varies(a) or varies(b)):
        return judged(None, on | DATA)
    if on and instruction.modifiers[0] in ("EQ", "NE") and (bits is None or not splits_warps(bits).all()):
        # `lane == k` picks one lane, but it is not known which.
        is_one_lane = on & (ARGUMENT | LOADED) and not on & QUOTIENT and (varies(a) != varies(b))
        on |= (DATA if is_one_lane else 0) | (EITHER if on & ARGUMENT else 0)
    return judged(bits, on)


def _combined(table: int, a: Truth, b: Truth, c: Truth) -> Truth:
    if table == 0xC0 and b is TRUE:
        return a
    on, bits = a.on | b.on | c.on, None
    outcomes = [NO, NO]
    sides = [
        [(value, may) for value, may in enumerate((each.may_fail, each.may_hold)) if may is not NO]
        for each in (a, b, c)
    ]
    for (x, first), (y, second), (z, third) in itertools.product(*sides):
        outcome = table >> 4 * x + 2 * y + z & 1
        outcomes[outcome] = outcomes[outcome] | first & second & third
    if a.bits is not None and b.bits is not None and c.bits is not None:
        bits = table >> 4 * a.bits + 2 * b.bits + c.bits & 1 != 0
    return Truth(bits, on, outcomes[1], outcomes[0])


def _packed_halves(instruction: Instruction) -> Lanes:
    """ptxas also sets a register to a constant with a half-precision multiply-add."""
    match instruction.operands[-2:]:
        case Immediate(high), Immediate(low) if (
            high == high and low == low and "BF16_V2" not in instruction.modifiers
        ):
            return constant(int.from_bytes(struct.pack("<ee", low, high), "little"))
    raise Unsupported
