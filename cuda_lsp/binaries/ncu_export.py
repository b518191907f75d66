"""Prints a `.ncu-rep` file as a Profile. NVIDIA's reader is native code, so it gets a process of its own."""

import os
import sys
from typing import Any

import msgspec
import ncu_report  # type: ignore[import-untyped]

from cuda_lsp.model.profile import MeasuredInstruction, MeasuredLaunch, Profile

_STALLED = "smsp__pcsamp_warps_issue_stalled_"
_SECTORS, _WAVEFRONTS = "memory_l2_theoretical_sectors_global", "memory_l1_wavefronts_shared"


def export(path: str) -> Profile:
    report = ncu_report.load_report(path)
    launches: dict[str, list[Any]] = {}
    for ranged in map(report.range_by_idx, range(report.num_ranges())):
        for action in map(ranged.action_by_idx, range(ranged.num_actions())):
            launches.setdefault(action.name(action.NameBase_MANGLED), []).append(action)
    longest = {symbol: max(own, key=lambda each: _duration(each) or 0) for symbol, own in launches.items()}
    kernels = tuple(_launch(symbol, action, len(launches[symbol])) for symbol, action in longest.items())
    sources = {name: text for each in longest.values() for name, text in each.source_files().items() if text}
    return Profile(path, os.stat(path).st_mtime_ns, kernels, sources)


def _launch(symbol: str, action: Any, launches: int) -> MeasuredLaunch:
    reasons = [
        each for each in action.metric_names() if each.startswith(_STALLED) and "_not_issued" not in each
    ]
    stalls = {name.removeprefix(_STALLED): _by_address(action, name) for name in reasons}
    executed, samples = _by_address(action, "inst_executed"), _by_address(action, "smsp__pcsamp_sample_count")
    memory = [_by_address(action, name + part) for name in (_SECTORS, _WAVEFRONTS) for part in ("", "_ideal")]
    addresses = sorted({*executed, *samples, *(each for own in memory for each in own)})
    start = int(_value(action, "launch__function_pcs") or 0) or min(addresses, default=0)
    instructions = []
    for address in addresses:
        place, counts = action.source_info(address), [each.get(address, 0) for each in memory]
        instructions.append(
            MeasuredInstruction(
                address - start,
                action.sass_by_pc(address).strip(),
                place.file_name() if place else "",
                place.line() if place else 0,
                executed.get(address, 0) if executed else None,
                samples.get(address, 0) if samples else None,
                {reason: count for reason, own in stalls.items() if (count := own.get(address))},
                (counts[0], counts[1]),
                (counts[2], counts[3]),
            )
        )
    grid, block = (
        tuple(int(_value(action, f"launch__{kind}_dim_{axis}") or 1) for axis in "xyz")
        for kind in ("grid", "block")
    )
    return MeasuredLaunch(
        symbol,
        _value(action, "device__attribute_display_name") or "an unknown GPU",
        grid,
        block,
        _duration(action),
        _value(action, "sm__warps_active.avg.pct_of_peak_sustained_active"),
        launches,
        tuple(instructions),
    )


def _duration(action: Any) -> Any:
    return _value(action, "gpu__time_duration.sum")


def _value(action: Any, name: str) -> Any:
    metric = action.metric_by_name(name)
    return None if metric is None else metric.value()


def _by_address(action: Any, name: str) -> dict[int, int]:
    found: dict[int, int] = {}
    if (metric := action.metric_by_name(name)) is not None and metric.has_correlation_ids():
        addresses = metric.correlation_ids()
        for at in range(metric.num_instances()):
            found[addresses.as_uint64(at)] = found.get(addresses.as_uint64(at), 0) + metric.as_uint64(at)
    return found


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.msgpack.encode(export(sys.argv[1])))
