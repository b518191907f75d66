"""What a compile is asked for."""

from collections.abc import Mapping

from msgspec import Struct

from cuda_lsp.model.binary import Place
from cuda_lsp.model.command import Command, Target


class CompileInput(Struct, frozen=True):
    """With the files on disk, all that decides a result."""

    command: Command
    target: Target
    texts: Mapping[str, str]  # what stands in for files on disk, by real path
    # Paths that are otherwise than on disk: each is a link to its value, or is not there.
    layout: Mapping[str, str | None] = {}
    alone: tuple[Place, ...] = ()  # compile only the device functions whose names are here


class Focus(Struct):
    """Where the user is. It decides only what is done first. `wanted` follows the screen during a compile."""

    path: str
    edited_line: int | None = None
    symbol: str | None = None  # the selected instance of the kernel under edit
    wanted: range = range(0)  # kernels whose names are on these lines go first
