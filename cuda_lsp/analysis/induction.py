"""How far a machine loop's counter moves in one trip, which tells how often the source loop was unrolled.

The counter is the register that the closing branch's comparison tests. It is followed backwards once round
the loop, and each instruction that writes it must be an unguarded addition of something that the loop leaves
alone. Anything else, an unknown opcode included, gives no answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Flow
from cuda_lsp.isa.operands import (
    Constant,
    Descriptor,
    Immediate,
    Memory,
    Operand,
    Predicate,
    Register,
    RegisterOperand,
    registers_in,
)

_ADDS = frozenset({"IADD", "IADD3", "IADD32I", "VIADD", "UIADD3", "UVIADD"})


class CounterStep(NamedTuple):
    """0 for what does not hold."""

    advance: int = 0  # the constant that one trip adds
    strides: int = 0  # how often one trip adds the same register


def counter_step(body: Sequence[Instruction], branch: Instruction) -> CounterStep:
    """`body` is the loop up to its closing branch."""
    # The compiler keeps a counter out of a callee's way.
    body = [each for each in body if each.mnemonic.opcode.flow is not Flow.CALL]
    test = _comparison(body, branch)
    if test is None:
        return CounterStep()
    backwards = [*reversed(body[:test]), *reversed(body[test + 1 :])]
    for counter in filter(None, map(_plain_register, body[test].operands[2:4])):
        addends = _addends(backwards, counter)
        if not addends or _is_address(counter, body):
            continue
        constants = [each.value for each in addends if isinstance(each, Immediate)]
        if len(constants) == len(addends):
            total = sum(constants) % 2**32
            return CounterStep(advance=min(total, 2**32 - total))
        if len(set(addends)) == 1:
            return CounterStep(strides=len(addends))
    return CounterStep()


def _comparison(body: Sequence[Instruction], branch: Instruction) -> int | None:
    """The integer comparison that decides the branch."""
    condition = branch.guard or branch.operands[0]
    if not isinstance(condition, Predicate) or condition.number is None:
        return None
    predicate = Register(condition.file, condition.number)
    writers = (index for index in reversed(range(len(body))) if body[index].may_write(predicate))
    last = next(writers, None)
    if last is None or body[last].opcode.name not in ("ISETP", "UISETP"):
        return None
    # A 64-bit comparison tests the low words first.
    return next(writers, last) if "EX" in body[last].modifiers else last


def _addends(backwards: Sequence[Instruction], counter: Register) -> list[Operand] | None:
    """What one trip adds to the counter, which may pass through other registers on the way."""

    def varies(term: Operand) -> bool:
        register = _plain_register(term)
        return register is not None and any(each.may_write(register) for each in backwards)

    register, addends = counter, []
    for instruction in backwards:
        if instruction.may_write(register):
            terms = _terms(instruction)
            if len(terms) != 2 or _plain_register(instruction.operands[0]) != register:
                return None
            first, second = map(varies, terms)
            moving, addend = terms if first else terms[::-1]
            if first == second or (source := _plain_register(moving)) is None:
                return None
            register = source
            addends.append(addend)
    return addends if register == counter else None


def _terms(instruction: Instruction) -> list[Operand]:
    """The terms of an unguarded addition that are not zero. Nothing for any other instruction."""
    terms: list[Operand] = [
        replace(each, reuse=False) if isinstance(each, RegisterOperand) else each
        for each in instruction.sources or ()
        if not isinstance(each, Predicate) and not (isinstance(each, RegisterOperand) and each.number is None)
    ]
    if instruction.guard:
        return []
    if instruction.opcode.name == "IMAD" and "IADD" in instruction.modifiers and Immediate(1) in terms:
        terms.remove(Immediate(1))
        return terms
    return terms if instruction.opcode.name in _ADDS and "X" not in instruction.modifiers else []


def _plain_register(operand: Operand) -> Register | None:
    match operand:
        case RegisterOperand(file, int(number), negated=False, inverted=False, suffixes=()):
            return Register(file, number)
    return None


def _is_address(register: Register, body: Sequence[Instruction]) -> bool:
    """A pointer moves by bytes, which says nothing about trips."""
    name = str(register)
    return any(
        isinstance(operand, Memory | Constant | Descriptor) and register in registers_in(operand)
        for instruction in body
        if name in instruction.text
        for operand in instruction.operands
    )
