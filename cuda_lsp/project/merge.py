"""Merges the build's command, `.cuda-lsp.toml` and the user's settings into one Command."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from cuda_lsp.model.command import Command, Dropped, DropReason
from cuda_lsp.project.compilers import CompilerGate, locate
from cuda_lsp.project.config import CONFIG_NAME, ConfigSection
from cuda_lsp.project.flags import Flags, FlagSource
from cuda_lsp.project.invocation import Invocation
from cuda_lsp.project.nvcc_options import NVCC
from cuda_lsp.project.options_files import OptionsFiles
from cuda_lsp.project.targets import configured_targets
from cuda_lsp.project.words import split_options_file
from cuda_lsp.settings import Settings


class CommandSources(NamedTuple):
    """All that has a say in a unit's command."""

    origin: str
    borrowed: bool
    build: Invocation
    config_path: str  # empty without such a file
    config: ConfigSection
    settings: Settings
    settings_folder: str
    inputs: tuple[str, ...]


def merge_command(unit: str, sources: CommandSources, gate: CompilerGate) -> Command:
    build, config, settings = sources.build, sources.config, sources.settings
    files = OptionsFiles()
    flags = Flags()

    def apply(source: str, words: Sequence[str], folder: str, keeps_debug: bool) -> str | None:
        words = files.expand([word.replace("\0", "") for word in words], folder, split_options_file)
        return flags.apply(FlagSource(source, folder, NVCC.parse(words), keeps_debug))

    build_host = flags.apply(
        FlagSource(sources.origin, build.folder, build.arguments(files), settings.keep_debug)
    )
    build_targets = flags.targets

    config_folder = os.path.dirname(sources.config_path)
    if named := apply(sources.config_path, config.flags, config_folder, settings.keep_debug):
        flags.dropped.append(Dropped(f"-ccbin {named}", DropReason.NAMED_BY_PROJECT))
    if config.archs:
        flags.targets = configured_targets(config.archs, build_targets, sources.config_path)

    own_host = apply("The flags setting", settings.flags, sources.settings_folder, keeps_debug=True)
    if settings.archs:
        flags.targets = configured_targets(settings.archs, build_targets, "The archs setting")

    nvcc = host_compiler = None
    if settings.nvcc:
        nvcc = locate(settings.nvcc, sources.settings_folder)
    elif not build.is_clang:
        nvcc = gate.nvcc(build.compiler, build.folder)
    if own_host:
        host_compiler = locate(own_host, sources.settings_folder)
    elif build_host:
        host_compiler = gate.host_compiler(build_host, build.folder)

    barred = gate.barred_folders()

    return Command(
        unit=unit,
        origin=sources.origin + (f", with {CONFIG_NAME}" if config.flags or config.archs else ""),
        nvcc=nvcc,
        host_compiler=host_compiler,
        flags=flags.kept,
        preprocessor=flags.preprocessor,
        targets=flags.targets,
        built_archs=flags.virtual_archs,
        spellings=tuple((path, written) for path, written in flags.spellings.items() if path != written),
        prefix_maps=tuple(flags.prefix_maps),
        link_time_optimised=flags.link_time_optimised,
        relocatable=flags.relocatable,
        debug_dropped=flags.debug_dropped,
        translated=build.is_clang,
        borrowed=sources.borrowed,
        dropped=tuple(dict.fromkeys([*build.dropped, *gate.dropped, *flags.dropped])),
        untrusted=tuple(dict.fromkeys(gate.untrusted)),
        barred=barred,
        inputs=tuple(dict.fromkeys([*sources.inputs, *files.read])),
    )
