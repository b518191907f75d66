"""Results as plain data. Lines count from 1 for `--json`, and from 0 for clients."""

from collections import Counter
from collections.abc import Collection, Iterator

from cuda_lsp.analysis.functions import DeviceFunction
from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import (
    CompiledFunction,
    LineCost,
    by_innermost_line,
    main_loop,
    peak,
    stack_bytes,
)
from cuda_lsp.ide.explanation import Explanation
from cuda_lsp.ide.listings import AnnotatedListing
from cuda_lsp.ide.measurements import KernelMeasurements, Measure
from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.ide.snapshot import Layer, Snapshot
from cuda_lsp.ide.types import Diagnostic
from cuda_lsp.isa.opcode import Space
from cuda_lsp.model.binary import Place
from cuda_lsp.model.code import Loop, Tag
from cuda_lsp.model.figures import FunctionFigures, Resources
from cuda_lsp.syntax import source
from cuda_lsp.syntax.names import parse_name, short_name


def figures_json(instance: Instance) -> dict[str, object]:
    function, launch_occupancy = instance.function, instance.launch_occupancy
    figures = function.resources
    return _names_json(function.symbol, instance.binary.arch) | {
        **_place_json(function.place),
        "unit": instance.binary.command.unit,
        **_resources_json(figures),
        "spill_with_callees": instance.spill,
        "stack_with_callees": stack_bytes(function) if function.has_bounded_stack else None,
        **dict.fromkeys(
            () if function.has_known_spills else ("spill_stores", "spill_loads", "spill_with_callees")
        ),
        "smem": figures.smem,
        "barriers": figures.barriers,
        "constant_banks": {str(bank): size for bank, size in figures.constant_banks},
        "instructions": instance.instructions,
        "main_loop": _loop_json(loop) if (loop := main_loop(function)) else None,
        "before_linking": function.is_before_linking,
        "occupancy": launch_occupancy
        and {
            "percent": launch_occupancy.occupancy.percent,
            "blocks_per_sm": launch_occupancy.occupancy.blocks_per_sm,
            "block": launch_occupancy.block,
            "limiters": launch_occupancy.occupancy.limiters,
            "upper_bound": launch_occupancy.is_upper_bound,
        },
    }


def kernel_json(
    instance: Instance, outlines: Outlines, measured: KernelMeasurements | None = None
) -> dict[str, object]:
    function, sources = instance.function, instance.binary.sources
    explanation = Explanation(function, sources, outlines) if function.code else None
    by_line = measured.lines if measured else {}
    costs = dict.fromkeys(by_line, LineCost()) | by_innermost_line(function, sources.system)
    return figures_json(instance) | {
        **({"measured": _launch_json(measured)} if measured else {}),
        "lines": [
            {
                **_place_json(place),
                "instructions": cost.instructions,
                "live_registers": cost.live_anywhere if function.code and function.code.has_live else None,
                "spill_stores": cost.counts[Tag.SPILL_STORE],
                "spill_loads": cost.counts[Tag.SPILL_LOAD],
                "local_stores": cost.counts[Tag.LOCAL_STORE],
                "local_loads": cost.counts[Tag.LOCAL_LOAD],
                **({"measured": _measure_json(by_line.get(place))} if measured else {}),
            }
            for place, cost in sorted(costs.items())
            if place.line
        ],
        "loops": explanation
        and [_place_json(each.place) | _loop_json(each.loop) for each in explanation.loops],
        "accesses": explanation and list(_accesses_json(instance, explanation)),
        "peak": explanation and _peak_json(explanation, sources.system),
        "locals": _locals_json(explanation) if explanation and explanation.code.has_ptx else None,
    }


def _launch_json(measured: KernelMeasurements) -> dict[str, object]:
    launch = measured.launch
    return {
        "gpu": launch.gpu,
        "grid": launch.grid,
        "block": launch.block,
        "duration_ns": launch.nanoseconds,
        "achieved_occupancy": launch.occupancy,
        "samples": measured.total.samples,
        "old": measured.is_old,
    }


def _measure_json(measure: Measure | None) -> dict[str, object] | None:
    if measure is None:
        return None
    counts = (*measure.sectors, *measure.wavefronts)
    memory = dict(zip(("sectors", "ideal_sectors", "wavefronts", "ideal_wavefronts"), counts, strict=True))
    return {
        "executed": measure.executed,
        "samples": measure.samples,
        "stalls": dict(measure.stalls),
        **memory,
    }


def _place_json(place: Place | None) -> dict[str, object]:
    place = place if place and place.line else None  # a built file may have no lines
    return {"file": place and place.file, "line": place and place.line}


def _loop_json(loop: Loop) -> dict[str, object]:
    return {"instructions": loop.instructions, "mix": loop.mix}


def _accesses_json(instance: Instance, explanation: Explanation) -> Iterator[dict[str, object]]:
    listing, places = explanation.code.listing(), explanation.places
    for each in instance.accesses:
        if each.space is not Space.GENERIC:
            site, figure = each.site, None if each.unknown else each.figure
            yield _place_json(places[listing.costs[site.index]]) | {
                "offset": listing.addresses[site.index],
                "space": each.space.name.lower(),
                "kind": site.kind,
                "bytes": site.size,
                "cost": figure and figure.cost,
                "ideal": figure and figure.ideal,
            }


def _peak_json(explanation: Explanation, system: Collection[str]) -> dict[str, object] | None:
    if (found := peak(explanation.function, system)) is None:
        return None
    sizes = Counter[tuple[Place | None, str | None]]()
    for holder, registers in explanation.holders.items():
        sizes[holder.place, holder.name] += registers
    holders = [
        _place_json(place) | {"name": name, "registers": size} for (place, name), size in sizes.most_common()
    ]
    return _place_json(explanation.users_place(found[1])) | {"live": found[0], "holders": holders}


def _locals_json(explanation: Explanation) -> list[dict[str, object]]:
    """One without a name is placed where it is used."""
    rows: list[dict[str, object]] = []
    for each in explanation.locals:
        if each.is_in_kernels_frame and each.object.kind in (Tag.ARRAY, Tag.VARIABLE):
            used = next(map(explanation.users_place, filter(None, [each.cause, *each.uses])), None)
            place = each.declared.place if each.declared else used
            rows.append({"name": each.name, **_place_json(place), "bytes": each.size})
    return rows


def function_json(path: str, arch: str, function: DeviceFunction) -> dict[str, object]:
    called = function.called
    return {
        "name": function.definition.name,
        "file": path,
        "line": function.definition.line,
        "arch": arch,
        "kind": function.kind,
        "registers": called and called.registers,
        "instructions": called and called.instructions,
        "stack": called and called.resources.stack,
        "spill_stores": called and called.resources.spill_stores,
        "spill_loads": called and called.resources.spill_loads,
        "call_sites": [
            {
                "file": site.file,
                "line": site.line,
                "instructions": cost.instructions,
                "live_registers": cost.live or None,
            }
            for site, cost in function.sites
        ],
    }


def diagnostic_json(path: str, arch: str, diagnostic: Diagnostic) -> dict[str, object]:
    fields = {"code": diagnostic.code, "severity": diagnostic.severity, "message": diagnostic.message}
    return {"file": path, "line": diagnostic.line, "arch": arch, **fields}


def logged_function_json(function: FunctionFigures) -> dict[str, object]:
    """From a log alone."""
    resources = function.resources
    return _names_json(function.symbol, function.arch) | {
        **_resources_json(resources),
        **({"spill_stores": None, "spill_loads": None} if function.is_linked else {}),
        "linked": function.is_linked,
        "smem": resources.smem,
        "barriers": resources.barriers,
        "cumulative_stack": resources.cumulative_stack,
        "cmem": dict(resources.constant_banks),
        "other": resources.other,
        "callees": list(map(logged_function_json, function.callees)),
    }


def shown_kernels_json(snapshot: Snapshot) -> list[dict[str, object]]:
    labels = {hint.line: hint.label for hint in snapshot.hints}
    return [
        {
            "key": group.key,
            "name": short_name(each.name),
            "mangled": each.function.symbol,
            "line": line - 1,
            "arch": each.binary.arch,
            "state": layer.state,
            "label": labels.get(line, ""),
            "registers": each.registers,
            "spill": each.spill,
            "stack": each.stack,
            "smem": each.smem,
            "occupancy": each.launch_occupancy and each.launch_occupancy.occupancy.percent,
            "instances": len(group.instances),
        }
        for line, (layer, group) in sorted(snapshot.kernels.items())
        for each in [layer.analysis.selected(group)]
    ]


def listing_json(
    layer: Layer, key: str, use: CompiledFunction, content: AnnotatedListing
) -> dict[str, object]:
    path = layer.analysis.path
    here = (next((place.line for place in own if place.file == path), None) for own in content.frames)
    moved = (line and layer.map.forward(line) for line in here)
    return {
        "kernel": key,
        "name": parse_name(use.function.symbol).base,
        "title": f"{short_name(parse_name(use.function.symbol))} on {use.binary.arch}",
        "state": layer.state,
        "text": source.encode("\n".join(content.lines)).decode(errors="replace"),
        "sourceLines": [line - 1 if line else None for line in moved],
    }


def pressure_json(layer: Layer) -> list[dict[str, object]]:
    rows: dict[int, dict[str, object]] = {}
    for line in sorted(layer.analysis.use_by_line):
        if (found := layer.analysis.cost_at(line)) and (moved := layer.map.forward(line)):
            use, cost = found
            if cost.live:
                registers = use.function.resources.registers or cost.live
                rows[moved] = {"line": moved - 1, "live": cost.live, "registers": registers}
    for line, (kernel, measure) in layer.analysis.measured_lines.items():
        if moved := layer.map.forward(line):
            row = rows.setdefault(moved, {"line": moved - 1, "live": 0, "registers": 0})
            row |= {"share": kernel.share(measure), "old": kernel.is_old}
    return [rows[line] for line in sorted(rows)]


def _names_json(symbol: str, arch: str | None) -> dict[str, object]:
    return {"mangled": symbol, "name": parse_name(symbol).instance, "arch": arch}


def _resources_json(resources: Resources) -> dict[str, object]:
    return {name: getattr(resources, name) for name in ("registers", "stack", "spill_stores", "spill_loads")}
