// Takes the README's pictures of both editors. Arguments: dark or light, and the folder to write to.

import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Terminal } from "@xterm/xterm";
import { Neovim } from "./neovim.ts";
import { launchBrowser, Sandbox } from "./sandbox.ts";
import { PANE, VSCode } from "./vscode.ts";

const packageFile = (name: string) => fileURLToPath(import.meta.resolve(name));

const [theme = "dark", folder = "."] = process.argv.slice(2);
const FILE = "matrix_product.cu";

async function vscode(sandbox: Sandbox): Promise<void> {
  const code = new VSCode(sandbox);
  const settings = {
    "workbench.colorTheme": theme === "dark" ? "Dark Modern" : "Light Modern",
    "workbench.activityBar.location": "hidden",
    "breadcrumbs.enabled": false,
    "editor.fontFamily": "DejaVu Sans Mono",
    "editor.fontSize": 12,
    "editor.lightbulb.enabled": "off",
  };
  try {
    await code.open(FILE, { settings, width: 1280, height: 760 });
    await code.shows(".statusbar-item", /sm_90 current/);
    await code.page.keyboard.press("Control+B");
    await code.goTo(7);
    await code.command("CUDA: Show SASS");
    await code.shows(`${PANE} .view-line`, /FFMA/);
    await code.shows(".codelens-decoration", /100%/);
    // The source needs more than half, for its hints.
    const divider = await code.page.locator(PANE).boundingBox();
    await code.page.mouse.move(divider?.x ?? 0, 300);
    await code.page.mouse.down();
    await code.page.mouse.move(845, 300);
    await code.page.mouse.up();
    await code.page.mouse.move(0, 0);
    await code.shows(".view-line", /32 sectors/);
    await code.page.screenshot({ path: join(folder, "vscode.png") });
  } finally {
    await code.close();
  }
}

async function neovim(sandbox: Sandbox): Promise<void> {
  const size = { columns: 177, rows: 46 };
  const setup = `vim.o.termguicolors = true
                 vim.o.background = '${theme}'
                 vim.api.nvim_set_hl(0, 'LspInlayHint', { link = 'DiagnosticHint' })
                 vim.api.nvim_set_hl(0, 'LspCodeLens', { link = 'Comment' })
                 vim.diagnostic.config({ virtual_text = false, virtual_lines = { current_line = true } })`;
  const nvim = new Neovim(sandbox, "0.12", FILE, { setup, ...size });
  const browser = await launchBrowser();
  try {
    await nvim.shows(/32 regs[^]*sm_90 current/);
    nvim.type("7G");
    nvim.command("CudaLsp sass");
    await nvim.shows(/│.*IMAD/);
    nvim.command("vertical resize 118 | echo");
    await nvim.shows(/26 regs · 100% · sm_90.*│/);

    // A terminal emulator turns the captured screen into pixels.
    const page = await browser.newPage({ viewport: { width: 1300, height: 900 } });
    await page.addStyleTag({ path: packageFile("@xterm/xterm/css/xterm.css") });
    await page.addScriptTag({ path: packageFile("@xterm/xterm") });
    await page.evaluate(
      ({ columns, rows, screen }) => {
        const options = {
          cols: columns,
          rows,
          fontFamily: "DejaVu Sans Mono",
          fontSize: 12,
          convertEol: true,
        };
        const terminal = new (window as unknown as { Terminal: typeof Terminal }).Terminal(options);
        terminal.open(document.body);
        terminal.write(screen);
      },
      { ...size, screen: nvim.screen("-e", "-N").replace(/\n$/, "") },
    );
    await page.getByText("current").waitFor();
    await page.locator(".xterm-screen").screenshot({ path: join(folder, "neovim.png") });
  } finally {
    await browser.close();
    nvim.close();
  }
}

async function main(): Promise<void> {
  const sandbox = new Sandbox();
  try {
    await neovim(sandbox);
    await vscode(sandbox);
  } finally {
    sandbox.remove();
  }
}

void main();
