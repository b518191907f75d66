"""The block's shape from a `// cuda-lsp: block 16,16` comment or the `block` setting."""

import math
import re
from collections.abc import Callable

from cuda_lsp.analysis.architectures import MAX_THREADS_PER_BLOCK
from cuda_lsp.model.binary import Binary, Block
from cuda_lsp.syntax.annotations import annotations, may_be_annotated
from cuda_lsp.syntax.outline import outline

BLOCK_USAGE = f"Write it as X, X,Y or X,Y,Z, with 1 to {MAX_THREADS_PER_BLOCK:,} threads in all."


def parse_block(text: str) -> Block | None:
    if not re.fullmatch(r"\s*\d{1,4}(?:\s*[,x×]\s*\d{1,4}){0,2}\s*", text, re.A):
        return None
    x, y, z = (*map(int, re.findall(r"\d+", text)), 1, 1)[:3]
    return (x, y, z) if 1 <= math.prod((x, y, z)) <= MAX_THREADS_PER_BLOCK else None


def stated_blocks(binary: Binary, text_of: Callable[[str], str], setting: str) -> dict[str, Block]:
    """By symbol. The setting does not hold for a kernel whose launch bounds forbid it."""
    default, by_line = parse_block(setting), {}
    for file in {each.place.file for each in binary.kernels} & binary.sources.own.keys():
        for each in annotations(outline(text)) if may_be_annotated(text := text_of(file)) else ():
            if each.verb == "block" and (block := parse_block(each.text)):
                by_line[file, each.function.line if each.function else each.target] = block
    found = [(each, by_line.get((each.place.file, each.place.line), default)) for each in binary.kernels]
    return {
        each.symbol: block
        for each, block in found
        if block and math.prod(block) <= (each.max_threads or MAX_THREADS_PER_BLOCK)
    }
