"""Puts what the steps of a compile have given together."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cuda_lsp.backends.assembly import Assembly
from cuda_lsp.backends.backend import Compilation
from cuda_lsp.backends.job import Job
from cuda_lsp.backends.messages import for_display
from cuda_lsp.backends.translation_unit import TranslationUnit
from cuda_lsp.model.binary import Binary, Message, Shortcut, Stage
from cuda_lsp.model.figures import ModuleFigures
from cuda_lsp.syntax.compiler_output import missing_include
from cuda_lsp.syntax.line_directives import has_line_directives, true_place


def read_unit(job: Job, text: bytes) -> TranslationUnit:
    """With all that `compilation` will ask of it. Call it off the event loop."""
    unit = TranslationUnit(job, text)
    _ = unit.tile_kernels
    return unit


def compilation(
    job: Job,
    unit: TranslationUnit,
    said: Sequence[Message],
    assembly: Assembly | None,
    shortcuts: Iterable[Shortcut] = (),
) -> Compilation:
    """Without an assembly, the source has errors."""
    messages = for_display([*said, *(assembly.errors if assembly else ())], unit.text, job)
    failed = assembly is None or bool(assembly.errors)
    lacks_code = assembly is not None and not failed and bool(assembly.cubins)
    binary = Binary(
        command=job.command,
        arch=job.input.target.real,
        toolkit=job.tools.toolkit,
        stage=Stage.FIGURES if lacks_code else Stage.COMPLETE,
        sources=replace(unit.sources, missing=tuple(filter(None, map(missing_include, messages)))),
        functions=assembly.functions() if assembly else (),
        messages=messages,
        module=(assembly and assembly.figures) or ModuleFigures(),
        tile_kernels=unit.tile_kernels,
        shortcuts=frozenset(shortcuts),
        failed=failed,
        seconds=job.seconds if assembly else 0.0,
    )
    if any(map(has_line_directives, job.changed_texts.values())):
        binary = binary.relocated(true_place)
    return Compilation(binary, unit, assembly if lacks_code else None)
