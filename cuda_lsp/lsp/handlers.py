"""Each handler converts in, makes one call and converts out."""

import contextlib
import os
import re
from typing import Any

import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer

from cuda_lsp.ide.listings import ListingKind
from cuda_lsp.ide.opcode_hover import opcode_hover
from cuda_lsp.ide.types import Action, CommandLink, State
from cuda_lsp.lsp import convert
from cuda_lsp.lsp.client import Client
from cuda_lsp.lsp.commands import HANDLERS, Commands
from cuda_lsp.lsp.configuration import Configuration
from cuda_lsp.lsp.views import Arguments
from cuda_lsp.model.errors import UserError
from cuda_lsp.syntax import source
from cuda_lsp.workspace.config_fixes import flag_actions
from cuda_lsp.workspace.document import Document
from cuda_lsp.workspace.renderer import tuned_actions

_LISTINGS = {kind.ending: kind for kind in ListingKind}
_REQUEST_FAILED = -32803


class Handlers:
    client: Client

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self.stopped = False
        self._listings: dict[str, tuple[ListingKind, str]] = {}  # the open ones, by URI

    def initialize(self, params: types.InitializeParams) -> None:
        self.client = Client(self._server, params)
        self._session, self._commands = self.client.session, Commands(self.client)
        self._configuration = Configuration(self.client, params.initialization_options)

    async def initialized(self, _: types.InitializedParams) -> None:
        await self._configuration.begin()

    async def configuration_changed(self, params: types.DidChangeConfigurationParams) -> None:
        await self._configuration.refresh(params.settings)

    def folders_changed(self, _: types.DidChangeWorkspaceFoldersParams) -> None:
        self._session.configure(self._configuration.roots(), self._session.settings)

    def opened(self, params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        path = convert.path_of(item.uri, self._session.workspace.real_path)
        # Neovim names a new buffer `file://`.
        if path is None or os.path.isdir(path):
            if not item.uri.startswith(("untitled:", "file:")):
                return  # an old version or a diff, which no build knows
            folder = next(iter(self._configuration.roots()), os.path.realpath(os.path.expanduser("~")))
            path = os.path.join(folder, re.sub(r"\W+", "-", item.uri) + ".cu")
        if kind := _LISTINGS.get(os.path.splitext(path)[1]):
            self._listings[item.uri] = kind, source.normalize(item.text)
        elif not path.endswith(".md"):
            self.client.marks[item.uri] = convert.byte_order_mark(item.text)
            self._session.open(item.uri, path, item.text, item.version)

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        if document := self._document(params):
            text = self.client.marks[document.uri] + document.text
            text = self.client.positions.apply(text, params.content_changes)
            self.client.marks[document.uri] = convert.byte_order_mark(text)
            self._session.change(document, text, params.text_document.version)
        elif (uri := params.text_document.uri) in self._listings:
            kind, text = self._listings[uri]
            self._listings[uri] = kind, self.client.positions.apply(text, params.content_changes)

    def saved(self, params: types.DidSaveTextDocumentParams) -> None:
        if document := self._document(params):
            self._session.save(document)

    def closed(self, params: types.DidCloseTextDocumentParams) -> None:
        self._listings.pop(params.text_document.uri, None)
        self._session.close(params.text_document.uri)
        self.client.closed(params.text_document.uri)

    def inlay_hints(self, params: types.InlayHintParams) -> list[types.InlayHint]:
        if (document := self._document(params)) is None:
            return []
        lines = range(params.range.start.line + 1, params.range.end.line + 2)
        self._session.look_at(document, lines)
        hints = self._session.snapshot(document).hints
        self.client.answered_hints(document.uri, hints)
        converter = self.client.converter(document)
        return [converter.hint(hint) for hint in hints if hint.line in lines]

    def resolve_hint(self, hint: types.InlayHint) -> types.InlayHint:
        line = hint.position.line + 1
        kernel = hint.data.get("kernel") if isinstance(hint.data, dict) else None
        for document in self._session.documents.values() if kernel else ():
            snapshot = self._session.snapshot(document)
            if any(each.line == line and each.kernel == kernel for each in snapshot.hints):
                hint.tooltip = convert.markdown(snapshot.hover(line))
        return hint

    def hover(self, params: types.HoverParams) -> types.Hover | None:
        uri, position = params.text_document.uri, params.position
        if document := self._document(params):
            text = self._session.snapshot(document).hover(position.line + 1)
        elif uri in self._listings:
            kind, listing = self._listings[uri]
            line = "".join(listing.split("\n")[position.line : position.line + 1])
            text = opcode_hover(line, position.character, kind)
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
        return list(map(self.client.converter(document).lens, self._session.snapshot(document).lenses))

    def code_actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        document = self._document(params)
        if document is None or document.unit is None:
            return []
        snapshot, line = self._session.snapshot(document), params.range.start.line + 1
        self._session.move_cursor(document, line)  # editors ask for actions wherever the cursor rests
        actions = snapshot.actions(
            line, params.range.end.line + 1, [each.target.real for each in document.unit.inputs]
        )
        asked = params.context.trigger_kind != types.CodeActionTriggerKind.Automatic
        details = snapshot.details
        if (
            details
            and details.state is State.EXACT
            and (found := self._session.renderer.padding(document, details.analysis, line, asked=asked))
        ):
            name, task = found
            waiting = Action(f"Try padding {name}…", command=CommandLink("pad", {"line": line - 1}))
            actions[:0] = tuned_actions(task) if task and task.done() else [waiting]
        if (
            (group := snapshot.group_to_tune(line))
            and snapshot.figures
            and snapshot.figures.state is State.EXACT
        ):
            task = self._session.renderer.tuning(document, snapshot.figures.analysis, group, asked=asked)
            waiting = Action("Try other launch bounds…", command=CommandLink("tune", {"kernel": group.key}))
            actions[:0] = tuned_actions(task) if task and task.done() else [waiting]
        with contextlib.suppress(UserError):  # a broken .cuda-lsp.toml has a message of its own
            project = self._session.workspace.project
            actions += flag_actions(project, snapshot, line, params.range.end.line + 1)
        converted = map(self.client.converter(document).action, actions)
        return [each for each in converted if not params.context.only or each.kind in params.context.only]

    async def execute(self, name: str, arguments: tuple[object, ...]) -> object:
        try:
            given = msgspec.convert(next(iter(arguments), None) or {}, Arguments)
            result = await HANDLERS[name](self._commands, given)
            return msgspec.to_builtins(result) if isinstance(result, msgspec.Struct) else result
        except msgspec.ValidationError as error:
            raise JsonRpcInvalidParams(str(error)) from error
        except (UserError, OSError) as error:
            raise JsonRpcException(str(error), _REQUEST_FAILED) from error

    def shut_down(self, _: object = None) -> None:
        if hasattr(self, "client") and not self.stopped:
            self.stopped = True
            self._session.shut_down()

    def _document(self, params: Any) -> Document | None:
        return self._session.documents.get(params.text_document.uri)
