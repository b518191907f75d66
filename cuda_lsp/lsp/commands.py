"""The `cudaLsp.*` commands of docs/protocol.md."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from lsprotocol import types
from msgspec.structs import replace

from cuda_lsp.analysis.architectures import KNOWN_ARCHS
from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.host.files import text_of
from cuda_lsp.ide.figure_cells import figure_summary
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.listings import AnnotatedListing, listing
from cuda_lsp.ide.markdown import without_links
from cuda_lsp.ide.opcode_hover import opcode_hover
from cuda_lsp.ide.snapshot import Layer
from cuda_lsp.lsp import payloads
from cuda_lsp.lsp.client import Client
from cuda_lsp.lsp.views import Arguments, Choice, Views
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.targets import target_named
from cuda_lsp.syntax.names import parse_name
from cuda_lsp.workspace import what_if
from cuda_lsp.workspace.doctor import diagnose
from cuda_lsp.workspace.document import Document
from cuda_lsp.workspace.renderer import ready_offers

_NEXT_LINE_HINTS = {"notable": "all", "all": "none", "none": "notable"}


class Commands:
    def __init__(self, client: Client) -> None:
        self._client, self._session = client, client.session
        self.views = Views(client)

    async def select_instance(self, given: Arguments) -> None:
        document, layer, group = self._kernel(given)
        if given.instance is None:
            selected = layer.analysis.selected(group)
            choices = [
                Choice(
                    group.labels[each.key] or each.name.base,
                    figure_summary(each),
                    each is selected,
                    replace(given, instance=each.key),
                )
                for each in group.instances
            ]
            return await self._pick("Show which instance?", "selectInstance", choices)
        keys = {
            name: each.key
            for each in group.instances
            for name in (each.key, each.function.symbol, each.name.instance)
        }
        if given.instance not in keys:
            raise UserError("This kernel has no such instance.")
        document.selection = document.selection | {group.key: keys[given.instance]}
        return self._session.renderer.redraw(document)

    async def select_arch(self, given: Arguments) -> None:
        if given.arch is not None:
            target_named(given.arch, "The chosen architecture")
            self._session.shown_arch = given.arch
            return self._session.recompile()
        unit = self._document(given).unit
        own = [request.target.real for request in unit.requests] if unit else []
        others = [arch for arch in KNOWN_ARCHS if arch not in own and int(arch[3:]) >= 75]
        choices = [
            Choice(arch, "configured" if arch in own else "", [arch] == own[:1], replace(given, arch=arch))
            for arch in own + others
        ]
        return await self._pick("Show which architecture?", "selectArch", choices)

    async def select_unit(self, given: Arguments) -> None:
        document = self._document(given)
        if given.unit is not None:
            return self._session.compile_through(document, [os.path.realpath(given.unit)])
        current = document.unit and document.unit.path
        units = await asyncio.to_thread(self._session.workspace.project.includers, document.path)
        choices = [
            Choice(os.path.basename(each), os.path.dirname(each), each == current, replace(given, unit=each))
            for each in units or [document.path]
        ]
        return await self._pick("Compile through which unit?", "selectUnit", choices)

    async def set_baseline(self, given: Arguments) -> None:
        await self._session.renderer.set_baseline(
            self._document(given), None if given.to == "now" else given.to
        )

    async def toggle_line_hints(self, _: Arguments) -> str:
        settings = self._session.settings.updated(
            {"lineHints": _NEXT_LINE_HINTS[self._session.settings.line_hints]}
        )
        self._session.configure(self._session.workspace.roots, settings)
        return settings.line_hints

    async def show_listing(self, given: Arguments) -> None:
        if self._client.has_views:
            key = self._kernel(given)[2].key
            return self.views.notify({"kind": given.kind, "uri": given.uri, "kernel": key})
        if (found := await self._listing(given)) is None:
            raise UserError("There is no machine code for this kernel yet.")
        _, _, use, content = found
        ending = ".ptx" if given.kind == "ptx" else ".cudasass"
        return self.views.page(
            parse_name(use.function.symbol).base, ending, "\n".join(content.lines), content
        )

    async def show_details(self, given: Arguments) -> None:
        _, layer, group = self._kernel(given)
        text = without_links(layer.marked(layer.rendered.kernel_hover(group)))
        self.views.markdown(layer.analysis.selected(group).name.base, text)

    async def compare(self, given: Arguments) -> str:
        document, layer, group = self._kernel(given)
        if layer.state != "exact" or document.unit is None:
            raise UserError("The figures are not current yet. Compare when the file has compiled.")
        instance = layer.analysis.selected(group)
        requests = await self._session.workspace.requests(
            instance.binary.command.unit, self._session.texts(), instance.binary.arch
        )
        text = await what_if.compare(self._session.workspace.compiler, requests, instance)
        self.views.markdown(f"{instance.name.base} compared", text)
        return text

    async def tune(self, given: Arguments) -> None:
        document, layer, group = self._kernel(given)
        if layer.state != "exact":
            raise UserError("The figures are not current yet. Tune when the file has compiled.")
        task = self._session.renderer.offers(document, layer.analysis, group, asked=True)
        if task:
            await asyncio.wait([task])
            if not task.cancelled() and isinstance(failure := task.result(), UserError):
                raise failure
        offers = {action.title: action for action in ready_offers(task)} if task else {}
        if not offers:
            return self._client.tell("No other launch bounds do better here.", types.MessageType.Info)
        chosen = await self._client.ask("Apply which change?", list(offers))
        if chosen in offers and document.text == layer.analysis.text:
            edit = self._client.converter(document).edit(offers[chosen].edits)
            await self._client.server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit))
        return None

    async def doctor(self, given: Arguments) -> str:
        document = self._session.documents.get(given.uri)
        path = document.path if document else None
        unit = document.unit.path if document and document.unit else None
        text, _ = await diagnose(self._session.workspace, path, self._session.texts(), unit)
        return text

    async def kernels(self, given: Arguments) -> list[dict[str, object]]:
        return payloads.kernels(self._session.snapshot(self._document(given)))

    async def listing(self, given: Arguments) -> dict[str, object] | None:
        found = await self._listing(given)
        return payloads.listing(*found) if found else None

    async def explain_opcode(self, given: Arguments) -> str:
        return opcode_hover(given.text, given.column, given.kind)

    async def pressure(self, given: Arguments) -> list[dict[str, object]]:
        layer = self._session.snapshot(self._document(given)).details
        return payloads.pressure(layer) if layer else []

    async def idle(self, _: Arguments) -> None:
        await self._session.idle()
        self._client.flush()

    def _document(self, given: Arguments) -> Document:
        if given.uri not in self._session.documents:
            raise UserError("This file is not open.")
        return self._session.documents[given.uri]

    def _kernel(self, given: Arguments) -> tuple[Document, Layer, KernelGroup]:
        document = self._document(given)
        if found := self._session.snapshot(document).group(given.kernel, given.line and given.line + 1):
            return document, *found
        raise UserError("No kernel has been compiled for this file yet.")

    async def _listing(
        self, given: Arguments
    ) -> tuple[Layer, str, CompiledFunction, AnnotatedListing] | None:
        snapshot = self._session.snapshot(self._document(given))
        if (layer := snapshot.details) is None:
            return None
        line = (given.line or 0) + 1
        if found := snapshot.group(given.kernel, line, layer):
            instance = layer.analysis.selected(found[1])
            key, use = found[1].key, CompiledFunction(instance.function, instance.binary)
        else:  # a header of device functions shows a kernel that runs them
            named = (each for each in layer.analysis.uses if each.function.symbol == given.kernel)
            running = next(named, None) or layer.analysis.use_by_line.get(layer.map.backward(line) or 0)
            if running is None:
                return None
            key, use = running.function.symbol, running
        texts = self._session.texts() | {layer.analysis.path: layer.analysis.text}
        read = partial(text_of, texts=texts)
        return layer, key, use, await asyncio.to_thread(listing, use.function, use.binary, given.kind, read)

    async def _pick(self, title: str, name: str, choices: Sequence[Choice]) -> None:
        if chosen := await self.views.pick(title, name, choices):
            await HANDLERS[name](self, chosen.arguments)


HANDLERS: dict[str, Callable[[Commands, Arguments], Awaitable[object]]] = {
    "selectInstance": Commands.select_instance,
    "selectArch": Commands.select_arch,
    "selectUnit": Commands.select_unit,
    "setBaseline": Commands.set_baseline,
    "toggleLineHints": Commands.toggle_line_hints,
    "showListing": Commands.show_listing,
    "showDetails": Commands.show_details,
    "compare": Commands.compare,
    "tune": Commands.tune,
    "doctor": Commands.doctor,
    "kernels": Commands.kernels,
    "listing": Commands.listing,
    "explainOpcode": Commands.explain_opcode,
    "pressure": Commands.pressure,
    "idle": Commands.idle,
}
