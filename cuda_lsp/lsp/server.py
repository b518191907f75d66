"""Sets pygls up, and runs the language server."""

import gc
import inspect
import logging
import sys
from collections.abc import Callable, Generator
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from cuda_lsp import __version__
from cuda_lsp.lsp import convert
from cuda_lsp.lsp.commands import HANDLERS
from cuda_lsp.lsp.handlers import Handlers


class _Protocol(LanguageServerProtocol):
    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> Generator[Any, Any]:
        """The session keeps the text: pygls would break its lines at form feeds."""
        yield self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE], (params,), None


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

        return waiting if inspect.iscoroutinefunction(method) else lambda params: method(params)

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
            handlers.client.session.workspace.compiler.runner.scratch.close()
    return 0 if handlers.stopped else 1
