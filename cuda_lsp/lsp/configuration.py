"""The client's settings and folders, from wherever it gives them."""

import asyncio
import contextlib

from lsprotocol import types
from msgspec.structs import replace
from pygls.exceptions import JsonRpcException

from cuda_lsp.lsp import convert
from cuda_lsp.lsp.client import Client
from cuda_lsp.settings import Settings

_SECTION = "cudaLsp"
_PATIENCE = 1.0  # seconds that the first compile waits for the client's answer


class Configuration:
    def __init__(self, client: Client, options: object) -> None:
        self._client, self._session = client, client.session
        self._initial = Settings()
        self._initial = self._given = self._read(options)
        self._session.configure(self.roots(), self._initial)
        asyncio.get_running_loop().call_later(_PATIENCE, self._session.configured.set)

    async def begin(self) -> None:
        if self._client.registers_configuration:
            method = types.WORKSPACE_DID_CHANGE_CONFIGURATION
            registration = types.Registration(method, method, {"section": _SECTION})
            self._client.server.client_register_capability(types.RegistrationParams([registration]))
        await self.refresh(None)
        self._session.configured.set()

    async def refresh(self, pushed: object) -> None:
        is_ours = isinstance(pushed, dict) and _SECTION in pushed
        given = pushed if is_ours else await self._ask() or pushed
        settings = self._read(given) if given else None
        # A change of something else must not undo what a command has toggled.
        if settings and settings != self._given:
            before, self._given = self._given, settings
            if settings.line_hints == before.line_hints:
                settings = replace(settings, line_hints=self._session.settings.line_hints)
            self._session.configure(self.roots(), settings)

    def roots(self) -> list[str]:
        workspace = self._client.server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]
        return [path for path in map(convert.path_of, uris) if path]

    async def _ask(self) -> object:
        if self._client.has_configuration:
            with contextlib.suppress(JsonRpcException):
                asked = types.ConfigurationParams([types.ConfigurationItem(section=_SECTION)])
                return next(iter(await self._client.server.workspace_configuration_async(asked) or []), None)
        return None

    def _read(self, given: object) -> Settings:
        section = given.get(_SECTION, given) if isinstance(given, dict) else None
        settings, problems = self._initial.updated(section if isinstance(section, dict) else {})
        told, self._session.setting_problems = self._session.setting_problems, problems
        for problem in problems:
            if problem not in told:  # each is told once, until it is mended
                self._client.tell(problem)
        self._client.report_settings()
        return settings
