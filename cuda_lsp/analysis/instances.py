"""A compiled kernel with its name and its binary, and how to find the same one in another binary."""

import copy
import os
from collections.abc import Iterable, Sequence
from functools import cached_property

from cuda_lsp.analysis.launching import Launches, LaunchOccupancy
from cuda_lsp.analysis.lines import spill_bytes, stack_bytes
from cuda_lsp.model.binary import Binary, Function
from cuda_lsp.syntax.names import parse_name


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

    @property
    def instructions(self) -> int | None:
        return self.function.code.instructions if self.function.code else None

    def has_same_code(self, other: Instance) -> bool:
        mine, theirs = self.function, other.function
        same_sass = (
            mine.code is not None and theirs.code is not None and mine.code.digest == theirs.code.digest
        )
        return mine.key == theirs.key or (same_sass and mine.resources == theirs.resources)


def is_alike(one: Function, other: Function) -> bool:
    """As far as is known of them yet."""
    same_code = one.code is None or other.code is None or one.code.digest == other.code.digest
    return same_code and one.resources == other.resources


def instances_of(binary: Binary) -> list[Instance]:
    launches = Launches(binary)
    return [Instance(function, binary, launches) for function in binary.kernels]


def worst_first(instances: Iterable[Instance]) -> list[Instance]:
    return sorted(
        instances, key=lambda each: (-each.spill, -each.registers, -each.stack, -each.smem, each.key)
    )


def match(before: Sequence[Instance], after: Sequence[Instance]) -> dict[str, Instance]:
    """For each key of `after`, the same kernel in `before`. Parameters only tell overloads apart."""
    old = {each.key: each for each in before}
    pairs = {each.key: old.pop(each.key) for each in after if each.key in old}
    leftovers: dict[str, list[Instance]] = {}
    for each in old.values():
        leftovers.setdefault(each.name.instance, []).append(each)
    for each in after:
        if each.key not in pairs and len(leftovers.get(each.name.instance, [])) == 1:
            pairs[each.key] = leftovers.pop(each.name.instance)[0]
    return pairs
