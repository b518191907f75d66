"""Compiles what the user has not written: other launch bounds, other flags, functions on their own."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from cuda_lsp.analysis.instances import Instance, instances_of
from cuda_lsp.build.compiler import Compiler
from cuda_lsp.build.job import Request
from cuda_lsp.features.comparison import comparison_table, flags_to_compare
from cuda_lsp.features.groups import Group
from cuda_lsp.features.offers import best_actions
from cuda_lsp.features.shown import Action, apply_edit
from cuda_lsp.features.variants import variants
from cuda_lsp.features.view import FileView
from cuda_lsp.model.build import Build, Place
from cuda_lsp.model.command import Target
from cuda_lsp.model.errors import UserError

_COMPARED_ARCHS = ("80", "86", "90", "120")


async def tune(compiler: Compiler, request: Request, view: FileView, group: Group) -> list[Action]:
    """Each title holds figures that were compiled from the text that its edit gives."""
    keys = {each.key for each in group.instances}
    outcomes = []
    for variant in variants(view, group):
        texts = {**request.texts, view.path: apply_edit(view.text, variant.edit)}
        build = await compiler.compile(replace(request, texts=texts, background=True, figures_only=True))
        if not build.failed:
            outcomes.append((variant, [each for each in instances_of(build) if each.key in keys]))
    return best_actions(group, outcomes)


async def compare(compiler: Compiler, requests: Sequence[Request], instance: Instance) -> str:
    shown = requests[0]
    trials = {}
    for added in flags_to_compare(instance):
        kept = (flag for flag in shown.command.flags if flag.partition("=")[0] != added.partition("=")[0])
        trials[added] = replace(shown, command=replace(shown.command, flags=(*kept, added)))
    usual = (Target(f"compute_{number}", f"sm_{number}") for number in _COMPARED_ARCHS)
    for target in [*(each.target for each in requests[1:]), *usual]:
        if target.real != shown.target.real.rstrip("af"):
            trials.setdefault(target.real, replace(shown, target=target))

    async def trial(request: Request) -> Instance | str:
        try:
            build = await compiler.compile(request)
        except UserError as error:
            return str(error)
        found = next((each for each in instances_of(build) if each.key == instance.key), None)
        errors = [message.text for message in build.messages if message.severity == "error"]
        return errors[0] if errors else found or "this instance is not compiled there"

    results = await asyncio.gather(*map(trial, trials.values()))
    return comparison_table(
        instance, [(f"as it is, {shown.target.real}", instance), *zip(trials, results, strict=True)]
    )


async def alone(compiler: Compiler, request: Request, places: tuple[Place, ...]) -> Build | None:
    """The device functions at these places. Only separate compilation emits one that nothing calls."""
    flags = (*(flag for flag in request.command.flags if not flag.startswith("-rdc")), "-rdc=true")
    command = replace(request.command, flags=flags, relocatable=True)
    build = await compiler.compile(replace(request, command=command, alone=places))
    return None if build.failed else build
