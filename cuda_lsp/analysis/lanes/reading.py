"""Reads an instruction's operands, for all threads of all samples."""

from collections.abc import Callable
from functools import partial

from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.values import (
    DATA,
    FALSE,
    LOADED,
    TRUE,
    UNKNOWN,
    WORD,
    ZERO,
    Lanes,
    Registers,
    Truth,
    Value,
    as_truth,
    constant,
    varies,
)
from cuda_lsp.isa.dataflow import bit_of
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

_BANK_BYTES = 1 << 16

type Read = Callable[[Registers], Lanes]


class Reader:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._reads: dict[tuple[Operand, int], Read] = {}
        self.guard: tuple[Value | None, bool] | None = None  # its predicate, and whether that is negated

    def enter(self, guard: Predicate | None, registers: Registers) -> Truth | None:
        """Until the next call, registers are read as the lanes that pass this guard see them."""
        self.guard = None
        if guard is None:
            return None
        test = self.truth(guard, registers)
        self.guard = registers.get(bit_of(guard.file, guard.number or 0)), guard.negated
        return test

    def get(self, location: int, registers: Registers) -> Value:
        value = registers.get(location, UNKNOWN)
        if (seen := value.guarded) and self.guard and seen.predicate is self.guard[0]:
            return seen.value if seen.negated == self.guard[1] else value
        return value

    def truth(self, predicate: Predicate, registers: Registers) -> Truth:
        if predicate.number is None:
            return FALSE if predicate.negated else TRUE
        value = as_truth(self.get(bit_of(predicate.file, predicate.number), registers))
        return value.negated() if predicate.negated else value

    def address(self, operand: Memory, registers: Registers) -> Lanes:
        """Without its constant offset."""
        base = self.of(operand.base)(registers) if operand.base else ZERO
        uniform = self.of(operand.uniform)(registers) if operand.uniform else ZERO
        if base.bits is None or uniform.bits is None:
            return Lanes(None, base.on | uniform.on)
        bits = base.bits if operand.scale == 1 else base.bits * operand.scale
        return Lanes(bits if uniform is ZERO else bits + uniform.bits, base.on | uniform.on)

    def of(self, operand: Operand, width: int = 1) -> Read:
        """How to read it. What does not depend on the registers is worked out once."""
        if isinstance(operand, Immediate):  # as a key, the float 0 would stand for the integer too
            return self._read_of(operand, width)
        if (read := self._reads.get((operand, width))) is None:
            read = self._reads[operand, width] = self._read_of(operand, width)
        return read

    def _read_of(self, operand: Operand, width: int) -> Read:
        match operand:
            case RegisterOperand(number=None):
                value = ZERO
            case RegisterOperand(file, int(number)) if file is not File.BARRIER:
                return partial(self._word if operand.width == 1 else self._pair, bit_of(file, number))
            case Immediate(int(bits)):
                value = constant(bits & WORD if width == 1 else (bits + 2**63) % 2**64 - 2**63)
            case Constant(bank, RegisterOperand() as index, int(offset)):
                return partial(self._indexed, bank, self.of(index), offset, width)
            case Constant(bank, None, int(offset)):
                value = self._constant(bank, offset, width)
            case SpecialRegister(name):
                value = self._samples.special(name)
            case Symbol(name, part):  # the linker's address of a variable
                value = ZERO if part == "hi" else self._samples.word(4, hash(name) & WORD)
            case _:
                value = UNKNOWN
        return lambda _: value

    def _word(self, location: int, registers: Registers) -> Lanes:
        value = self.get(location, registers)
        return value if isinstance(value, Lanes) else Lanes(None, value.on)

    def _pair(self, location: int, registers: Registers) -> Lanes:
        return _joined(self._word(location, registers), self._word(location + 1, registers))

    def _indexed(self, bank: object, index: Read, offset: int, width: int, registers: Registers) -> Lanes:
        moved = index(registers)
        if moved.bits is None or moved.bits.size > 1:
            return Lanes(None, DATA if varies(moved) else LOADED)
        return self._constant(bank, offset + int(moved.bits[0, 0]), width)

    def _constant(self, bank: object, offset: int, width: int) -> Lanes:
        offset %= _BANK_BYTES  # nvdisasm prints those in a bank's upper half as negative
        low = self._samples.word(bank, offset)
        return low if width == 1 else _joined(low, self._samples.word(bank, offset + 4))


def _joined(low: Lanes, high: Lanes) -> Lanes:
    bits = None if low.bits is None or high.bits is None else high.bits << 32 | low.bits
    return Lanes(bits, low.on | high.on)
