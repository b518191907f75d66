import os
from collections.abc import Iterator

from cuda_lsp.ide.advisories import advisory_for
from cuda_lsp.ide.diagnostics.evidence import placed_notes
from cuda_lsp.ide.diagnostics.rule import Basis, Finding, Rule
from cuda_lsp.ide.file_analysis import FileAnalysis
from cuda_lsp.model.binary import Message, Related
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.compiler_output import missing_include
from cuda_lsp.syntax.names import readable

_FLAGS_ADVICE = (
    " Give cuda-lsp the include path: generate compile_commands.json, or add -I to flags in .cuda-lsp.toml."
)


def advised(message: Message) -> str:
    if "Unresolved extern function" in message.text:
        return f"{message.text}. If another unit defines it, add -rdc=true to the flags."
    return f"{message.text}.{_FLAGS_ADVICE}" if missing_include(message) else message.text


def _messages(analysis: FileAnalysis) -> Iterator[Finding]:
    found = [finding for each in analysis.binary.messages if (finding := _from_message(analysis.path, each))]
    yield from found
    errors = analysis.binary.errors
    if errors and not any(each.severity is Severity.ERROR for each in found):
        first = errors[0]
        related = (Related(first.place, first.text), *first.related) if first.place else ()
        text = f"{analysis.unit_name} does not compile: {advised(first)}" if first.place else first.text
        yield Finding(1, text, related=related, severity=Severity.ERROR)


def _from_message(path: str, message: Message) -> Finding | None:
    place, severity = message.place, message.severity
    if place is None:
        return None if severity is Severity.ERROR else Finding(1, message.text, severity=severity)
    if place.file == path:
        token = missing_include(message) or message.token
        return Finding(
            place.line,
            advised(message),
            token,
            message.occurrence,
            related=message.related,
            severity=severity,
        )
    here = next((each.place.line for each in message.related if each.place.file == path), None)
    if here is None or severity is not Severity.ERROR:
        return None
    text = f"In {os.path.basename(place.file)}: {advised(message)}"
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
