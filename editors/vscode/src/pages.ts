// A kernel's details and its comparison, each a live view. The Markdown preview would cache an old text.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Page, PageSubject } from "./protocol";
import type { Server } from "./server";
import type { Source } from "./source";

const VIEW = "cudaLsp.page";
const STYLE = `table { border-collapse: collapse; margin: 1em 0 } h1 { font-size: 1.3em }
  th, td { padding: 0.2em 0.6em; text-align: left; border-bottom: 1px solid var(--vscode-panel-border) }
  td:first-child { white-space: nowrap } code { padding: 0; background: none } .stale table { opacity: 0.5 }`;

export class Pages implements vscode.WebviewPanelSerializer {
  private readonly open = new Map<
    vscode.WebviewPanel,
    { subject: PageSubject; turn: number; text?: string }
  >();

  constructor(
    subscriptions: vscode.Disposable[],
    private readonly server: Server,
    private readonly source: Source,
  ) {
    subscriptions.push(
      vscode.window.registerWebviewPanelSerializer(VIEW, this),
      server.onChange((uri) =>
        Promise.all(
          [...this.open].filter(([, each]) => each.subject.uri === uri).map(([panel]) => this.refresh(panel)),
        ),
      ),
    );
  }

  async show({ uri, kernel, page }: PageSubject): Promise<void> {
    const subject = { uri: vscode.Uri.parse(uri).toString(), kernel, page };
    const known = [...this.open].find(([, each]) => JSON.stringify(each.subject) === JSON.stringify(subject));
    const panel = known?.[0] ?? vscode.window.createWebviewPanel(VIEW, kernel, this.source.columnBeside);
    if (known) panel.reveal();
    else this.adopt(panel, subject);
    await this.refresh(panel);
  }

  async deserializeWebviewPanel(panel: vscode.WebviewPanel, subject: PageSubject): Promise<void> {
    this.adopt(panel, subject);
    await this.server.analyse(subject.uri);
    await this.refresh(panel);
  }

  private adopt(panel: vscode.WebviewPanel, subject: PageSubject): void {
    panel.webview.options = { enableScripts: true, localResourceRoots: [] };
    this.open.set(panel, { subject, turn: 0 });
    panel.onDidDispose(() => this.open.delete(panel));
    panel.onDidChangeViewState(() => this.refresh(panel));
  }

  /** A hidden comparison is not compiled again until it comes into view. */
  private async refresh(panel: vscode.WebviewPanel): Promise<void> {
    const shown = this.open.get(panel);
    if (!shown) return;
    const turn = ++shown.turn;
    const waiting: Page = { ...shown.subject, title: null, state: "stale", text: "Waiting for its file." };
    const page = panel.visible ? await this.server.ask("page", shown.subject).catch(() => waiting) : waiting;
    const body = await vscode.commands.executeCommand<string>("markdown.api.render", page.text);
    if (turn !== shown.turn || !this.open.has(panel) || page.text === shown.text) return;
    [shown.text, shown.subject.kernel, panel.title] = [page.text, page.kernel, page.title ?? panel.title];
    // The one script keeps the subject for a reload.
    const [nonce, state] = [randomUUID(), encodeURIComponent(JSON.stringify(shown.subject))];
    const policy = `default-src 'none'; style-src 'nonce-${nonce}'; script-src 'nonce-${nonce}'`;
    panel.webview.html = `<!doctype html><meta http-equiv="Content-Security-Policy" content="${policy}">
      <style nonce="${nonce}">${STYLE}</style><body><main class="${page.state}">${body}</main>
      <script nonce="${nonce}">acquireVsCodeApi().setState(JSON.parse(decodeURIComponent("${state}")))</script>`;
  }
}
