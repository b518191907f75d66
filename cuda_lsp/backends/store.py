"""Results in the cache. A whole binary is found again without running the preprocessor.

What the editor had by a shortcut is kept apart until an audit confirms it. Commands never read that part, so
a mistake in the editor cannot pass a check.
"""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from cuda_lsp.backends.fingerprint import Fingerprint, Reads
from cuda_lsp.host.cache import Cache, key_of
from cuda_lsp.model.binary import Assembled, Binary

_MAX_READS = 4  # sets of includes remembered for a unit
_UNAUDITED = "unaudited "


class Store:
    def __init__(self, cache: Cache, is_editors: bool) -> None:
        self._cache = cache
        self._own_part = _UNAUDITED if is_editors else ""

    def get[T](self, key: str, kind: type[T]) -> T | None:
        found = self._cache.get(key, kind)
        return self._cache.get(self._own_part + key, kind) if found is None and self._own_part else found

    def put(self, key: str, value: object, *, by_shortcut: bool) -> None:
        self._cache.put(self._own_part + key if by_shortcut else key, value)

    def known_reads(self, key: str) -> list[Reads]:
        """Each is only a lead: it counts if something is stored under its present fingerprint."""
        return self._cache.get(key, list[Reads]) or []

    def add_reads(self, key: str, reads: Reads) -> None:
        earlier = self.known_reads(key)
        if earlier[:1] != [reads]:
            self._cache.put(key, [reads, *(each for each in earlier if each != reads)][:_MAX_READS])

    def load(
        self, key: str, fingerprint_of: Callable[[Reads], Fingerprint], known: Mapping[str, Assembled]
    ) -> tuple[Binary, Reads] | None:
        for reads in self.known_reads(key):
            if binary := self.get(key_of(key, fingerprint_of(reads)), Binary):
                functions = []
                for function in binary.functions:
                    if not (assembled := known.get(function.key) or self.get(function.key, Assembled)):
                        return None
                    functions.append(replace(function, assembled=assembled))
                return replace(binary, functions=tuple(functions)), reads
        return None

    def save(self, key: str, binary: Binary, reads: Reads, fingerprint: Fingerprint) -> None:
        """Each function's code is stored apart, under its own key."""
        bare = tuple(replace(each, assembled=Assembled(each.resources)) for each in binary.functions)
        self.put(
            key_of(key, fingerprint), replace(binary, functions=bare), by_shortcut=bool(binary.shortcuts)
        )
        self.add_reads(key, reads)

    def drop(self, key: str, binary: Binary, fingerprint: Fingerprint) -> None:
        for each in (key_of(key, fingerprint), *(function.key for function in binary.functions)):
            self._cache.remove(each)
            self._cache.remove(_UNAUDITED + each)
