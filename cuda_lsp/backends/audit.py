"""Holds a result that shortcuts gave against plain nvcc's.

Each shortcut rests on an argument about C++ or about NVIDIA's tools, and an argument can be wrong. A
difference shows that one was, so that shortcut is not taken for the unit again.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable

from msgspec import Struct

from cuda_lsp.host.cache import Cache
from cuda_lsp.model.binary import Binary, Function, Shortcut
from cuda_lsp.syntax.names import parse_name, readable, short_name

_KEY = "audit findings"


class AuditFinding(Struct, frozen=True):
    unit: str
    stopped: frozenset[Shortcut]
    difference: str

    def __str__(self) -> str:
        names = " and ".join(sorted(self.stopped))
        return f"Plain nvcc gave {self.difference}, so the {names} shortcut is off for {self.unit}."


class AuditFindings:
    """They are shared through the cache, so they last until it is deleted or cuda-lsp is upgraded."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._own: list[AuditFinding] = []  # the cache may be off

    def all(self) -> list[AuditFinding]:
        return list(dict.fromkeys([*(self._cache.get(_KEY, list[AuditFinding]) or ()), *self._own]))

    def stopped(self, unit: str) -> frozenset[Shortcut]:
        return frozenset(name for each in self.all() if each.unit == unit for name in each.stopped)

    def add(self, finding: AuditFinding) -> None:
        self._own.append(finding)
        self._cache.put(_KEY, self.all())


def difference(ours: Binary, plain: Binary) -> str | None:
    """What plain nvcc gave, as a phrase. Both need their checksums."""
    if ours.failed or plain.failed:
        return None if ours.failed == plain.failed else "an error" if plain.failed else "no error"
    aspects: dict[str, Callable[[Function], Hashable]] = {
        "other kernels, among them": lambda _: None,
        "other figures for": _figures,
        "other machine code for": lambda each: each.assembled.checksum,
        "other lines for": lambda each: each.places,
    }
    for phrase, aspect in aspects.items():
        if name := _first_that_differs(ours.functions, plain.functions, aspect):
            return f"{phrase} {name}"
    if ours.module != plain.module:
        return "other figures for the whole unit"
    mine, theirs = ({(each.severity, each.place) for each in one.messages} for one in (ours, plain))
    return "other warnings" if mine != theirs else None


def to_blame(ours: Binary, plain: Binary) -> frozenset[Shortcut]:
    """Both need their machine code. Equal PTX clears the shortcuts that come before ptxas."""
    same_ptx = not _first_that_differs(
        ours.functions, plain.functions, lambda each: (_ptx(each), each.places)
    )
    is_later = same_ptx and {each.place for each in ours.messages} == {each.place for each in plain.messages}
    suspects = {Shortcut.CUT} if is_later else {Shortcut.HELD, Shortcut.MOVED}
    return ours.shortcuts & suspects or frozenset({Shortcut.STAGED})


def _first_that_differs(
    ours: Iterable[Function], plain: Iterable[Function], aspect: Callable[[Function], Hashable]
) -> str | None:
    """By name, since a private function's symbol holds the path that the front end was given."""
    mine, theirs = (Counter((parse_name(each.symbol), aspect(each)) for each in one) for one in (ours, plain))
    return next((short_name(name) for name, _ in (theirs - mine) + (mine - theirs)), None)


def _figures(function: Function) -> Hashable:
    callees = Counter((parse_name(each.symbol), each.resources) for each in function.assembled.callees)
    notes = frozenset(readable(each.message.text) for each in function.assembled.notes)
    return function.resources, frozenset(callees.items()), notes


def _ptx(function: Function) -> str:
    blocks = function.code.ptx() if function.code else ()
    return readable("".join(block.text for block in blocks))
