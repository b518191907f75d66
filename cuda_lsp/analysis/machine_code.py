"""From a stored summary back to instructions, for the analyses that only a shown kernel needs."""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from cuda_lsp.isa.function import MachineFunction
from cuda_lsp.isa.instruction import Instruction, parse_mnemonic
from cuda_lsp.model.binary import Function

_memories = defaultdict[str, dict[Hashable, Any]](dict)  # by the analysis's name, which holds in any process
# By function. Its analyses share instructions and data flow, which are not whole while they are worked out.
_TURNS = tuple(threading.RLock() for _ in range(256))
type Remembered = list[tuple[str, Hashable, object]]


def remembered_of(function: Function) -> Remembered:
    """What has been worked out for it, to hand to another process. Its instructions are quicker made anew."""
    own = ((name, key, value) for name, known in _memories.items() for key, value in known.items())
    return [each for each in own if each[1][0] == function.key and not isinstance(each[2], MachineFunction)]  # type: ignore[index]


def remember(found: Remembered) -> None:
    for name, key, value in found:
        _memories[name][key] = value


def per_function[T, *Ts](size: int) -> Callable[[Callable[[Function, *Ts], T]], Callable[[Function, *Ts], T]]:
    """Remembers by the function's key, so a kernel that an edit leaves alone is not analysed again."""

    def decorate(analyse: Callable[[Function, *Ts], T]) -> Callable[[Function, *Ts], T]:
        known: dict[Hashable, T] = _memories[f"{analyse.__module__}.{analyse.__name__}"]
        lock = threading.Lock()

        @functools.wraps(analyse)
        def remembered(function: Function, *rest: *Ts) -> T:
            key = function.key, function.code and function.code.digest, rest
            with _TURNS[hash(function.key) % len(_TURNS)]:
                with lock:
                    if key in known:
                        return known.setdefault(key, known.pop(key))
                found = analyse(function, *rest)
                with lock:
                    known[key] = found
                    if len(known) > size:
                        del known[next(iter(known))]
                return found

        return remembered

    return decorate


@per_function(2)
def machine_function(function: Function) -> MachineFunction:
    """Its instructions have no frames: their costs in the listing lead to those."""
    assert function.code
    listing = function.code.listing()
    spills = set(listing.spills)
    labels = {name: index for index, name in listing.labels.items()}
    labels |= {str(target): target for targets in listing.indirect.values() for target in targets}
    instructions = [
        Instruction(
            address,
            text,
            parse_mnemonic(mnemonic_in(text)),
            is_spill=index in spills,
            indirect_targets=tuple(map(str, listing.indirect.get(index, ()))),
        )
        for index, (address, text) in enumerate(zip(listing.addresses, listing.texts, strict=True))
    ]
    return MachineFunction(
        instructions, labels, [(each.symbol, each.start) for each in function.code.routines]
    )


def mnemonic_in(text: str) -> str:
    return text.split(None, 2)[text.startswith("@")]
