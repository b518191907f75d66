"""Rebuilds a command's flags from the options that are known and safe."""

from collections.abc import Iterable
from typing import NamedTuple

from cuda_lsp.host.files import absolute
from cuda_lsp.model.command import Dropped, DropReason, Target
from cuda_lsp.project.forwarded import TOOL_GRAMMARS, is_plain, parse_host, refusal, split_off_preprocessor
from cuda_lsp.project.nvcc_options import Argument, Option, Role
from cuda_lsp.project.targets import targets_of_flags, virtual_archs_of_flags
from cuda_lsp.project.words import split_list, split_posix, unescape

_HOST = "-Xcompiler"


class FlagSource(NamedTuple):
    """The arguments from one source: the build, `.cuda-lsp.toml` or the settings."""

    source: str
    folder: str  # relative paths start here
    arguments: Iterable[Argument]
    keeps_debug: bool


class Flags:
    """Sources applied one after another. Where nvcc takes a single value, the last one wins."""

    def __init__(self) -> None:
        self.dropped: list[Dropped] = []
        self.targets: tuple[Target, ...] = ()
        self.virtual_archs: tuple[str, ...] = ()
        self.spellings: dict[str, str] = {}  # for each path, how it is first written
        self.prefix_maps: list[tuple[str, str]] = []
        self.link_time_optimised = False
        self._kept: dict[str, str] = {}
        self._forwarded_preprocessor: list[tuple[str, str]] = []
        self._own_preprocessor: list[tuple[str, str]] = []
        self._last_preprocessor: list[tuple[str, str]] = []  # from -Wp
        self._separate = False
        self._debug_asked = False

    @property
    def relocatable(self) -> bool:
        return self._separate or self.link_time_optimised or "-Xptxas=-c" in self._kept

    @property
    def debug_dropped(self) -> bool:
        return self._debug_asked and "-G" not in self._kept

    @property
    def kept(self) -> tuple[str, ...]:
        return (*self._kept.values(), *(["-rdc=true"] if self._separate or self.link_time_optimised else []))

    @property
    def preprocessor(self) -> tuple[tuple[str, str], ...]:
        # nvcc puts what -Xcompiler carries ahead of its own options, and gcc what -Wp carries last.
        return (*self._forwarded_preprocessor, *self._own_preprocessor, *self._last_preprocessor)

    def apply(self, given: FlagSource) -> str | None:
        """Returns the host compiler that the source names, for the caller to judge."""
        host_compiler = None
        target_flags: list[tuple[str, str]] = []
        # A tool's option and its value can arrive in two -X arguments, so they are read together.
        forwarded: dict[str, list[str]] = {}
        for argument in given.arguments:
            option, value, _ = argument
            if option is None:
                if value.startswith("-"):
                    forwarded.setdefault(_HOST, []).append(value)
                else:
                    self._path(value, given.folder)  # an input file
            elif option.role is Role.FORWARD:
                # nvcc joins the items with spaces, and its shell cuts them into words again.
                words = split_posix(" ".join(map(unescape, split_list(value))))
                forwarded.setdefault(option.name, []).extend(words)
            elif option.role is Role.TARGET:
                target_flags.append((option.name, value))
                self.link_time_optimised |= "lto_" in value
            elif option.role is Role.HOST_COMPILER:
                host_compiler = value.replace('"', "")
            else:
                self._apply_own(option, argument, given)
        for tool, words in forwarded.items():
            self._apply_forwarded(tool, words, given.folder)
        if target_flags:
            self.targets = targets_of_flags(target_flags, given.source)
            self.virtual_archs = virtual_archs_of_flags(target_flags, given.source)
        return host_compiler

    def _apply_own(self, option: Option, argument: Argument, given: FlagSource) -> None:
        if option.role is Role.MACRO:
            for item in split_list(argument.value):
                self._add_macro(self._own_preprocessor, option.name, unescape(item))
        elif option.role is Role.PATH:
            paths = (item.replace('"', "").replace("\\,", ",") for item in split_list(argument.value))
            self._own_preprocessor += [(option.name, self._path(path, given.folder)) for path in paths]
        elif option.name == "-dlto":
            self.link_time_optimised = True
        elif option.role is Role.RELOCATABLE:
            self._separate = option.name == "-dc" or argument.value == "true"
        elif option.role is Role.DEBUG and given.keeps_debug:
            self._kept["-G"] = "-G"
        elif option.role is Role.DEBUG:
            self._debug_asked = True
            self.dropped.append(Dropped(argument.text, DropReason.DEBUG))
        else:
            self._keep_or_drop(option, argument, tool="")

    def _apply_forwarded(self, tool: str, words: list[str], folder: str) -> None:
        if tool == _HOST:
            own, handed_on = split_off_preprocessor(words)
            self._apply_host(own, folder, self._forwarded_preprocessor)
            self._apply_host(handed_on, folder, self._last_preprocessor)
            return
        for argument in TOOL_GRAMMARS[tool].parse(words):
            if argument.option:
                self._keep_or_drop(argument.option, argument, tool)
            else:
                self.dropped.append(refusal(f"{tool} {argument.text}"))

    def _apply_host(self, words: list[str], folder: str, pairs: list[tuple[str, str]]) -> None:
        for argument in parse_host(words):
            option, value, _ = argument
            assert option
            if option.role is Role.MACRO:
                self._add_macro(pairs, option.name, value)
            elif option.role is Role.PATH:
                pairs.append((option.name, self._path(value, folder)))
            elif option.role is Role.PREFIX_MAP:
                old, _, new = value.rpartition("=")
                self.prefix_maps.append((old, new))
            else:
                self._keep_or_drop(option, argument, _HOST)

    def _path(self, written: str, folder: str) -> str:
        path = absolute(written, folder)
        self.spellings.setdefault(path, written)
        return path

    def _add_macro(self, pairs: list[tuple[str, str]], option: str, value: str) -> None:
        # gcc would read `-D @file` as more options.
        if value[:1].isidentifier():
            pairs.append((option, value))
        else:
            self.dropped.append(Dropped(option + value, DropReason.NOT_A_MACRO))

    def _keep_or_drop(self, option: Option, argument: Argument, tool: str) -> None:
        written = f"{tool} {argument.text}".lstrip()
        if isinstance(option.role, DropReason):
            self.dropped.append(Dropped(written, option.role))
            return
        each = option.role is Role.KEEP_EACH
        values = argument.value.split(",") if each else [argument.value]
        joined = option.name == "-O"
        if option.takes_value and not all(is_plain(v) and (v.isdigit() or not joined) for v in values):
            self.dropped.append(refusal(written))
            return
        name = f"{tool}={option.name}" if tool else option.name
        for value in values:
            flag = f"{name}={value}" if option.takes_value and not joined else name + value
            key = flag if each else name
            self._kept.pop(key, None)
            self._kept[key] = flag
