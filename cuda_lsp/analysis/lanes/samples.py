"""The launches that a kernel is run for: its block's shapes, with made-up values for what is not known."""

import math
import random
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from cuda_lsp.analysis.architectures import WARP_SIZE
from cuda_lsp.analysis.lanes.values import (
    ARGUMENT,
    BLOCK,
    FIRST_WORD,
    LOADED,
    UNKNOWN,
    WINDOW,
    ZERO,
    Lanes,
    Table,
    constant,
)
from cuda_lsp.analysis.launch_facts import LaunchFacts
from cuda_lsp.model.binary import Block

_SAMPLES = 8  # a sector holds eight words, so eight blocks in a row meet every alignment
_LARGE_ARGUMENTS_AT = 0x1A80  # before sm_90, where they take more than 4,352 bytes
_AXES = "XYZ"


class Samples:
    def __init__(self, facts: LaunchFacts, arch: int, bank_bytes: int) -> None:
        """`bank_bytes` is the size of the kernel's first constant bank."""
        shapes, blocks = facts.shapes, math.prod(each or 2 * _SAMPLES for each in facts.grid)
        self.is_every_block = blocks <= _SAMPLES and len(shapes) == 1
        self.count = blocks if self.is_every_block and blocks > 1 else _SAMPLES
        self.shapes = [shapes[each % len(shapes)] for each in range(self.count)]
        sizes, self.mask, specials = _block(tuple(self.shapes) if len(shapes) > 1 else shapes)
        self.threads, self._specials, self._random = self.mask.shape[1], dict(specials), random.Random(0)
        # Where the driver puts the sizes and the arguments in the first constant bank.
        block_at, grid_at, self.arguments_at = (0, 0xC, 0x210) if arch < 100 else (0x360, 0x370, 0x380)
        if arch < 90:
            self.arguments_at = _LARGE_ARGUMENTS_AT if bank_bytes > _LARGE_ARGUMENTS_AT else 0x160
        self._words = {self.arguments_at + at: constant(value) for at, value in facts.arguments}
        if arch < 90:
            self._words |= {0x18: Lanes(ZERO.bits, WINDOW), 0x1C: self._specials["SR_SWINHI"]}
        self.arguments: dict[int, Table] = {}  # the samples of the unknown ones, by offset
        block = np.arange(self.count, dtype=np.uint32)[:, None]
        self._halves = [block >> at & 1 != 0 for at in range(max(1, self.count.bit_length() - 1))]
        for axis, (name, extent) in enumerate(zip(_AXES, facts.grid, strict=True)):
            self._words[block_at + 4 * axis] = Lanes(sizes[axis])
            self._words[grid_at + 4 * axis] = (
                constant(extent) if extent else Lanes(self._odd(6) if axis else self._odd(3) * 8, BLOCK)
            )
            if extent == 1:
                index = ZERO
            elif self.is_every_block:
                index = Lanes(block // math.prod(filter(None, facts.grid[:axis])) % (extent or 1))
            else:
                index = Lanes((block * (2 * axis + 1) + 8 * (block % 3) + axis) % (extent or 64), BLOCK)
            self._specials[f"SR_CTAID.{name}"] = index

    def special(self, name: str) -> Lanes:
        return self._specials.get(name, UNKNOWN)

    def word(self, bank: object, offset: int) -> Lanes:
        """Of constant memory. Bank 4 has the addresses of variables, which count as pointer arguments."""
        key = offset if bank == 0 else ~offset
        if bank not in (0, 4) or (key not in self._words and 0 <= key < self.arguments_at):
            return Lanes(None, LOADED)
        if key not in self._words:
            which = FIRST_WORD << (key - self.arguments_at) // 4 if bank == 0 else 0
            self._words[key] = Lanes(samples := self._odd(13) * 32, ARGUMENT | which)
            self.arguments[key - self.arguments_at] = samples
        return self._words[key]

    def alternating(self, seed: int) -> Table:
        """True for half of the samples, to follow both ways where either may be taken."""
        return self._halves[seed % len(self._halves)]

    def _odd(self, bits: int) -> Table:
        """So that no product of a few samples wraps round to zero."""
        return np.array(
            [[self._random.randrange(1 << bits, 2 << bits) | 1] for _ in range(self.count)], np.uint32
        )


@lru_cache(maxsize=16)
def _block(shapes: tuple[Block, ...]) -> tuple[Table, Table, Mapping[str, Lanes]]:
    """Its size by axis, which threads it has, and their special registers."""
    sizes = np.array(shapes, np.uint32).T[:, :, None]
    size = sizes.prod(axis=0, dtype=np.uint32)
    thread = np.arange(-(-int(size.max()) // WARP_SIZE) * WARP_SIZE, dtype=np.uint32)[None, :]
    # The lanes that a partial warp lacks repeat its last, so that they split no warp.
    inside = np.minimum(thread, size - 1)
    specials = {
        "SRZ": ZERO,
        "SR_LANEID": Lanes(thread % WARP_SIZE),
        "SR_CgaCtaId": ZERO,
        "SR_SWINHI": Lanes(constant(0x7F00).bits, WINDOW),
        "SR_LTMASK": Lanes((1 << thread % WARP_SIZE) - 1),
    }
    for axis, name in enumerate(_AXES):
        specials[f"SR_TID.{name}"] = Lanes(inside // sizes[:axis].prod(axis=0, dtype=np.uint32) % sizes[axis])
    return sizes, thread < size, specials
