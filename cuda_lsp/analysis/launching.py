"""A kernel together with its launches: the block size that occupancy rests on, and certain failures."""

from collections.abc import Callable, Iterable
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.analysis.host_symbols import device_symbols
from cuda_lsp.analysis.launch_limits import Cause, LaunchFailure, Permissions, failures
from cuda_lsp.analysis.occupancy import Occupancy, Usage, occupancy
from cuda_lsp.model.binary import Binary, Block, Function, HostCode, Launch, OptIn, Place, Reach


class LaunchOccupancy(Struct, frozen=True):
    """An occupancy with what it assumes."""

    occupancy: Occupancy
    block: int
    launch: Launch | None  # None: the block size is the kernel's own attribute
    usage: Usage
    is_upper_bound: bool  # dynamic shared memory is not known

    @property
    def text(self) -> str:
        return f"{'≤' if self.is_upper_bound else ''}{self.occupancy.percent:.0f}%"


class Launches:
    def __init__(self, binary: Binary) -> None:
        self._binary, self._host = binary, binary.host or HostCode()
        named = {each.kernel for each in self._host.launches if each.kernel}
        kernels = {each.symbol: each for each in binary.kernels}
        self._kernels = {host: kernels[device] for host, device in device_symbols(named, kernels).items()}
        self._by_kernel: dict[str, list[Launch]] = {}
        for launch in self._host.launches:
            if kernel := self.kernel_of(launch):
                self._by_kernel.setdefault(kernel.symbol, []).append(launch)

    def of(self, function: Function) -> list[Launch]:
        """Of this very instance."""
        return self._by_kernel.get(function.symbol, [])

    def stated_block(self, function: Function) -> Block | None:
        return self._binary.blocks.get(function.symbol)

    def kernel_of(self, launch: Launch) -> Function | None:
        return self._kernels.get(launch.kernel or "")

    def is_exposed(self, function: Function) -> bool:
        """Code that is not seen may launch it, or opt in for it."""
        return any(each.kernel in self._host.exposed for each in self.of(function)[:1])

    def launch_occupancy(self, function: Function) -> LaunchOccupancy | None:
        """From the launch of known size that fares worst, else from what is stated for the kernel."""
        launches = self.of(function)
        options = [
            (block, each, each.dynamic_smem) for each in launches if (block := threads(each, function))
        ]
        libraries = [each for each in options if not self._binary.sources.is_users(each[1].place.file)]
        if len({block for block, _, _ in libraries}) > 1:
            # A library picks by the device that it finds, so most of these never run on this one.
            options = [each for each in options if each not in libraries]
        found = [known for option in options if (known := self._launch_occupancy(function, *option))]
        stated = self.stated_block(function)
        if not found and (block := prod(stated) if stated else function.max_threads):
            sizes = {launch.dynamic_smem for launch in launches}
            dynamic = sizes.pop() if len(sizes) == 1 else None
            return self._launch_occupancy(function, block, None, dynamic)
        return min(
            found, key=lambda each: (not each.occupancy.blocks_per_sm, each.occupancy.warps), default=None
        )

    def failure(self, launch: Launch) -> LaunchFailure | None:
        """Why it is certain to fail, unless the host code may well keep it from running."""
        return next((each for each in self.limits_broken(launch) if not self._is_avoided(launch, each)), None)

    def limits_broken(self, launch: Launch) -> list[LaunchFailure]:
        kernel = self.kernel_of(launch)
        used = usage(kernel, self._binary.arch, launch.dynamic_smem or 0) if kernel else None
        permissions = Permissions(
            self._values(self._host.smem_opt_ins, launch), self._values(self._host.cluster_opt_ins, launch)
        )
        return list(failures(launch, self._binary.arch, kernel, used, permissions))

    def _values(self, opt_ins: Iterable[OptIn], launch: Launch) -> tuple[int | None, ...]:
        if launch.kernel in self._host.exposed:
            return (None,)
        return tuple(each.value for each in opt_ins if each.kernel in (launch.kernel, None))

    def _is_avoided(self, launch: Launch, failure: LaunchFailure) -> bool:
        if failure.size in launch.checked:
            return True
        if failure.cause is Cause.ARCHITECTURE:
            return launch.reach is not Reach.ALWAYS
        if failure.cause is Cause.KERNEL and launch.reach is Reach.BY_DEVICE:
            kernel = self.kernel_of(launch)
            others = self.of(kernel) if kernel else []
            return any(each.reach is Reach.BY_DEVICE and not self.limits_broken(each) for each in others)
        return False

    def _launch_occupancy(
        self, function: Function, block: int, launch: Launch | None, dynamic: int | None
    ) -> LaunchOccupancy | None:
        used = usage(function, self._binary.arch, dynamic or 0)
        result = occupancy(used, block)
        if result is None or block > (function.max_threads or block):
            return None
        unknown = dynamic is None and (function.dynamic_smem or launch is not None)
        source = None if function.directives.block else launch
        return LaunchOccupancy(result, block, source, used, unknown)


def usage(function: Function, arch: str, dynamic_smem: int = 0) -> Usage:
    figures = function.resources
    return Usage(
        arch,
        figures.registers or 0,
        figures.smem,
        dynamic_smem,
        figures.barriers or 0,
        function.assembled.virtual_resources,
    )


def threads(launch: Launch, function: Function) -> int | None:
    block = function.directives.block or launch.block
    return prod(each or 0 for each in block) or None


def carried_over(old: Binary, new: Binary, move: Callable[[Place], Place | None]) -> Binary:
    """`new` with the launches of an earlier text, until its own are known.

    One edit can change a launch together with its kernel, so one that only now fails is left out.
    """
    if old.host is None:
        return new
    then, now = Launches(old), Launches(replace(new, host=old.host))
    kept = tuple(
        replace(each, place=place)
        for each in old.host.launches
        if (place := move(each.place)) and (then.failure(each) or not now.failure(each))
    )
    return replace(new, host=replace(old.host, launches=kept, is_stale=True))
