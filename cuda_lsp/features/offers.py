"""Which of the compiled variants are worth offering."""

from collections.abc import Sequence

from cuda_lsp.analysis.instances import Instance, worst_first
from cuda_lsp.analysis.launching import usage
from cuda_lsp.analysis.occupancy import occupancy
from cuda_lsp.features.meanings import format_bytes
from cuda_lsp.features.shown import Action
from cuda_lsp.features.variants import UNKNOWN_BLOCK, Variant
from cuda_lsp.features.view import Group
from cuda_lsp.parse.names import short_name

_TOLERABLE_SPILL = 256  # bytes; no gain in occupancy is worth offering more new spills than this


def best_actions(group: Group, outcomes: Sequence[tuple[Variant, list[Instance]]]) -> list[Action]:
    """The variants that break no launch, and that neither today's code nor another variant beats."""
    now = _score(group.instances)
    sound = [
        (variant, worst_first(each)) for variant, each in outcomes if each and not _breaks_launch(group, each)
    ]
    scores = [_score(instances) for variant, instances in sound if not variant.spills_to_shared]
    actions, seen = [], {now}
    for variant, instances in sound:
        score = _score(instances)
        rivals = [now] if variant.spills_to_shared else [now, *scores]
        beaten = any(other != score and other[0] <= score[0] and other[1] >= score[1] for other in rivals)
        beaten |= score[0] > max(now[0], _TOLERABLE_SPILL)
        if beaten or score in seen or (variant.spills_to_shared and score[0] >= now[0]):
            continue
        seen.add(score)
        actions.append(Action(f"{variant.title}: {_outcome(instances)}{variant.caveat}", (variant.edit,)))
    return actions


def _breaks_launch(group: Group, instances: list[Instance]) -> bool:
    def failures(found: list[Instance]) -> int:
        return sum(
            bool(e.launches.failure(launch, e.function))
            for e in found
            for launch in e.launches.of(e.function)
        )

    ignored = any(
        "ignored" in note.message.text for each in instances for note in each.function.assembled.notes
    )
    return ignored or failures(instances) > failures(group.instances)


def _score(instances: Sequence[Instance]) -> tuple[int, float]:
    """The worst spill and the worst occupancy."""

    def percent(each: Instance) -> float:
        found = (
            each.sizing.occupancy
            if each.sizing
            else occupancy(usage(each.function, each.build.arch), UNKNOWN_BLOCK)
        )
        return found.percent if found else 0

    return max(each.spill for each in instances), min(map(percent, instances))


def _outcome(instances: list[Instance]) -> str:
    worst = instances[0]
    parts = [f"{worst.registers} regs", f"spills {worst.spill} B" if worst.spill else "no spills"]
    parts += [f"{worst.sizing.text} occupancy"] if worst.sizing else []
    parts += [f"{format_bytes(worst.smem)} smem"] if worst.smem else []
    return ", ".join(parts) + (f" (worst: {short_name(worst.name, 40)})" if len(instances) > 1 else "")
