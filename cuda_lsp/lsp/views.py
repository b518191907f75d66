"""Pickers and pages: the client's own where it has them, else the nearest thing in plain LSP."""

import re
import shutil
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Literal

import msgspec
from lsprotocol import types
from msgspec import Struct

from cuda_lsp.ide.listings import AnnotatedListing, ListingKind
from cuda_lsp.ide.types import State
from cuda_lsp.lsp.client import Client
from cuda_lsp.lsp.convert import COMMAND_PREFIX
from cuda_lsp.syntax import source

_MAX_BUTTONS, _MAX_PAGES = 20, 16


class PageKind(StrEnum):
    DETAILS = "details"
    COMPARISON = "comparison"


class KernelPage(Struct, frozen=True):
    kernel: str
    title: str | None  # None where the kernel is gone, or has no figures yet
    state: State
    text: str


class Arguments(Struct, frozen=True, omit_defaults=True):
    """Of any command."""

    uri: str = ""
    kernel: str | None = None
    line: int | None = None
    instance: str | None = None
    arch: str | None = None
    unit: str | None = None
    path: str | None = None
    to: Literal["now", "HEAD"] = "now"
    kind: ListingKind = ListingKind.SASS
    page: PageKind = PageKind.DETAILS
    strict: bool = False
    text: str = ""
    column: int = 0


class Choice(Struct, frozen=True):
    label: str
    detail: str
    selected: bool
    arguments: Arguments


class Views:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.pages: dict[str, AnnotatedListing | None] = {}  # temporary files by path, oldest first

    def notify(self, what: dict[str, object]) -> None:
        self._client.server.protocol.notify("cudaLsp/show", what)

    async def pick(self, title: str, command: str, choices: Sequence[Choice]) -> Choice | None:
        """A client with its own picker executes the choice itself."""
        if self._client.has_views:
            items = [msgspec.to_builtins(each) for each in choices]
            items = [
                item | {"command": COMMAND_PREFIX + command, "arguments": [item["arguments"]]}
                for item in items
            ]
            self.notify({"kind": "pick", "title": title, "items": items})
            return None
        titled = {f"{each.label}  {each.detail}".strip(): each for each in choices[:_MAX_BUTTONS]}
        return titled.get(await self._client.ask(title, list(titled)) or "")

    def kernel_page(self, uri: str, kernel: str, kind: PageKind, page: KernelPage) -> None:
        if self._client.has_views:
            about = {"uri": uri, "kernel": kernel, "page": kind}
            self.notify({"kind": "markdown", "title": page.title, "text": page.text, **about})
        else:
            self.page(page.title or kind, ".md", page.text, None)

    def page(self, title: str, ending: str, text: str, content: AnnotatedListing | None) -> None:
        folder = self._client.session.workspace.compiler.runner.scratch.folder()
        path = Path(folder, re.sub(r"\W", "-", title)[:60] + ending)
        path.write_bytes(source.encode(text + "\n"))
        path.chmod(0o444)
        self.pages[str(path)] = content
        if len(self.pages) > _MAX_PAGES:
            oldest = next(iter(self.pages))
            del self.pages[oldest]
            shutil.rmtree(Path(oldest).parent, ignore_errors=True)
        self.show(str(path))

    def show(self, path: str) -> None:
        if self._client.can_show_document:
            self._client.server.window_show_document(
                types.ShowDocumentParams(Path(path).as_uri(), take_focus=True)
            )
        else:
            self._client.tell(f"Open {path}", types.MessageType.Info)
