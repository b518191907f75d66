"""One kernel under other flags and on other architectures, as a table."""

from collections.abc import Sequence

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.features import markdown as md
from cuda_lsp.features.figure_cells import FIGURE_HEADERS, figure_cells
from cuda_lsp.parse.names import short_name

_REGISTER_CAPS = (32, 64, 96, 128, 168)


def comparisons(instance: Instance) -> list[tuple[str, tuple[str, ...]]]:
    """(title, flags to add) for each other way to compile it on its own architecture."""
    flags = instance.build.command.flags
    near = sorted(_REGISTER_CAPS, key=lambda cap: abs(cap - instance.registers * 0.8))[:3]
    # Launch bounds override a cap, so a row for one would only repeat the first.
    caps = (
        []
        if instance.function.max_threads
        else [cap for cap in sorted(near) if cap < instance.registers] or [24]
    )
    added = [*(f"-maxrregcount={cap}" for cap in caps), "-G", "--use_fast_math"]
    return [(flag, (flag,)) for flag in added if flag not in flags]


def comparison_table(instance: Instance, rows: Sequence[tuple[str, Instance | str]]) -> str:
    """A row without an instance says why there is none."""
    cells = [
        [md.code(title), *figure_cells(found)]
        if isinstance(found, Instance)
        else [md.code(title), *"-" * len(FIGURE_HEADERS)]
        for title, found in rows
    ]
    problems = [f"{md.code(title)}: {md.plain(found)}" for title, found in rows if isinstance(found, str)]
    notes = ["These are static figures from the compiler. Only a measurement tells which runs faster."]
    notes += (
        ["Its launch bounds override `-maxrregcount`; its code actions offer other bounds."]
        if instance.function.max_threads
        else []
    )
    title = f"# {md.code(short_name(instance.name, 100))} compared"
    return (
        "\n\n".join(
            filter(None, [title, md.table(["Variant", *FIGURE_HEADERS], cells), md.bullets(problems), *notes])
        )
        + "\n"
    )
