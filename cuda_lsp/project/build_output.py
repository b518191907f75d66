"""The nvcc commands among those that a build has run or printed."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from cuda_lsp.host.files import absolute
from cuda_lsp.project.database import Entry
from cuda_lsp.project.invocation import compiles_cuda, invocation_of
from cuda_lsp.project.nvcc_options import NVCC
from cuda_lsp.project.sources import HOST_ENDINGS
from cuda_lsp.project.words import split_commands, split_posix

_FOLDER = re.compile(r"(?:g?make(?:\[\d+\])?|ninja): (Entering|Leaving) directory .(.*).$")
_DECORATION = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_PREFIX = re.compile(r"\s*(?:\[[^\]]*\] +|\++ |running:? )?", re.I)  # of ninja, cargo -vv and sh -x
_GIVES_NO_CODE = frozenset({"-E", "-M", "-MM", "-dryrun", "-dlink"})


def printed_entries(lines: Iterable[str], start: str) -> Iterator[Entry]:
    """Parallel jobs mix their lines, so a command belongs to the last entered folder that has its source."""
    entered, pending = [start], ""
    for printed in lines:
        line = pending + _DECORATION.sub("", printed).rstrip()
        pending = line[:-1] if line.endswith("\\") else ""
        if found := _FOLDER.search(line):
            folder = absolute(found[2], start)
            if found[1] == "Entering":
                entered.append(folder)
            elif folder in entered[1:]:
                del entered[-1 - entered[::-1].index(folder)]
        elif not pending and ("nvcc" in line or "clang" in line):
            text = _PREFIX.sub("", line, count=1)
            yield from next(filter(None, (list(_in_line(text, each)) for each in entered[::-1])), ())


def entries_of(words: Sequence[str], folder: str) -> list[Entry]:
    """One for each CUDA source that the command compiles."""
    if not compiles_cuda(words):
        return []
    arguments = list(NVCC.parse(invocation_of(Entry("", arguments=tuple(words)), folder).words))
    if any(each.option and each.option.name in _GIVES_NO_CODE for each in arguments):
        return []
    inputs = (each.value for each in arguments if not each.option and each.value[:1] != "-")
    paths = (absolute(each, folder) for each in inputs if each.endswith((".cu", ".cuh", *HOST_ENDINGS)))
    entries = (Entry(path, folder, arguments=tuple(words)) for path in paths if os.path.isfile(path))
    return [each for each in entries if each.is_cuda]


def _in_line(line: str, folder: str) -> Iterator[Entry]:
    for words in map(split_posix, split_commands(line)):
        if words[:1] == ["cd"] and len(words) > 1:
            folder = absolute(words[1], folder)
        else:
            yield from entries_of(words[words[:1] in (["then"], ["do"], ["else"], ["{"]) :], folder)
