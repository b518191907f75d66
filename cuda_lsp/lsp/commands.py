"""The `cudaLsp.*` commands of docs/protocol.md."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from lsprotocol import types
from msgspec.structs import replace

from cuda_lsp.analysis.lines import CompiledFunction
from cuda_lsp.host.files import text_of
from cuda_lsp.host.processes import Priority
from cuda_lsp.ide import json_output
from cuda_lsp.ide.figure_cells import figure_summary
from cuda_lsp.ide.groups import KernelGroup
from cuda_lsp.ide.listings import AnnotatedListing, listing
from cuda_lsp.ide.lookup import find_instance
from cuda_lsp.ide.opcode_hover import opcode_hover
from cuda_lsp.ide.snapshot import Layer
from cuda_lsp.ide.types import State
from cuda_lsp.lsp.client import Client
from cuda_lsp.lsp.pages import KernelPages
from cuda_lsp.lsp.views import Arguments, Choice, KernelPage, PageKind, Views
from cuda_lsp.model.errors import UserError
from cuda_lsp.project.targets import target_named
from cuda_lsp.settings import LineHints
from cuda_lsp.syntax.names import parse_name
from cuda_lsp.workspace.doctor import diagnose
from cuda_lsp.workspace.document import Document
from cuda_lsp.workspace.renderer import tuned_actions


class Commands:
    def __init__(self, client: Client) -> None:
        self._client, self._session = client, client.session
        self.views, self._pages = Views(client), KernelPages(client)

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
        if (instance := find_instance(group, given.instance)) is None:
            raise UserError("This kernel has no such instance.")
        document.selection = document.selection | {group.key: instance.key}
        return self._session.renderer.redraw(document)

    async def select_arch(self, given: Arguments) -> None:
        if given.arch is not None:
            target_named(given.arch, "The chosen architecture")
            self._session.shown_arch = given.arch
            return self._session.recompile(f"{given.arch} was chosen")
        document, workspace = self._document(given), self._session.workspace
        inputs = await workspace.inputs((document.unit or document).path, {})
        command, own = inputs[0].command, [each.target.real for each in inputs]
        _, why = await workspace.compiler.finder.targets(command)
        offered = await workspace.compiler.finder.offered_archs(command)
        offered = [name for arch in offered for name in (arch, *[f"{arch}a"] * (int(arch[3:]) >= 90))]
        shown = document.unit.inputs[0].target.real if document.unit and document.unit.inputs else own[0]
        choices = [
            Choice(arch, why.partition(":")[0] * (arch in own), arch == shown, replace(given, arch=arch))
            for arch in dict.fromkeys(own + offered)
        ]
        return await self._pick("Show which architecture?", "selectArch", choices)

    async def select_unit(self, given: Arguments) -> None:
        document = self._document(given)
        if given.unit is not None:
            return self._session.compile_through(document, [os.path.realpath(given.unit)])
        current = document.unit and document.unit.path
        units = await self._session.workspace.includers(document.path)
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
        modes, settings = list(LineHints), self._session.settings
        settings = replace(settings, line_hints=modes[(modes.index(settings.line_hints) + 1) % len(modes)])
        self._session.configure(self._session.workspace.roots, settings)
        return settings.line_hints

    async def show_listing(self, given: Arguments) -> None:
        if self._client.has_views:
            key = self._kernel(given)[2].key
            return self.views.notify({"kind": given.kind, "uri": given.uri, "kernel": key})
        if (found := await self._listing(given)) is None:
            raise UserError("There is no machine code for this kernel yet.")
        _, _, use, content = found
        return self.views.page(
            parse_name(use.function.symbol).base, given.kind.ending, "\n".join(content.lines), content
        )

    async def show_details(self, given: Arguments) -> None:
        group = self._kernel(given)[2]
        self.views.kernel_page(given.uri, group.key, PageKind.DETAILS, self._page(given, PageKind.DETAILS))

    async def compare(self, given: Arguments) -> str:
        document, layer, group = self._kernel(given)
        if layer.state is not State.EXACT or document.unit is None:
            raise UserError("The figures are not current yet. Compare when the file has compiled.")
        work = self._pages.compare(document, layer, group, Priority.FOREGROUND)
        text = await self._client.with_progress("Comparing", work)
        page = self._page(replace(given, kernel=group.key), PageKind.COMPARISON)
        self.views.kernel_page(given.uri, group.key, PageKind.COMPARISON, page)
        return text

    async def page(self, given: Arguments) -> KernelPage:
        return self._page(given, given.page)

    def _page(self, given: Arguments, kind: PageKind) -> KernelPage:
        try:
            document, layer, group = self._kernel(given)
        except UserError as error:
            return KernelPage(given.kernel or "", None, State.STALE, str(error))
        name = layer.analysis.selected(group).name.base
        if kind is PageKind.DETAILS:
            return KernelPage(group.key, name, layer.state, self._pages.details(layer, group))
        return KernelPage(group.key, f"{name} compared", *self._pages.comparison(document, layer, group))

    async def tune(self, given: Arguments) -> None:
        document, layer, group = self._kernel(given)
        if layer.state is not State.EXACT:
            raise UserError("The figures are not current yet. Tune when the file has compiled.")
        task = self._session.renderer.tuning(document, layer.analysis, group, asked=True)
        if not await self._offer("tune", replace(given, kernel=group.key), layer, task):
            self._client.tell("No other launch bounds do better here.", types.MessageType.Info)

    async def pad(self, given: Arguments) -> None:
        document = self._document(given)
        layer = self._session.snapshot(document).details
        if layer is None or layer.state is not State.EXACT:
            raise UserError("The figures are not current yet. Try again when the file has compiled.")
        found = self._session.renderer.padding(document, layer.analysis, (given.line or 0) + 1, asked=True)
        if not await self._offer("pad", given, layer, found[1] if found else None):
            self._client.tell("No padding lessens the conflicts here.", types.MessageType.Info)

    async def _offer(
        self, command: str, given: Arguments, layer: Layer, task: asyncio.Task[object] | None
    ) -> bool:
        """Whether there was a choice. A client's picker sends the command again, with the chosen title."""
        document = self._document(given)
        if task and not task.done():
            await self._client.with_progress("Compiling variants", task)
        if task and not task.cancelled() and isinstance(failure := task.result(), UserError):
            raise failure
        actions = {action.title: action for action in tuned_actions(task)} if task else {}
        chosen = given.text
        if actions and not chosen:
            choices = [Choice(title, "", False, replace(given, text=title)) for title in actions]
            picked = await self.views.pick("Apply which change?", command, choices)
            chosen = picked.label if picked else ""
        if chosen and (chosen not in actions or document.text != layer.analysis.text):
            raise UserError("The file has changed since that was offered.")
        if chosen:
            edit = self._client.converter(document).edit(actions[chosen].edits)
            await self._client.server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit))
        return bool(actions)

    async def read_build(self, given: Arguments) -> None:
        unit = self._document(given).unit
        if not (unit and unit.inputs and (build := unit.inputs[0].command.unread_build)):
            raise UserError("This file has no build file that is still to be read.")
        await self._session.builds.read(build)

    async def load_profile(self, given: Arguments) -> None:
        await self._session.profiles.use(given.path or None)

    async def show_config(self, given: Arguments) -> None:
        document = self._document(given)
        self.views.show(self._session.workspace.project.config_path((document.unit or document).path))

    async def doctor(self, given: Arguments) -> str:
        document = self._session.documents.get(given.uri)
        path = document.path if document else None
        unit = document.unit.path if document and document.unit else None
        text, _ = await diagnose(
            self._session.workspace, path, self._session.texts(), unit, self._session.setting_problems
        )
        return text

    async def kernels(self, given: Arguments) -> list[dict[str, object]]:
        return json_output.shown_kernels_json(self._session.snapshot(self._document(given)))

    async def listing(self, given: Arguments) -> dict[str, object] | None:
        found = await self._listing(given)
        return json_output.listing_json(*found) if found else None

    async def explain_opcode(self, given: Arguments) -> str:
        return opcode_hover(given.text, given.column, given.kind)

    async def pressure(self, given: Arguments) -> list[dict[str, object]]:
        layer = self._session.snapshot(self._document(given)).details
        return json_output.pressure_json(layer) if layer else []

    async def idle(self, _: Arguments) -> None:
        await self._session.idle()
        self._client.flush()

    def _document(self, given: Arguments) -> Document:
        if given.uri not in self._session.documents:
            raise UserError("This file is not open.")
        return self._session.documents[given.uri]

    def _kernel(self, given: Arguments) -> tuple[Document, Layer, KernelGroup]:
        document = self._document(given)
        key = document.key_now(given.kernel)
        if found := self._session.snapshot(document).group(key, given.line and given.line + 1):
            return document, *found
        if given.kernel and self._session.snapshot(document).figures:
            raise UserError("This kernel is gone from its file.")
        raise UserError("No kernel has been compiled for this file yet.")

    async def _listing(
        self, given: Arguments
    ) -> tuple[Layer, str, CompiledFunction, AnnotatedListing] | None:
        document, line = self._document(given), (given.line or 0) + 1
        snapshot = self._session.snapshot(document)
        if given.strict and not snapshot.has_kernel_on(line):
            return None
        if (found := snapshot.function(document.key_now(given.kernel), line)) is None:
            return None
        layer, key, use = found
        texts = self._session.texts() | {layer.analysis.path: layer.analysis.text}
        read, measured = partial(text_of, texts=texts), layer.analysis.measured(use.function, use.binary)
        return (
            layer,
            key,
            use,
            await asyncio.to_thread(listing, use.function, use.binary, given.kind, read, measured),
        )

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
    "page": Commands.page,
    "tune": Commands.tune,
    "pad": Commands.pad,
    "readBuild": Commands.read_build,
    "loadProfile": Commands.load_profile,
    "showConfig": Commands.show_config,
    "doctor": Commands.doctor,
    "kernels": Commands.kernels,
    "listing": Commands.listing,
    "explainOpcode": Commands.explain_opcode,
    "pressure": Commands.pressure,
    "idle": Commands.idle,
}
