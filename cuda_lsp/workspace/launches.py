"""Gives a binary its launches, which come from a pass of their own."""

import asyncio
import re

from msgspec.structs import replace

from cuda_lsp.analysis.launch_limits import Cause
from cuda_lsp.analysis.launching import Launches, carried_over
from cuda_lsp.analysis.linked import linked
from cuda_lsp.host.files import text_of
from cuda_lsp.model.binary import Binary, HostCode, Place
from cuda_lsp.model.compile_input import CompileInput
from cuda_lsp.syntax.line_map import LineMap
from cuda_lsp.syntax.names import parse_name
from cuda_lsp.workspace.scheduler import Result
from cuda_lsp.workspace.workspace import Workspace


async def with_launches(workspace: Workspace, given: CompileInput, binary: Binary, host: HostCode) -> Binary:
    return replace(binary, host=await asyncio.to_thread(_completed, workspace, given, binary, host))


def with_last_launches(result: Result, path: str, text: str) -> Binary:
    """Its own if they are known, else the unit's last, moved to `text` of the file at `path`."""
    binary = result.binary
    last = result.unit.launched.get(binary.arch)
    if last is None:
        return binary
    if last.generation == result.generation:
        return linked(replace(binary, host=last.binary.host), last.binary.link)
    lines = LineMap(last.input.texts.get(path, text).split("\n"), text.split("\n"))

    def move(place: Place) -> Place | None:
        line = lines.forward(place.line) if place.file == path else place.line
        return Place(place.file, line) if line else None

    return carried_over(last.binary, binary, move)


def _completed(workspace: Workspace, given: CompileInput, binary: Binary, host: HostCode) -> HostCode:
    """Another unit can opt in for a kernel that is not private, but only if some other file names it."""
    launches = Launches(replace(binary, host=host))
    lacking = {
        launch.kernel: parse_name(kernel.symbol).base
        for launch in host.launches
        if launch.kernel and (kernel := launches.kernel_of(launch)) and not kernel.directives.is_private
        if any(each.cause is Cause.OPT_IN for each in launches.limits_broken(launch))
    }
    if not lacking:
        return host
    unit = binary.command.unit
    users = filter(binary.sources.is_users, binary.sources.own)
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, set(lacking.values())))})\b")
    others = {*users, *workspace.project.units.sources_around(unit)} - {unit}
    named = {name for path in others for name in pattern.findall(text_of(path, given.texts))}
    own = {
        each.kernel for each in host.launches if (at := launches.kernel_of(each)) and at.place.file == unit
    }
    exposed = {symbol for symbol, name in lacking.items() if name in named or symbol not in own}
    return replace(host, exposed=host.exposed | exposed)
