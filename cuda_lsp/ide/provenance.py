"""How a binary was compiled, and what that means for its figures."""

import os
import shlex
from collections.abc import Iterator

from cuda_lsp.ide import markdown as md
from cuda_lsp.ide.types import count
from cuda_lsp.model.binary import Binary, Link
from cuda_lsp.model.command import ROUTINE_DROPS, Command, Cure, UnreadBuild
from cuda_lsp.syntax.names import readable

_MAX_DROPPED, _MAX_FLAGS_LENGTH = 8, 400


def flags_of(command: Command) -> list[str]:
    words = (
        option + value if len(option) == 2 else f"{option} {value}" for option, value in command.preprocessor
    )
    return [*command.flags, *(word if " " in word[:11] else shlex.quote(word) for word in words)]


def cure_text(cure: Cure, start: str | None = None) -> str:
    return shlex.join([*cure.words(start), *[f"-arch={cure.arch}"] * bool(cure.arch)])


def unread_note(build: UnreadBuild) -> str:
    state = "has changed since it was read" if build.has_changed else "was not read"
    return (
        f"{build.file} {state}, so these may not be the build's flags. In its folder, run `{build.remedy}`."
    )


def flag_notes(command: Command) -> Iterator[str]:
    if command.guessed:
        yield f"These flags are guessed: {' '.join(map(cure_text, command.guessed))}."
    if command.unread_build:
        yield unread_note(command.unread_build)


def caveats(command: Command) -> Iterator[str]:
    yield from flag_notes(command)
    if command.debug_dropped:
        yield "The build itself uses -G and is unoptimised. These figures are without it; keepDebug keeps it."
    for compiler in command.untrusted:
        yield f"{compiler} is inside the workspace and was not run. Trust it, or name it as your nvcc."
    if command.translated:
        yield "The build uses clang. This was compiled by nvcc instead, so the build's figures can differ."


def notes(binary: Binary) -> list[str]:
    """All that a reader of its figures must know."""
    dropped = (
        f"{each.flag[:200]} was left out ({each.reason}), so the build's figures can differ."
        for each in binary.command.dropped_that_may_matter
    )
    tiles = (f"{name} is a tile kernel, and those are not analysed." for name, _ in binary.tile_kernels)
    return [
        *_linking(binary),
        *caveats(binary.command),
        *dropped,
        *tiles,
        *_unknown_launches(binary),
        *binary.limitations,
        *binary.remarks,
    ]


def _linking(binary: Binary) -> Iterator[str]:
    link = binary.link or Link()
    if any(each.is_before_linking for each in binary.kernels):
        missing = sorted({readable(name) for each in link.kernels.values() for name in each.undefined})
        causes = [f"No unit defines {', '.join(missing[:5])}"] * bool(missing) + [link.problem.rstrip(".")]
        why = "".join(f" {each[0].upper()}{each[1:]}." for each in causes if each)
        yield f"Some figures are from before linking: calls into other units can raise them.{why}"
    if link.units:
        names = ", ".join(map(os.path.basename, link.units[:8]))
        yield f"Linked with {names}{', …' * (len(link.units) > 8)}."
    if link.kernels and binary.command.link_time_optimised:
        yield "The figures are those of -dlto. The lines and the listing are from before it."


def _unknown_launches(binary: Binary) -> Iterator[str]:
    if binary.host and binary.host.problem:
        yield f"Launches are not known: {binary.host.problem.rstrip('.')}."


def provenance(binary: Binary) -> Iterator[str]:
    command = binary.command
    yield from map(
        md.prose, (*_linking(binary), *binary.limitations, *_unknown_launches(binary), *caveats(command))
    )
    flags = " ".join([f"-arch={binary.arch}", *flags_of(command)])
    flags = flags if len(flags) <= _MAX_FLAGS_LENGTH else f"{flags[:_MAX_FLAGS_LENGTH]}…"
    unit = md.code(os.path.basename(command.unit))
    yield f"{binary.toolkit} compiled {unit} with {md.code(flags)}, from {md.plain(command.origin)}."
    notable = [each for each in command.dropped if each.reason not in ROUTINE_DROPS]
    notable.sort(key=lambda each: each not in command.dropped_that_may_matter)
    listed = [f"{md.code(each.flag[:80])} ({md.plain(each.reason)})" for each in notable[:_MAX_DROPPED]]
    if others := len(command.dropped) - len(listed):
        listed.append(f"{count(others, 'other flag' if listed else 'flag')} that `cuda-lsp doctor` lists")
    if listed:
        yield f"Left out: {', '.join(listed)}."
