"""Which of the compiled variants are worth offering."""

from collections.abc import Sequence
from typing import NamedTuple

from cuda_lsp.analysis.instances import Instance, worst_first
from cuda_lsp.analysis.launching import usage
from cuda_lsp.analysis.occupancy import occupancy
from cuda_lsp.ide.figure_help import format_bytes
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.tuning_variants import UNKNOWN_BLOCK, Variant
from cuda_lsp.ide.types import Action
from cuda_lsp.syntax.names import short_name

_TOLERABLE_SPILL = 256  # bytes; no gain in occupancy is worth offering more new spills than this


class _Score(NamedTuple):
    """Of the instances that fare worst."""

    spill: int
    occupancy: float

    def beats(self, other: _Score) -> bool:
        return self != other and self.spill <= other.spill and self.occupancy >= other.occupancy


def best_actions(group: KernelGroup, outcomes: Sequence[tuple[Variant, list[Instance]]]) -> list[Action]:
    """The variants that break no launch, and that neither today's code nor another variant beats."""
    now = _score(group.instances)
    sound = [(variant, found) for variant, found in outcomes if found and not _breaks_launch(group, found)]
    rivals = [now, *(_score(found) for variant, found in sound if not variant.spills_to_shared)]
    actions, seen = [], {now}
    for variant, found in sound:
        score = _score(found)
        if variant.spills_to_shared:
            is_gain = score.spill < now.spill
        else:
            is_gain = score.spill <= max(now.spill, _TOLERABLE_SPILL)
            is_gain &= not any(rival.beats(score) for rival in rivals)
        if is_gain and score not in seen:
            seen.add(score)
            actions.append(Action(f"{variant.title}: {_outcome(found)}{variant.caveat}", (variant.edit,)))
    return actions


def _breaks_launch(group: KernelGroup, instances: list[Instance]) -> bool:
    notes = (note for each in instances for note in each.function.assembled.notes)
    is_ignored = any("ignored" in note.message.text for note in notes)
    return is_ignored or _failures(instances) > _failures(group.instances)


def _failures(instances: Sequence[Instance]) -> int:
    return sum(
        bool(each.launches.limits_broken(launch))
        for each in instances
        for launch in each.launches.of(each.function)
    )


def _score(instances: Sequence[Instance]) -> _Score:
    return _Score(max(each.spill for each in instances), min(map(_percent, instances)))


def _percent(instance: Instance) -> float:
    if instance.launch_occupancy:
        return instance.launch_occupancy.occupancy.percent
    found = occupancy(usage(instance.function, instance.binary.arch), UNKNOWN_BLOCK)
    return found.percent if found else 0


def _outcome(instances: list[Instance]) -> str:
    worst = worst_first(instances)[0]
    parts = [f"{worst.registers} regs", f"spills {worst.spill} B" if worst.spill else "no spills"]
    if worst.launch_occupancy:
        parts.append(f"{worst.launch_occupancy.text} occupancy")
    if worst.smem:
        parts.append(f"{format_bytes(worst.smem)} smem")
    text = ", ".join(parts)
    return f"{text} (worst: {short_name(worst.name, 40)})" if len(instances) > 1 else text
