"""The language server: each handler converts in, makes one call and converts out."""

import asyncio
import contextlib
import gc
import logging
import os
import re
import sys
from collections.abc import Callable, Generator
from typing import Any

import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from cuda_lsp import __version__
from cuda_lsp.build.scratch import sweep
from cuda_lsp.features.opcodes import opcode_hover
from cuda_lsp.features.shown import Action, Invocation
from cuda_lsp.lsp import convert
from cuda_lsp.lsp.client import Client
from cuda_lsp.lsp.commands import HANDLERS, Commands
from cuda_lsp.lsp.views import Arguments
from cuda_lsp.model.errors import UserError
from cuda_lsp.session.document import Document
from cuda_lsp.session.presenter import QUICK_SECONDS, ready_offers
from cuda_lsp.settings import Settings

_SECTION = "cudaLsp"
_LISTINGS = {".cudasass": "sass", ".ptx": "ptx"}
_SETTINGS_PATIENCE = 1.0  # seconds
_REQUEST_FAILED = -32803


class _Protocol(LanguageServerProtocol):
    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(
        self, params: types.DidChangeTextDocumentParams
    ) -> Generator[Any, Any, None]:
        """The session keeps the text: pygls would break its lines at form feeds."""
        yield self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE], (params,), None


class Handlers:
    client: Client

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._initial = self._given = Settings()
        self._problem: str | None = None
        self.stopped = False

    def initialize(self, params: types.InitializeParams) -> None:
        try:
            self._initial = self._given = _settings(Settings(), params.initialization_options)
        except UserError as error:
            self._problem = str(error)
        self.client = Client(self._server, params, self._roots(), self._initial)
        self._session, self._commands = self.client.session, Commands(self.client)
        asyncio.get_running_loop().call_later(_SETTINGS_PATIENCE, self._session.configured.set)

    async def initialized(self, _: types.InitializedParams) -> None:
        if self._problem:
            self.client.tell(self._problem)
        if self.client.registers_configuration:
            method = types.WORKSPACE_DID_CHANGE_CONFIGURATION
            self._server.client_register_capability(
                types.RegistrationParams([types.Registration(method, method, {"section": _SECTION})])
            )
        await self.configuration_changed(types.DidChangeConfigurationParams(None))
        self._session.configured.set()
        await asyncio.to_thread(sweep)

    async def configuration_changed(self, params: types.DidChangeConfigurationParams) -> None:
        given = params.settings if isinstance(params.settings, dict) and _SECTION in params.settings else None
        if given is None and self.client.has_configuration:
            with contextlib.suppress(JsonRpcException):
                asked = types.ConfigurationParams([types.ConfigurationItem(section=_SECTION)])
                given = next(iter(await self._server.workspace_configuration_async(asked) or []), None)
        try:
            settings = _settings(self._initial, given or params.settings)
            # A change in another section must not undo what a command has toggled.
            if (given or params.settings) and settings != self._given:
                self._given = settings
                self._session.configure(self._roots(), settings)
        except UserError as error:
            self._session.tell_once(str(error))

    def folders_changed(self, _: types.DidChangeWorkspaceFoldersParams) -> None:
        self._session.configure(self._roots(), self._session.settings)

    def opened(self, params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        path = convert.path_of(item.uri)
        # Neovim names a new buffer `file://`.
        if path is None or os.path.isdir(path):
            if not item.uri.startswith(("untitled:", "file:")):
                return  # an old version or a diff, which no build knows
            folder = next(iter(self._roots()), os.path.realpath(os.path.expanduser("~")))
            path = os.path.join(folder, re.sub(r"\W+", "-", item.uri) + ".cu")
        if os.path.splitext(path)[1] not in (*_LISTINGS, ".md"):
            self.client.marks[item.uri] = "\ufeff" if item.text.startswith("\ufeff") else ""
            self._session.open(item.uri, path, item.text, item.version)

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        if document := self._document(params):
            text = self.client.marks[document.uri] + document.text
            for change in params.content_changes:
                text = self.client.positions.apply(text, change)
            self.client.marks[document.uri] = "\ufeff" if text.startswith("\ufeff") else ""
            self._session.change(document, text, params.text_document.version)

    def saved(self, params: types.DidSaveTextDocumentParams) -> None:
        if document := self._document(params):
            self._session.save(document)

    def closed(self, params: types.DidCloseTextDocumentParams) -> None:
        self._session.close(params.text_document.uri)
        self.client.closed(params.text_document.uri)

    def inlay_hints(self, params: types.InlayHintParams) -> list[types.InlayHint]:
        if (document := self._document(params)) is None:
            return []
        lines = range(params.range.start.line + 1, params.range.end.line + 2)
        self._session.look_at(document, lines)
        hints = self._session.screen(document).hints
        self.client.answered_hints(document.uri, hints)
        converter = self.client.converter(document)
        return [converter.hint(hint) for hint in hints if hint.line in lines]

    def resolve_hint(self, hint: types.InlayHint) -> types.InlayHint:
        line = hint.position.line + 1
        for document in self._session.documents.values() if isinstance(hint.data, dict) else ():
            screen = self._session.screen(document)
            if any(each.line == line and each.kernel == hint.data.get("kernel") for each in screen.hints):  # type: ignore[union-attr]
                hint.tooltip = convert.markdown(screen.hover(line))
        return hint

    def hover(self, params: types.HoverParams) -> types.Hover | None:
        uri, position = params.text_document.uri, params.position
        if document := self._document(params):
            text = self._session.screen(document).hover(position.line + 1)
        elif (
            kind := _LISTINGS.get(os.path.splitext(uri)[1])
        ) and uri in self._server.workspace.text_documents:
            lines = self._server.workspace.get_text_document(uri).source.split("\n")
            text = opcode_hover("".join(lines[position.line : position.line + 1]), position.character, kind)
        else:
            text = ""
        return types.Hover(convert.markdown(text)) if text else None

    def definition(self, params: types.DefinitionParams) -> types.Location | None:
        page = self._commands.views.pages.get(convert.path_of(params.text_document.uri) or "")
        own = page.frames[params.position.line] if page and params.position.line < len(page.frames) else []
        return convert.location(own[0], self.client.uris()) if own else None

    def code_lenses(self, params: types.CodeLensParams) -> list[types.CodeLens]:
        if (document := self._document(params)) is None:
            return []
        return list(map(self.client.converter(document).lens, self._session.screen(document).lenses))

    def code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        document = self._document(params)
        if document is None or document.unit is None:
            return []
        screen, line = self._session.screen(document), params.range.start.line + 1
        actions = screen.actions(
            line, params.range.end.line + 1, [each.target.real for each in document.unit.requests]
        )
        if (group := screen.group_to_tune(line)) and screen.figures and screen.figures.state == "exact":
            asked = params.context.trigger_kind != types.CodeActionTriggerKind.Automatic
            start = asked or document.unit.seconds < QUICK_SECONDS
            task = self._session.presenter.offers(document, screen.figures.view, group, start)
            waiting = Action("Try other launch bounds…", command=Invocation("tune", {"kernel": group.key}))
            actions[:0] = ready_offers(task) if task and task.done() else [waiting]
        converted = map(self.client.converter(document).action, actions)
        return [each for each in converted if not params.context.only or each.kind in params.context.only]

    async def execute(self, name: str, arguments: tuple[object, ...]) -> object:
        try:
            return await HANDLERS[name](
                self._commands, msgspec.convert(next(iter(arguments), None) or {}, Arguments)
            )
        except msgspec.ValidationError as error:
            raise JsonRpcInvalidParams(str(error)) from error
        except UserError as error:
            raise JsonRpcException(str(error), _REQUEST_FAILED) from error

    def shut_down(self, _: object = None) -> None:
        if hasattr(self, "client") and not self.stopped:
            self.stopped = True
            self._session.shut_down()

    def _document(self, params: Any) -> Document | None:
        return self._session.documents.get(params.text_document.uri)

    def _roots(self) -> list[str]:
        workspace = self._server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]
        return [path for path in map(convert.path_of, uris) if path]


def _settings(base: Settings, given: object) -> Settings:
    section = given.get(_SECTION, given) if isinstance(given, dict) else None
    try:
        return base.updated(section) if isinstance(section, dict) else base
    except msgspec.ValidationError as error:
        raise UserError(f"The settings are not used: {error}") from error


def _register(server: LanguageServer, handlers: Handlers) -> None:
    features: dict[str, Callable[[Any], Any]] = {
        types.INITIALIZE: handlers.initialize,
        types.INITIALIZED: handlers.initialized,
        types.SHUTDOWN: handlers.shut_down,
        types.WORKSPACE_DID_CHANGE_CONFIGURATION: handlers.configuration_changed,
        types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: handlers.folders_changed,
        types.TEXT_DOCUMENT_DID_OPEN: handlers.opened,
        types.TEXT_DOCUMENT_DID_CHANGE: handlers.changed,
        types.TEXT_DOCUMENT_DID_SAVE: handlers.saved,
        types.TEXT_DOCUMENT_DID_CLOSE: handlers.closed,
        types.TEXT_DOCUMENT_INLAY_HINT: handlers.inlay_hints,
        types.INLAY_HINT_RESOLVE: handlers.resolve_hint,
        types.TEXT_DOCUMENT_HOVER: handlers.hover,
        types.TEXT_DOCUMENT_DEFINITION: handlers.definition,
        types.TEXT_DOCUMENT_CODE_LENS: handlers.code_lenses,
        types.TEXT_DOCUMENT_CODE_ACTION: handlers.code_actions,
    }

    # pygls sets attributes on a handler, which a bound method does not allow.
    def as_function(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        async def waiting(params: Any) -> Any:
            return await method(params)

        return waiting if asyncio.iscoroutinefunction(method) else lambda params: method(params)

    def command(name: str) -> Callable[..., Any]:
        async def execute(ls: LanguageServer, *arguments: object) -> object:
            return await handlers.execute(name, arguments)

        return execute

    for method, handler in features.items():
        server.feature(method)(as_function(handler))
    for name in HANDLERS:
        server.command(convert.COMMAND_PREFIX + name)(command(name))


class _Server(LanguageServer):
    def report_server_error(self, error: Exception, source: Any) -> None:
        """A failed request has its answer. pygls would show a message as well."""


def _is_unexpected(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))


def serve() -> int:
    logging.basicConfig(level=logging.ERROR, format="%(name)s: %(message)s")
    logging.getLogger().handlers[0].addFilter(_is_unexpected)
    server = _Server("cuda-lsp", __version__, protocol_cls=_Protocol)
    handlers = Handlers(server)
    _register(server, handlers)
    gc.freeze()  # the protocol's many types would lengthen every collection
    sys.setswitchinterval(0.001)  # requests are answered while worker threads read machine code
    try:
        server.start_io()
    finally:
        if hasattr(handlers, "client"):
            handlers.client.session.planner.compiler.runner.scratch.close()
    return 0 if handlers.stopped else 1
