"""What the preprocessor, the front end and nvcc said about the source."""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from cuda_lsp.backends.job import Job
from cuda_lsp.backends.toolchain import NO_HOST_COMPILER
from cuda_lsp.host.failures import Output, StepFailed
from cuda_lsp.model.binary import Message, Place, Related
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.figures import Severity
from cuda_lsp.syntax.compiler_output import parse_messages
from cuda_lsp.syntax.preprocessed import include_sites

_MAX_MESSAGES = 200
_DRIVER_FAILED = re.compile(r"^nvcc fatal", re.M)  # it has accepted the flags in a dry run


def messages_in(output: Output, tool: str, job: Job) -> list[Message]:
    """A failure that names no error in the source is a fault."""
    if "cc1plus'" in output.log and "cannot execute" in output.log:
        raise UserError(NO_HOST_COMPILER)
    end = Place(job.unit, job.text_of(job.unit).rstrip().count("\n") + 1)
    found = parse_messages(output.log, job.resolve, end)
    names_an_error = any(each.severity is Severity.ERROR for each in found) and not _DRIVER_FAILED.search(
        output.log
    )
    if output.blames_the_machine or (output.status and not names_an_error):
        raise StepFailed(f"{tool} failed: {output.summary}")
    return found


def for_display(messages: Iterable[Message], preprocessed: bytes, job: Job) -> tuple[Message, ...]:
    """Errors first. One in a header gets the includes that lead to it, so that every file can show it."""
    distinct = (each for each in dict.fromkeys(messages) if each.severity is not Severity.HINT)
    kept = sorted(distinct, key=lambda each: each.severity is not Severity.ERROR)[:_MAX_MESSAGES]

    def lacks_includers(each: Message) -> bool:
        in_header = each.severity is Severity.ERROR and each.place is not None and each.place.file != job.unit
        return in_header and not any("included from" in related.text for related in each.related)

    sites = include_sites(preprocessed, job.resolve) if any(map(lacks_includers, kept)) else {}
    return tuple(
        replace(each, related=(*each.related, *_includers(each, sites, job.unit)))
        if lacks_includers(each)
        else each
        for each in kept
    )


def _includers(message: Message, sites: Mapping[str, Place], unit: str) -> Iterator[Related]:
    place, seen = message.related[-1].place if message.related else message.place, {unit}
    while place and place.file not in seen:
        seen.add(place.file)
        if place := sites.get(place.file):
            yield Related(place, "included from here")
