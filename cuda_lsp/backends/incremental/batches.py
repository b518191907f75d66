"""Which kernels are assembled together."""

from collections.abc import Iterable, Sequence

from cuda_lsp.isa.ptx import Slice
from cuda_lsp.model.compile_input import Focus

# In bytes of PTX. Each batch costs two starts of nvdisasm, about a second.
_WORTH_A_BATCH = 40_000
_WORTH_GOING_FIRST = 500_000
_LARGE = 4_000_000


def in_focus(todo: Sequence[Slice], focus: Focus | None) -> list[Slice]:
    """The kernels that the user waits for, where they would otherwise wait long for the rest."""
    if focus is None:
        return []
    wanted = [
        each for each in todo if each.places[0].file == focus.path and each.places[0].line in focus.wanted
    ]
    total = _size(todo)
    return wanted if total > _WORTH_GOING_FIRST and _size(wanted) <= total // 3 else []


def balanced(todo: Iterable[Slice], together: list[Slice], jobs: int) -> list[list[Slice]]:
    """Batches of about equal size, one of which holds all of `together`."""
    rest = sorted(set(todo) - set(together), key=lambda each: (-each.size, each.symbol))
    total = _size(rest)
    count = min(jobs * (2 if total > _LARGE else 1), 1 + total // _WORTH_A_BATCH)
    batches = [list(together), *([] for _ in range(count - 1))]
    sizes = list(map(_size, batches))
    for each in rest:
        lightest = sizes.index(min(sizes))
        batches[lightest].append(each)
        sizes[lightest] += each.size
    return [batch for batch in batches if batch]


def _size(slices: Iterable[Slice]) -> int:
    return sum(each.size for each in slices)
