"""What an instruction makes of its sources: each result's table, and the marks of what it depends on."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.arithmetic import ARITHMETIC, COMPARISONS, Form
from cuda_lsp.analysis.lanes.predicates import (
    COMBINATIONS,
    both,
    combined,
    comparison,
    exact,
    judged,
    negated,
)
from cuda_lsp.analysis.lanes.values import (
    ARGUMENT,
    CLEARED,
    DATA,
    EITHER,
    FIRST_WORD,
    LOADED,
    PATTERN,
    QUOTIENT,
    RECIPROCAL,
    STRIDE,
    UNKNOWN,
    YES,
    Lanes,
    Table,
    chosen,
    halves,
    varies,
)
from cuda_lsp.isa.widths import Modifiers

# From the sources' values to those of the registers and predicates that are written, in order.
type Compute = Callable[[Sequence[Lanes]], Sequence[Lanes]]

_SOURCES_AS_TABLES = (0xF0, 0xCC, 0xAA)  # LOP3's tables that give its first, second and third source


@cache
def semantics_of(form: Form) -> Compute | None:
    """None for a form that is not known here, or that needs more than its form."""
    name, modifiers = form.name, form.modifiers
    if name == "IMAD" and modifiers == ("MOV", "U32"):
        return lambda values: values[2:]
    if known := ARITHMETIC.get(name):
        is_known = known.may_have is None or known.may_have.issuperset(modifiers)
        return _arithmetic(form, is_known and known.must_have in (None, *modifiers))
    if name == "ISETP" and modifiers[0] in COMPARISONS:
        table = next(COMBINATIONS[each] for each in modifiers if each in COMBINATIONS)
        return partial(_compared, form, table)
    if name == "FSETP" and "AND" in modifiers:
        return _compared_floats
    if name == "PLOP3":
        return _by_table
    if name == "R2UR":
        return partial(_made_uniform, form.widths)
    if name == "SHFL" and modifiers[0] in ("IDX", "BFLY"):
        return lambda values: [UNKNOWN, _shuffled(modifiers[0] == "IDX", *values)]
    return None


def selected(test: Lanes, one: Lanes, other: Lanes, half: Table) -> Lanes:
    """Where the test may go either way, it holds in this half of the samples."""
    # A division tests its divisor for zero, which the samples never are.
    if test.bits is not None and not (test.on & EITHER and not (one.on | other.on) & QUOTIENT):
        return chosen(test.bits, one, other, test.on & ~EITHER)
    where = both(test.may_hold, half if test.may_fail is YES else ~test.may_fail | half)
    return chosen(where, one, other, test.on & DATA | ARGUMENT)


def loaded(address: Sequence[Lanes]) -> int:
    """A load from one address gives all lanes one value, so a test of it splits no warp."""
    return DATA if any(map(varies, address)) else LOADED


def _arithmetic(form: Form, is_known: bool) -> Compute:
    name, widths = form.name, form.widths[: form.needed]
    compute, mark, words = ARITHMETIC[name].compute, _MARKS.get(name), sum(each or 1 for each in widths)
    is_one_word, needs_a_divisor = widths == (1,), name in ("MUFU", "F2I")

    def results(values: Sequence[Lanes]) -> Sequence[Lanes]:
        on, tables = 0, []
        for each in values:
            on |= each.on
            if each.bits is not None:
                tables.append(each.bits)
        if len(tables) < len(values):
            return [Lanes(None, on)] * words
        on &= ~(EITHER | CLEARED)
        if mark:
            on = mark(form.modifiers, on, values)
        if needs_a_divisor and not on & QUOTIENT:
            return [Lanes(None, on | loaded(values))] * words
        if not is_known:
            return []
        if is_one_word:
            return [Lanes(compute(form, tables)[0], on)]
        found: list[Lanes] = []
        for width, bits in zip(widths, compute(form, tables), strict=False):
            if width:
                found += [Lanes(bits, on)] if width == 1 else halves(Lanes(bits, on))
            elif name == "LOP3":
                found.append(judged(bits, on | DATA if on & PATTERN else on))
            else:
                found.append(exact(bits, on) if bits.dtype == bool else UNKNOWN)
        return found

    return results


def _multiplied(modifiers: Modifiers, on: int, values: Sequence[Lanes]) -> int:
    if on & ARGUMENT:
        a, b = values[:2]
        if not on & STRIDE and ((a.on & ARGUMENT and varies(b)) or (b.on & ARGUMENT and varies(a))):
            on |= STRIDE
        if "HI" in modifiers and ARGUMENT in (a.on % FIRST_WORD, b.on % FIRST_WORD):
            on |= RECIPROCAL
        elif "SHL" in modifiers:
            on |= CLEARED
    return on


def _shifted(modifiers: Modifiers, on: int, values: Sequence[Lanes]) -> int:
    """The samples of an argument shift all bits out, which is the quotient for a large divisor."""
    if not values[1].on & ARGUMENT:
        return on | CLEARED if on & ARGUMENT and "L" in modifiers else on
    return on & ~RECIPROCAL | QUOTIENT if on & RECIPROCAL and "R" in modifiers else on | PATTERN


def _masked(_: Modifiers, on: int, values: Sequence[Lanes]) -> int:
    """An argument serves as a mask, unless its bits are only passed on."""
    if not on & ARGUMENT or values[3].bits is None:
        return on
    table = values[3].bits.item()
    for each, ones in zip(values, _SOURCES_AS_TABLES, strict=False):
        is_added = each.on & CLEARED and table & ones == ones
        if (
            each.on & (ARGUMENT | QUOTIENT) == ARGUMENT
            and not (is_added or varies(each))
            and any(map(varies, values[:3]))
        ):
            return on | PATTERN
    return on | CLEARED if table == COMBINATIONS["AND"] and not values[1].on else on


# What a result depends on, where that is more than its sources do.
_MARKS: frozendict[str, Callable[[Modifiers, int, Sequence[Lanes]], int]] = frozendict(
    IMAD=_multiplied, SHF=_shifted, LOP3=_masked, I2F=lambda _, on, __: on | QUOTIENT
)


def _compared(form: Form, table: int, values: Sequence[Lanes]) -> Sequence[Lanes]:
    a, b, other, *low = values
    test = comparison(form.modifiers, a, b, *low)
    first = combined(table, test, other)
    return [first] if form.needed == 1 else [first, combined(table, negated(test), other)]


def _compared_floats(values: Sequence[Lanes]) -> Sequence[Lanes]:
    return [combined(COMBINATIONS["AND"], Lanes(None, loaded(values[:2])), values[2])]


def _by_table(values: Sequence[Lanes]) -> Sequence[Lanes]:
    a, b, c, table, *_ = values
    return [] if table.bits is None else [combined(table.bits.item(), a, b, c)]


def _made_uniform(widths: Sequence[int], values: Sequence[Lanes]) -> Sequence[Lanes]:
    bits, on = values[0].bits, values[0].on & ~DATA
    return [Lanes(bits if width else None, on | LOADED if bits is None else on) for width in widths]


def _shuffled(is_indexed: bool, value: Lanes, lane: Lanes, bounds: Lanes) -> Lanes:
    if lane.bits is None or bounds.bits is None:
        return UNKNOWN
    if value.bits is None:
        is_one_lane = is_indexed and lane.bits.size == 1 and not (bounds.bits >> 8).any()
        return Lanes(None, LOADED if is_one_lane else value.on)
    if value.bits.shape[1] == 1:
        return Lanes(value.bits, value.on | lane.on)
    thread, segment = np.arange(value.bits.shape[1])[None, :], bounds.bits.astype(np.int64) >> 8 & 31
    within = lane.bits & WARP_SIZE - 1
    source = thread & (~31 | segment) | within & ~segment if is_indexed else thread ^ within
    bits, source = np.broadcast_arrays(value.bits, source)
    return Lanes(np.take_along_axis(bits, source, axis=1), value.on | lane.on)
