"""Loads an Nsight Compute report, and finds its files among a binary's."""

import importlib.util
import os
import shutil
import sys

import msgspec

from cuda_lsp.host import system
from cuda_lsp.host.environment import safe_environment
from cuda_lsp.host.files import read_source, same_file_among, signature
from cuda_lsp.host.processes import Runner
from cuda_lsp.ide.measurements import MatchedProfile, ProfiledFile
from cuda_lsp.model.binary import Binary
from cuda_lsp.model.errors import UserError
from cuda_lsp.model.profile import Profile
from cuda_lsp.syntax import source

_NO_READER = (
    "Reading a profile needs NVIDIA's ncu-report package, which has a licence of its own. "
    "Run `pipx inject cuda-lsp ncu-report`, or install cuda-lsp with its [profile] extra."
)


async def load_profile(runner: Runner, path: str) -> Profile:
    if importlib.util.find_spec("ncu_report") is None:
        raise UserError(_NO_READER)
    if not os.path.isfile(path):
        raise UserError(f"The profile {path} is not a file.")
    folder = runner.scratch.folder()
    argv = [sys.executable, "-P", "-m", "cuda_lsp.binaries.ncu_export", path]
    try:
        with system.output_file(folder) as printed:
            done = await runner.run(argv, folder, safe_environment(()), stdout=printed)
            printed.seek(0)
            profile = None if done.status else msgspec.msgpack.decode(printed.read(), type=Profile)
    except msgspec.DecodeError:
        profile = None
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if not (profile and profile.kernels):
        raise UserError(f"{path} is no whole Nsight Compute report, or holds no kernel.")
    return profile


def matched(profile: Profile | None, binary: Binary) -> MatchedProfile | None:
    """By content, else by the path's tail. A source that was not imported serves if it is the older file."""
    if profile is None:
        return None
    own = [each for each in binary.sources.own if binary.sources.is_users(each)]
    by_digest = {binary.sources.own[each]: each for each in own}
    files = {}
    for name in {each.file for kernel in profile.kernels for each in kernel.instructions} - {""}:
        text = source.normalize(profile.sources[name]) if name in profile.sources else None
        if path := by_digest.get(source.digest(text or "")) or same_file_among(name, own):
            is_older = (found := signature(path)) is not None and found[1] <= profile.recorded_ns
            files[name] = ProfiledFile(path, read_source(path) if text is None and is_older else text)
    return MatchedProfile(profile, files)
