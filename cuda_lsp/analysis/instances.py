"""A compiled kernel with its name and its binary, and how to find the same one in another binary."""

import copy
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

from cuda_lsp.analysis.accesses import accesses_of
from cuda_lsp.analysis.launch_facts import LaunchFacts, launch_facts
from cuda_lsp.analysis.launching import Launches, LaunchOccupancy
from cuda_lsp.analysis.lines import spill_bytes, stack_bytes
from cuda_lsp.analysis.memory_model import Access
from cuda_lsp.model.binary import Binary, Function
from cuda_lsp.syntax.names import lasting_name, parse_name


class Instance:
    def __init__(self, function: Function, binary: Binary, launches: Launches) -> None:
        self.function, self.binary, self.launches = function, binary, launches
        self.name = parse_name(function.symbol)
        self.key = self.signature = f"{self.name.instance}({self.name.parameters})"
        self.registers = function.resources.registers or 0
        self.spill = spill_bytes(function)
        self.stack = stack_bytes(function)
        self.smem = function.resources.smem
        self.is_of_its_unit = False

    @property
    def unit_name(self) -> str:
        return os.path.basename(self.binary.command.unit)

    def of_its_unit(self) -> Instance:
        """Under a key that tells it from its namesake in another unit."""
        other = copy.copy(self)
        other.key, other.is_of_its_unit = f"{self.key} in {self.binary.command.unit}", True
        return other

    @cached_property
    def launch_occupancy(self) -> LaunchOccupancy | None:
        return self.launches.launch_occupancy(self.function)

    @cached_property
    def launch_facts(self) -> LaunchFacts:
        return launch_facts(self.function, self.launches)

    @property
    def awaits_launches(self) -> bool:
        return self.binary.host is None and not self.binary.is_built

    @property
    def accesses(self) -> list[Access]:
        """Empty until there is machine code. The first use runs the kernel's address arithmetic."""
        return accesses_of(self.function, self.binary.arch, self.launch_facts) if self.function.code else []

    @property
    def instructions(self) -> int | None:
        return self.function.code.instructions if self.function.code else None

    @cached_property
    def code_identity(self) -> Hashable | None:
        """With that of its callees: under separate compilation they are functions of their own."""
        called = {each.symbol for each in self.function.assembled.callees}
        apart = [each for each in self.binary.functions if each.symbol in called] if called else []
        codes = [each.code for each in (self.function, *apart) if each.code]
        if self.function.code is None:
            return None
        return self.function.resources, codes[0].digest, frozenset(code.digest for code in codes[1:])

    def has_same_code(self, other: Instance) -> bool:
        same_code = self.code_identity is not None and self.code_identity == other.code_identity
        return same_code or self.function.key == other.function.key


def is_alike(one: Function, other: Function) -> bool:
    """As far as is known of them yet."""
    same_code = one.code is None or other.code is None or one.code.digest == other.code.digest
    return same_code and one.resources == other.resources


def instances_of(binary: Binary) -> list[Instance]:
    launches = Launches(binary)
    instances = [Instance(function, binary, launches) for function in binary.kernels]
    for alike in _by(instances, lambda each: each.key).values():
        # Only an anonymous namespace, which names leave out, lets two kernels share one.
        for each in alike if len(alike) > 1 else ():
            each.key = each.signature = each.key + " anonymous" * each.function.symbol.count("_GLOBAL__N_")
    return instances


def worst_first(instances: Iterable[Instance]) -> list[Instance]:
    return sorted(
        instances, key=lambda each: (-each.spill, -each.registers, -each.stack, -each.smem, each.key)
    )


def match(before: Sequence[Instance], after: Sequence[Instance]) -> dict[str, Instance]:
    """For each key of `after`, the same kernel in `before`."""
    pairs: dict[str, Instance] = {}
    for likeness in _LIKENESSES:
        taken = set(map(id, pairs.values()))
        old = _by((each for each in before if id(each) not in taken), likeness)
        for value, new in _by((each for each in after if each.key not in pairs), likeness).items():
            candidates = old.get(value, []) if value is not None else []
            if len(candidates) == len(new) or likeness is _name_and_code:
                pairs.update(zip((each.key for each in new), candidates, strict=False))
    return pairs


def _name_and_code(instance: Instance) -> Hashable | None:
    return instance.code_identity and (lasting_name(instance.function.symbol), instance.code_identity)


# The surest first. Lambdas are numbered through their function, so a new one renames the kernels after it.
_LIKENESSES: tuple[Callable[[Instance], Hashable | None], ...] = (
    lambda each: None if "'lambda" in each.key else each.key,
    _name_and_code,
    lambda each: lasting_name(each.function.symbol),
    lambda each: each.key,
    lambda each: each.name.instance,  # parameters only tell overloads apart
)


def _by(
    instances: Iterable[Instance], value: Callable[[Instance], Hashable]
) -> dict[Hashable, list[Instance]]:
    """Each list is in the order of the source."""
    found: dict[Hashable, list[Instance]] = {}
    for each in sorted(instances, key=lambda each: (each.function.place, len(each.key), each.key)):
        found.setdefault(value(each), []).append(each)
    return found
