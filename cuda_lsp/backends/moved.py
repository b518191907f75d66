"""Edits that change no code: the last build still holds, on other lines."""

import re
from collections.abc import Callable, Mapping
from functools import cache

from msgspec.structs import replace

from cuda_lsp.backends.inputs import Fingerprint
from cuda_lsp.host.files import text_of
from cuda_lsp.model.binary import Binary, Place, Sources
from cuda_lsp.syntax import source
from cuda_lsp.syntax.macros import names_that_depend_on
from cuda_lsp.syntax.preprocessed import is_library

_CONDITION = re.compile(r"# ?(?:el)?if\b")


def moved_build(
    binary: Binary,
    before: Fingerprint,
    now: Fingerprint,
    old_texts: Mapping[str, str],
    texts: Mapping[str, str],
) -> Binary | None:
    """The build with its places moved, if nothing but comments and spacing differ."""
    if now.rest != before.rest or now.own.keys() != before.own.keys():
        return None
    moves: dict[Place, Place] = {}

    @cache
    def line_macros() -> set[str]:
        handwritten = [text_of(path, texts) for path in now.own if path in texts or not is_library(path)]
        return names_that_depend_on("__LINE__", handwritten)

    for path, digest in now.own.items():
        if digest != before.own[path]:
            if path not in old_texts or path not in texts:
                return None
            if (lines := _moves(path, old_texts[path], texts[path], binary.sources, line_macros)) is None:
                return None
            moves.update(lines)
    if moves and any(" line " in message.text for message in binary.messages):
        return None
    binary = replace(binary, sources=replace(binary.sources, own=now.own))
    return relocated(binary, lambda place: moves.get(place, place))


def relocated(binary: Binary, move: Callable[[Place], Place]) -> Binary:
    sources = binary.sources
    return replace(
        binary,
        sources=replace(
            sources,
            numbered=frozenset(map(move, sources.numbered)),
            quoting=frozenset(map(move, sources.quoting)),
        ),
        functions=tuple(replace(each, places=tuple(map(move, each.places))) for each in binary.functions),
        messages=tuple(
            replace(
                message,
                place=message.place and move(message.place),
                related=tuple(replace(each, place=move(each.place)) for each in message.related),
            )
            for message in binary.messages
        ),
        launches=tuple(replace(launch, place=move(launch.place)) for launch in binary.launches),
        sites=tuple((move(kernel), move(site)) for kernel, site in binary.sites),
    )


def _moves(
    path: str, old: str, new: str, sources: Sources, line_macros: Callable[[], set[str]]
) -> dict[Place, Place] | None:
    old_lines, new_lines = source.code_lines(old), source.code_lines(new)
    if len(old_lines) != len(new_lines) or Place(path, 0) in sources.numbered:
        return None
    moves, decides = {}, False
    for (old_number, old_code), (new_number, new_code) in zip(old_lines, new_lines, strict=True):
        place = Place(path, old_number)
        if old_code != new_code:
            spacing_counts = old_code[:1] in "#\0" or '"' in old_code or place in sources.quoting
            if spacing_counts or source.tokens(old_code) != source.tokens(new_code):
                return None
        if old_number != new_number:
            # A condition leaves no trace in the preprocessed text, and can go on over several lines.
            decides = bool(_CONDITION.match(old_code)) or (decides and old_code.startswith("\0"))
            if place in sources.numbered or (
                decides and not line_macros().isdisjoint(source.tokens(old_code))
            ):
                return None
            moves[place] = Place(path, new_number)
    return moves
