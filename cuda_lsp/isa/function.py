"""A function's machine code, from nvdisasm's text alone. All but its instructions is built on demand."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

from cuda_lsp.isa.instruction import Instruction
from cuda_lsp.isa.opcode import Flow
from cuda_lsp.isa.operands import Symbol
from cuda_lsp.isa.routine import MachineRoutine
lazy from cuda_lsp.isa.dataflow import Transfers
lazy from cuda_lsp.isa.liveness import Liveness
lazy from cuda_lsp.isa.reaching import ReachingDefinitions

_LABEL = re.compile(r"\.L_\w+")


class MachineFunction:
    """One section of a cubin, without its padding. An instruction is known by its index in `instructions`."""

    def __init__(
        self,
        instructions: Sequence[Instruction],
        labels: Mapping[str, int],
        entries: Sequence[tuple[str, int]],
    ) -> None:
        self.instructions, self.labels = instructions, labels
        end = len(instructions)
        bounds = pairwise([*(min(start, end) for _, start in entries), end])
        self.routines = [
            MachineRoutine(symbol, range(*pair), instructions, labels)
            for (symbol, _), pair in zip(entries, bounds, strict=True)
        ]

    @cached_property
    def calls(self) -> dict[int, MachineRoutine | None]:
        """The callee of each call, or None if it is elsewhere or is called through a pointer."""
        routines = {Symbol(routine.symbol): routine for routine in self.routines}
        call = Flow.CALL
        return {
            index: routines.get(each.target) if isinstance(each.target, Symbol) else None
            for index, each in enumerate(self.instructions)
            if each.mnemonic.opcode.flow is call and each.is_call
        }

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.transfers)

    @cached_property
    def reaching_definitions(self) -> ReachingDefinitions:
        return ReachingDefinitions(self.transfers)

    @cached_property
    def transfers(self) -> Transfers:
        return Transfers(self.instructions, self.routines, self.calls)

    def listing(self) -> tuple[list[str], dict[int, str]]:
        """The instructions' texts, and labels by index. nvdisasm numbers labels through the whole unit.

        Here they are numbered within the function, so that its listing does not depend on its neighbours.
        """
        texts = [each.text for each in self.instructions]
        users = [index for index, text in enumerate(texts) if ".L_" in text]
        named = {label for index in users for label in _LABEL.findall(texts[index])} & self.labels.keys()
        targets = sorted({self.labels[label] for label in named})
        labels = {target: f".L_{number}" for number, target in enumerate(targets)}
        for index in users:
            texts[index] = _LABEL.sub(
                lambda m: labels[self.labels[m[0]]] if m[0] in named else m[0], texts[index]
            )
        return texts, labels
