// Real VS Code: code-server on loopback with the packaged extension, seen through Chromium.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import { installed, launchBrowser, PATIENCE, type Sandbox, until } from "./sandbox.ts";

const SETTINGS = {
  "cudaLsp.archs": ["sm_90", "sm_80"],
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "files.autoSave": "off",
  // --disable-telemetry does not reach the built-in extensions.
  "telemetry.telemetryLevel": "off",
  // The file in the address would otherwise take the place of the editors that a reload restores.
  "window.restoreWindows": "preserve",
  "workbench.reduceMotion": "on",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
};

export const SOURCE = '.monaco-editor[data-uri*=".cu"]:not([data-uri^="cuda-lsp"])';
export const PANE = '.monaco-editor[data-uri^="cuda-lsp"]';
export const LINES = `${SOURCE} .view-line`;
export const [STATUS, LENS, MESSAGE] = [".statusbar-item", ".codelens-decoration", ".notification-list-item"];

function startServer(sandbox: Sandbox, asksForTrust: boolean): ChildProcess {
  // code-server's wrapper would take whichever Node is on PATH.
  const node = installed(".tools/code-server/bin/node");
  const words = [
    installed(".tools/code-server/share/code-server/out/node/entry.js"),
    `--config=${sandbox.write("code-server.yaml", "auth: none\n")}`,
    `--user-data-dir=${join(sandbox.root, "data")}`,
    `--extensions-dir=${join(sandbox.root, "extensions")}`,
  ];
  const env = { ...sandbox.env, EXTENSIONS_GALLERY: "{}" };
  execFileSync(node, [...words, "--install-extension", installed("editors/vscode/cuda-lsp.vsix")], { env });
  const disabled = ["telemetry", "update-check", "proxy", ...(asksForTrust ? [] : ["workspace-trust"])].map(
    (each) => `--disable-${each}`,
  );
  return spawn(node, [...words, ...disabled, "--bind-addr=127.0.0.1:0"], {
    env,
    detached: true,
    stdio: ["ignore", "pipe", "ignore"],
  });
}

export class VSCode {
  private server?: ChildProcess;
  private browser?: Browser;
  private readonly sandbox: Sandbox;
  page!: Page;

  constructor(sandbox: Sandbox) {
    this.sandbox = sandbox;
  }

  async open(
    file: string,
    {
      settings = {},
      width = 1280,
      height = 900,
      folder = this.sandbox.project,
      workspace = "",
      asksForTrust = false,
    } = {},
  ) {
    this.configure(settings);
    // Extensions get the PATH of a login shell.
    this.sandbox.write("home/.profile", `PATH='${this.sandbox.env.PATH}'\n`);
    let output = "";
    this.server = startServer(this.sandbox, asksForTrust);
    this.server.stdout?.on("data", (chunk) => (output += String(chunk)));
    this.browser = await launchBrowser();
    const address = /listening on http:\/\/(127\.0\.0\.1:\d+)\//;
    const host = address.exec(await until(() => output, address))?.[1] ?? "";
    const context = await this.browser.newContext({ viewport: { width, height } });
    await context.route(
      (url) => url.host !== host,
      (route) => route.abort(),
    );
    context.setDefaultTimeout(PATIENCE);
    this.page = await context.newPage();
    const payload = JSON.stringify([["openFile", `vscode-remote://${host}${join(folder, file)}`]]);
    const query = new URLSearchParams(workspace ? { workspace, payload } : { folder, payload });
    await this.page.goto(`http://${host}/?${query.toString()}`);
    await this.page.locator(".monaco-editor .view-line").first().waitFor();
  }

  configure(settings: object): void {
    // The browser may read the user's settings only after the extensions have started.
    for (const owner of ["User", "Machine"]) {
      this.sandbox.write(`data/${owner}/settings.json`, JSON.stringify({ ...SETTINGS, ...settings }));
    }
  }

  /** The selector of the line decorations in an editor that set a CSS property. */
  async decorations(editor: string, property: string): Promise<string> {
    const read = () =>
      this.page.locator(`${editor} .view-overlays .cdr[class*="TextEditorDecorationType"]`).evaluateAll(
        (elements, name) =>
          elements
            .filter(
              (each) => !/^(0px|rgba\(0, 0, 0, 0\))$/.test(getComputedStyle(each).getPropertyValue(name)),
            )
            .map((each) => `.${[...each.classList].join(".")}`)
            .join(","),
        property,
      );
    return `${editor} :is(${await until(read, /./)})`;
  }

  /** The page of a kernel that is in view. */
  get webview() {
    return this.page.frameLocator("iframe.webview.ready:visible").frameLocator("#active-frame");
  }

  pageShows(wanted: Parameters<typeof until>[1]): Promise<string> {
    const main = this.webview.locator("main");
    return until(() => main.innerText({ timeout: 1000 }).catch(() => ""), wanted);
  }

  /** Types over some characters of the source. */
  async replace(line: number, column: number, length: number, text: string): Promise<void> {
    await this.command("View: Focus First Editor Group");
    await this.goTo(line, column);
    for (let count = 0; count < length; count++) await this.page.keyboard.press("Shift+ArrowRight");
    await this.page.keyboard.insertText(text);
    await this.page.keyboard.press("Escape");
  }

  async close(): Promise<void> {
    await this.browser?.close();
    if (!this.server?.pid) return;
    process.kill(-this.server.pid);
    await once(this.server, "exit");
  }

  /** Waits until the elements' text, one to a line and from the top down, matches. */
  shows(selector: string, wanted: Parameters<typeof until>[1]): Promise<string> {
    const read = () =>
      this.page.locator(selector).evaluateAll((elements) =>
        elements
          .sort((a, b) => a.getBoundingClientRect().top - b.getBoundingClientRect().top)
          .map((element) => element.textContent.replaceAll("\u00a0", " "))
          .join("\n"),
      );
    return until(read, wanted);
  }

  /** Waits until the text of the editor lines that the elements are drawn on matches. */
  marks(selector: string, wanted: Parameters<typeof until>[1]): Promise<string> {
    const read = () =>
      this.page.locator(selector).evaluateAll((elements) =>
        elements
          .map((element) => {
            const { top, bottom } = element.getBoundingClientRect();
            const lines = [...(element.closest(".monaco-editor")?.querySelectorAll(".view-line") ?? [])];
            const line = lines.find((each) => {
              const box = each.getBoundingClientRect();
              return box.top < (top + bottom) / 2 && (top + bottom) / 2 < box.bottom;
            });
            return line?.textContent.replaceAll("\u00a0", " ");
          })
          .join("\n"),
      );
    return until(read, wanted);
  }

  async choose(label: string, timeout = PATIENCE): Promise<void> {
    const rows = this.page.locator(".quick-input-list .monaco-list-row:visible", { hasText: label });
    await rows.first().click({ timeout });
  }

  /** VS Code closes the box when something takes the focus, which a webview does late. Then this starts again. */
  private async quickOpen(text: string, label: string): Promise<void> {
    const attempt = async () => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(text, { timeout: 3000 });
      await this.choose(label, 12_000);
      return "chosen";
    };
    await until(() => attempt().catch(String), /^chosen$/);
  }

  async command(title: string): Promise<void> {
    await this.quickOpen(`>${title}`, title);
  }

  async openFile(name: string): Promise<void> {
    await this.quickOpen(name, name);
    await this.page.locator(".tab.active", { hasText: name }).waitFor();
  }

  async goTo(line: number, column = 1): Promise<void> {
    await this.quickOpen(`:${line}:${column}`, `Go to line ${line}`);
    await this.shows(".statusbar-item", new RegExp(`Ln ${line}, `));
  }
}
