"""Tells whether a compile would read the same text again, without running the preprocessor.

The files that were read are not enough: a new file can hide one of them, and a link can be turned. So the
fingerprint also lists every file on the search path that an include of these names could mean.

The system's headers count by their status, and the project's by their text.
"""

import os
import re
import time
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache

from msgspec import Struct

from cuda_lsp.host.cache import key_of
from cuda_lsp.host.files import Signature, read_source, signature
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_directives import has_line_directives

_PROBED = re.compile(r'__has_include(?:_next)?\s*\(\s*[<"]([^>"]+)')
_SETTLE_NS = 2_000_000_000  # a coarse clock can give two writes in a row the same time


class Reads(Struct, frozen=True):
    """The files of one compile, as the preprocessor spelled them."""

    own: tuple[str, ...]
    system: tuple[str, ...]


class Fingerprint(Struct, frozen=True):
    own: dict[str, str]  # real path to digest
    rest: str  # system headers, where links lead, and files that would now be found in place of others

    def without(self, path: str) -> Fingerprint:
        return Fingerprint({other: digest for other, digest in self.own.items() if other != path}, self.rest)


class FileFacts(Struct, frozen=True):
    digest: str
    probed: tuple[str, ...]  # the names in `__has_include`
    has_line_directives: bool
    uses_include_level: bool


def disk_digest(path: str) -> str:
    return _on_disk(path).digest


def facts_of(path: str, texts: Mapping[str, str]) -> FileFacts:
    return _of_text(texts[path]) if path in texts else _on_disk(path)


def fingerprint(reads: Reads, search_path: Iterable[str], texts: Mapping[str, str]) -> Fingerprint:
    real_folder = cache(os.path.realpath)
    routes = {}  # by spelling
    for spelled in reads.own:
        path = os.path.join(real_folder(os.path.dirname(spelled)), os.path.basename(spelled))
        routes[spelled] = os.path.realpath(path) if os.path.islink(path) else path
    facts = {path: facts_of(path, texts) for path in routes.values()}
    folders = sorted({*search_path, *(real_folder(os.path.dirname(spelled)) for spelled in reads.own)})
    probed = {name for each in facts.values() for name in each.probed}
    names = {part for path in (*reads.own, *reads.system, *probed) for part in path.split(os.sep)}
    seen: set[str] = set()
    present = {path for folder in folders for path in _present(folder, names, seen)}
    present.update(path for path in texts if os.path.basename(path) in names and not os.path.exists(path))
    outward = (name for name in probed if ".." in name or os.path.isabs(name))
    present.update(filter(os.path.exists, (os.path.join(each, name) for name in outward for each in folders)))
    system = [(path, signature(path), os.path.normpath(path) in texts) for path in reads.system]
    links = {spelled: path for spelled, path in routes.items() if spelled != path}
    rest = key_of(system, sorted(present - facts.keys()), links)
    return Fingerprint({path: each.digest for path, each in facts.items()}, rest)


def _present(folder: str, names: set[str], seen: set[str]) -> Iterable[str]:
    """The files below `folder` whose paths are made of these names: all that an include could mean."""
    if folder in seen:
        return
    seen.add(folder)
    try:
        with os.scandir(folder) as entries:
            matching = [entry for entry in entries if entry.name in names]
    except OSError:
        return
    for entry in matching:
        if not os.path.isdir(entry.path):
            yield entry.path
        elif entry.is_symlink():
            yield f"{entry.path} -> {(target := os.path.realpath(entry.path))}"
            yield from _present(target, names, seen)
        else:
            yield from _present(entry.path, names, seen)


def _on_disk(path: str) -> FileFacts:
    found = signature(path)
    settled = found is not None and time.time_ns() - found[0] > _SETTLE_NS
    return (_remembered if settled else _remembered.__wrapped__)(path, found)


@lru_cache(maxsize=20_000)
def _remembered(path: str, _signature: Signature) -> FileFacts:
    text = read_source(path)
    return FileFacts("", (), False, False) if text is None else _of_text(text)


def _of_text(text: str) -> FileFacts:
    probed = tuple(map(os.path.normpath, _PROBED.findall(text)))
    return FileFacts(source.digest(text), probed, has_line_directives(text), "__INCLUDE_LEVEL__" in text)
