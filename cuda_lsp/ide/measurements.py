"""A profile's measurements on today's source.

The report has the lines of the text that was built. They are moved through the edits since, and are *old*
where the line has changed, or anything else that its kernel is made from. Equal machine code overrules that.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from cuda_lsp.analysis.lines import costs_with_frames
from cuda_lsp.analysis.machine_code import mnemonic_in
from cuda_lsp.model.binary import Binary, Function, Place
from cuda_lsp.model.profile import MeasuredInstruction, MeasuredLaunch, Profile
from cuda_lsp.syntax import source
from cuda_lsp.syntax.line_map import LineMap
from cuda_lsp.syntax.names import parse_name
from cuda_lsp.syntax.outline import outline

_REGISTER = re.compile(r"\bU?[RP]\d+\b")


class ProfiledFile(NamedTuple):
    path: str  # on this machine
    text: str | None  # as it was built, if that is known


class MatchedProfile(NamedTuple):
    profile: Profile
    files: dict[str, ProfiledFile]  # by the report's name

    def of(
        self, function: Function, binary: Binary, text_of: Callable[[str], str]
    ) -> KernelMeasurements | None:
        """A kernel may have changed its parameters since."""
        name, kernels = parse_name(function.symbol), self.profile.kernels
        alike = [each for each in kernels if parse_name(each.symbol).instance == name.instance]
        same = (each for each in alike if parse_name(each.symbol) == name)
        launch = next(same, alike[0] if len(alike) == 1 else None)
        return KernelMeasurements(self, launch, function, binary, text_of) if launch else None


class Measure:
    """The sum of some instructions."""

    def __init__(self, instructions: Iterable[MeasuredInstruction]) -> None:
        own = list(instructions)
        runs = [each.executed for each in own if each.executed is not None]
        samples = [each.samples for each in own if each.samples is not None]
        self.executed = sum(runs) if runs else None
        self.runs = max(runs, default=None)
        self.samples = sum(samples) if samples else None
        self.stalls = sum((Counter(each.stalls) for each in own), Counter[str]())
        self.sectors = sum(each.sectors[0] for each in own), sum(each.sectors[1] for each in own)
        self.wavefronts = sum(each.wavefronts[0] for each in own), sum(each.wavefronts[1] for each in own)


class KernelMeasurements:
    def __init__(
        self,
        matched: MatchedProfile,
        launch: MeasuredLaunch,
        function: Function,
        binary: Binary,
        text_of: Callable[[str], str],
    ) -> None:
        self.launch, self.report = launch, matched.profile.path
        self.total = Measure(launch.instructions)
        self._function, self._binary, self._text_of = function, binary, text_of
        self._files = {
            name: matched.files[name]
            for name in {each.file for each in launch.instructions} & matched.files.keys()
        }

    def share(self, measure: Measure) -> float:
        return (measure.samples or 0) / (self.total.samples or 1)

    @cached_property
    def by_index(self) -> dict[int, MeasuredInstruction]:
        """By the instructions of today's code, if that is the code that was measured."""
        if self._function.code is None:
            return {}
        listing, measured = (
            self._function.code.listing(),
            {each.offset: each for each in self.launch.instructions},
        )
        found = {index: measured[at] for index, at in enumerate(listing.addresses) if at in measured}
        is_whole = len(found) == len(listing.addresses)
        is_same = is_whole and all(
            _shape(listing.texts[at]) == _shape(each.text) for at, each in found.items()
        )
        return found if is_same else {}

    @cached_property
    def is_old(self) -> bool:
        return any(
            not self.by_index if text is None else self._essence(text) != self._essence(self._text_of(path))
            for path, text in self._files.values()
        )

    @cached_property
    def lines(self) -> dict[Place, Measure]:
        """With equal code, what the toolkit's headers gave counts on the line that calls them."""
        found: dict[Place, list[MeasuredInstruction]] = {}
        if self.by_index and self._function.code:
            chains = [own for _, own in costs_with_frames(self._function, self._binary.sources.system)]
            costs = self._function.code.listing().costs
            for index, each in self.by_index.items():
                found.setdefault(chains[costs[index]][0], []).append(each)
        else:
            maps = {
                name: (path, LineMap((text or now).split("\n"), now.split("\n")))
                for name, (path, text) in self._files.items()
                for now in [self._text_of(path)]
            }
            for each in self.launch.instructions:
                if each.file in maps and (line := maps[each.file][1].forward(each.line)):
                    found.setdefault(Place(maps[each.file][0], line), []).append(each)
        return {place: Measure(own) for place, own in found.items()}

    def _essence(self, text: str) -> list[str]:
        """The tokens that can bear on the kernel: no other kernel's, and no host function's."""
        found, base, parts, done = outline(text), parse_name(self._function.symbol).base, [], 0
        for each in found.definitions:
            is_for_device = each.is_device or "constexpr" in found.masked[each.start : each.body]
            if each.name != base and (each.is_kernel or not is_for_device) and each.start >= done:
                parts.append(text[done : each.start])
                done = each.end
        return source.tokens(source.mask("".join([*parts, text[done:]])))


def _shape(text: str) -> tuple[str, list[str]]:
    """The two tools print targets and constants differently."""
    return mnemonic_in(text), _REGISTER.findall(text)
