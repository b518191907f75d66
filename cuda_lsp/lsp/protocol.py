"""Gives every request its reply. pygls drops one that it cannot read, or that comes at the wrong time."""

import logging
from collections.abc import Generator
from typing import Any

from cattrs import transform_error
from lsprotocol import types
from pygls.protocol import LanguageServerProtocol, lsp_method

_log = logging.getLogger(__name__)


class Protocol(LanguageServerProtocol):
    def structure_message(self, data: dict[str, Any]) -> Any:
        """Left for `handle_message`. This is called for every object inside a message too."""
        return data

    def handle_message(self, message: Any) -> None:
        if not isinstance(message, dict) or message.get("jsonrpc") != self.VERSION:
            return self._refuse(
                message, types.ErrorCodes.InvalidRequest, "This is not a JSON-RPC 2.0 message."
            )
        method = message.get("method")
        if method != types.EXIT and "method" in message:
            if self._shutdown:
                return self._refuse(message, types.ErrorCodes.InvalidRequest, "The server has shut down.")
            if self._workspace is None and method != types.INITIALIZE:
                return self._refuse(message, types.ErrorCodes.ServerNotInitialized, "Send initialize first.")
            if self._workspace is not None and method == types.INITIALIZE:
                return self._refuse(message, types.ErrorCodes.InvalidRequest, "The server is initialized.")
        known = self.get_message_type(method) if isinstance(method, str) else None
        if known is None and "method" in message:
            return self._refuse(message, types.ErrorCodes.MethodNotFound, f"There is no method {method}.")
        try:
            structured = (
                self._converter.structure(message, known) if known else super().structure_message(message)
            )
        except Exception as error:
            why = "; ".join(transform_error(error))
            _log.warning("A message for %s cannot be read: %s", method, why)
            return self._refuse(message, types.ErrorCodes.InvalidParams, f"Invalid parameters: {why}")
        super().handle_message(structured)
        return None

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> Generator[Any, Any]:
        """The session keeps the text: pygls would break its lines at form feeds."""
        yield self.fm.features[types.TEXT_DOCUMENT_DID_CHANGE], (params,), None

    def _refuse(self, message: object, code: types.ErrorCodes, why: str) -> None:
        if isinstance(message, dict) and "id" in message and "method" in message:
            self._send_data(
                {"jsonrpc": self.VERSION, "id": message["id"], "error": {"code": code.value, "message": why}}
            )
