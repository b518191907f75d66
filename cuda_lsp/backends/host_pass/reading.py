"""From the probes in gcc's dump to launches.

Inlining makes a copy of a launch for each caller, with that caller's constants. No pass that copies code
along a path may have run: a constant on such a copy holds on that path alone, which may be one never taken.
"""

import re
from collections.abc import Iterator, Sequence
from math import prod

from msgspec.structs import replace

from cuda_lsp.backends.host_pass.gimple import Call, GimpleFunction, functions_in
from cuda_lsp.backends.host_pass.probes import Probe, site_file
from cuda_lsp.model.binary import Dims, HostCode, Launch, OptIn, Place, Reach

# Later flags override the build's.
FLAGS = (
    *("-S", "-O1", "-g0", "-w", "-fpermissive", "-fno-pic", "-fno-sanitize=all", "-fno-lto"),
    *("-finline", "-finline-functions", "-finline-small-functions", "-findirect-inlining"),
    *("-fno-thread-jumps", "-fno-tree-dominator-opts", "-fno-tree-vrp", "-fno-tree-loop-optimize"),
    *("-fno-tracer", "-fno-split-paths", "-fno-tree-tail-merge", "-fno-ipa-icf", "-fno-partial-inlining"),
)
DUMP_OPTION = "-fdump-tree-optimized-lineno-asmname-blocks"

_ASKS_THE_DEVICE = re.compile(
    r"\bcu(?:da)?(?:GetDeviceProperties|DeviceGetAttribute|FuncGetAttribute|Occupancy)\w* \("
)
_KEEPS_NO_ADDRESS = re.compile(r"__cuda_lsp_|cuda(?:FuncGet|FuncSet\w*Config|Occupancy)")
_CONSTRUCTS = re.compile(r"_ZN.*[CD][0-5][EI]")
_IN_DATA = re.compile(r"^\s*\.(?:quad|xword|dword|8byte)\s+(\w+)", re.M)
_WORD = re.compile(r"\w+")
_FLOAT = re.compile(r"-?\d\.\d+e[+-]\d+")


def read_launches(dump: str, assembly: str, *, tests_the_arch: bool) -> HostCode:
    """Each place's line is the number of its site."""
    functions = functions_in(dump)
    probed = [each for each in functions if "__cuda_lsp_" in each.text]
    asks = _ASKS_THE_DEVICE.search(dump) is not None
    optional = _called_conditionally(probed, functions)
    copies: dict[Launch, tuple[bool, set[int]]] = {}
    for function in probed:
        for block, launch in _launches(function):
            is_conditional, checked = copies.get(launch, (False, set()))
            bounds = {bound for guard in function.guards(block) for bound in guard.bounds}
            checked |= {size for size in _sizes(launch) if bounds & {size - 1, size, size + 1}}
            # A function that was inlined into a branch can have a copy of its own too.
            copies[launch] = is_conditional or function in optional or function.can_skip(block), checked

    def reach(is_conditional: bool) -> Reach:
        if is_conditional and (asks or tests_the_arch):
            return Reach.BY_DEVICE
        return Reach.SOMETIMES if is_conditional or asks else Reach.ALWAYS

    launches = tuple(
        replace(launch, reach=reach(is_conditional), checked=frozenset(checked))
        for launch, (is_conditional, checked) in copies.items()
    )
    calls = [call for each in probed for block in each.blocks.values() for call in block.calls]
    kernels = {launch.kernel for launch in launches if launch.kernel}
    return HostCode(
        launches,
        smem_opt_ins=_opt_ins(calls, Probe.OPT_IN_SMEM),
        cluster_opt_ins=_opt_ins(calls, Probe.OPT_IN_CLUSTER),
        exposed=frozenset(kernels & {*_IN_DATA.findall(assembly), *_addresses(functions, kernels)}),
    )


def _launches(function: GimpleFunction) -> Iterator[tuple[int, Launch]]:
    for number, block in function.blocks.items():
        for index, call in enumerate(block.calls):
            if call.callee in (Probe.CHEVRONS, Probe.SITE) and (site := int(call.arguments[0])) >= 0:
                following = function.calls_after(number, index)
                if call.callee == Probe.CHEVRONS:
                    yield number, _chevrons(site, call, following)
                elif launch := _through_the_runtime(site, following):
                    yield number, launch


def _chevrons(site: int, probe: Call, following: Iterator[Call]) -> Launch:
    """Between the probe and the kernel's call, its arguments are evaluated."""
    launch = _launch(site, None, probe.arguments[1:])
    for call in following:
        if call.callee == Probe.CHEVRONS and call.arguments[0] == str(site):
            break
        if call.file == site_file(site) and not (call.has_result or _CONSTRUCTS.match(call.callee)):
            kernel = _symbol(call.callee)
            return replace(launch, kernel=kernel, arguments=tuple(map(_constant, call.arguments)))
    return launch


def _through_the_runtime(site: int, following: Iterator[Call]) -> Launch | None:
    """None where the runtime's own overload was not inlined."""
    call = next((each for each in following if each.callee in (Probe.SITE, Probe.RUNTIME)), None)
    if call is None or call.callee != Probe.RUNTIME:
        return None
    has_cluster, *cluster = call.arguments[8:]
    shape = {"0": None, "1": _dims(cluster)}.get(has_cluster, (None, None, None))
    return replace(_launch(site, _symbol(call.arguments[0]), call.arguments[1:]), cluster=shape)


def _launch(site: int, kernel: str | None, sizes: Sequence[str]) -> Launch:
    return Launch(Place("", site), kernel, _dims(sizes[:3]), _dims(sizes[3:6]), _integer(sizes[6]))


def _sizes(launch: Launch) -> set[int]:
    threads = prod(each or 0 for each in launch.block)
    return {each for each in (*launch.grid, *launch.block, threads, launch.dynamic_smem) if each is not None}


def _opt_ins(calls: Sequence[Call], probe: Probe) -> tuple[OptIn, ...]:
    found = (
        OptIn(_symbol(each.arguments[0]), _integer(each.arguments[1]))
        for each in calls
        if each.callee == probe
    )
    return tuple(dict.fromkeys(found))


def _addresses(functions: Sequence[GimpleFunction], kernels: set[str]) -> Iterator[str]:
    """The words among which is each kernel whose address goes where the dump does not follow it."""
    for function in functions:
        for block in function.blocks.values() if kernels & set(_WORD.findall(function.text)) else ():
            for text, call in block.statements:
                if not (call and _KEEPS_NO_ADDRESS.match(call.callee)):
                    yield from _WORD.findall(" ".join(call.arguments) if call else text)


def _called_conditionally(
    probed: list[GimpleFunction], functions: list[GimpleFunction]
) -> set[GimpleFunction]:
    """Of those that lead to a probe, the ones that some caller may skip, or that are called by pointer."""
    words = {each: set(_WORD.findall(each.text)) for each in functions}
    found: set[GimpleFunction] = set()
    callees: dict[GimpleFunction, list[GimpleFunction]] = {each: [] for each in probed}
    for callee in (queue := list(probed)):
        name = callee.symbol.partition(".")[0]
        for caller in (each for each in functions if each is not callee and name in words[each]):
            if caller not in callees:
                queue.append(caller)
            callees.setdefault(caller, []).append(callee)
            blocks = caller.blocks.items()
            calling = [
                at for at, block in blocks if any(call.callee == callee.symbol for call in block.calls)
            ]
            if not calling or any(map(caller.can_skip, calling)):
                found.add(callee)
    while below := {callee for caller in found for callee in callees[caller]} - found:
        found |= below
    return found


def _symbol(operand: str) -> str | None:
    """None for a value that is computed. Only an `extern "C"` name can look like one, and then is unknown."""
    is_symbol = operand.startswith("_Z") or not re.fullmatch(r"\d.*|\w*_\d+", operand)
    return operand if is_symbol and _WORD.fullmatch(operand) else None


def _dims(operands: Sequence[str]) -> Dims:
    x, y, z = map(_integer, operands)
    return x, y, z


def _integer(operand: str) -> int | None:
    return int(operand) if re.fullmatch(r"-?\d{1,18}", operand) else None


def _constant(operand: str) -> int | float | None:
    return float(operand) if _FLOAT.fullmatch(operand) else _integer(operand.removesuffix("B"))
