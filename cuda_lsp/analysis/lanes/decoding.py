"""Turns an instruction into an operation on lanes."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.arithmetic import Form
from cuda_lsp.analysis.lanes.execution import UNWRITTEN, Operation
from cuda_lsp.analysis.lanes.predicates import exact, packed, unpacked
from cuda_lsp.analysis.lanes.reading import Input, Inputs, Reader, fixed, stored
from cuda_lsp.analysis.lanes.samples import Samples
from cuda_lsp.analysis.lanes.semantics import Compute, loaded, selected, semantics_of
from cuda_lsp.analysis.lanes.slicing import is_traced, slot_locations
from cuda_lsp.analysis.lanes.values import LOADED, UNKNOWN, ZERO, Lanes, Table, constant, halves
from cuda_lsp.isa.dataflow import bit_of, bits_of, mask_in
from cuda_lsp.isa.instruction import Instruction, Mnemonic
from cuda_lsp.isa.opcode import Kind, Space
from cuda_lsp.isa.operands import (
    Constant,
    File,
    FloatImmediate,
    Immediate,
    Memory,
    Operand,
    Predicate,
    RegisterOperand,
    registers_in,
)

_COPIES = frozenset({"MOV", "S2R", "S2UR", "CS2R", "CS2UR", "LDC", "LDCU", "ULDC"})
_LINEAR = _COPIES | {"IADD", "IADD3", "VIADD", "IMAD", "LEA", "R2UR", "ISETP", "PLOP3", "HFMA2"}
_SAME_FOR_A_WARP = frozenset({"VOTE", "VOTEU", "REDUX", "SYNCS", "S2UR", "ULDC", "LDCU", "B2R"})
_PACKS = frozendict(P2R=File.PREDICATE, UP2UR=File.UNIFORM_PREDICATE)
_DISCARDED = -2  # where a write to RZ or PT goes

type _Plan = tuple[Sequence[Input], Sequence[int], Compute]  # with its targets


class _Written(NamedTuple):
    locations: tuple[int, ...]
    mask: int
    width: int  # 0 for a predicate


class Decoder:
    def __init__(self, samples: Samples, reader: Reader) -> None:
        self._samples, self._reader = samples, reader

    def decode(self, instruction: Instruction, wanted: int) -> Operation:
        """`wanted` has the locations that it writes and that are needed."""
        mnemonic, guard = instruction.mnemonic, instruction.guard
        half = self._samples.alternating(instruction.address >> 4)
        name = mnemonic.opcode.uniform_of or mnemonic.opcode.name
        unknown = _unknown_of(mnemonic)
        sources, targets, compute = self._plan(name, instruction, wanted, half) or (
            self._address_words(instruction) if unknown is _loaded else (),
            [*bits_of(wanted)],
            _nothing,
        )
        if guard:
            before = Input(tuple(targets), (UNWRITTEN,) * len(targets))
            read = Inputs.of([before, *sources], self._reader.source(guard))
        else:
            read = Inputs.of(sources)
        is_linear = (
            name in _LINEAR or instruction.is_spill or (name == "SHF" and _is_linear_shift(instruction))
        )
        return Operation(read, targets, compute, unknown, is_linear, half)

    def _plan(self, name: str, instruction: Instruction, wanted: int, half: Table) -> _Plan | None:
        if instruction.is_spill:
            return _spill(instruction)
        mnemonic, source = instruction.mnemonic, self._reader.source
        _, _, results, operands = instruction.decoded
        if operands is None or not results or mnemonic.widths is None:
            return None
        if name in ("R2P", "UR2UP"):
            return self._unpacking(instruction)
        written = [*map(_result, results)]
        while len(written) > 1 and not written[-1].mask & wanted:
            written.pop()
        targets = (
            written[0].locations if len(written) == 1 else [at for each in written for at in each.locations]
        )
        if name in _COPIES:
            return self._copy(operands[0], targets) if (instruction.access_bits or 32) >= 32 else None
        if name in _PACKS:
            return self._packing(_PACKS[name], instruction, targets)
        if name == "ELECT":
            first_lanes = exact(np.arange(self._samples.threads)[None, :] % WARP_SIZE == 0, 0)
            return [fixed(first_lanes)], targets, _same
        if name == "HFMA2":
            return _packed_halves(instruction, targets)
        if not is_traced(mnemonic):
            return None
        if sizes := mnemonic.widths.sources:
            left = iter(sizes)
            sources = [
                source(each) if isinstance(each, Predicate) else source(each, next(left, 1))
                for each in operands
            ]
        else:
            sources = [*map(source, operands)]
        if name == "PRMT":
            sources = [*map(_zero_if_unwritten, sources)]
        if name == "SEL":
            return sources, targets, partial(_selection, half, len(targets))
        terms = tuple([each.term for each in sources])
        widths = tuple([_result(each).width for each in results])
        compute = semantics_of(Form(name, mnemonic.modifiers, terms, widths, len(written)))
        return (sources, targets, compute) if compute else None

    def _copy(self, operand: Operand, targets: Sequence[int]) -> _Plan:
        source = self._reader.source
        if isinstance(operand, Constant) and isinstance(operand.offset, int):
            offsets = range(operand.offset, operand.offset + 4 * len(targets), 4)
            return [source(Constant(operand.bank, operand.index, each)) for each in offsets], targets, _same
        if len(targets) == 1:
            return [source(operand)], targets, _same
        return [source(operand, 2)], targets, lambda values: halves(values[0])

    def _packing(self, file: File, instruction: Instruction, targets: Sequence[int]) -> _Plan | None:
        match instruction.operands:
            case [_, _, value, Immediate(mask)] if not instruction.modifiers:
                numbers = [*bits_of(mask & 0x7F)]
                tests = (stored(bit_of(file, each)) for each in numbers)
                return [self._reader.source(value), *tests], targets, partial(packed, numbers)
        return None

    def _unpacking(self, instruction: Instruction) -> _Plan | None:
        operand, written = instruction.operands[1], instruction.defs
        if written is None:
            return None
        byte = int(operand.suffixes[0][1]) if isinstance(operand, RegisterOperand) and operand.suffixes else 0
        compute = partial(unpacked, [8 * byte + each.number for each in written])
        return [self._reader.source(operand)], [bit_of(*each) for each in written], compute

    def _address_words(self, instruction: Instruction) -> Sequence[Input]:
        for each in instruction.operands:
            if isinstance(each, Memory):
                address = self._reader.address(each)
                return [Input(address.locations, address.defaults)]
            if isinstance(each, Constant):
                return [self._reader.source(each.index)] if each.index else []
        return [fixed(UNKNOWN)]


@cache
def _unknown_of(mnemonic: Mnemonic) -> Callable[[Sequence[Lanes]], Lanes]:
    opcode = mnemonic.opcode
    if opcode.uniform_of or opcode.name in _SAME_FOR_A_WARP:
        return lambda _: Lanes(None, LOADED)
    if opcode.space is Space.CONSTANT or (opcode.kind is Kind.LOAD and opcode.name in ("LDG", "LDS", "LD")):
        return _loaded
    return lambda _: UNKNOWN


def _loaded(address: Sequence[Lanes]) -> Lanes:
    return Lanes(None, LOADED) if loaded(address) == LOADED else UNKNOWN


def _zero_if_unwritten(source: Input) -> Input:
    """A PRMT that sets a char or a short keeps the register's other half, even if that has no value yet."""
    return replace(source, defaults=(ZERO,)) if source.locations[0] >= 0 and not source.assemble else source


def _nothing(_: Sequence[Lanes]) -> Sequence[Lanes]:
    return ()


def _same(values: Sequence[Lanes]) -> Sequence[Lanes]:
    return values


def _selection(half: Table, words: int, values: Sequence[Lanes]) -> Sequence[Lanes]:
    found = selected(values[2], values[0], values[1], half)
    return [found] if words == 1 else halves(found)


def _spill(instruction: Instruction) -> _Plan | None:
    pairs = slot_locations(instruction)
    moves = pairs if instruction.opcode.kind is Kind.LOAD else [(slot, each) for each, slot in pairs]
    return ([stored(each) for _, each in moves], [each for each, _ in moves], _same) if moves else None


def _packed_halves(instruction: Instruction, targets: Sequence[int]) -> _Plan | None:
    """ptxas also sets a register to a constant with a half-precision multiply-add."""
    if "-RZ, RZ, " in instruction.text and "BF16_V2" not in instruction.modifiers:
        match instruction.operands[-2:]:
            case FloatImmediate(high), FloatImmediate(low) if high == high and low == low:
                word = int.from_bytes(struct.pack("<ee", low, high), "little")
                return [fixed(constant(word))], targets, _same
    return None


def _is_linear_shift(instruction: Instruction) -> bool:
    """To the left by a constant, or the sign of a 64-bit index."""
    return "RZ, 0x1f," in instruction.text or (
        "L" in instruction.modifiers and isinstance(instruction.operands[2], Immediate)
    )


@lru_cache(maxsize=4096)
def _result(operand: Operand) -> _Written:
    registers = registers_in(operand)
    width = operand.width if isinstance(operand, RegisterOperand) else 0
    return _Written(
        tuple(bit_of(*each) for each in registers) or (_DISCARDED,) * (width or 1), mask_in(operand), width
    )
