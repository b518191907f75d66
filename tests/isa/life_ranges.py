"""The marks that `nvdisasm -plr -lrm narrow` prints, read without the product's parsers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FILES = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}


class Marks(NamedTuple):
    row: str
    columns: dict[int, str]

    def registers(self, signs: str) -> set[str]:
        """`^` is assigned, `v` used, `x` both, and `:` carried along."""
        return {self.columns[found.start()] for found in re.finditer(f"[{re.escape(signs)}]", self.row)}


def life_ranges(section: str) -> Iterator[Marks]:
    """For each instruction."""
    rows = re.findall(r"^( +/\*[0-9a-f]{4,}\*/)?.*?// (\|.*)", section, re.MULTILINE)
    end = next(index for index, (_, row) in enumerate(rows) if "#" in row) + 1
    titles, *digits = (row for _, row in rows[:end])
    columns = {}
    for title, found in zip(
        titles.replace("|", " ").split(), re.finditer(r"# (\d+)", digits[-1]), strict=True
    ):
        for at in range(*found.span(1)):
            columns[at] = _FILES[title] + str(int("".join(row[at] for row in digits)))
    return (Marks(row, columns) for address, row in rows if address)
