"""Compiles what the user has not written: other launch bounds, other flags, functions on their own."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from cuda_lsp.analysis.instances import Instance, instances_of
from cuda_lsp.backends.compiler import Compiler
from cuda_lsp.host.processes import Priority
from cuda_lsp.ide.comparison import comparison_table, flags_to_compare
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.kernel_accesses import KernelAccesses
from cuda_lsp.ide.outlines import Outlines
from cuda_lsp.ide.padding import padding_title, paddings, worst_conflict
from cuda_lsp.ide.tuning_results import best_actions
from cuda_lsp.ide.tuning_variants import variants
from cuda_lsp.ide.types import Action, apply_edit
from cuda_lsp.model.binary import Binary, Place, Stage
from cuda_lsp.model.command import Target
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax.outline import outline
from cuda_lsp.syntax.variables import Variable

_COMPARED_ARCHS = ("80", "86", "90", "120")


async def tune(
    compiler: Compiler, given: CompileInput, analysis: FileAnalysis, group: KernelGroup
) -> list[Action]:
    """Each title holds figures that were compiled from the text that its edit gives."""
    keys = {each.signature for each in group.instances}
    outcomes = []
    for variant in variants(analysis, group):
        texts = {**given.texts, analysis.path: apply_edit(analysis.text, variant.edit)}
        binary = await compiler.compile(
            replace(given, texts=texts), "what if", until=Stage.FIGURES, priority=Priority.BACKGROUND
        )
        if not binary.failed:
            # No variant changes the host code.
            found = instances_of(replace(binary, host=analysis.binary.host, blocks=analysis.binary.blocks))
            outcomes.append((variant, [each for each in found if each.key in keys]))
    return best_actions(group, outcomes)


async def pad(
    compiler: Compiler, given: CompileInput, analysis: FileAnalysis, instance: Instance, array: Variable
) -> list[Action]:
    """The smallest padding that cures the array's conflicts, else the one that lessens them most."""
    best, least = [], worst_conflict(analysis.accesses(instance), array.name)
    for padding in paddings(analysis.outline, array):
        text = apply_edit(analysis.text, padding.edit)
        changed = replace(given, texts={**given.texts, analysis.path: text})
        binary = await compiler.compile(changed, "padding", priority=Priority.BACKGROUND)
        binary = replace(binary, host=instance.binary.host, blocks=instance.binary.blocks)
        after = next((each for each in instances_of(binary) if each.key == instance.signature), None)
        if binary.failed or after is None:
            break
        kernel = KernelAccesses(after, Outlines(binary.sources, lambda _: "", {analysis.path: outline(text)}))
        if 0 < (conflict := await asyncio.to_thread(worst_conflict, kernel, array.name)) < least:
            best, least = (
                [Action(padding_title(padding, instance, after, conflict), (padding.edit,))],
                conflict,
            )
        if least <= 1:
            break
    return best


async def compare(
    compiler: Compiler, inputs: Sequence[CompileInput], instance: Instance, priority: Priority
) -> str:
    shown = inputs[0]
    trials = {}
    for added in flags_to_compare(instance):
        kept = (flag for flag in shown.command.flags if flag.partition("=")[0] != added.partition("=")[0])
        trials[added] = replace(shown, command=replace(shown.command, flags=(*kept, added)))
    usual = (Target(f"compute_{number}", f"sm_{number}") for number in _COMPARED_ARCHS)
    for target in [*(each.target for each in inputs[1:]), *usual]:
        if target.real != shown.target.real.rstrip("af"):
            trials.setdefault(target.real, replace(shown, target=target))

    async def trial(given: CompileInput) -> Instance | str:
        try:
            binary = await compiler.compile(given, "comparison", priority=priority)
        except UserError as error:
            return str(error)
        binary = replace(binary, host=instance.binary.host, blocks=instance.binary.blocks)
        found = next((each for each in instances_of(binary) if each.key == instance.signature), None)
        return binary.errors[0].text if binary.errors else found or "this instance is not compiled there"

    results = await asyncio.gather(*map(trial, trials.values()))
    return comparison_table(
        instance, [(f"as it is, {shown.target.real}", instance), *zip(trials, results, strict=True)]
    )


async def alone(
    compiler: Compiler, given: CompileInput, places: tuple[Place, ...], priority: Priority
) -> Binary | None:
    """The device functions at these places. Only separate compilation emits one that nothing calls."""
    flags = (*(flag for flag in given.command.flags if not flag.startswith("-rdc")), "-rdc=true")
    command = replace(given.command, flags=flags, relocatable=True)
    binary = await compiler.compile(
        replace(given, command=command, alone=places), "uncalled functions", priority=priority
    )
    return None if binary.failed else binary
