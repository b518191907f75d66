"""Pages about one kernel. A client asks for each again whenever its file's status changes."""

import asyncio
from collections import OrderedDict
from functools import partial

from cuda_lsp.host.processes import Priority
from cuda_lsp.ide.figure_help import DEFINITIONS
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.markdown import without_links
from cuda_lsp.ide.snapshot import Layer
from cuda_lsp.ide.types import State
from cuda_lsp.lsp.client import Client
from cuda_lsp.model.errors import UserError
from cuda_lsp.workspace import what_if
from cuda_lsp.workspace.document import Document

_MAX_TABLES = 16
_OLD = "**Old: this table is for an earlier text.**"


class KernelPages:
    def __init__(self, client: Client) -> None:
        self._client, self._session = client, client.session
        # Each table is kept with what it is for.
        self._tables: OrderedDict[tuple[str, str], tuple[object, str]] = OrderedDict()

    def details(self, layer: Layer, group: KernelGroup) -> str:
        text = without_links(layer.marked(layer.rendered.kernel_hover(group)))
        return f"{text}\n\n#{DEFINITIONS.read_text()}"

    async def compare(self, document: Document, layer: Layer, group: KernelGroup, priority: Priority) -> str:
        instance, subject = layer.analysis.selected(group), _subject(document, layer, group)
        workspace, binary = self._session.workspace, instance.binary
        inputs = await workspace.inputs(binary.command.unit, self._session.texts(), binary.arch)
        text = await what_if.compare(workspace.compiler, inputs, instance, priority)
        self._tables[document.path, group.key] = subject, text
        if len(self._tables) > _MAX_TABLES:
            self._tables.popitem(last=False)
        return text

    def comparison(self, document: Document, layer: Layer, group: KernelGroup) -> tuple[State, str]:
        """The last table at once. One that is old is marked, and compiled again in the background."""
        subject, text = self._tables.get((document.path, group.key), (None, ""))
        if layer.state is State.EXACT and subject == _subject(document, layer, group):
            return State.EXACT, text
        note = "A new one follows when the file has compiled."
        if document.unit and not document.unit.compiling and layer.state is State.EXACT:
            work = partial(self.compare, document, layer, group, Priority.BACKGROUND)
            name = "comparison", document.path, _subject(document, layer, group)
            is_new, task = (
                name not in document.unit.extras,
                self._session.scheduler.extra(document.unit, name, work),
            )
            if is_new:
                task.add_done_callback(partial(self._announce, document))
            failure = task.result() if task.done() and not task.cancelled() else None
            note = str(failure) if isinstance(failure, UserError) else "A new one is being compiled."
        return State.STALE, f"{_OLD} {note}\n\n{text}" if text else note

    def _announce(self, document: Document, task: asyncio.Task[object]) -> None:
        if not task.cancelled():
            self._client.cue(document)


def _subject(document: Document, layer: Layer, group: KernelGroup) -> object:
    return document.unit and document.unit.generation, layer.analysis.selected(group).key
