"""Measurements in words. A diamond tells them from static figures, and is hollow once they are old."""

import os
from collections.abc import Iterator

from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.access_text import WASTEFUL
from cuda_lsp.ide.measurements import KernelMeasurements, Measure
from cuda_lsp.ide.types import SEPARATOR, count
from cuda_lsp.model.profile import MeasuredLaunch

HOT_SHARE = 0.05
_MAX_REASONS = 4
_WAITS_FOR = frozendict(
    long_scoreboard="global or local memory",
    short_scoreboard="shared memory or a special function",
    mio_throttle="room in the queue of shared-memory instructions",
    lg_throttle="room in the queue of global and local accesses",
    tex_throttle="room in the queue that textures, and on some GPUs doubles, go through",
    math_pipe_throttle="a busy arithmetic unit",
    barrier="the block's other warps",
    wait="an instruction's fixed latency",
    drain="its stores to end",
    not_selected="its turn",
    no_instructions="the instruction cache",
)


def mark(kernel: KernelMeasurements) -> str:
    return "◇ old" if kernel.is_old else "◆"


def measured_label(kernel: KernelMeasurements, line: Measure, *, with_waste: bool, show_all: bool) -> str:
    parts = []
    if line.samples and (show_all or kernel.share(line) >= HOT_SHARE):
        reason = "".join(name for name, _ in line.stalls.most_common(1)).replace("_", " ")
        parts.append(f"{kernel.share(line):.0%} {reason}".rstrip())
    if with_waste:
        parts += (text for ratio, text in _waste(line) if ratio >= WASTEFUL)
    return f"{mark(kernel)} {', '.join(parts)}" if parts else ""


def launch_label(kernel: KernelMeasurements) -> str:
    return f"{mark(kernel)} {SEPARATOR.join(_figures(kernel.launch))} on {launch_name(kernel.launch)}"


def launch_name(launch: MeasuredLaunch) -> str:
    grid, block = (
        "×".join(map(str, each)).removesuffix("×1").removesuffix("×1") for each in (launch.grid, launch.block)
    )
    return f"{launch.gpu}, {grid} blocks of {block}"


def measured_line_hover(kernel: KernelMeasurements, line: Measure) -> str:
    facts = []
    if line.samples is not None:
        facts.append(
            f"**{kernel.share(line):.1%} of the samples** ({line.samples:,} of {kernel.total.samples:,})."
        )
    facts += _reasons(line)
    if line.runs is not None:
        facts.append(
            f"Warps ran it {count(line.runs, 'time')}, as {count(line.executed or 0, 'instruction')}."
        )
    for name, (cost, ideal) in (("sectors", line.sectors), ("shared wavefronts", line.wavefronts)):
        if ideal:
            facts.append(f"{cost:,} {name}, {ideal:,} needed.")
    return f"{_title(kernel)}\n\n{md.bullets(facts)}"


def measured_kernel_hover(kernel: KernelMeasurements) -> str:
    launch, placed = kernel.launch, sum(map(kernel.share, kernel.lines.values()))
    facts = [", ".join(_figures(launch)) + ".", *_reasons(kernel.total)]
    if kernel.total.samples and placed < 0.995:
        facts.append(f"{1 - placed:.0%} of the samples are on no line of yours.")
    if not launch.instructions:
        facts.append("The report has nothing by line. Record it with `--section SourceCounters`.")
    if launch.launches > 1:
        facts.append(f"This is the longest of its {launch.launches} launches.")
    return f"{_title(kernel)}\n\n{md.bullets(facts)}"


def _title(kernel: KernelMeasurements) -> str:
    old = " The kernel has changed since." * kernel.is_old
    name = md.code(os.path.basename(kernel.report))
    return f"**{mark(kernel)[0]} Measured** on {md.plain(launch_name(kernel.launch))}, in {name}.{old}"


def _figures(launch: MeasuredLaunch) -> list[str]:
    parts = []
    if (time := launch.nanoseconds) is not None:
        parts.append(f"{time / 1e6:.4g} ms" if time >= 1e6 else f"{time / 1e3:.4g} µs")
    if launch.occupancy is not None:
        parts.append(f"{launch.occupancy:.0f}% achieved")
    return parts or ["measured"]


def _reasons(measure: Measure) -> Iterator[str]:
    total = measure.stalls.total()
    for name, samples in measure.stalls.most_common(_MAX_REASONS):
        if samples >= total * HOT_SHARE:
            waits = f": it waits for {_WAITS_FOR[name]}" if name in _WAITS_FOR else ""
            yield f"{samples / total:.0%} {md.plain(name.replace('_', ' '))}{waits}."


def _waste(line: Measure) -> Iterator[tuple[float, str]]:
    for (cost, ideal), form in (
        (line.wavefronts, "{:.3g}-way conflict"),
        (line.sectors, "{:.3g}× the sectors"),
    ):
        if ideal:
            yield cost / ideal, form.format(cost / ideal)
