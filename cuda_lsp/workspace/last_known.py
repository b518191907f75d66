"""A file's last figures, which are shown as stale while its first compile runs."""

from msgspec import Struct
from msgspec.structs import replace

from cuda_lsp.host.cache import Cache, key_of
from cuda_lsp.model.binary import Binary, Stage
from cuda_lsp.model.command import Target
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.workspace.scheduler import Result, Unit


class _LastKnown(Struct, frozen=True):
    text: str
    target: Target
    binary: Binary


def remember(cache: Cache, path: str, text: str, target: Target, binary: Binary) -> None:
    bare = tuple(replace(each, assembled=replace(each.assembled, code=None)) for each in binary.functions)
    figures = replace(binary, stage=Stage.FIGURES, functions=bare, messages=())
    cache.put(key_of("last known", path), _LastKnown(text, target, figures))


def recall(cache: Cache, path: str) -> tuple[Result, str] | None:
    """With its text. Its generation is one that no unit ever has."""
    if (found := cache.get(key_of("last known", path), _LastKnown)) is None:
        return None
    given = CompileInput(found.binary.command, found.target, {path: found.text})
    return Result(Unit(given.command.unit), -1, found.binary, given), found.text
