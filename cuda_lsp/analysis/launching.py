"""A kernel together with its launches: the block size that occupancy rests on, and certain failures."""

import math
import re
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import MAX_SMEM_WITHOUT_OPT_IN
from cuda_lsp.analysis.occupancy import Occupancy, Usage, launch_failure, occupancy
from cuda_lsp.model.binary import Binary, Function, Launch, Place
from cuda_lsp.syntax.names import Name, parse_name

_MAX_BLOCK_DEPTH = 64


class LaunchOccupancy(Struct, frozen=True):
    """An occupancy with what it assumes."""

    occupancy: Occupancy
    block: int
    launch: Launch | None  # None: the block size is the launch bound
    usage: Usage
    is_upper_bound: bool  # dynamic shared memory is not known

    @property
    def text(self) -> str:
        return f"{'≤' if self.is_upper_bound else ''}{self.occupancy.percent:.0f}%"


class Launches:
    def __init__(self, binary: Binary) -> None:
        self._arch = binary.arch
        # By kernel, then by which template arguments are written out, then by their values.
        self._index: dict[str, dict[tuple[int, ...], dict[tuple[str, ...], list[Launch]]]] = {}
        self._first: dict[Launch, Launch] = {}
        for launch in binary.launches:
            if self._first.setdefault(_unplaced(launch), launch) is launch:
                written = {at: _plain(text) for at, text in enumerate(launch.arguments) if text is not None}
                by_values = self._index.setdefault(launch.kernel, {}).setdefault(tuple(written), {})
                by_values.setdefault(tuple(written.values()), []).append(launch)
        definitions = {(parse_name(kernel.symbol).base, kernel.place) for kernel in binary.kernels}
        self._definitions = Counter(base for base, _ in definitions)

    def of(self, function: Function) -> list[Launch]:
        """The launches that may be this instance's. Of those that are alike, only the first."""
        name = parse_name(function.symbol)
        actual, found = list(map(_plain, name.arguments)), []
        for positions, by_values in self._index.get(name.base, {}).items():
            if all(at < len(actual) for at in positions):
                found += by_values.get(tuple(actual[at] for at in positions), [])
            else:  # its name does not show all of them
                shown = tuple(actual[at] for at in positions if at < len(actual))
                for values, launches in by_values.items():
                    found += launches if values[: len(shown)] == shown else []
        return sorted(found, key=lambda launch: launch.place)

    def first_like(self, launch: Launch) -> Launch:
        return self._first[_unplaced(launch)]

    def launch_occupancy(self, function: Function) -> LaunchOccupancy | None:
        """From the constant launch that fares worst, else from the launch bound."""
        name = parse_name(function.symbol)
        launches = self.of(function) if self._definitions[name.base] == 1 else []
        options = [
            (block, launch, launch.dynamic_smem) for launch in launches if (block := threads(launch, name))
        ]
        if not options and function.max_threads:
            sizes = {launch.dynamic_smem for launch in launches}
            return self._launch_occupancy(
                function, function.max_threads, None, sizes.pop() if len(sizes) == 1 else None
            )
        found = [
            launch_occupancy
            for option in options
            if (launch_occupancy := self._launch_occupancy(function, *option))
        ]
        return min(
            found, key=lambda each: (not each.occupancy.blocks_per_sm, each.occupancy.warps), default=None
        )

    def failure(self, launch: Launch, function: Function) -> str | None:
        block = threads(launch, parse_name(function.symbol))
        if launch.block and (launch.block[2] > _MAX_BLOCK_DEPTH or 0 in launch.block):
            return f"A block cannot be {' × '.join(map(str, launch.block))} threads."
        if block and function.max_threads and block > function.max_threads:
            return f"{block} threads are more than the {function.max_threads} of its __launch_bounds__."
        used = usage(function, self._arch, launch.dynamic_smem or 0)
        if reason := launch_failure(used, block or 1):
            return reason
        if (
            launch.dynamic_smem
            and not launch.may_opt_in
            and used.smem + used.dynamic_smem > MAX_SMEM_WITHOUT_OPT_IN
        ):
            return (
                f"{used.smem + used.dynamic_smem:,} B of shared memory is over 48 KB, and nothing in "
                "this unit raises the limit with cudaFuncSetAttribute."
            )
        return None

    def _launch_occupancy(
        self, function: Function, block: int, launch: Launch | None, dynamic: int | None
    ) -> LaunchOccupancy | None:
        used = usage(function, self._arch, dynamic or 0)
        result = occupancy(used, block)
        if result and function.max_threads and block > function.max_threads:
            return None
        unknown = dynamic is None and (function.dynamic_smem or launch is not None)
        return LaunchOccupancy(result, block, launch, used, unknown) if result else None


def usage(function: Function, arch: str, dynamic_smem: int = 0) -> Usage:
    figures = function.resources
    return Usage(arch, figures.registers or 0, figures.smem, dynamic_smem, figures.barriers or 0)


def threads(launch: Launch, name: Name) -> int | None:
    if launch.block:
        return math.prod(launch.block)
    if launch.block_argument is not None and launch.block_argument < len(name.arguments):
        value = _plain(name.arguments[launch.block_argument])
        return int(value) if value.isdigit() else None
    return None


def _unplaced(launch: Launch) -> Launch:
    return replace(launch, place=Place("", 0))


def _plain(argument: str) -> str:
    """`(unsigned int)256`, `256u` and `256` are one value, and so are `true` and `1`."""
    value = re.sub(r"^\([\w :]+\)|(?<=\d)[ul]+$", "", argument)
    return {"true": "1", "false": "0"}.get(value, value)
