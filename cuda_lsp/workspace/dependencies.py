"""The files and folders whose change can change a unit's result."""

import os
from collections.abc import Sequence

from cuda_lsp.host.files import is_in
from cuda_lsp.model.binary import Sources
from cuda_lsp.model.command import Command


def files_behind(sources: Sources, command: Command, roots: Sequence[str]) -> set[str]:
    """With the places where a missing or probed include could appear. Installed headers are taken to stay."""
    vendored = (path for path in sources.system if "site-packages" not in path and is_in(path, roots))
    folders = {*include_folders(command), *map(os.path.dirname, sources.own)}
    names = {*sources.missing, *sources.probed}
    awaited = (os.path.normpath(os.path.join(folder, name)) for name in names for folder in folders)
    return {*sources.own, *sources.links, *vendored, *awaited, *command.inputs}


def include_folders(command: Command) -> list[str]:
    return [os.path.realpath(path) for path in command.paths if not os.path.isfile(path)]
