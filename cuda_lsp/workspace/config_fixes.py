"""Quick fixes that write a cure into `.cuda-lsp.toml`, as an edit that the user applies."""

import os
from collections.abc import Iterator, Sequence
from itertools import takewhile

lazy import tomlkit

from cuda_lsp.host.files import read_source
from cuda_lsp.ide.provenance import cure_text
from cuda_lsp.ide.snapshot import Snapshot
from cuda_lsp.ide.types import Action, CommandLink, Edit, OtherFile
from cuda_lsp.model.command import Cure
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.project.config import CONFIG_NAME
from cuda_lsp.project.project import Project


def flag_actions(project: Project, snapshot: Snapshot, first: int, last: int) -> Iterator[Action]:
    """On a compile error, or on a kernel's head."""
    here = (each for each in snapshot.diagnostics if first <= each.line <= last)
    error = next((each for each in here if each.code is DiagnosticCode.COMPILE), None)
    if snapshot.messages is None or not (error or snapshot.group_to_tune(first)):
        return
    binary = snapshot.messages.analysis.binary
    command = binary.command
    if build := command.unread_build:
        title = f"Read the flags from {os.path.basename(build.file)}…"
        yield Action(title, command=CommandLink("readBuild"), fixes=error)
    cures = dict.fromkeys(cure for each in binary.messages if error for cure in each.cures)
    if not (cures or command.guessed):
        return
    path = project.config_path(command.unit)
    titles = {f"Add {cure_text(each, os.path.dirname(path))} to {CONFIG_NAME}": [each] for each in cures}
    if command.guessed:
        titles[f"Keep the guessed flags in {CONFIG_NAME}"] = list(command.guessed)
    text = read_source(path)
    for title, own in titles.items():
        edit = _edit(text or "", _with_cures(text or "", own, os.path.dirname(path)))
        yield Action(title, (edit,), CommandLink("showConfig"), error, OtherFile(path, text))


def _with_cures(text: str, cures: Sequence[Cure], folder: str) -> str:
    document = tomlkit.parse(text)
    if words := [word for each in cures for word in each.words(folder)]:
        document.setdefault("flags", tomlkit.array())
        document["flags"] += words
    if archs := [each.arch for each in cures if each.arch][-1:]:
        others = (each for each in document.get("archs", ()) if each != archs[0].removesuffix("a"))
        document["archs"] = [*archs, *others]
    return tomlkit.dumps(document)


def _edit(old: str, new: str) -> Edit:
    """The smallest, since the file may be open with changes of its own."""
    start = _shared(old, new)
    kept = _shared(old[start:][::-1], new[start:][::-1])

    def position(offset: int) -> tuple[int, int]:
        return old.count("\n", 0, offset) + 1, offset - old.rfind("\n", 0, offset) - 1

    return Edit(position(start), position(len(old) - kept), new[start : len(new) - kept])


def _shared(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other, strict=False)))
