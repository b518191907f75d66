"""`.cuda-lsp.toml`: the settings that a project shares."""

import os
from fnmatch import fnmatchcase
lazy import tomllib

import msgspec
from msgspec import Struct

from cuda_lsp.host.files import read_text
from cuda_lsp.model.diagnostic_code import DiagnosticCode
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.targets import target_named

CONFIG_NAME = ".cuda-lsp.toml"


class ConfigSection(Struct, frozen=True, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    archs: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    disabled_diagnostics: tuple[DiagnosticCode, ...] = ()


class FilesSection(ConfigSection, frozen=True):
    glob: str


class KernelsSection(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    expect: str


class Config(ConfigSection, frozen=True):
    files: tuple[FilesSection, ...] = ()
    kernels: tuple[KernelsSection, ...] = ()

    def section_for(self, relative_path: str) -> ConfigSection:
        """The top level with each matching `[[files]]` on top: archs replace, the other lists add up."""
        sections = [self, *(files for files in self.files if _matches(files.glob, relative_path))]
        disabled = (code for section in sections for code in section.disabled_diagnostics)
        return ConfigSection(
            archs=next((section.archs for section in reversed(sections) if section.archs), ()),
            flags=tuple(flag for section in sections for flag in section.flags),
            disabled_diagnostics=tuple(dict.fromkeys(disabled)),
        )


def load_config(path: str) -> Config:
    try:
        config = msgspec.convert(tomllib.loads(read_text(path)), Config)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from error
    for section in (config, *config.files):
        for arch in section.archs:
            target_named(arch, path)
    return config


def _matches(glob: str, relative_path: str) -> bool:
    """As in .gitignore: a bare name matches at any depth, and a folder matches all that is in it."""
    pattern = glob.rstrip("/")
    parts = pattern.removeprefix("./").lstrip("/").split("/") if "/" in pattern else ["**", pattern]
    names = relative_path.split(os.sep)
    reached = {0}  # how many names the parts so far can have consumed
    for part in parts:
        if part == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return bool(reached)
