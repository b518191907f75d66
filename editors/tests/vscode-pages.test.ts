import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { Sandbox, until } from "./sandbox.ts";
import { LENS, LINES, MESSAGE, PANE, SOURCE, STATUS, VSCode } from "./vscode.ts";

const LISTING = `${PANE} .view-line`;

describe("VS Code's pages", () => {
  const sandbox = new Sandbox({ lean: true });
  const code = new VSCode(sandbox);
  const tab = (name: string) => code.page.locator(".tab", { hasText: name });
  const opacity = () =>
    code.page
      .locator(`${LISTING} span span`)
      .first()
      .evaluate((each) => getComputedStyle(each).opacity);

  before(async () => {
    await code.open("spill_or_array.cu");
    await code.shows(STATUS, /sm_90 current/);
  });
  after(async () => {
    await code.close();
    sandbox.remove();
  });

  it("keeps the figures in view beside the pane", async () => {
    await code.goTo(20);
    await code.command("CUDA: Show SASS");
    await code.shows(LISTING, /lookup on sm_90/);
    const lens = code.page.locator(`${LENS} a`, { hasText: /^32\sregs/ }).first();
    const [own, pane] = [await lens.boundingBox(), await code.page.locator(PANE).boundingBox()];
    assert.ok(own && pane && own.x + own.width < pane.x);
    await code.shows(LISTING, /^ *\d+ \/\*\w+\*\/ [A-Z]+/m);
  });

  it("follows a rename, and says when the kernel is gone", async () => {
    await code.replace(20, 17, 6, "search");
    await code.shows(LISTING, /search on sm_90/);
    await code.shows(".tab", (tabs) => tabs.includes("search.cudasass") && !tabs.includes("lookup"));
    await code.replace(20, 1, 10, "inline __device__");
    await code.shows(LISTING, /^\/\/ This kernel is gone from its file\.$/);
    await code.replace(20, 1, 17, "__global__");
    await code.shows(LISTING, /search on sm_90/);
  });

  it("keeps a SASS tab alive behind PTX, and dims it while it is old", async () => {
    await tab("search.cudasass").dblclick();
    await code.command("View: Focus First Editor Group");
    await code.command("CUDA: Show PTX");
    await code.shows(LISTING, /\.entry/);
    await tab("search.cudasass").click();
    const before = await code.shows(LISTING, /search on sm_90/);
    await code.replace(22, 23, 3, "1 +* ");
    await code.shows(STATUS, /failed/);
    await until(opacity, /^0\.5$/);
    await code.shows(`${SOURCE} .cdr[class*="TextEditorDecorationType"]`, /^$/);
    await code.replace(22, 23, 5, "4");
    await code.shows(LISTING, (text) => text.includes("search on sm_90") && text !== before);
    await until(opacity, /^1$/);
  });

  it("marks a listing beside another file, and then follows that file", async () => {
    await code.command("View: Focus First Editor Group");
    await code.openFile("matrix_product.cu");
    await code.shows(LISTING, /naive on sm_90/);
    await code.openFile("host_only.cu");
    await until(opacity, /^0\.5$/);
  });

  it("says without a dialog that there is nothing to compare", async () => {
    await code.shows(STATUS, /current/);
    await code.command("CUDA: Compare Variants");
    await code.shows(MESSAGE, /no .*kernel/i);
    await code.command("CUDA: Measure Changes from Git HEAD");
    await code.shows(MESSAGE, /git/);
    assert.equal(await code.page.locator(".monaco-dialog-box").count(), 0);
    await code.command("Notifications: Clear All Notifications");
  });

  it("shows progress for a comparison, which can be cancelled", async () => {
    await code.openFile("spill_or_array.cu");
    await code.goTo(4);
    await code.command("CUDA: Compare Variants");
    await code.page.locator(MESSAGE).getByRole("button", { name: "Cancel" }).click();
    await code.shows(MESSAGE, /^$/);
    assert.equal(await tab("compared").count(), 0);
  });

  it("fits a comparison beside the source, and opens no third column", async () => {
    await code.command("CUDA: Compare Variants");
    await code.pageShows(/Occupancy[^]*\t32\t/);
    const column = code.webview.getByRole("columnheader", { name: "Occupancy" });
    assert.ok(await column.evaluate((each) => each.getBoundingClientRect().right < innerWidth));
    await code.command("CUDA: Show SASS");
    await code.shows(LISTING, /capped on sm_90/);
    assert.equal(await code.page.locator(".editor-group-container").count(), 2);
  });

  it("marks a comparison after an edit, until the new one is there", async () => {
    await code.replace(4, 35, 7, "128, 1");
    await code.shows(LINES, /spill gone/);
    await tab("capped compared").click();
    await code.pageShows(/^Old: /);
    await code.pageShows((text) => text.includes("Occupancy") && !text.includes("Old: "));
    const registers = /(\d+) regs \(\+/.exec(await code.shows(LENS, / regs \(\+/))?.[1] ?? "";
    await code.pageShows(new RegExp(`Stack\\s+[^\\t]*\\t${registers}\\t`));
  });

  it("restores its pages after a reload", async () => {
    await code.command("File: Save All");
    await code.command("View: Focus First Editor Group");
    await code.command("CUDA: Show SASS");
    await code.shows(LISTING, /capped on sm_90/);
    const reloaded = code.page.waitForEvent("load");
    await code.command("Developer: Reload Window");
    await reloaded;
    await code.shows(LISTING, /capped on sm_90, (?!32)\d+ registers/);
    await tab("capped compared").click();
    await code.pageShows(/Occupancy/);
  });
});
