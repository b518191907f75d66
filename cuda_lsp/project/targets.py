"""Architectures, as builds and people write them."""

import re
from collections.abc import Iterable, Sequence

from cuda_lsp.model.command import Target
from cuda_lsp.model.errors import UserError

_ARCH = re.compile(r"(?:sm_?|compute_|lto_)?([1-9]\d?)\.?(\d[af]?)", re.A)
_LEFT_TO_THE_GPU = ("native", "all", "all-major")
_GENCODE_PUNCTUATION = re.compile(r"""[\[\]"'\\]""")


def target_named(name: str, source: str) -> Target | None:
    """None where the name leaves the choice to the local GPU."""
    if name in _LEFT_TO_THE_GPU:
        return None
    match = _ARCH.fullmatch(name.strip().lower())
    if not match:
        raise UserError(f"{source}: {name!r} is not an architecture. Write it like sm_90a, 90 or 8.6.")
    number = match[1] + match[2]
    return Target(f"compute_{number}", f"sm_{number}")


def targets_of_flags(flags: Sequence[tuple[str, str]], source: str) -> tuple[Target, ...]:
    """From (option, value) pairs of -arch, -code and -gencode. Those that get machine code come first."""
    assembled: list[Target] = []
    virtual_only: list[Target] = []
    for arch, codes in _requests(flags):
        if own := target_named(arch, source):
            reals = [target_named(code, source) for code in codes if not code.startswith("compute_")]
            assembled += [Target(own.virtual, real.real) for real in reals if real]
            if not reals:
                virtual_only.append(own)
    return _one_per_real(assembled + virtual_only)


def virtual_archs_of_flags(flags: Sequence[tuple[str, str]], source: str) -> tuple[str, ...]:
    """What `__CUDA_ARCH_LIST__` is made of. Only nvcc knows what `all` and `all-major` stand for."""
    names = [arch for arch, _ in _requests(flags) if arch != "native"]
    return tuple(target.virtual if (target := target_named(name, source)) else name for name in names)


def configured_targets(names: Sequence[str], build: Sequence[Target], source: str) -> tuple[Target, ...]:
    """An architecture that the build has keeps the build's `__CUDA_ARCH__`."""
    built = {target.real: target for target in build}
    named = (target_named(name, source) for name in names)
    return _one_per_real(built.get(target.real, target) for target in named if target)


def _requests(flags: Sequence[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """Each architecture with the codes that are asked of it."""
    requests = [_gencode(value) for name, value in flags if name == "-gencode"]
    if arch := dict(flags).get("-arch"):
        codes = [code for name, value in flags if name == "-code" for code in _items(value)]
        requests.append((arch, codes or [arch]))
    return requests


def _gencode(value: str) -> tuple[str, list[str]]:
    items = _items(value)
    arch = next((item.removeprefix("arch=") for item in items if item.startswith("arch=")), value)
    return arch, [item.removeprefix("code=") for item in items if not item.startswith("arch=")]


def _items(value: str) -> list[str]:
    return _GENCODE_PUNCTUATION.sub("", value).replace(",", " ").split()


def _one_per_real(targets: Iterable[Target]) -> tuple[Target, ...]:
    first: dict[str, Target] = {}
    for target in targets:
        first.setdefault(target.real, target)
    return tuple(first.values())
