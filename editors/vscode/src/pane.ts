// The listings beside the source. Each is a live view of its kernel, and each side follows the other's cursor.

import * as vscode from "vscode";
import { type Listings, listingUri, SCHEME, subjectOf } from "./listings";
import type { ListingKind, Target } from "./protocol";
import type { Server } from "./server";
import { editorsOf, type Source } from "./source";

export class Pane {
  /** The source line that both sides mark. */
  private marked?: { uri: string; line: number };
  private turn = 0;
  private readonly linked = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("cudaLsp.linkedLine"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.infoForeground"),
  });
  private readonly outdated = vscode.window.createTextEditorDecorationType({ opacity: "0.5" });

  constructor(
    subscriptions: vscode.Disposable[],
    private readonly server: Server,
    private readonly listings: Listings,
    private readonly source: Source,
  ) {
    subscriptions.push(
      this.linked,
      this.outdated,
      server.onChange(() => this.refresh()),
      vscode.window.onDidChangeVisibleTextEditors(() => this.refresh()),
      vscode.window.onDidChangeTextEditorSelection(() => this.follow()),
      vscode.window.onDidChangeActiveTextEditor(() => this.follow()),
      // New text reaches a page a moment after it is put there.
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        if (document.uri.scheme === SCHEME) this.draw();
      }),
    );
  }

  async open(kind: ListingKind, target: Target): Promise<void> {
    const line = editorsOf(target.uri)[0]?.selection.active.line;
    this.marked = line === undefined ? undefined : { uri: target.uri, line };
    if (!(await this.show(kind, target, editors()[0]?.viewColumn ?? this.source.columnBeside)))
      void vscode.window.showInformationMessage("There is no compiled kernel at the cursor.");
  }

  private async show(kind: ListingKind, target: Target, viewColumn?: vscode.ViewColumn): Promise<boolean> {
    const turn = ++this.turn;
    const listing = await this.server.ask("listing", { ...target, kind });
    if (!listing || turn !== this.turn) return Boolean(listing);
    const page = listingUri({ uri: target.uri, kernel: listing.kernel, kind }, listing.name ?? "kernel");
    this.listings.put(page, listing);
    if (!editorsOf(page).length)
      await vscode.window.showTextDocument(page, { viewColumn, preserveFocus: true, preview: true });
    this.draw();
    return true;
  }

  /** A hidden tab is renewed when it comes into view. */
  private async refresh(): Promise<void> {
    for (const { document, viewColumn } of editors()) {
      await this.listings.refresh(document.uri);
      const [subject, kernel] = [subjectOf(document.uri), this.listings.get(document.uri)?.kernel];
      if (subject && kernel && kernel !== subject.kernel) {
        await this.show(subject.kind, { uri: subject.uri, kernel }, viewColumn);
        await closeTabsOf(document.uri); // its name is the kernel's old one
      }
    }
    this.draw();
    if (this.source.target?.uri !== this.marked?.uri) await this.follow();
  }

  private async follow(): Promise<void> {
    const [active, page] = [vscode.window.activeTextEditor, editors()[0]];
    const shown = page && subjectOf(page.document.uri);
    if (!active || !shown) return;
    const [uri, { line }] = [active.document.uri.toString(), active.selection.active];
    const own = subjectOf(active.document.uri);
    if (own) {
      const source = this.listings.get(active.document.uri)?.sourceLines[line];
      this.marked = typeof source === "number" ? { uri: own.uri, line: source } : undefined;
    } else if (this.server.status(uri)) {
      const isHere = uri === shown.uri;
      this.marked = isHere ? { uri, line } : undefined;
      this.draw();
      if (isHere && this.listings.get(page.document.uri)?.sourceLines.includes(line)) return;
      // Between two kernels, the nearest is not the one that the user has left.
      if (await this.show(shown.kind, { uri, line, strict: isHere }, page.viewColumn))
        this.marked = { uri, line };
    }
    this.draw();
  }

  private draw(): void {
    for (const editor of vscode.window.visibleTextEditors) editor.setDecorations(this.linked, []);
    for (const editor of editors()) {
      const [listing, subject] = [this.listings.get(editor.document.uri), subjectOf(editor.document.uri)];
      const isLoaded = listing?.text === editor.document.getText();
      const isBeside = (this.source.target?.uri ?? subject?.uri) === subject?.uri;
      const everything = new vscode.Range(0, 0, editor.document.lineCount, 0);
      editor.setDecorations(
        this.outdated,
        isLoaded && isBeside && listing.state === "exact" ? [] : [everything],
      );
      const { marked } = this;
      if (!isLoaded || !marked || marked.uri !== subject?.uri) continue;
      const rows = listing.sourceLines.flatMap((line, row) => (line === marked.line ? [row] : []));
      if (!rows.length) continue;
      this.mark(editor, rows);
      for (const each of editorsOf(marked.uri)) this.mark(each, [marked.line]);
    }
  }

  private mark(editor: vscode.TextEditor, lines: number[]): void {
    const at = (line: number) => new vscode.Range(line, 0, line, 0);
    editor.setDecorations(this.linked, lines.map(at));
    if (editor !== vscode.window.activeTextEditor) {
      editor.revealRange(at(startOfLongestRun(lines)), vscode.TextEditorRevealType.InCenterIfOutsideViewport);
    }
  }
}

function editors(): vscode.TextEditor[] {
  return vscode.window.visibleTextEditors.filter((each) => subjectOf(each.document.uri));
}

async function closeTabsOf(page: vscode.Uri): Promise<void> {
  const tabs = vscode.window.tabGroups.all
    .flatMap((group) => group.tabs)
    .filter(({ input }) => input instanceof vscode.TabInputText && input.uri.toString() === page.toString());
  await vscode.window.tabGroups.close(tabs, true);
}

/** The compiler scatters a line's instructions, and the first is often a lone hoisted load. */
function startOfLongestRun(lines: number[]): number {
  let [best, longest, length] = [0, 0, 0];
  lines.forEach((line, index) => {
    length = lines[index - 1] === line - 1 ? length + 1 : 1;
    if (length > longest) [best, longest] = [line - length + 1, length];
  });
  return best;
}
