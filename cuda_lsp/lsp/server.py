"""Sets pygls up, and runs the language server."""

import gc
import inspect
import logging
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.exceptions import FeatureNotificationError, JsonRpcException
from pygls.lsp.server import LanguageServer

from cuda_lsp import __version__
from cuda_lsp.host import system
from cuda_lsp.lsp import convert
from cuda_lsp.lsp.commands import HANDLERS
from cuda_lsp.lsp.handlers import Handlers
from cuda_lsp.lsp.protocol import Protocol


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
        if source is FeatureNotificationError:
            logging.getLogger(__name__).error("A notification failed", exc_info=error.__context__ or error)


class _ClientLog(logging.Handler):
    """Puts the log where the editor shows a server's output."""

    def __init__(self, handlers: Handlers) -> None:
        super().__init__()
        self._handlers, self._thread = handlers, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and hasattr(self._handlers, "client") and not self._handlers.stopped:
            self._handlers.client.log(record)


def _is_unexpected(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException | BrokenPipeError))


def run_server(stdin: BinaryIO, stdout: BinaryIO) -> int:
    server = _Server("cuda-lsp", __version__, protocol_cls=Protocol)
    handlers = Handlers(server)
    _register(server, handlers)
    log, to_client = logging.getLogger("cuda_lsp"), _ClientLog(handlers)
    log.setLevel(logging.INFO)
    log.addHandler(to_client)
    try:
        server.start_io(stdin, stdout)
    finally:
        log.removeHandler(to_client)
        if hasattr(handlers, "client"):
            handlers.client.session.workspace.compiler.runner.scratch.close()
    return 0 if handlers.stopped else 1


def serve() -> int:
    errors = logging.StreamHandler()
    errors.setLevel(logging.ERROR)
    errors.addFilter(_is_unexpected)
    logging.basicConfig(level=logging.ERROR, format="%(name)s: %(message)s", handlers=[errors])
    # A thread waits for input, and nothing else can end that wait. The reaper cleans up.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    system.return_large_blocks()
    gc.freeze()  # the protocol's many types would lengthen every collection
    sys.setswitchinterval(0.001)  # requests are answered while worker threads read machine code
    status = run_server(sys.stdin.buffer, sys.stdout.buffer)
    if not sys.stdout.closed:
        sys.stdout.flush()  # a reader that has gone shows here, and not as Python exits
    return status
