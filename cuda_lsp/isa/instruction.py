"""One SASS instruction.

A large unit has half a million instructions and is read after each edit, while most questions need only the
opcode. So an instruction is its text and a shared `Mnemonic`. Operands, definitions and uses are decoded when
they are first asked for, and remembered by text.

What the opcode table does not establish is None. Uses are the registers that the text names: on sm_80 to
sm_89 a global access also reads a descriptor that nvdisasm does not print (see `has_hidden_descriptor`).
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct

from cuda_lsp.isa import widths
from cuda_lsp.isa.opcode import Flow, Opcode, Space, Writes
from cuda_lsp.isa.operands import (
    Constant,
    Descriptor,
    File,
    Immediate,
    Keyword,
    Label,
    Memory,
    Operand,
    Predicate,
    Register,
    RegisterOperand,
    SpecialRegister,
    Symbol,
    Unparsed,
    parse_operand,
    parse_operands,
    registers_in,
    widened,
)
from cuda_lsp.isa.table import opcode_named

type Frames = tuple[tuple[str, int], ...]

_WITH_DESCRIPTOR = frozenset({Space.GLOBAL, Space.GENERIC})
_PREDICATE_WORDS = frozendict(PR=File.PREDICATE, UPR=File.UNIFORM_PREDICATE)


class Mnemonic(Struct, frozen=True, eq=False):
    """`LDG.E.128`. There is one object for each spelling."""

    text: str
    opcode: Opcode
    modifiers: widths.Modifiers
    widths: widths.Widths | None
    names_all_registers: bool  # no operand is wider than its text shows


@cache
def parse_mnemonic(text: str) -> Mnemonic:
    name, *rest = text.split(".")
    opcode, modifiers = opcode_named(name), tuple(rest)
    found = None if opcode.writes is Writes.UNKNOWN else opcode.widths(modifiers)
    is_narrow = found is widths.SINGLE and opcode.writes is not Writes.TEXELS
    return Mnemonic(text, opcode, modifiers, found, is_narrow)


class Decoded(NamedTuple):
    guard: Predicate | None
    operands: tuple[Operand, ...]
    results: tuple[Operand, ...] | None = None
    sources: tuple[Operand, ...] | None = None


class Instruction(Struct, frozen=True, gc=False):
    address: int
    text: str  # as nvdisasm prints it, without annotations
    mnemonic: Mnemonic
    frames: Frames = ()  # innermost first; empty without line records
    is_spill: bool = False
    indirect_targets: tuple[str, ...] = ()  # labels

    @property
    def opcode(self) -> Opcode:
        return self.mnemonic.opcode

    @property
    def modifiers(self) -> widths.Modifiers:
        return self.mnemonic.modifiers

    @property
    def access_bits(self) -> int | None:
        """What one thread loads or stores."""
        return self.mnemonic.widths.access_bits if self.mnemonic.widths else None

    @property
    def decoded(self) -> Decoded:
        return _decode(self.text, self.mnemonic)

    @property
    def guard(self) -> Predicate | None:
        return _decode(self.text, self.mnemonic).guard if self.text.startswith("@") else None

    @property
    def never_runs(self) -> bool:
        """ptxas pads with such instructions, as with `@!PT LDS RZ, [RZ]`."""
        return self.text.startswith(("@!PT ", "@!UPT "))

    @property
    def operands(self) -> tuple[Operand, ...]:
        """Their widths hold only where `results` is not None."""
        return _decode(self.text, self.mnemonic).operands

    @property
    def results(self) -> tuple[Operand, ...] | None:
        return _decode(self.text, self.mnemonic).results

    @property
    def sources(self) -> tuple[Operand, ...] | None:
        return _decode(self.text, self.mnemonic).sources

    @property
    def target(self) -> Label | Symbol | None:
        """What a branch or call names. A call through a register has none: its symbol is only a base."""
        match self.operands:
            case [RegisterOperand(), Symbol()]:
                return None
            case [*_, Label() | Symbol() as target]:
                return target
        return None

    @property
    def is_conditional(self) -> bool:
        """Whether a branch, call, return or exit may be passed over."""
        tests_warp = "DIV" in self.modifiers or "CONV" in self.modifiers
        tests_operand = any(isinstance(each, Predicate | Keyword) for each in self.operands)
        return self.guard is not None or tests_warp or tests_operand

    @property
    def is_call(self) -> bool:
        """ptxas also uses CALL to jump to a label, and that one never returns."""
        return self.mnemonic.opcode.flow is Flow.CALL and not isinstance(self.target, Label)

    @property
    def defs(self) -> frozenset[Register] | None:
        """What it writes, if its guard holds. For a call that depends on the callee."""
        return None if self.is_call else self._registers(self.results)

    @property
    def uses(self) -> frozenset[Register] | None:
        sources = self.sources
        return None if self.is_call or sources is None else self._registers((self.guard, *sources))

    @property
    def has_hidden_descriptor(self) -> bool:
        """Whether it may read uniform registers that `uses` lacks, depending on the architecture."""
        opcode = self.mnemonic.opcode
        if opcode.name == "TLD":
            return any(each.file is File.UNIFORM for each in self.uses or ())
        return opcode.space in _WITH_DESCRIPTOR and any(
            isinstance(each, Memory) and not each.descriptor and each.base and "64" in each.base.suffixes
            for each in self.operands
        )

    def spill_slots(self) -> Iterator[tuple[Register, int]]:
        """Of a spill: each register that it moves, with its offset in the frame."""
        offset = next((each.offset for each in self.operands if isinstance(each, Memory)), None)
        for operand in self.operands:
            if isinstance(operand, RegisterOperand) and isinstance(offset, int):
                yield from ((each, offset + 4 * at) for at, each in enumerate(registers_in(operand)))

    def may_write(self, register: Register) -> bool:
        """Answers without decoding where the text rules it out."""
        if self.mnemonic.names_all_registers and str(register) not in self.text and "PR," not in self.text:
            return False
        defs = self.defs
        return defs is None or register in defs

    def _registers(self, operands: Iterable[Operand | None] | None) -> frozenset[Register] | None:
        if operands is None:
            return None
        found: list[Register] = []
        for operand in operands:
            if isinstance(operand, SpecialRegister) and operand.name in _PREDICATE_WORDS:
                match self.operands[-1]:
                    case Immediate(mask):
                        file = _PREDICATE_WORDS[operand.name]
                        found += [Register(file, bit) for bit in range(7) if mask >> bit & 1]
                    case _:
                        return None
            else:
                found += registers_in(operand)
        return frozenset(found)


@lru_cache(maxsize=1 << 14)
def _decode(text: str, mnemonic: Mnemonic) -> Decoded:
    guard = None
    if text.startswith("@"):
        word, _, text = text.partition(" ")
        guard = parse_operand(word[1:])
    operands = parse_operands(text.partition(mnemonic.text)[2])
    opcode, found = mnemonic.opcode, mnemonic.widths
    if opcode.writes is Writes.TEXELS:
        found = widths.texture(opcode.name, mnemonic.modifiers, operands)
    if not isinstance(guard, Predicate | None):
        return Decoded(None, tuple(operands))
    if found is None or Unparsed in map(type, operands):
        return Decoded(guard, tuple(operands))
    results = _count_results(opcode.writes, operands)
    whole = tuple(operands if found is widths.SINGLE else _widen(operands, results, found))
    return Decoded(guard, whole, whole[:results], whole[results:])


def _count_results(writes: Writes, operands: Sequence[Operand]) -> int:
    match writes:
        case Writes.VALUE:
            index = _after_predicates(operands, 0)
            has_register = index < len(operands) and isinstance(operands[index], RegisterOperand)
            return _after_predicates(operands, index + 1) if has_register else index
        case Writes.BEFORE_ADDRESS:
            return len(
                [*takewhile(lambda each: not isinstance(each, Memory | Constant | Descriptor), operands)]
            )
        case Writes.FIRST:
            return 1
        case Writes.FIRST_TWO:
            return 2
        case Writes.ALL_BUT_LAST:
            return len(operands) - 1
        case Writes.TEXELS:
            return _after_predicates(operands, 0) + 2
    return 0


def _after_predicates(operands: Sequence[Operand], index: int) -> int:
    while index < len(operands) and isinstance(operands[index], Predicate):
        index += 1
    return index


def _widen(operands: Sequence[Operand], results: int, found: widths.Widths) -> Iterable[Operand]:
    group, addresses, data = iter(found.results), iter(found.addresses), iter(found.data)
    for index, operand in enumerate(operands):
        if index == results:
            group = iter(found.sources)
        if isinstance(operand, Memory | Descriptor):
            width, group = next(addresses, 1), data
        else:
            width = 1 if isinstance(operand, Predicate) else next(group, 1)
        yield widened(operand, width) if width > 1 else operand
