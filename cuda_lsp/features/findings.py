"""Diagnostics from the tools' messages, launches and expectations."""

import os
from collections.abc import Iterator

from cuda_lsp.analysis.instances import Instance
from cuda_lsp.analysis.lines import Use, frames
from cuda_lsp.features.advisories import advisory_for
from cuda_lsp.features.expectations import breaches
from cuda_lsp.features.placing import allowed_in, merged, on_line
from cuda_lsp.features.shown import Finding
from cuda_lsp.features.view import FileView
from cuda_lsp.model.build import Launch, Message, Note, Related
from cuda_lsp.parse.messages import missing_include
from cuda_lsp.parse.names import parse_name, readable, short_name

_FLAGS_ADVICE = (
    " Give cuda-lsp the include path: generate compile_commands.json, or add -I to flags in .cuda-lsp.toml."
)


def compile_findings(view: FileView) -> list[Finding]:
    found = [finding for message in view.build.messages if (finding := _from_message(view, message))]
    errors = [message for message in view.build.messages if message.severity == "error"]
    if errors and not any(finding.severity == "error" for finding in found):
        first = errors[0]
        related = (Related(first.place, first.text), *first.related) if first.place else ()
        text = f"{view.unit_name} does not compile: {advised(first)}" if first.place else first.text
        found.append(on_line(view, 1, "compile", "error", text, related=related))
    return merged(view, found)


def figure_findings(view: FileView) -> list[Finding]:
    """Those that are known as soon as ptxas has ended."""
    found = [
        finding
        for use in view.uses
        for note in use.function.assembled.notes
        if (finding := _from_note(view, use, note))
    ]
    found += _launch_findings(view)
    found += [on_line(view, each.line, "expectation", "error", each.message) for each in breaches(view)]
    return merged(view, found)


def _from_message(view: FileView, message: Message) -> Finding | None:
    if message.place is None:
        is_error = message.severity == "error"
        return None if is_error else on_line(view, 1, "compile", message.severity, message.text)
    if message.place.file == view.path:
        return on_line(
            view,
            message.place.line,
            "compile",
            message.severity,
            advised(message),
            token=missing_include(message) or message.token,
            occurrence=message.occurrence,
            related=message.related,
        )
    here = next((each.place.line for each in message.related if each.place.file == view.path), None)
    if here is None or message.severity != "error":
        return None
    text = f"In {os.path.basename(message.place.file)}: {advised(message)}"
    return on_line(
        view, here, "compile", "error", text, related=(Related(message.place, message.text), *message.related)
    )


def _from_note(view: FileView, use: Use, note: Note) -> Finding | None:
    function, advisory = use.function, advisory_for(note.message)
    if advisory is None and note.message.severity != "warning":
        return None
    if advisory and advisory.kind == "setmaxnreg" and (not function.code or function.code.register_split):
        return None  # the message names no function, so only the machine code tells which one it means
    own = [*frames(function, note.chain, use.build.sources.system), function.place]
    anchors = (
        group.line for group in view.groups if any(each.function is function for each in group.instances)
    )
    line = next((place.line for place in own if place.file == view.path), None) or next(anchors, None)
    if line is None or allowed_in(view, function, "advisory" if advisory else "compile"):
        return None
    token = "" if note.chain else parse_name(function.symbol).base
    if advisory is None:
        return on_line(view, line, "compile", "warning", readable(note.message.text), token=token)
    definition = view.outline.definition_at(line)
    if advisory.kind == "launch-bounds" and definition and definition.bounds:
        line, token = view.outline.line_at(definition.bounds[0]), "__launch_bounds__"
    return on_line(
        view, line, "advisory", "warning", f"{advisory.summary.rstrip('.')}. {advisory.advice}", token=token
    )


def _launch_findings(view: FileView) -> Iterator[Finding]:
    """Only where every instance that a launch can mean is certain to fail."""
    meant: dict[Launch, list[Instance]] = {}
    for instance in view.instances[0]:
        for launch in instance.launches.of(instance.function):
            meant.setdefault(launch, []).append(instance)
    failing = {
        launch: instances[0]
        for launch, instances in meant.items()
        if all(each.launches.failure(launch, each.function) for each in instances)
    }
    for launch in view.build.launches if failing else ():
        kernel = failing.get(view.instances[0][0].launches.first_like(launch))
        if kernel and launch.place.file == view.path and not allowed_in(view, kernel.function, "launch"):
            related = (Related(kernel.function.place, f"{short_name(kernel.name)} is defined here"),)
            reason = kernel.launches.failure(launch, kernel.function)
            text = f"This launch fails on {view.build.arch}. {reason}"
            yield on_line(view, launch.place.line, "launch", "error", text, related=related)


def advised(message: Message) -> str:
    if "Unresolved extern function" in message.text:
        return f"{message.text}. If another unit defines it, add -rdc=true to the flags."
    return f"{message.text}.{_FLAGS_ADVICE}" if missing_include(message) else message.text
