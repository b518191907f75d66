"""The data that the commands of docs/protocol.md answer with. Lines count from 0."""

from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.ide.listings import AnnotatedListing
from cuda_lsp.ide.snapshot import Layer, Snapshot
from cuda_lsp.syntax import source
from cuda_lsp.syntax.names import parse_name, short_name


def kernels(snapshot: Snapshot) -> list[dict[str, object]]:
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


def listing(layer: Layer, key: str, use: CompiledFunction, content: AnnotatedListing) -> dict[str, object]:
    path = layer.analysis.path
    here = (next((place.line for place in own if place.file == path), None) for own in content.frames)
    moved = (line and layer.map.forward(line) for line in here)
    return {
        "kernel": key,
        "title": f"{short_name(parse_name(use.function.symbol))} on {use.binary.arch}",
        "state": layer.state,
        "text": source.encode("\n".join(content.lines)).decode(errors="replace"),
        "sourceLines": [line - 1 if line else None for line in moved],
    }


def pressure(layer: Layer) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for line in sorted(layer.analysis.use_by_line):
        if (found := layer.analysis.cost_at(line)) and (moved := layer.map.forward(line)):
            use, cost = found
            if cost.live:
                registers = use.function.resources.registers or cost.live
                rows.append({"line": moved - 1, "live": cost.live, "registers": registers})
    return rows
