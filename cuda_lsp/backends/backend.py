"""The seam between deciding what to compile and compiling it."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from cuda_lsp.backends.assembly import Assembly
from cuda_lsp.backends.job import Job
from cuda_lsp.backends.translation_unit import TranslationUnit
from cuda_lsp.model.binary import Binary

type Publish = Callable[[Binary], None]


class Compilation(Struct, frozen=True):
    binary: Binary
    unit: TranslationUnit
    assembly: Assembly | None = None  # its cubins, where the binary still lacks their machine code


class Backend(Protocol):
    async def compile(self, job: Job, publish: Publish) -> Compilation:
        """Compiles as far as the figures of every kernel, and publishes any that come sooner."""
