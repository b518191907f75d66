"""Runs one instruction for all threads of all samples."""

import itertools
import struct
from collections.abc import Sequence

import numpy as np

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.arithmetic import SEMANTICS, Unsupported, compare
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
    Guarded,
    Lanes,
    Truth,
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
    SpecialRegister,
    Symbol,
)

type Value = Lanes | Truth
type Registers = dict[int, Value]  # by location; one that is missing is unknown

_COPIES = frozenset({"MOV", "S2R", "S2UR", "CS2R", "CS2UR", "LDC", "LDCU", "ULDC"})
_COMBINATIONS = frozendict(AND=0xC0, OR=0xFC, XOR=0x3C)


class Executor:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._guard: tuple[Value | None, bool] | None = None

    def enter(self, instruction: Instruction, registers: Registers) -> Truth | None:
        """Its guard. Until the next call, registers are read as the lanes that pass it see them."""
        self._guard = None
        if (guard := instruction.guard) is None:
            return None
        test = self.truth(guard, registers)
        self._guard = registers.get(bit_of(guard.file, guard.number or 0)), guard.negated
        return test

    def get(self, registers: Registers, location: int) -> Value:
        value = registers.get(location, UNKNOWN)
        if (seen := value.guarded) and self._guard and seen.predicate is self._guard[0]:
            return seen.value if seen.negated == self._guard[1] else value
        return value

    def run(self, instruction: Instruction, wanted: int, registers: Registers) -> None:
        """`wanted` has the locations that it writes and that are needed."""
        test = self.enter(instruction, registers)
        try:
            results = self._results(instruction, registers)
        except Unsupported:
            results = {}
        for location in bits_of(wanted):
            results[location] = results.get(location) or self._unknown(instruction, registers)
        for location in bits_of(wanted):
            new = results[location]
            # A register that was never written is needed only where the guard holds.
            if test and self._guard and (old := registers.get(location)):
                predicate, negated = self._guard
                if old.guarded and old.guarded.predicate is predicate and old.guarded.negated != negated:
                    old = old.guarded.value
                merged = self._select(test, new, old, instruction.address)
                merged.guarded, new = Guarded(predicate, negated, new), merged
            registers[location] = new

    def truth(self, predicate: Predicate, registers: Registers) -> Truth:
        value = (
            TRUE
            if predicate.number is None
            else as_truth(self.get(registers, bit_of(predicate.file, predicate.number)))
        )
        return value.negated() if predicate.negated else value

    def address(self, operand: Memory, registers: Registers) -> Lanes:
        """Without its constant offset."""
        base, uniform = (
            self.read(each, 1, registers) if each else constant(0) for each in (operand.base, operand.uniform)
        )
        if base.bits is None or uniform.bits is None:
            return Lanes(None, base.on | uniform.on)
        if operand.uniform is None and operand.scale == 1:
            return base
        return Lanes(base.bits * operand.scale + uniform.bits, base.on | uniform.on)

    def read(self, operand: Operand, width: int, registers: Registers) -> Lanes:
        match operand:
            case RegisterOperand(number=None):
                return constant(0)
            case RegisterOperand(file, int(number)) if file is not File.BARRIER:
                words = [
                    self.get(registers, bit_of(file, number) + at) for at in range(min(operand.width, 2))
                ]
            case Immediate(int(value)):
                return constant(value & WORD if width == 1 else (value + 2**63) % 2**64 - 2**63)
            case Constant(bank, index, int(offset)):
                moved = self.read(index, 1, registers) if index else constant(0)
                if moved.bits is None or moved.bits.size > 1:
                    return Lanes(None, DATA if varies(moved) else LOADED)
                words = [
                    self._samples.word(bank, offset + int(moved.bits[0, 0]) + 4 * at) for at in range(width)
                ]
            case SpecialRegister(name):
                return self._samples.special(name)
            case Symbol():  # the linker's address of a variable
                return (
                    self._samples.word(4, hash(operand.name) & WORD) if operand.part != "hi" else constant(0)
                )
            case _:
                return UNKNOWN
        low, high = words[0], words[-1]
        if low.bits is None or high.bits is None or not isinstance(low, Lanes):
            return Lanes(None, low.on | high.on)
        return low if len(words) == 1 else Lanes(high.bits << 32 | low.bits, low.on | high.on)

    def _unknown(self, instruction: Instruction, registers: Registers) -> Lanes:
        """A load from one address gives all lanes one value, so a test of it splits no warp."""
        address = next((each for each in instruction.operands if isinstance(each, Memory)), None)
        opcode = instruction.opcode
        if opcode.kind is Kind.LOAD and opcode.name in ("LDG", "LDS", "LD") and address:
            return Lanes(None, DATA if varies(self.address(address, registers)) else LOADED)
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

    def _results(self, instruction: Instruction, registers: Registers) -> Registers:
        if instruction.is_spill:
            pairs = slot_locations(instruction)
            moves = pairs if instruction.opcode.kind is Kind.LOAD else [(slot, each) for each, slot in pairs]
            return {target: self.get(registers, source) for target, source in moves}
        name = instruction.opcode.uniform_of or instruction.opcode.name
        sources, results, widths = instruction.sources, instruction.results, instruction.mnemonic.widths
        if sources is None or not results or widths is None:
            raise Unsupported
        if name in ("R2P", "UR2UP"):
            return self._predicates_from(instruction, registers)
        if name in _COPIES:
            return self._copied(instruction, results[0], sources[0], registers)
        sizes = itertools.chain(widths.sources, itertools.repeat(1))
        values = [
            self.truth(each, registers)
            if isinstance(each, Predicate)
            else self.read(each, next(sizes), registers)
            for each in (sources if is_traced(instruction) else ())
        ]
        found: Registers = {}
        for operand, value in zip(results, self._compute(name, instruction, values, registers), strict=False):
            _store(operand, value, found)
        return found

    def _copied(
        self, instruction: Instruction, result: Operand, source: Operand, registers: Registers
    ) -> Registers:
        if (
            not isinstance(result, RegisterOperand)
            or result.number is None
            or (instruction.access_bits or 32) < 32
        ):
            raise Unsupported
        first, found = bit_of(result.file, result.number), dict[int, Value]()
        if isinstance(source, Constant) and isinstance(source.offset, int):
            for at in range(result.width):
                word = Constant(source.bank, source.index, source.offset + 4 * at)
                found[first + at] = self.read(word, 1, registers)
        else:
            _store(result, self.read(source, result.width, registers), found)
        return found

    def _compute(
        self, name: str, instruction: Instruction, values: list[Value], registers: Registers
    ) -> Sequence[Value]:
        match name, values:
            case "IMAD", [_, _, value] if instruction.modifiers == ("MOV", "U32"):
                return [value]
            case "SEL", [one, other, Truth() as test]:
                return [self._select(test, one, other, instruction.address)]
            case "ISETP", [Lanes() as a, Lanes() as b, Truth() as other, *low]:
                test = _comparison(instruction, a, b, as_truth(low[0]) if low else None)
                table = next(_COMBINATIONS[each] for each in instruction.modifiers if each in _COMBINATIONS)
                return [_combined(table, each, other, TRUE) for each in (test, test.negated())]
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
            case "P2R" | "UP2UR", [_, Lanes() as value, Lanes(bits=np.ndarray() as mask)] if (
                not instruction.modifiers
            ):
                return [self._with_predicates(instruction, value, int(mask[0, 0]), registers)]
            case "ELECT", _:
                return [exact(np.arange(self._samples.threads)[None, :] % WARP_SIZE == 0, 0)]
            case "HFMA2", _ if "-RZ, RZ, " in instruction.text:
                return [_packed_halves(instruction)]
        return _computed(name, instruction, values)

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
            truth = self.truth(Predicate(file, number), registers)
            bits = None if bits is None else bits & ~(1 << number) | truth.may_hold.astype(np.int64) << number
            on |= truth.on
        return Lanes(None if on & DATA else bits, on)

    def _predicates_from(self, instruction: Instruction, registers: Registers) -> Registers:
        source = instruction.operands[1]
        value = self.read(source, 1, registers)
        suffixes = source.suffixes if isinstance(source, RegisterOperand) else ()
        bits = None if value.bits is None else value.bits >> 8 * int(suffixes[0][1] if suffixes else 0)
        return {
            bit_of(*each): judged(None if bits is None else bits >> each.number & 1 != 0, value.on)
            for each in instruction.defs or ()
        }


def _store(operand: Operand, value: Value, registers: Registers) -> None:
    match operand:
        case Predicate(file, int(number)):
            registers[bit_of(file, number)] = as_truth(value)
        case RegisterOperand(file, int(number), width) if file is not File.BARRIER:
            for at in range(min(width, 2)):
                bits = value.bits if width == 1 or value.bits is None else value.bits >> 32 * at & WORD
                registers[bit_of(file, number) + at] = value if width == 1 else Lanes(bits, value.on)


def _computed(name: str, instruction: Instruction, values: Sequence[Value]) -> list[Value]:
    if name not in SEMANTICS:
        raise Unsupported
    on, tables = 0, []
    for each in values:
        on |= each.on
        if each.bits is not None:
            tables.append(each.bits)
    results = instruction.results or ()
    if len(tables) < len(values):
        return [Lanes(None, on)] * len(results)
    on = on & ~EITHER | QUOTIENT * (name == "I2F")
    if name == "IMAD" and any(values[at].on & ARGUMENT and _varies(values[1 - at]) for at in (0, 1)):
        on |= STRIDE
    if name in ("MUFU", "F2I") and not on & QUOTIENT:
        return [Lanes(None, on | (DATA if any(map(_varies, values)) else LOADED))]
    if on & ARGUMENT and _is_bit_pattern(name, values):
        on |= PATTERN
    found: list[Value] = []
    for operand, bits in zip(results, SEMANTICS[name](instruction, tables), strict=False):
        if isinstance(operand, Predicate):
            found.append(judged(bits, on | DATA * bool(on & PATTERN)) if name == "LOP3" else exact(bits, on))
        else:
            found.append(
                Lanes(bits if isinstance(operand, RegisterOperand) and operand.width > 1 else bits & WORD, on)
            )
    return found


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
    if on & PATTERN and instruction.modifiers[0] == "GE" and b is constant(0):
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
