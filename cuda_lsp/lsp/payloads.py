"""The data that the commands of docs/protocol.md answer with. Lines count from 0."""

from cuda_lsp.analysis.lines import Use
from cuda_lsp.features.listings import Listing
from cuda_lsp.features.screen import Layer, Screen
from cuda_lsp.parse import source
from cuda_lsp.parse.names import parse_name, short_name


def kernels(screen: Screen) -> list[dict[str, object]]:
    labels = {hint.line: hint.label for hint in screen.hints}
    return [
        {
            "key": group.key,
            "name": short_name(each.name),
            "mangled": each.function.symbol,
            "line": line - 1,
            "arch": each.build.arch,
            "state": layer.state,
            "label": labels.get(line, ""),
            "registers": each.registers,
            "spill": each.spill,
            "stack": each.stack,
            "smem": each.smem,
            "occupancy": each.sizing and each.sizing.occupancy.percent,
            "instances": len(group.instances),
        }
        for line, (layer, group) in sorted(screen.kernels.items())
        for each in [layer.view.selected(group)]
    ]


def listing(layer: Layer, key: str, use: Use, content: Listing) -> dict[str, object]:
    path = layer.view.path
    here = (next((place.line for place in own if place.file == path), None) for own in content.frames)
    moved = (line and layer.map.forward(line) for line in here)
    return {
        "kernel": key,
        "title": f"{short_name(parse_name(use.function.symbol))} on {use.build.arch}",
        "state": layer.state,
        "text": source.encode("\n".join(content.lines)).decode(errors="replace"),
        "sourceLines": [line - 1 if line else None for line in moved],
    }


def pressure(layer: Layer) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    for line in sorted(layer.view.use_by_line):
        if (found := layer.view.cost_at(line)) and (moved := layer.map.forward(line)):
            use, cost = found
            if cost.live:
                registers = use.function.resources.registers or cost.live
                rows.append({"line": moved - 1, "live": cost.live, "registers": registers})
    return rows
