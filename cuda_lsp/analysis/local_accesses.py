"""Which object of the PTX a local load or store of the machine code serves."""

from collections.abc import Iterator, Sequence

from cuda_lsp.analysis.ptx_facts import PtxFacts
from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.operands import Memory, RegisterOperand
from cuda_lsp.isa.routine import MachineRoutine
from cuda_lsp.model.code import Chain, LocalCause, LocalObject, Tag

STACK_POINTER = 1


class LocalAccesses:
    def __init__(self, function: MachineFunction, facts: PtxFacts, chains: Sequence[Chain]) -> None:
        self._function, self._facts, self._chains = function, facts, chains
        self._accessed: set[Chain] = set()

    def kind(self, index: int, routine: MachineRoutine) -> Tag | None:
        """For one that is no spill. None where that cannot be told."""
        chain = self._chains[index]
        self._accessed.add(chain)
        objects = [each for each in self._facts.locals if routine.symbol.endswith(each.function)]
        is_callee = routine is not self._function.routines[0]
        match next(
            (each for each in self._function.instructions[index].operands if isinstance(each, Memory)), None
        ):
            case Memory(RegisterOperand(number=number), None) if number == STACK_POINTER and is_callee:
                if not any(chain in each.uses for each in objects):
                    return Tag.SAVED
        kinds = {each.kind for each in objects if chain in each.uses} or {each.kind for each in objects}
        return kinds.pop() if len(kinds) == 1 else None

    def objects(self) -> Iterator[LocalObject]:
        """Once all accesses have been asked about. ptxas can still move an object into registers."""
        for each in self._facts.locals:
            if each.cause is LocalCause.ESCAPES or not self._accessed.isdisjoint(each.uses):
                yield each
