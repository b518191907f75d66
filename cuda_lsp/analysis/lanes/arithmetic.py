"""What the integer instructions compute, on tables of values.

Each function takes the instruction and its sources, and gives its results in order. A predicate is a table of
booleans, and a pair of registers one 64-bit value. Bits beyond a result's width are dropped afterwards, and a
carry is worked out only if it is taken. A form that is not known here raises Unsupported.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from cuda_lsp.analysis.lanes.values import WORD, ZERO, Table
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.operands import Constant, Operand, RegisterOperand

type Semantics = Callable[[Instruction, Sequence[Table]], Iterable[Table]]

_SIZE = attrgetter("size")
_COMPARISONS: frozendict[str, np.ufunc] = frozendict(
    LT=np.less, LE=np.less_equal, GT=np.greater, GE=np.greater_equal, EQ=np.equal, NE=np.not_equal
)


class Unsupported(Exception):
    pass


def compare(instruction: Instruction, a: Table, b: Table) -> Table:
    modifiers = instruction.modifiers
    if modifiers[0] not in _COMPARISONS:
        raise Unsupported
    if "U64" in modifiers:
        a, b = a.view(np.uint64), b.view(np.uint64)
    elif "U32" not in modifiers and "S64" not in modifiers:
        a, b = _signed(a), _signed(b)
    found: Table = _COMPARISONS[modifiers[0]](a, b)
    return found


def by_table(table: int, a: Table, b: Table, c: Table) -> Table:
    """Any bitwise function of three values. Bit 4a + 2b + c of the table is its result."""
    if table in _COMMON_TABLES:
        return _COMMON_TABLES[table](a, b, c)
    result = a & ~a
    for row in range(8):
        if table >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


_COMMON_TABLES: dict[int, Callable[[Table, Table, Table], Table]] = {
    0xC0: lambda a, b, _: a & b,
    0xFC: lambda a, b, _: a | b,
    0x3C: lambda a, b, _: a ^ b,
}


def _signed(value: Table) -> Table:
    return value << 32 >> 32


def _term(operand: Operand, value: Table, ones: int = WORD) -> Table:
    """A negation keeps its carry, as the adder's does."""
    if isinstance(operand, (RegisterOperand, Constant)) and (operand.negated or operand.inverted):
        value = (value ^ ones) + int(operand.negated)
    return value


def _terms(instruction: Instruction, values: Sequence[Table], ones: int = WORD) -> Sequence[Table]:
    if "-" not in instruction.text and "~" not in instruction.text:
        return values
    return [_term(each, value, ones) for each, value in zip(instruction.sources or (), values, strict=True)]


def _sum(terms: Iterable[Table]) -> Table:
    """The small ones first, so that the whole table is added to as seldom as can be."""
    smallest, *larger = sorted(terms, key=_SIZE)
    for each in larger:
        smallest = each if smallest is ZERO.bits else smallest if each is ZERO.bits else smallest + each
    return smallest


def _only(instruction: Instruction, *allowed: str) -> None:
    if not set(instruction.modifiers).issubset(allowed):
        raise Unsupported


def _add(instruction: Instruction, values: Sequence[Table]) -> Iterator[Table]:
    _only(instruction, "X", "64", "U32", "S32")
    yield (total := _sum(_terms(instruction, values, -1 if "64" in instruction.modifiers else WORD)))
    yield total > WORD
    yield total >> 33 > 0


def _multiply_add(instruction: Instruction, values: Sequence[Table]) -> Iterator[Table]:
    _only(instruction, "MOV", "IADD", "SHL", "U32", "X", "WIDE", "HI")
    modifiers, sources = instruction.modifiers, instruction.sources or ()
    a, b = _term(sources[0], values[0]), _term(sources[1], values[1])
    if "WIDE" not in modifiers and "HI" not in modifiers:
        yield _sum([a * b, *_terms(instruction, values)[2:]])
        return
    product = (a & WORD) * (b & WORD) if "U32" in modifiers else _signed(a) * _signed(b)
    total = _sum([product, *_terms(instruction, values, -1)[2:]])
    yield total >> 32 if "HI" in modifiers else total
    yield total.view(np.uint64) < product.view(np.uint64)


def _shift_add(instruction: Instruction, values: Sequence[Table]) -> Iterator[Table]:
    _only(instruction, "HI", "X", "SX32")
    modifiers, sources = instruction.modifiers, instruction.sources or ()
    low, addend, *rest = values
    shifted: Table
    if "HI" not in modifiers:
        shifted = low << rest.pop(0)
    else:
        whole = _signed(low) if "SX32" in modifiers else rest.pop(0) << 32 | low
        shifted = whole << rest.pop(0) >> 32
    yield (total := _sum([_term(sources[0], shifted & WORD), _term(sources[1], addend), *rest]))
    yield total > WORD


def _funnel_shift(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    modifiers, (low, count, high) = instruction.modifiers, values
    is_long = "U64" in modifiers or "S64" in modifiers
    count = count & (63 if is_long else 31) if "W" in modifiers else np.minimum(count, 64 if is_long else 32)
    whole = high << 32 | low
    if "L" in modifiers:
        whole = whole << count
    elif "S32" in modifiers or "S64" in modifiers:
        whole = whole >> count
    else:
        whole = (whole.view(np.uint64) >> count.view(np.uint64)).view(np.int64)
    return (whole >> 32 if "HI" in modifiers else whole,)


def _logic(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    _only(instruction, "LUT")
    result = by_table(int(values[3][0, 0]), *values[:3]) & WORD
    return (result,) if len(instruction.results or ()) == 1 else ((result != 0) | values[4], result)


def _permute(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    _only(instruction)
    low, selector, high = values
    whole, result = high << 32 | low, low & 0
    for position in range(4):
        choice = selector >> 4 * position
        byte = whole >> 8 * (choice & 7) & 0xFF
        result = result | np.where(choice & 8, (byte >> 7) * 0xFF, byte) << 8 * position
    return (result,)


def _extreme(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    """A predicate chooses the minimum."""
    _only(instruction, "U32", "S32")
    numbers = [each for each in _terms(instruction, values) if each.dtype != bool]
    if instruction.opcode.name == "VIADDMNMX":
        numbers[:2] = [numbers[0] + numbers[1]]
    numbers = [each & WORD if "U32" in instruction.modifiers else _signed(each) for each in numbers]
    is_least, result = next(each for each in values if each.dtype == bool), numbers[0]
    for each in numbers[1:]:
        result = np.where(is_least, np.minimum(result, each), np.maximum(result, each))
    return (result,) * len(instruction.results or ())


def _reverse_bits(_: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    value = values[0]
    for width, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0xFFFF)):
        value = value >> width & mask | (value & mask) << width
    return (value,)


def _highest_bit(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    if "U32" not in instruction.modifiers:
        raise Unsupported
    position = np.frexp(_terms(instruction, values)[0])[1].astype(np.int64) - 1
    return (np.where(position < 0, -1, 31 - position) if "SH" in instruction.modifiers else position,)


def _extend(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    _only(instruction, "U32")
    width = np.minimum(values[1], 32)
    return (values[0] & (1 << width) - 1 if instruction.modifiers else values[0] << 64 - width >> 64 - width,)


def _bit_mask(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    _only(instruction)
    return (((1 << np.minimum(values[1], 32)) - 1) << np.minimum(values[0], 32),)


# A division by a variable starts from the float reciprocal of the divisor.
def _to_float(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    if "RP" not in instruction.modifiers:
        raise Unsupported
    _only(instruction, "RP", "U32", "U64")
    whole = values[0] if len(instruction.modifiers) > 1 else _signed(values[0])
    rounded = whole.astype(np.float32)
    return (rounded.view(np.uint32).astype(np.int64) + (rounded < whole),)


def _reciprocal(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    _only(instruction, "RCP")
    divisor = np.maximum(values[0].astype(np.uint32).view(np.float32), np.float32(1))
    return ((1 / divisor).view(np.uint32).astype(np.int64),)


def _to_integer(instruction: Instruction, values: Sequence[Table]) -> Sequence[Table]:
    _only(instruction, "FTZ", "U32", "TRUNC", "NTZ")
    number = np.nan_to_num(values[0].astype(np.uint32).view(np.float32)).astype(np.float64)
    return (np.clip(number, 0, WORD).astype(np.int64),)


SEMANTICS: frozendict[str, Semantics] = frozendict(
    IADD=_add,
    IADD3=_add,
    VIADD=_add,
    IMAD=_multiply_add,
    LEA=_shift_add,
    SHF=_funnel_shift,
    LOP3=_logic,
    PRMT=_permute,
    IMNMX=_extreme,
    VIMNMX=_extreme,
    VIMNMX3=_extreme,
    VIADDMNMX=_extreme,
    IABS=lambda _, values: (abs(_signed(values[0])),),
    BREV=_reverse_bits,
    POPC=lambda instruction, values: (np.bitwise_count(_terms(instruction, values)[0]).astype(np.int64),),
    FLO=_highest_bit,
    SGXT=_extend,
    BMSK=_bit_mask,
    I2F=_to_float,
    MUFU=_reciprocal,
    F2I=_to_integer,
)
