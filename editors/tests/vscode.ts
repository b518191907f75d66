// Real VS Code: code-server on loopback with the packaged extension, seen through Chromium.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import { installed, launchBrowser, type Sandbox, until } from "./sandbox.ts";

const SETTINGS = {
  "cudaLsp.archs": ["sm_90", "sm_80"],
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "files.autoSave": "off",
  // --disable-telemetry does not reach the built-in extensions.
  "telemetry.telemetryLevel": "off",
  "workbench.reduceMotion": "on",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
};

function startServer(sandbox: Sandbox): ChildProcess {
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
  const disabled = ["telemetry", "update-check", "proxy", "workspace-trust"].map(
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
    { settings = {}, width = 1700, height = 900, folder = this.sandbox.project } = {},
  ) {
    // The browser may read the user's settings only after the extensions have started.
    for (const owner of ["User", "Machine"]) {
      this.sandbox.write(`data/${owner}/settings.json`, JSON.stringify({ ...SETTINGS, ...settings }));
    }
    // Extensions get the PATH of a login shell.
    this.sandbox.write("home/.profile", `PATH='${this.sandbox.env.PATH}'\n`);
    let output = "";
    this.server = startServer(this.sandbox);
    this.server.stdout?.on("data", (chunk) => (output += String(chunk)));
    this.browser = await launchBrowser();
    const address = /listening on http:\/\/(127\.0\.0\.1:\d+)\//;
    const host = address.exec(await until(() => output, address))?.[1] ?? "";
    const context = await this.browser.newContext({ viewport: { width, height } });
    await context.route(
      (url) => url.host !== host,
      (route) => route.abort(),
    );
    this.page = await context.newPage();
    const payload = JSON.stringify([["openFile", `vscode-remote://${host}${join(folder, file)}`]]);
    await this.page.goto(`http://${host}/?${new URLSearchParams({ folder, payload }).toString()}`);
    await this.page.locator(".monaco-editor .view-line").first().waitFor({ timeout: 60_000 });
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

  async choose(label: string): Promise<void> {
    await this.page.locator(".quick-input-list .monaco-list-row:visible", { hasText: label }).first().click();
  }

  private async quickOpen(text: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await this.page.locator(".quick-input-box input").fill(text);
  }

  async command(title: string): Promise<void> {
    await this.quickOpen(`>${title}`);
    await this.choose(title);
  }

  async openFile(name: string): Promise<void> {
    await this.quickOpen(name);
    await this.choose(name);
    await this.page.locator(".tab.active", { hasText: name }).waitFor();
  }

  async goTo(line: number, column = 1): Promise<void> {
    await this.quickOpen(`:${line}:${column}`);
    await this.choose(`Go to line ${line}`);
    await this.shows(".statusbar-item", new RegExp(`Ln ${line}, `));
  }
}
