"""Replaces each `--options-file` and `@file` by the words in it."""

import os
from collections.abc import Callable, Sequence
from itertools import islice

from cuda_lsp.host.files import absolute, read_text, unreadable
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.nvcc_options import NVCC, Role
from cuda_lsp.project.words import split_list

MAX_DEPTH = 16
# Files that each name the next one twice stay shallow, yet double the work at every level.
MAX_FILES = 256


class OptionsFiles:
    """Reads the options files of one command, and remembers which they were."""

    def __init__(self) -> None:
        self.read: list[str] = []

    def expand(
        self, words: Sequence[str], folder: str, split: Callable[[str], list[str]], chain: Sequence[str] = ()
    ) -> list[str]:
        """Nested names are relative to `folder` too, as in nvcc."""
        expanded = []
        rest = iter(words)
        for word in rest:
            name, equals, value = word.partition("=")
            option = NVCC.options.get(name)
            if option and option.role is Role.OPTIONS_FILE:
                names = split_list(value if equals else next(rest, ""))
            elif word.startswith("@"):
                names = [word[1:]]
            else:
                names = []
                # In `-Xcompiler @file` the second word is a value, and not ours to read.
                expanded += [word, *islice(rest, bool(option and option.takes_value and not equals))]
            for name in names:
                path = os.path.realpath(absolute(name.replace('"', ""), folder))
                expanded += self.expand(split(self._text(path, chain)), folder, split, [*chain, path])
        return expanded

    def _text(self, path: str, chain: Sequence[str]) -> str:
        if path in chain:
            raise UserError(f"The options file {path} includes itself.")
        if len(chain) >= MAX_DEPTH:
            raise UserError(f"Options files nest deeper than the limit of {MAX_DEPTH}, at {path}.")
        if len(self.read) >= MAX_FILES:
            raise UserError(f"A command reads more options files than the limit of {MAX_FILES}, at {path}.")
        self.read.append(path)
        try:
            return read_text(path).replace("\0", "")
        except OSError as error:
            raise unreadable(f"The options file {path}", error) from error
