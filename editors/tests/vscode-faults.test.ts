import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import { Sandbox } from "./sandbox.ts";
import { LENS, LINES, MESSAGE, SOURCE, STATUS, VSCode } from "./vscode.ts";

const PICKS = ".quick-input-list .monaco-list-row:visible";

describe("VS Code's ways out, in a workspace of two folders", () => {
  const sandbox = new Sandbox();
  const code = new VSCode(sandbox);
  const server = sandbox.fragileServer();
  const usual = { "cudaLsp.serverPath": server.path };

  before(async () => {
    sandbox.addProfiledSample();
    sandbox.write("other/.cuda-lsp.toml", 'flags = ["-DSIZE=256"]\n');
    sandbox.write(
      "other/second.cu",
      `// cuda-lsp: expect smem<=16
__global__ void second(float* p) {
  __shared__ float s[SIZE];
  s[threadIdx.x] = p[threadIdx.x];
  __syncthreads();
  p[threadIdx.x] = s[threadIdx.x ^ 1];
}\n`,
    );
    const folders = [{ path: "demo" }, { path: "other" }];
    const workspace = sandbox.write("both.code-workspace", JSON.stringify({ folders }));
    await code.open("spill_or_array.cu", { workspace, settings: usual, asksForTrust: true });
  });
  after(async () => {
    await code.close();
    sandbox.remove();
  });

  it("starts only once the workspace is trusted", async () => {
    await code.page.getByRole("button", { name: /No, I don't trust/ }).click();
    await code.shows(STATUS, /Restricted Mode/);
    assert.throws(server.crash, /ENOENT/);
    await code.command("Workspaces: Manage Workspace Trust");
    await code.page
      .getByRole("button", { name: /^Trust\b/ })
      .first()
      .click();
    await code.openFile("spill_or_array.cu");
    await code.shows(STATUS, /sm_90 current/);
  });

  it("gives each folder its own flags, and mends an expectation on its line", async () => {
    await code.openFile("second.cu");
    await code.shows(LENS, /1 KB smem/);
    await code.goTo(1, 15);
    await code.page.keyboard.press("Control+.");
    await code.page.locator(".action-widget .monaco-list-row", { hasText: "smem<=" }).first().waitFor();
    await code.page.keyboard.press("Enter");
    await code.shows(LINES, /expect smem<=1024/);
  });

  it("comes back after a crash", async () => {
    server.crash();
    await code.replace(3, 22, 4, "512");
    await code.shows(LENS, /2 KB smem/);
  });

  it("offers the toolkit's architectures, and leads back from one that fails", async () => {
    await code.replace(7, 2, 0, "\n#if __CUDA_ARCH__ == 750\n#error too old\n#endif");
    await code.page.locator(STATUS, { hasText: "sm_90" }).click();
    await code.shows(PICKS, (rows) => rows.includes("sm_75") && !rows.includes("sm_101"));
    await code.choose("sm_75");
    await code.page.locator(STATUS, { hasText: "sm_75 failed" }).click();
    await code.shows(PICKS, /^sm_75(?!configured)/m);
    await code.choose("sm_90");
    await code.shows(STATUS, /sm_90 current/);
  });

  it("names a bad setting until it is mended, and keeps what was toggled", async () => {
    await code.command("CUDA: Toggle Line Hints");
    await code.shows(LINES, / instr/);
    code.configure({ ...usual, "cudaLsp.hintWidth": "wide" });
    await code.shows(MESSAGE, /hintWidth.*Open the setting/);
    code.configure({ ...usual, "cudaLsp.hintWidth": 50 });
    await code.shows(MESSAGE, (text) => !text.includes("hintWidth"));
    await code.shows(LINES, / instr/);
  });

  it("shows a measured profile", async () => {
    code.configure({ ...usual, "cudaLsp.profile": join(sandbox.project, "transposeCoalesced.ncu-rep") });
    await code.openFile("sharedBankConflicts.cu");
    await code.goTo(95);
    await code.shows(LINES, /◆ .*32-way conflict/);
    await code.decorations(SOURCE, "border-left-width");
    await code.command("CUDA: Hide the Profile");
    await code.shows(LINES, (text) => !text.includes("◆"));
  });

  it("names the setting where the server exits or hangs, and restarts meanwhile", async () => {
    code.configure({ "cudaLsp.serverPath": sandbox.write("exits", "#!/bin/sh\n", 0o755) });
    await code.shows(MESSAGE, /exits ended before it answered.*cudaLsp\.serverPath/);
    await code.shows(MESSAGE, (text) => !text.includes("EPIPE"));
    code.configure({ "cudaLsp.serverPath": sandbox.write("hangs", "#!/bin/sh\nexec sleep 99\n", 0o755) });
    await code.shows(MESSAGE, /hangs does not answer.*cudaLsp\.serverPath/);
    await code.command("CUDA: Restart Server");
    code.configure(usual);
    await code.shows(STATUS, /sm_90 current/);
  });
});
