"""Finds an instruction's operands among the registers.

An operand is decoded once, into locations and the values that stand where a location has none. A constant has
no location, so one `map` fetches all the words that an instruction reads.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from msgspec import Struct

from cuda_lsp.analysis.lanes.arithmetic import Addend
from cuda_lsp.analysis.lanes.predicates import negated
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
    constant,
    joined,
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

_NOWHERE = -1
_BANK_BYTES = 1 << 16


class Input(Struct, frozen=True, gc=False):
    locations: tuple[int, ...]
    defaults: tuple[Lanes, ...]
    assemble: Callable[..., Lanes] | None = None  # from its words, unless it is one as it stands
    term: Addend = Addend.PLAIN


def fixed(value: Lanes, term: Addend = Addend.PLAIN) -> Input:
    return Input((_NOWHERE,), (value,), None, term)


def stored(location: int) -> Input:
    return Input((location,), (UNKNOWN,))


class Inputs(Struct, eq=False, gc=False):
    """Those of one instruction, and then its guard."""

    locations: tuple[int, ...]
    defaults: tuple[Lanes, ...]
    assembled: tuple[tuple[slice, Callable[..., Lanes]], ...]  # from the last to the first
    is_guarded: bool
    is_negated: bool  # its guard

    @staticmethod
    def of(sources: Sequence[Input], guard: Input | None = None) -> Inputs:
        locations: tuple[int, ...] = ()
        defaults: tuple[Lanes, ...] = ()
        assembled: tuple[tuple[slice, Callable[..., Lanes]], ...] = ()
        for each in (*sources, guard) if guard else sources:
            if each.assemble:
                place = slice(len(locations), len(locations) + len(each.locations))
                assembled = (place, each.assemble), *assembled
            locations += each.locations
            defaults += each.defaults
        return Inputs(locations, defaults, assembled, guard is not None, bool(guard and guard.assemble))

    def words(self, registers: Registers) -> list[Lanes]:
        return [*map(registers.get, self.locations, self.defaults, strict=True)]

    def values(self, words: Sequence[Lanes]) -> list[Lanes]:
        """As the lanes that pass the guard see them."""
        values = [*words]
        if self.is_guarded:
            for at, each in enumerate(words[:-1]):
                if (seen := each.guarded) and seen.predicate is words[-1] and seen.negated == self.is_negated:
                    values[at] = seen.value
        for place, assemble in self.assembled:
            values[place] = [assemble(*values[place])]
        return values


class Reader:
    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self.source = cache(self._source)

    def address(self, operand: Memory) -> Input:
        """Without its constant offset. Its table is of signed 64-bit integers."""
        base, uniform = (
            self.source(each) if each else fixed(ZERO) for each in (operand.base, operand.uniform)
        )
        return Input(
            base.locations + uniform.locations,
            base.defaults + uniform.defaults,
            partial(_address, len(base.locations), operand.scale),
        )

    def _source(self, operand: Operand, width: int = 1) -> Input:
        match operand:
            case RegisterOperand(number=None):
                term = _term(operand)
                zero = ZERO if operand.width == 1 else constant(0, 2)
                return fixed(zero, Addend.ZERO if term is Addend.PLAIN else term)
            case RegisterOperand(file, int(number)) if file is not File.BARRIER:
                at = bit_of(file, number)
                if operand.width == 1:
                    return Input((at,), (UNKNOWN,), None, _term(operand))
                return Input((at, at + 1), (UNKNOWN, UNKNOWN), joined, _term(operand))
            case Predicate(number=None):
                return fixed(FALSE, Addend.ZERO) if operand.negated else fixed(TRUE, Addend.CARRY)
            case Predicate(file, int(number)):
                return Input(
                    (bit_of(file, number),), (UNKNOWN,), negated if operand.negated else None, Addend.CARRY
                )
            case Immediate(bits):
                return fixed(constant(bits) if width == 1 else constant(bits, 2))
            case Constant(bank, RegisterOperand() as index, int(offset)):
                moved, read = self.source(index), partial(self._indexed, bank, offset, width)
                return Input(moved.locations, moved.defaults, read, _term(operand))
            case Constant(bank, None, int(offset)):
                return fixed(self._constant(bank, offset, width), _term(operand))
            case SpecialRegister(name):
                return fixed(self._samples.special(name))
            case Symbol(name, part):  # the linker's address of a variable
                return fixed(ZERO if part == "hi" else self._samples.word(4, hash(name) & WORD))
        return fixed(UNKNOWN)

    def _indexed(self, bank: object, offset: int, width: int, index: Lanes, *_: Lanes) -> Lanes:
        if index.bits is None or index.bits.size > 1:
            return Lanes(None, DATA if varies(index) else LOADED)
        return self._constant(bank, offset + index.bits.item(), width)

    def _constant(self, bank: object, offset: int, width: int) -> Lanes:
        offset %= _BANK_BYTES  # nvdisasm prints those in a bank's upper half as negative
        low = self._samples.word(bank, offset)
        return low if width == 1 else joined(low, self._samples.word(bank, offset + 4))


def _term(operand: RegisterOperand | Constant) -> Addend:
    if operand.negated:
        return Addend.NEGATED
    return Addend.INVERTED if operand.inverted else Addend.PLAIN


def _address(base_words: int, scale: int, *words: Lanes) -> Lanes:
    base = words[0] if base_words == 1 else joined(words[0], words[1])
    uniform = words[-1] if len(words) == base_words + 1 else joined(words[-2], words[-1])
    if base.bits is None or uniform.bits is None:
        return Lanes(None, base.on | uniform.on)
    bits = base.bits.astype(np.int64) if base_words == 1 else base.bits.view(np.int64)
    if scale > 1:
        bits = bits * scale
    return Lanes(bits if uniform is ZERO else bits + uniform.bits.astype(np.int64), base.on | uniform.on)
