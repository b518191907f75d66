"""Builds as plain data, for `--json`."""

from cuda_lsp.analysis.functions import DeviceFunction
from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import by_innermost_line
from cuda_lsp.ide.types import Diagnostic
from cuda_lsp.model.code import Tag


def figures_json(instance: Instance) -> dict[str, object]:
    function, launch_occupancy = instance.function, instance.launch_occupancy
    figures = function.resources
    return {
        "mangled": function.symbol,
        "name": instance.name.instance,
        "arch": instance.binary.arch,
        "file": function.place.file,
        "line": function.place.line,
        "unit": instance.binary.command.unit,
        "registers": figures.registers,
        "stack": figures.stack,
        "spill_stores": figures.spill_stores,
        "spill_loads": figures.spill_loads,
        "spill_with_callees": instance.spill,
        "smem": figures.smem,
        "barriers": figures.barriers,
        "constant_banks": {str(bank): size for bank, size in figures.constant_banks},
        "instructions": instance.instructions,
        "before_linking": instance.binary.command.relocatable,
        "occupancy": launch_occupancy
        and {
            "percent": launch_occupancy.occupancy.percent,
            "blocks_per_sm": launch_occupancy.occupancy.blocks_per_sm,
            "block": launch_occupancy.block,
            "limiters": launch_occupancy.occupancy.limiters,
            "upper_bound": launch_occupancy.is_upper_bound,
        },
    }


def kernel_json(instance: Instance) -> dict[str, object]:
    code = instance.function.code
    lines = by_innermost_line(instance.function, instance.binary.sources.system)
    return figures_json(instance) | {
        "lines": [
            {
                "file": place.file,
                "line": place.line,
                "instructions": cost.instructions,
                "live_registers": cost.live if code and code.has_live else None,
                "spill_stores": cost.counts[Tag.SPILL_STORE],
                "spill_loads": cost.counts[Tag.SPILL_LOAD],
                "local_stores": cost.counts[Tag.LOCAL_STORE],
                "local_loads": cost.counts[Tag.LOCAL_LOAD],
            }
            for place, cost in sorted(lines.items())
        ]
    }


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


def finding_json(path: str, arch: str, diagnostic: Diagnostic) -> dict[str, object]:
    fields = {"code": diagnostic.code, "severity": diagnostic.severity, "message": diagnostic.message}
    return {"file": path, "line": diagnostic.line, "arch": arch, **fields}
