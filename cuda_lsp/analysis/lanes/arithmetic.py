"""What the integer instructions compute, on tables of values.

Each function takes the instruction's form and its sources, and gives its results in order. A carry is worked
out only if it is needed.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cuda_lsp.analysis.lanes.values import WORD, Table, long_table
from cuda_lsp.isa.widths import Modifiers

_SIZE = attrgetter("size")
_ZERO, _ONE = np.zeros((1, 1), np.uint32), np.ones((1, 1), np.uint32)
_NO_CARRY = _ZERO != 0
COMPARISONS: frozendict[str, np.ufunc] = frozendict(
    LT=np.less, LE=np.less_equal, GT=np.greater, GE=np.greater_equal, EQ=np.equal, NE=np.not_equal
)


class Addend(Enum):
    """How a source enters a sum."""

    __hash__ = object.__hash__  # Enum's own is slow

    PLAIN = auto()
    NEGATED = auto()
    INVERTED = auto()
    CARRY = auto()
    ZERO = auto()


_PLAIN, _NEGATED, _INVERTED, _CARRY = Addend.PLAIN, Addend.NEGATED, Addend.INVERTED, Addend.CARRY


class Form(Struct, frozen=True):
    """An instruction without its registers' numbers."""

    name: str  # that of the uniform datapath's is that of its twin
    modifiers: Modifiers
    terms: tuple[Addend, ...]  # by source
    widths: tuple[int, ...]  # by result, in registers; 0 for a predicate
    needed: int  # how many results, from the first


class Arithmetic(NamedTuple):
    compute: Callable[[Form, Sequence[Table]], Sequence[Table]]
    may_have: frozenset[str] | None  # the modifiers that it knows; None for any
    must_have: str | None = None


def compare(modifiers: Modifiers, a: Table, b: Table) -> Table:
    if "S64" in modifiers:
        a, b = a.astype(np.int64), b.astype(np.int64)
    elif "U32" not in modifiers and "U64" not in modifiers:
        a, b = a.view(np.int32), b.view(np.int32)
    found: Table = COMPARISONS[modifiers[0]](a, b)
    return found


def _signed(value: Table) -> Table:
    return value.view(np.int32).astype(np.int64)


def _term(term: Addend, value: Table) -> Table:
    if term is _NEGATED:
        return -value
    return ~value if term is _INVERTED else value


def _sum(terms: Sequence[Addend], values: Sequence[Table], carries: int = 0) -> Sequence[Table]:
    """With whether it carried once, and twice. A negation keeps its carry, as the adder's does."""
    addends = []
    for at, value in enumerate(values):
        if (term := terms[at]) is _PLAIN:
            addends.append(value)
        elif term is _CARRY:
            addends.append(value.astype(np.uint32))
        elif term is _NEGATED:
            addends += (~value, _ONE) if carries else (-value,)
        elif term is _INVERTED:
            addends.append(~value)
    if len(addends) > 2 and not carries:  # so that a whole table is added to as seldom as can be
        addends.sort(key=_SIZE)
    total, once, twice = addends[0] if addends else _ZERO, _NO_CARRY, _NO_CARRY
    for each in addends[1:]:
        total = total + each
        if carries:
            carry = total < each
            twice = twice | once & carry if carries > 1 else twice
            once = carry if once is _NO_CARRY else once | carry
    return total, once, twice


def _add(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    return _sum(form.terms, values, form.needed - 1)


def _multiply_add(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    modifiers, (first, second, *terms), (a, b, *rest) = form.modifiers, form.terms, values
    if "WIDE" not in modifiers and "HI" not in modifiers:
        if first is Addend.ZERO:
            return _sum(terms, rest)[:1]
        product = _term(first, a) if "IADD" in modifiers else _term(first, a) * _term(second, b)
        return _sum((_PLAIN, *terms), (product, *rest))[:1]
    a, b = _term(first, a), _term(second, b)
    if "U32" in modifiers:
        product = a.astype(np.uint64) * b.astype(np.uint64)
    else:
        product = (_signed(a) * _signed(b)).view(np.uint64)
    total, carry, _ = _sum((_PLAIN, *terms), (product, *rest), form.needed - 1)
    return (total >> 32).astype(np.uint32) if "HI" in modifiers else total, carry


def _shift_add(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    """The count is a constant."""
    low, modifiers, terms = values[0], form.modifiers, form.terms
    at = 3 if "HI" in modifiers and "SX32" not in modifiers else 2
    count: int = values[at].item()
    if "HI" not in modifiers:
        shifted = low << count
    elif "SX32" in modifiers:
        shifted = (low.view(np.int32) >> 32 - count).view(np.uint32)
    else:
        shifted = low >> 32 - count if terms[2] is Addend.ZERO else values[2] << count | low >> 32 - count
    first = _PLAIN if terms[0] is Addend.ZERO else terms[0]
    return _sum((first, terms[1], *terms[at + 1 :]), (shifted, values[1], *values[at + 1 :]), form.needed - 1)


def _funnel_shift(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    modifiers, (low, count, high) = form.modifiers, values
    limit = 64 if "U64" in modifiers or "S64" in modifiers else 32
    count = count & limit - 1 if "W" in modifiers else np.minimum(count, limit)
    is_left, is_high, is_signed = (
        "L" in modifiers,
        "HI" in modifiers,
        "S32" in modifiers or "S64" in modifiers,
    )
    if is_left:
        return ((long_table(low, high) << count >> 32).astype(np.uint32) if is_high else low << count,)
    if is_high:
        return (
            (high.view(np.int32) >> count.view(np.int32)).view(np.uint32) if is_signed else high >> count,
        )
    whole = long_table(low, high)
    return (((whole.view(np.int64) if is_signed else whole) >> count).astype(np.uint32),)


_COMMON_TABLES: frozendict[int, Callable[[Table, Table, Table], Table]] = frozendict(
    {
        0xC0: lambda a, b, _: a & b,
        0xFC: lambda a, b, _: a | b,
        0x3C: lambda a, b, _: a ^ b,
        0x33: lambda _, b, __: ~b,
        0xF8: lambda a, b, c: a | b & c,
        0x78: lambda a, b, c: a ^ b & c,
    }
)


def _by_table(table: int, a: Table, b: Table, c: Table) -> Table:
    """Any bitwise function of three values. Bit 4a + 2b + c of the table is its result."""
    if table in _COMMON_TABLES:
        return _COMMON_TABLES[table](a, b, c)
    result = _ZERO
    for row in range(8):
        if table >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def _logic(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    result = _by_table(values[3].item(), values[0], values[1], values[2])
    return (result,) if len(form.widths) == 1 else ((result != 0) | values[4], result)


def _permute(_: Form, values: Sequence[Table]) -> Sequence[Table]:
    low, selector, high = values
    whole, result = long_table(low, high), _ZERO
    for position in range(4):
        choice = selector >> 4 * position
        byte = whole >> 8 * (choice & 7) & 0xFF
        result = result | np.where(choice & 8, (byte >> 7) * 0xFF, byte) << 8 * position
    return (result.astype(np.uint32),)


def _extreme(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    """A predicate chooses the minimum."""
    numbers = [_term(term, each) for term, each in zip(form.terms, values, strict=True) if each.dtype != bool]
    if form.name == "VIADDMNMX":
        numbers[:2] = [numbers[0] + numbers[1]]
    unsigned = numbers[0].dtype
    if "U32" not in form.modifiers and "U64" not in form.modifiers:
        numbers = [each.view(np.int64 if "S64" in form.modifiers else np.int32) for each in numbers]
    is_least, result = next(each for each in values if each.dtype == bool), numbers[0]
    for each in numbers[1:]:
        result = np.where(is_least, np.minimum(result, each), np.maximum(result, each))
    return (result.view(unsigned),) * len(form.widths)


def _absolute(_: Form, values: Sequence[Table]) -> Sequence[Table]:
    return (np.abs(values[0].view(np.int32)).view(np.uint32),)


def _reverse_bits(_: Form, values: Sequence[Table]) -> Sequence[Table]:
    value = values[0]
    for width, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0xFFFF)):
        value = value >> width & mask | (value & mask) << width
    return (value,)


def _count_bits(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    return (np.bitwise_count(_term(form.terms[0], values[0])).astype(np.uint32),)


def _highest_bit(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    position = np.frexp(_term(form.terms[0], values[0]).astype(np.float64))[1] - 1
    found = np.where(position < 0, -1, 31 - position) if "SH" in form.modifiers else position
    return (found.astype(np.uint32),)


def _extend(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    unused = 32 - np.minimum(values[1], 32)
    top = values[0] << unused
    return (top >> unused if form.modifiers else (_signed(top) >> unused).astype(np.uint32),)


def _bit_mask(_: Form, values: Sequence[Table]) -> Sequence[Table]:
    return (((_ONE << np.minimum(values[1], 32)) - 1) << np.minimum(values[0], 32),)


# A division by a variable starts from the float reciprocal of the divisor.
def _to_float(form: Form, values: Sequence[Table]) -> Sequence[Table]:
    whole = values[0] if len(form.modifiers) > 1 else values[0].view(np.int32)
    rounded = whole.astype(np.float32)
    return (rounded.view(np.uint32) + (rounded < whole),)


def _reciprocal(_: Form, values: Sequence[Table]) -> Sequence[Table]:
    return ((1 / np.maximum(values[0].view(np.float32), 1)).view(np.uint32),)


def _to_integer(_: Form, values: Sequence[Table]) -> Sequence[Table]:
    number = values[0].view(np.float32).astype(np.float64)
    return (np.fmin(np.fmax(number, 0), WORD).astype(np.uint32),)


def _having(modifiers: str = "") -> frozenset[str]:
    return frozenset(modifiers.split())


_ADD, _EXTREME = Arithmetic(_add, _having("X 64 U32 S32")), Arithmetic(_extreme, _having("U32 S32 U64 S64"))
ARITHMETIC = frozendict(
    IADD=_ADD,
    IADD3=_ADD,
    VIADD=_ADD,
    IMAD=Arithmetic(_multiply_add, _having("MOV IADD SHL U32 X WIDE HI")),
    LEA=Arithmetic(_shift_add, _having("HI X SX32")),
    SHF=Arithmetic(_funnel_shift, None),
    LOP3=Arithmetic(_logic, _having("LUT")),
    PRMT=Arithmetic(_permute, _having()),
    IMNMX=_EXTREME,
    VIMNMX=_EXTREME,
    VIMNMX3=_EXTREME,
    VIADDMNMX=_EXTREME,
    IABS=Arithmetic(_absolute, None),
    BREV=Arithmetic(_reverse_bits, None),
    POPC=Arithmetic(_count_bits, None),
    FLO=Arithmetic(_highest_bit, None, "U32"),
    SGXT=Arithmetic(_extend, _having("U32")),
    BMSK=Arithmetic(_bit_mask, _having()),
    I2F=Arithmetic(_to_float, _having("RP U32 U64"), "RP"),
    MUFU=Arithmetic(_reciprocal, _having("RCP")),
    F2I=Arithmetic(_to_integer, _having("FTZ U32 TRUNC NTZ")),
)
