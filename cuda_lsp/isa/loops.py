"""Natural loops.

A jump backwards is not always a loop: ptxas moves rare paths to the end of a routine, and they jump back too.
An edge closes a loop only if its target dominates its source. A cycle with several entries is not reported.
"""

from collections.abc import Iterable

from msgspec import Struct

from cuda_lsp.isa.cfg import ControlFlowGraph
from cuda_lsp.isa.dominators import Dominators


class NaturalLoop(Struct, frozen=True):
    header: int
    latches: tuple[int, ...]  # the blocks with an edge back to the header
    blocks: tuple[int, ...]  # in the order of their addresses, with those of inner loops
    parent: NaturalLoop | None

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 1


def find_loops(graph: ControlFlowGraph) -> list[NaturalLoop]:
    """One for each header. A loop comes before those inside it."""
    if all(target > number for number, block in enumerate(graph.blocks) for target in block.taken):
        return []
    dominators = Dominators(graph)
    loops = []
    innermost: dict[int, NaturalLoop] = {}
    for header in graph.reverse_postorder:
        if latches := tuple(
            each for each in graph.predecessors[header] if dominators.dominates(header, each)
        ):
            loop = NaturalLoop(header, latches, loop_blocks(graph, header, latches), innermost.get(header))
            innermost.update(dict.fromkeys(loop.blocks, loop))
            loops.append(loop)
    return loops


def loop_blocks(graph: ControlFlowGraph, header: int, latches: Iterable[int]) -> tuple[int, ...]:
    """The blocks on the way from a loop's header to these of its latches."""
    blocks, queue = {header}, list(latches)
    while queue:
        if (block := queue.pop()) not in blocks and block in graph.reachable:
            blocks.add(block)
            queue += graph.predecessors[block]
    return tuple(sorted(blocks))
