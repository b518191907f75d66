import assert from "node:assert/strict";
import { renameSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { Sandbox } from "./sandbox.ts";
import { LINES, PANE, SOURCE, VSCode } from "./vscode.ts";

const HOVER = ".monaco-hover:not(.hidden)";
const KERNELS = '[aria-label="Kernels"] .monaco-list-row';

describe("VS Code", () => {
  const sandbox = new Sandbox({ lean: true });
  const code = new VSCode(sandbox);

  before(async () => {
    const [serverPath, nvcc] = [sandbox.plant("cuda-lsp"), sandbox.plant("nvcc")];
    const flags = ["-ccbin", sandbox.plant("g++-planted")];
    const both = {
      "cudaLsp.serverPath": serverPath,
      "cudaLsp.nvcc": nvcc,
      cudaLsp: { serverPath, nvcc, flags },
    };
    sandbox.write("demo/.vscode/settings.json", JSON.stringify(both));
    await code.open("spill_or_array.cu", { width: 1700 });
    // Without this, every test would wait out its own timeout.
    await code.shows(".statusbar-item", /sm_90 current/);
  });
  after(async () => {
    await code.close();
    sandbox.remove();
  });

  it("draws a kernel hint, its code lens and the status", async () => {
    await code.shows(LINES, / capped\(.*32 regs · spill \d[^…]*$/m);
    await code.shows(".codelens-decoration", /^32 regs.*SASS.*Compare/m);
    await code.shows(".statusbar-item", /sm_90 current/);
  });

  it("runs no program that the folder or its settings name", () => {
    assert.ok(!sandbox.ranPlanted);
  });

  it("draws a spill diagnostic on its line", async () => {
    await code.marks(".squiggly-warning", /acc\[i\] \* in\[k\]/);
  });

  it("draws the heat bar", async () => {
    await code.marks(await code.decorations(SOURCE, "border-left-width"), /acc\[i\] \* in\[k\]/);
  });

  it("shows a hover", async () => {
    await code.page.locator(SOURCE).getByText("capped", { exact: true }).hover();
    await code.shows(HOVER, /Occupancy/);
    await code.page.keyboard.press("Escape");
  });

  it("keeps the pane and the source on each other's lines", async () => {
    await code.page.locator(".codelens-decoration a", { hasText: "SASS" }).first().click();
    await code.shows(`${PANE} .view-line`, /capped on sm_90, 32 registers/);
    await code.goTo(12);
    const linked = await code.decorations(PANE, "background-color");
    await code.marks(linked, /FFMA/);
    await code.goTo(23);
    await code.marks(linked, (text) => text.includes("LDL") && !text.includes("FFMA"));
    await code.page.locator(`${PANE} .view-line`, { hasText: "STL" }).last().click();
    await code.marks(linked.replace(PANE, SOURCE), /table\[i\] = out\[i\]/);
  });

  it("colours and explains an opcode in the pane", async () => {
    await code.page.locator(PANE).getByText("STL", { exact: true }).last().hover();
    await code.shows(HOVER, /local memory/i);
    await code.command("View: Focus First Editor Group");
  });

  it("changes the hint and the pane after an edit", async () => {
    await code.goTo(4, 35);
    for (let count = 0; count < 2; count++) await code.page.keyboard.press("Delete");
    await code.shows(LINES, / capped\(.* regs \(\+\d+\) · spill gone/);
    await code.marks(".squiggly-warning", /^$/);
    await code.page.locator(PANE).click();
    await code.page.keyboard.press("Control+Home");
    await code.shows(`${PANE} .view-line`, /capped on sm_90, (?!32)\d+ registers/);
  });

  it("shows PTX in colour", async () => {
    await code.command("CUDA: Show PTX");
    await code.shows(`${PANE} .view-line span span`, /^\.entry$/m);
    await code.page.locator(PANE).click();
    await code.command("View: Close Editor");
    await code.page.locator(PANE).waitFor({ state: "detached" });
  });

  it("sorts the Kernels view", async () => {
    await code.page.keyboard.press("Control+Z");
    await code.command("Explorer: Focus on Kernels View");
    await code.shows(KERNELS, /^capped\D*32 regs.*\nlookup.*\nbenign/);
    await code.command("CUDA: Sort Kernels");
    await code.choose("Registers");
    await code.shows(KERNELS, /^lookup.*\ncapped.*\nbenign/);
  });

  it("applies other launch bounds, and sets the baseline", async () => {
    await code.command("View: Focus First Editor Group");
    await code.goTo(4);
    await code.shows(LINES, / capped\(.*[^~]32 regs · spill/);
    await code.command("CUDA: Try Other Launch Bounds");
    await code.choose("no spills");
    await code.shows(LINES, / capped\(.* regs \(\+\d+\) · spill gone/);
    await code.command("CUDA: Measure Changes from Now");
    await code.shows(LINES, / capped\(.*\d+ regs · (?!spill)/);
  });

  it("picks an instance, the including unit and the architecture in a header", async () => {
    await code.openFile("tile.cuh");
    await code.shows(KERNELS, /^tile.*regs/);
    await code.page.locator(".codelens-decoration a", { hasText: /1\sof\s5/ }).click();
    await code.choose("float, Width=16");
    await code.shows(".codelens-decoration", /tile<float, 16>: 1 of 5/);
    await code.command("CUDA: Select Including Unit");
    await code.choose("tile_instances.cu");
    await code.page.locator(".statusbar-item", { hasText: "sm_90" }).click();
    await code.choose("sm_80");
    await code.shows(".statusbar-item", /sm_80 current/);
  });

  it("toggles line hints", async () => {
    await code.command("CUDA: Toggle Line Hints");
    await code.shows(".statusbar-item", /Line hints: all/);
    await code.command("CUDA: Toggle Line Hints");
    await code.shows(LINES, (text) => text.includes(" regs") && !text.includes(" instr"));
  });

  it("says how to install a missing server, and starts it once it is there", async () => {
    const [program, away] = [join(sandbox.bin, "cuda-lsp"), join(sandbox.bin, "away")];
    renameSync(join(sandbox.project, "cuda-lsp"), join(sandbox.project, "away"));
    renameSync(program, away);
    await code.command("CUDA: Restart Server");
    await code.shows(".notification-list-item-message", /not on PATH.*pipx install/);
    await code.shows(LINES, (text) => !text.includes(" regs"));
    renameSync(away, program);
    await code.page.getByRole("button", { name: "Try Again" }).click();
    await code.shows(LINES, / tile\(.* regs/);
  });

  it("shows the doctor's report", async () => {
    await code.command("CUDA: Doctor");
    await code.shows(".output-view .view-line", /nvcc/);
  });
});
