"""One kernel under other flags and on other architectures, as a table."""

from collections.abc import Sequence

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.figure_cells import COMPARED_HEADERS, compared_cells
from cuda_lsp.syntax.names import short_name

_REGISTER_CAPS = (32, 64, 96, 128, 168)
_LOWEST_CAP = 24
# Each fits beside the source on a laptop.
_TABLES = (
    ("Registers", "Occupancy", "Spill", "Stack"),
    ("Instructions", "Main loop, per pass"),
    ("Shared", "Worst access"),
)


def flags_to_compare(instance: Instance) -> list[str]:
    """Each is another way to compile it on its own architecture."""
    near = sorted(_REGISTER_CAPS, key=lambda cap: abs(cap - instance.registers * 0.8))[:3]
    caps = [cap for cap in sorted(near) if cap < instance.registers] or [_LOWEST_CAP]
    if instance.function.max_threads:
        caps = []  # launch bounds override a cap, so a row for one would only repeat the first
    added = [*(f"-maxrregcount={cap}" for cap in caps), "-G", "--use_fast_math"]
    return [flag for flag in added if flag not in instance.binary.command.flags]


def comparison_table(instance: Instance, rows: Sequence[tuple[str, Instance | str]]) -> str:
    """A row without an instance says why there is none."""
    blank = ["-"] * len(COMPARED_HEADERS)
    cells = [(title, blank if isinstance(found, str) else compared_cells(found)) for title, found in rows]
    tables = (
        md.table(
            ["Variant", *headers],
            [
                [md.code(title), *(own[COMPARED_HEADERS.index(each)] for each in headers)]
                for title, own in cells
            ],
        )
        for headers in _TABLES
    )
    problems = [f"{md.code(title)}: {md.plain(found)}" for title, found in rows if isinstance(found, str)]
    sections = [
        f"# {md.code(short_name(instance.name, 100))} compared",
        *tables,
        md.bullets(problems),
        "These are static figures from the compiler. Only a measurement tells which runs faster.",
    ]
    if instance.function.max_threads:
        sections.append("Its launch bounds override `-maxrregcount`; its code actions offer other bounds.")
    return "\n\n".join(filter(None, sections)) + "\n"
