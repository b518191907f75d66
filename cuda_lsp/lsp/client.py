"""What the server sends on its own: diagnostics, refreshes, status, progress and messages."""

import asyncio
import logging
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cuda_lsp.ide.types import Diagnostic, State
from cuda_lsp.lsp.convert import Converter, Positions
from cuda_lsp.lsp.progress import Progress
from cuda_lsp.workspace.document import Document
from cuda_lsp.workspace.session import Session

_REPAINT_SECONDS = 0.1
_SETTING = re.compile(r"\b[Tt]he (\w+) setting\b|\bsetting (\w+)")


class Client:
    """The editor, with its capabilities resolved once."""

    def __init__(self, server: LanguageServer, params: types.InitializeParams) -> None:
        def can(path: str) -> bool:
            part: object = params.capabilities
            for name in path.split("."):
                part = getattr(part, name, None)
            return bool(part)

        self.server = server
        self.positions = Positions(server.workspace.position_encoding or "utf-16")
        experimental = params.capabilities.experimental
        self.has_views = isinstance(experimental, dict) and bool(experimental.get("cudaLspViews"))
        self.can_show_document = can("window.show_document.support")
        self.has_configuration = can("workspace.configuration")
        self.registers_configuration = can("workspace.did_change_configuration.dynamic_registration")
        self._refreshes_hints = can("workspace.inlay_hint.refresh_support")
        self._refreshes_lenses = can("workspace.code_lens.refresh_support")
        self._shows_progress = can("window.work_done_progress")
        self._misses_repaints = bool(params.client_info and "neovim" in params.client_info.name.lower())
        self.marks: dict[str, str] = {}
        self._dirty: dict[str, Document] = {}
        self._sent: dict[str, tuple[object, list[Diagnostic], object]] = {}
        self._answered: dict[str, object] = {}
        self._problems: list[dict[str, str]] = []
        self._progress = Progress(server)
        self.session = Session(self)

    def uris(self) -> dict[str, str]:
        return {each.path: each.uri for each in self.session.documents.values()}

    def converter(self, document: Document) -> Converter:
        lines = self.session.snapshot(document).lines
        return Converter(self.positions, document.uri, lines, self.marks.get(document.uri, ""), self.uris())

    def changed(self, document: Document) -> None:
        if not self._dirty:
            asyncio.get_running_loop().call_soon(self.flush)
        self._dirty[document.uri] = document

    def closed(self, uri: str) -> None:
        self.marks.pop(uri, None)
        self._answered.pop(uri, None)
        if self._sent.pop(uri, None):
            self.server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self._report_progress()

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Warning) -> None:
        if not (self.has_views and self.report_settings(message)):
            self.server.window_show_message(types.ShowMessageParams(kind, _inert(f"cuda-lsp: {message}")))

    def report_settings(self, message: str = "") -> bool:
        """A client that is told of these can take them back. Returns whether the message is among them."""
        units = self.session.scheduler.units.values()
        texts = [
            *self.session.setting_problems,
            *(text for each in units for text in (each.error, *each.refused.values()) if text),
        ]
        found = {text: name[1] or name[2] for text in texts if (name := _SETTING.search(text))}
        problems = [{"setting": name, "message": _inert(text)} for text, name in found.items()]
        if self.has_views and problems != self._problems:
            self._problems = problems
            self.server.protocol.notify("cudaLsp/settings", {"problems": problems})
        return message in found

    def cue(self, document: Document) -> None:
        """Has the client ask for its pages again."""
        if status := _status(document, self.session):
            self.server.protocol.notify("cudaLsp/status", status)

    async def with_progress[T](self, title: str, work: Awaitable[T]) -> T:
        """A client with views of its own shows progress for its request, and cancels that."""
        return await (
            self._progress.during(title, work) if self._shows_progress and not self.has_views else work
        )

    def log(self, record: logging.LogRecord) -> None:
        kind = types.MessageType.Warning if record.levelno >= logging.WARNING else types.MessageType.Log
        self.server.window_log_message(types.LogMessageParams(kind, _inert(record.getMessage())))

    async def ask(self, question: str, answers: Sequence[str]) -> str | None:
        items = [types.MessageActionItem(answer) for answer in answers]
        params = types.ShowMessageRequestParams(types.MessageType.Info, _inert(question), items)
        try:
            chosen = await self.server.window_show_message_request_async(params)
        except JsonRpcException:
            return None
        return chosen.title if chosen else None

    def answered_hints(self, uri: str, hints: object) -> None:
        """Neovim often stores a late answer without drawing it. One more refresh makes it draw."""
        if self._misses_repaints and self._refreshes_hints and self._answered.get(uri) != hints:
            self._answered[uri] = hints
            asyncio.get_running_loop().call_later(
                _REPAINT_SECONDS, _send, self.server.workspace_inlay_hint_refresh
            )

    def flush(self) -> None:
        dirty, self._dirty = self._dirty, {}
        repaint = [self._push(each) for uri, each in dirty.items() if self.session.documents.get(uri) is each]
        if any(repaint) and self._refreshes_hints:
            _send(self.server.workspace_inlay_hint_refresh)
        if any(repaint) and self._refreshes_lenses:
            _send(self.server.workspace_code_lens_refresh)
        self._report_progress()
        self.report_settings()

    def _push(self, document: Document) -> bool:
        """Whether what is drawn has changed."""
        snapshot, status = self.session.snapshot(document), _status(document, self.session)
        # A new text changes the drawing only the first time, when it turns stale.
        drawn = [(layer.rendered, layer.state) for layer in snapshot.layers], self.session.settings
        old_drawn, old_diagnostics, old_status = self._sent.get(document.uri, (([], drawn[1]), [], None))
        self._sent[document.uri] = drawn, snapshot.diagnostics, status
        is_new_result = drawn != old_drawn and any(layer.state is State.EXACT for layer in snapshot.layers)
        if snapshot.diagnostics != old_diagnostics or is_new_result:
            diagnostics = list(map(self.converter(document).diagnostic, snapshot.diagnostics))
            params = types.PublishDiagnosticsParams(document.uri, diagnostics, document.version)
            self.server.text_document_publish_diagnostics(params)
        if status and (status != old_status or drawn != old_drawn):
            self.server.protocol.notify("cudaLsp/status", status)
        return drawn != old_drawn

    def _report_progress(self) -> None:
        busy = [unit.path for unit in self.session.scheduler.units.values() if unit.compiling]
        if not busy:
            self._progress.end()
        elif self._shows_progress:
            self._progress.begin(_inert(os.path.basename(busy[0])))


def _status(document: Document, session: Session) -> dict[str, object] | None:
    if (unit := document.unit) is None:
        return None
    binary = unit.latest.binary if unit.latest else None
    errors = (each.text[:300] for each in (binary.errors if binary else ()))
    problem = unit.error or next(errors, None)
    drawing = any(entry.rendered is None for entry in document.entries)
    state = "compiling" if unit.compiling or drawing else "failed" if problem else "current"
    arch = unit.inputs[0].target.real if unit.inputs else binary and binary.arch
    return {
        "uri": document.uri,
        "state": state,
        "arch": arch,
        "archIsChosen": session.shown_arch is not None,
        "unit": unit.path,
        "message": problem if state == "failed" else None,
    }


def _send(request: Callable[[None], Future[Any]]) -> None:
    """Its answer does not matter, even if it is an error."""
    request(None).add_done_callback(lambda future: future.cancelled() or future.exception())


def _inert(text: str) -> str:
    """VS Code makes `[text](command:...)` in a message a link, and a file's name can spell that."""
    return "".join(each if each.isprintable() else " " for each in text).replace("](", "] (")
