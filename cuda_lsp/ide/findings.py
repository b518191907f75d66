"""Diagnostics from the tools' messages, launches and expectations."""

import os
from collections.abc import Iterator

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import CompiledFunction, frames
from cuda_lsp.ide.advisories import advisory_for
from cuda_lsp.ide.expectations import breaches
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.placing import allowed_in, merged, on_line
from cuda_lsp.ide.types import Diagnostic
from cuda_lsp.model.binary import Launch, Message, Note, Related
from cuda_lsp.syntax.compiler_output import missing_include
from cuda_lsp.syntax.names import parse_name, readable, short_name

_FLAGS_ADVICE = (
    " Give cuda-lsp the include path: generate compile_commands.json, or add -I to flags in .cuda-lsp.toml."
)


def compile_findings(analysis: FileAnalysis) -> list[Diagnostic]:
    found = [
        diagnostic for message in analysis.binary.messages if (diagnostic := _from_message(analysis, message))
    ]
    errors = [message for message in analysis.binary.messages if message.severity == "error"]
    if errors and not any(diagnostic.severity == "error" for diagnostic in found):
        first = errors[0]
        related = (Related(first.place, first.text), *first.related) if first.place else ()
        text = f"{analysis.unit_name} does not compile: {advised(first)}" if first.place else first.text
        found.append(on_line(analysis, 1, "compile", "error", text, related=related))
    return merged(analysis, found)


def figure_findings(analysis: FileAnalysis) -> list[Diagnostic]:
    """Those that are known as soon as ptxas has ended."""
    found = [
        diagnostic
        for use in analysis.uses
        for note in use.function.assembled.notes
        if (diagnostic := _from_note(analysis, use, note))
    ]
    found += _launch_findings(analysis)
    found += [
        on_line(analysis, each.line, "expectation", "error", each.message) for each in breaches(analysis)
    ]
    return merged(analysis, found)


def _from_message(analysis: FileAnalysis, message: Message) -> Diagnostic | None:
    if message.place is None:
        is_error = message.severity == "error"
        return None if is_error else on_line(analysis, 1, "compile", message.severity, message.text)
    if message.place.file == analysis.path:
        return on_line(
            analysis,
            message.place.line,
            "compile",
            message.severity,
            advised(message),
            token=missing_include(message) or message.token,
            occurrence=message.occurrence,
            related=message.related,
        )
    here = next((each.place.line for each in message.related if each.place.file == analysis.path), None)
    if here is None or message.severity != "error":
        return None
    text = f"In {os.path.basename(message.place.file)}: {advised(message)}"
    return on_line(
        analysis,
        here,
        "compile",
        "error",
        text,
        related=(Related(message.place, message.text), *message.related),
    )


def _from_note(analysis: FileAnalysis, use: CompiledFunction, note: Note) -> Diagnostic | None:
    function, advisory = use.function, advisory_for(note.message)
    if advisory is None and note.message.severity != "warning":
        return None
    if advisory and advisory.kind == "setmaxnreg" and (not function.code or function.code.register_split):
        return None  # the message names no function, so only the machine code tells which one it means
    own = [*frames(function, note.chain, use.binary.sources.system), function.place]
    anchors = (
        group.line for group in analysis.groups if any(each.function is function for each in group.instances)
    )
    line = next((place.line for place in own if place.file == analysis.path), None) or next(anchors, None)
    if line is None or allowed_in(analysis, function, "advisory" if advisory else "compile"):
        return None
    token = "" if note.chain else parse_name(function.symbol).base
    if advisory is None:
        return on_line(analysis, line, "compile", "warning", readable(note.message.text), token=token)
    definition = analysis.outline.definition_at(line)
    if advisory.kind == "launch-bounds" and definition and definition.bounds:
        line, token = analysis.outline.line_at(definition.bounds[0]), "__launch_bounds__"
    return on_line(
        analysis,
        line,
        "advisory",
        "warning",
        f"{advisory.summary.rstrip('.')}. {advisory.advice}",
        token=token,
    )


def _launch_findings(analysis: FileAnalysis) -> Iterator[Diagnostic]:
    """Only where every instance that a launch can mean is certain to fail."""
    meant: dict[Launch, list[Instance]] = {}
    for instance in analysis.instances[0]:
        for launch in instance.launches.of(instance.function):
            meant.setdefault(launch, []).append(instance)
    failing = {
        launch: instances[0]
        for launch, instances in meant.items()
        if all(each.launches.failure(launch, each.function) for each in instances)
    }
    for launch in analysis.binary.launches if failing else ():
        kernel = failing.get(analysis.instances[0][0].launches.first_like(launch))
        if (
            kernel
            and launch.place.file == analysis.path
            and not allowed_in(analysis, kernel.function, "launch")
        ):
            related = (Related(kernel.function.place, f"{short_name(kernel.name)} is defined here"),)
            reason = kernel.launches.failure(launch, kernel.function)
            text = f"This launch fails on {analysis.binary.arch}. {reason}"
            yield on_line(analysis, launch.place.line, "launch", "error", text, related=related)


def advised(message: Message) -> str:
    if "Unresolved extern function" in message.text:
        return f"{message.text}. If another unit defines it, add -rdc=true to the flags."
    return f"{message.text}.{_FLAGS_ADVICE}" if missing_include(message) else message.text
