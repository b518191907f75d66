"""What the preprocessed text tells. It is read while the front end works on the same text."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cached_property

from msgspec.structs import replace

from cuda_lsp.backends.fingerprint import Reads, facts_of
from cuda_lsp.backends.job import Job, Restart
from cuda_lsp.backends.preprocessor import reads_of
from cuda_lsp.host.files import is_within, parents
from cuda_lsp.model.binary import Place, Sources
from cuda_lsp.syntax.preprocessed import OwnCode

# A library's own repository has it beside its examples, under the same root. Its size tells it from them.
_LIBRARY_HEADERS = 64


class TranslationUnit:
    """Making one reads the disk: do it off the event loop."""

    def __init__(self, job: Job, text: bytes) -> None:
        self.text, self._job = text, job
        self.reads = reads_of(job, text)
        self.fingerprint = job.fingerprint(self.reads)
        self.facts = {path: facts_of(path, job.input.texts) for path in self.fingerprint.own}
        renumbered = {path for path, each in self.facts.items() if each.has_line_directives}
        if untagged := renumbered - {job.unit, *job.input.texts, *job.needs.renumbered}:
            job.needs.renumbered.update(untagged)
            raise Restart
        sources = Sources(
            own=self.fingerprint.own,
            system=frozenset(map(job.resolve, self.reads.system)),
            links=_links(job, self.reads),
            libraries=library_files(job, self.fingerprint.own),
        )
        probed = (name for path in sources.own.keys() - sources.libraries for name in self.facts[path].probed)
        self.sources = replace(sources, probed=frozenset(probed))

    @cached_property
    def code(self) -> OwnCode:
        return own_code(self._job, self.text, self.sources.own, self.sources.libraries)

    @cached_property
    def tile_kernels(self) -> tuple[tuple[str, Place], ...]:
        code, mark = self.code, "((tile_global))"
        found = code.declarations if mark in code.text else ()
        return tuple(
            (each.name, code.place_at(each.name_start))
            for each in found
            if each.name and mark in code.masked[each.start : each.body]
        )


def library_files(job: Job, own: Collection[str]) -> frozenset[str]:
    """Those from an include folder that is another project's, or that holds much and not the unit."""
    apart = [folder for folder in job.search_path if not is_within(job.unit, folder)]
    folders = {path: next((each for each in apart if is_within(path, each)), "") for path in own}
    sizes = Counter(filter(None, folders.values()))
    return frozenset(
        path
        for path, folder in folders.items()
        if folder in job.command.foreign_folders or sizes[folder] >= _LIBRARY_HEADERS
    )


def own_code(job: Job, text: bytes, own: Iterable[str], libraries: Collection[str]) -> OwnCode:
    """The user's files, and any that is open."""
    wanted = {path for path in own if path not in libraries or path in job.input.texts}
    return OwnCode(text, job.resolve, wanted.__contains__)


def _links(job: Job, reads: Reads) -> frozenset[str]:
    steps = {step for path in (*reads.own, *job.command.paths) for step in (path, *parents(path))}
    links = map(os.path.split, filter(os.path.islink, steps))
    return frozenset(os.path.join(os.path.realpath(folder), name) for folder, name in links)
