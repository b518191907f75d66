"""The dominator tree, by Cooper, Harvey and Kennedy's "A Simple, Fast Dominance Algorithm"."""

from collections.abc import Iterable

from cuda_lsp.isa.cfg import BasicBlock, ControlFlowGraph


class Dominators:
    """A block that cannot be reached dominates nothing, and nothing dominates it."""

    def __init__(self, graph: ControlFlowGraph) -> None:
        order = graph.reverse_postorder
        parents = _parents(graph)
        self.immediate = {order[rank]: order[parents[rank]] for rank in range(1, len(order))}
        # With the tree numbered in preorder, each subtree is a range, and a query takes constant time.
        sizes = [1] * len(order)
        for rank in range(len(order) - 1, 0, -1):
            sizes[parents[rank]] += sizes[rank]
        free = [1] * len(order)
        self._subtrees = {0: range(len(order))}
        for rank in range(1, len(order)):
            start = free[parents[rank]]
            free[parents[rank]] += sizes[rank]
            free[rank] = start + 1
            self._subtrees[order[rank]] = range(start, start + sizes[rank])

    def dominates(self, first: int, second: int) -> bool:
        """Whether every path from the entry to the second block passes the first, which may be itself."""
        return second in self._subtrees and self._subtrees[second].start in self._subtrees.get(first, ())


def immediate_post_dominators(graph: ControlFlowGraph, exits: Iterable[int]) -> dict[int, int]:
    """For each block, the first that all ways from it pass before they exit, if there is one."""
    # Backwards from one block that follows all exits, and takes the number 0.
    backwards = [
        BasicBlock(range(0), tuple(each + 1 for each in before), None)
        for before in (exits, *graph.predecessors)
    ]
    found = Dominators(ControlFlowGraph(backwards)).immediate
    return {block - 1: later - 1 for block, later in found.items() if later}


def _parents(graph: ControlFlowGraph) -> list[int]:
    """Immediate dominators, with blocks numbered by their rank in reverse postorder."""
    ranks = {block: rank for rank, block in enumerate(graph.reverse_postorder)}
    # Deepest first: a block with many predecessors, such as a shared exit, then climbs the tree only once.
    predecessors = [
        sorted((ranks[each] for each in graph.predecessors[block] if each in ranks), reverse=True)
        for block in ranks
    ]
    parents = [0] + [-1] * (len(ranks) - 1)
    changed = True
    while changed:
        changed = False
        for rank in range(1, len(ranks)):
            common, *others = (each for each in predecessors[rank] if parents[each] >= 0)
            for other in others:
                while common != other:
                    common, other = (parents[common], other) if common > other else (common, parents[other])
            changed |= parents[rank] != common
            parents[rank] = common
    return parents
