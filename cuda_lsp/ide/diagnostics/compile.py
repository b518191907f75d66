import os
from collections.abc import Iterator

from cuda_lsp.ide.advisories import advisory_for
from cuda_lsp.ide.diagnostics.evidence import placed_notes
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.ide.provenance import cure_text
from cuda_lsp.model.binary import Message, Related
from cuda_lsp.model.command import Command
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.compiler_output import missing_include
from cuda_lsp.syntax.names import readable

_FLAGS_ADVICE = (
    "Give cuda-lsp the include path: add -I to flags in .cuda-lsp.toml, or use `cuda-lsp capture`."
)


def advised(message: Message, command: Command) -> str:
    advice = message.cause
    if "Unresolved extern function" in message.text:
        advice = "If another unit defines it, add -rdc=true to the flags."
    elif message.cures:
        advice = f"It needs {' or '.join(map(cure_text, message.cures))}."
    elif missing_include(message) and not advice:
        build = command.unread_build
        advice = (
            f"Its folder may be in {os.path.basename(build.file)}, which is not read."
            if build
            else _FLAGS_ADVICE
        )
    return f"{message.text.rstrip('.')}. {advice}" if advice else message.text


def _messages(analysis: FileAnalysis) -> Iterator[Finding]:
    found = [finding for each in analysis.binary.messages if (finding := _from_message(analysis, each))]
    yield from found
    errors = analysis.binary.errors
    if errors and not any(each.severity is Severity.ERROR for each in found):
        first = errors[0]
        related = (Related(first.place, first.text), *first.related) if first.place else ()
        text = (
            f"{analysis.unit_name} does not compile: {advised(first, analysis.binary.command)}"
            if first.place
            else advised(first, analysis.binary.command)
        )
        yield Finding(1, text, related=related, severity=Severity.ERROR)


def _from_message(analysis: FileAnalysis, message: Message) -> Finding | None:
    path, place, severity = analysis.path, message.place, message.severity
    text = advised(message, analysis.binary.command)
    if place is None:
        return None if severity is Severity.ERROR else Finding(1, message.text, severity=severity)
    if place.file == path:
        token = missing_include(message) or message.token
        return Finding(
            place.line,
            text,
            token,
            message.occurrence,
            related=message.related,
            severity=severity,
        )
    here = next((each.place.line for each in message.related if each.place.file == path), None)
    if here is None or severity is not Severity.ERROR:
        return None
    text = f"In {os.path.basename(place.file)}: {text}"
    return Finding(here, text, related=(Related(place, message.text), *message.related), severity=severity)


def _ptxas_warnings(analysis: FileAnalysis) -> Iterator[Finding]:
    for note, function, line, token in placed_notes(analysis):
        if note.message.severity is Severity.WARNING and advisory_for(note.message) is None:
            yield Finding(
                line, readable(note.message.text), token, kernel=function, severity=Severity.WARNING
            )


RULE = Rule(
    severity=None,
    given_for="Errors and warnings of nvcc, the preprocessor and ptxas. "
    "An error in a header also shows on the line that leads to it.",
    not_given_for="Code that only the host pass sees.",
    checks={Basis.MESSAGES: _messages, Basis.FIGURES: _ptxas_warnings},
)
