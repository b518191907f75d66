"""Errors and warnings of the preprocessor, the front end and nvcc itself."""

import re

from msgspec.structs import replace

from cuda_lsp.model.binary import Message, Place, Related
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.preprocessed import Resolve
from cuda_lsp.syntax.source import tokens

_KINDS = r"(?P<kind>(?:catastrophic |fatal |internal )?error|warning|remark|note)"
_FRONT_END = re.compile(
    rf"(?P<file>\S.*?)\((?P<line>\d+)\): {_KINDS}(?: #?C?[\d-]+D?)? ?: (?P<text>.*)", re.I
)
_AT_END = re.compile(rf"At end of source: {_KINDS}(?: #[\d-]+D?)?: (?P<text>.*)")
_HOST = re.compile(rf"(?P<file>\S.*?):(?P<line>\d+):(?:\d+:)? {_KINDS}: (?P<text>.*)")
_TOOL = re.compile(
    r"(?:(?:nvcc|cc1plus|gcc|g\+\+|clang\S*|<command-line>) ?:? )?"
    r"(?P<kind>(?:fatal |command-line )?error|fatal|warning)(?: #[\d-]+D?)?\s*: (?P<text>.*)",
    re.I,
)
_INCLUDED_FROM = re.compile(r"(?:In file included| +) from (?P<file>.*?):(?P<line>\d+)(?::\d+)?[,:]")
_CONTEXT = re.compile(
    r"\s+(?:detected during:? ?)?(?P<text>.*?) ?at line (?P<line>\d+)(?: of (?P<file>.*?))? ?"
)
_CARET = re.compile(r"[\s|]*\^~*\s*")
_MISSING = re.compile(r"(?:^|')([^']+?)(?:: No such file or directory|' file not found)")


def parse_messages(output: str, resolve: Resolve, end: Place) -> list[Message]:
    """`end` is the unit's last line. Remarks come back with the severity `hint`."""
    messages: list[Message] = []
    includers: list[Related] = []
    previous = ""
    continuing = False
    for line in re.split(r"\r?\n", output):  # echoed source can hold a form feed
        located = _FRONT_END.fullmatch(line) or _HOST.fullmatch(line)
        last = messages[-1] if messages else None
        if located:
            place = Place(resolve(located["file"]), int(located["line"]))
            if located["kind"] != "note":
                related = tuple(includers)
                messages.append(Message(_severity(located["kind"]), located["text"], place, related=related))
            elif last:
                messages[-1] = replace(last, related=(*last.related, Related(place, located["text"])))
            includers = []
            continuing = located["kind"] != "note"
        elif found := _AT_END.fullmatch(line):
            messages.append(Message(_severity(found["kind"]), found["text"], end))
            continuing = True
        elif found := _INCLUDED_FROM.fullmatch(line):
            includers.append(Related(Place(resolve(found["file"]), int(found["line"])), "included from here"))
        elif found := _TOOL.fullmatch(line):
            messages.append(Message(_severity(found["kind"]), found["text"]))
        elif not line.strip():
            continuing = False
        elif last and last.place and continuing:
            messages[-1] = _continued(last, last.place, line, previous, resolve)
        previous = line
    return messages


def missing_include(message: Message) -> str | None:
    found = _MISSING.search(message.text)
    return found[1] if found and message.severity is Severity.ERROR else None


def _continued(message: Message, place: Place, line: str, previous: str, resolve: Resolve) -> Message:
    if _CARET.fullmatch(line):
        column = line.index("^")
        start = previous.find("|") + 1 if "|" in line else 0
        token = next(iter(tokens(previous[column:])), "")
        return replace(message, token=token, occurrence=tokens(previous[start:column]).count(token))
    if (context := _CONTEXT.fullmatch(line)) and line.startswith(" " * 10):
        # The front end leaves the file out where it is the message's own.
        file = resolve(context["file"].strip('"')) if context["file"] else place.file
        related = Related(Place(file, int(context["line"])), context["text"])
        return replace(message, related=(*message.related, related))
    if line.strip().startswith(("argument types are", "operand types are", "object type is")):
        return replace(message, text=f"{message.text}; {line.strip()}")
    return message


def _severity(kind: str) -> Severity:
    kind = kind.lower()
    return {"warning": Severity.WARNING, "remark": Severity.HINT}.get(kind, Severity.ERROR)
