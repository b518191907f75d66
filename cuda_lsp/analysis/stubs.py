"""Kernels with nothing left in them, as when `#if __CUDA_ARCH__` leaves out the body."""

from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Flow, Kind, Space
from cuda_lsp.model.code import Stub

_LONGEST = 120  # instructions: a trap comes with a message at most
_WITHOUT_EFFECT = frozenset({Kind.MOVE, Kind.INTEGER, Kind.PREDICATE, Kind.FP16, Kind.CONVERSION})


def stub_kind(function: MachineFunction) -> Stub | None:
    instructions = function.instructions
    if len(instructions) > _LONGEST or len(function.routines) != 1:
        return None
    effects = [each for each in instructions if _has_effect(each)]
    if not effects:
        return Stub.EMPTY
    trap = next(
        (at for at, each in enumerate(instructions) if each.opcode.name == "BPT" and not each.guard), None
    )
    if trap is None:
        return None
    before = filter(_has_effect, instructions[:trap])
    is_certain = all(each.opcode.flow in (Flow.NEXT, Flow.CALL) for each in instructions[:trap])
    only_prints = all(each.is_call or each.opcode.space is Space.LOCAL for each in before)
    return Stub.TRAP if is_certain and only_prints else None


def _has_effect(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    is_idle = opcode.kind in _WITHOUT_EFFECT or opcode.space is Space.CONSTANT
    return not (is_idle or opcode.name in ("EXIT", "NOP", "LEPC", "ULEPC"))
