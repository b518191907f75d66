"""Whole builds in the cache, found again without running the preprocessor."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from cuda_lsp.backends.inputs import Fingerprint, Reads
from cuda_lsp.host.cache import Cache, key_of
from cuda_lsp.model.binary import Assembled, Binary

_MAX_READS = 4  # sets of includes remembered for a unit


def load_build(
    cache: Cache, key: str, fingerprint_of: Callable[[Reads], Fingerprint], known: Mapping[str, Assembled]
) -> tuple[Binary, Reads, Fingerprint] | None:
    for reads in cache.get(key, list[Reads]) or []:
        fingerprint = fingerprint_of(reads)
        if binary := cache.get(key_of(key, fingerprint), Binary):
            functions = []
            for function in binary.functions:
                if not (assembled := known.get(function.key) or cache.get(function.key, Assembled)):
                    return None
                functions.append(replace(function, assembled=assembled))
            return replace(binary, functions=tuple(functions)), reads, fingerprint
    return None


def save_build(cache: Cache, key: str, binary: Binary, reads: Reads, fingerprint: Fingerprint) -> None:
    """Each function's code is in the cache already, under its own key."""
    bare = tuple(replace(function, assembled=Assembled(function.resources)) for function in binary.functions)
    cache.put(key_of(key, fingerprint), replace(binary, functions=bare))
    earlier = cache.get(key, list[Reads]) or []
    if earlier[:1] != [reads]:
        cache.put(key, [reads, *(each for each in earlier if each != reads)][:_MAX_READS])
