import assert from "node:assert/strict";
import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";
import which from "which";
import { Neovim } from "./neovim.ts";
import { Sandbox, until } from "./sandbox.ts";

// Marked lines get a background that nothing else has, and tmux reports it.
const MARK = "vim.o.termguicolors = false; vim.api.nvim_set_hl(0, 'CudaLspLinkedLine', { ctermbg = 201 })";

for (const version of ["0.11", "0.12"]) {
  describe(`Neovim ${version}`, () => {
    const sandbox = new Sandbox({ lean: true });
    let nvim: Neovim;
    const marked = () =>
      nvim
        .screen("-e")
        .split("\n")
        .flatMap((row) => row.split("│").filter((side) => side.includes("48;5;201m")))
        .join("\n")
        .replace(/\x1b\[[\d;:]*m/g, "");
    const choose = async (item: RegExp) => {
      const row = new RegExp(`^(\\d+): .*${item.source}`, "m");
      nvim.type(`${row.exec(await nvim.shows(row))?.[1] ?? ""}\r`);
    };

    before(() => {
      sandbox.plant("cuda-lsp");
      nvim = new Neovim(sandbox, version, "spill_or_array.cu", { setup: MARK });
    });
    after(() => {
      nvim.close();
      sandbox.remove();
    });

    it("draws a kernel hint, its code lens and the status", async () => {
      await nvim.shows(/ 4 __global__.* capped\(.* 32 regs · spill \d.*sm_90/);
      await nvim.shows(/32 regs.*SASS \| Compare/);
      await nvim.shows(/sm_90 current/);
    });

    it("takes no program from the opened folder", () => {
      assert.ok(!sandbox.ranPlanted);
    });

    it("draws a spill diagnostic on its line", async () => {
      await nvim.shows(/^W +12 .*acc\[i\] \* in\[k\].*■ .*spill/im);
    });

    it("shows a hover", async () => {
      nvim.type("4G0fcK");
      await nvim.shows(/Occupancy/);
      nvim.type("0");
      await nvim.shows((screen) => !screen.includes("Occupancy"));
    });

    it("lists kernels in the quickfix window, in order", async () => {
      nvim.command("CudaLsp kernels registers");
      await nvim.shows(/\|20\| lookup.*\n.*\|4\| capped.*32 regs.*\n.*\|27\| benign/);
      nvim.command("cclose");
    });

    it("keeps the pane and the source on each other's lines", async () => {
      nvim.type("12G");
      nvim.command("CudaLsp sass");
      await until(marked, /FFMA/);
      nvim.type("23G");
      await nvim.shows(/│lookup on sm_90/);
      await until(marked, (text) => text.includes("LDL") && !text.includes("FFMA"));
      nvim.type("\x17l/FMUL\r");
      await until(marked, /table\[i\] = out\[i\]/);
    });

    it("explains an opcode in the pane", async () => {
      nvim.type("K");
      await nvim.shows(/multipl/i);
      nvim.type("\r4G");
    });

    it("changes the hint and the pane after an edit", async () => {
      await nvim.shows(/│.*capped/);
      nvim.command("4s/1024, 2/128, 1/");
      await nvim.shows(/ capped\(.* \d+ regs \(\+\d+\) · spill gone/);
      await nvim.shows((screen) => !/^W +12 /m.test(screen));
      nvim.type("\x17lgg\x17h");
      await nvim.shows(/capped on sm_90, (?!32)\d+ registers/);
    });

    it("sets the baseline, and applies other launch bounds", async () => {
      nvim.command("4s/128, 1/1024, 2/");
      await nvim.shows(/ capped\(.* 32 regs · spill[^]*sm_90 current/);
      nvim.command("CudaLsp tune");
      await choose(/no spills/);
      await nvim.shows(/__launch_bounds__\(256, \d\).* regs \(\+\d+\) · spill gone/);
      nvim.command("CudaLsp baseline");
      await nvim.shows(/ capped\(.* \d+ regs · (?!spill)/);
    });

    it("shows PTX", async () => {
      nvim.type("12G");
      nvim.command("CudaLsp ptx");
      await until(marked, /fma\.rn\.f32/);
      nvim.type("\x17lq");
      await until(marked, /^$/);
    });

    it("follows a rename, and says when the kernel is gone", async () => {
      nvim.type("20G");
      nvim.command("CudaLsp sass");
      await nvim.shows(/│lookup on sm_90/);
      nvim.command("20s/lookup/search/");
      await nvim.shows(/│search on sm_90/);
      nvim.command("20,24s,^,//");
      await nvim.shows(/│~gone search[^]*This kernel is gone/);
      nvim.type("u");
      await nvim.shows(/│search on sm_90/);
      nvim.type("\x17lq");
    });

    it("shows progress for a comparison, and marks it after an edit", async () => {
      nvim.type("4G");
      nvim.command("CudaLsp compare");
      await nvim.shows(/sm_90 comparing/);
      nvim.command("CudaLsp cancel");
      await nvim.shows(/sm_90 current/);
      nvim.command("CudaLsp compare");
      await nvim.shows(/^capped compared[^]*Occupancy/m);
      nvim.type("\x17k");
      nvim.command("12s/+ acc/- acc/");
      await nvim.shows(/^~stale capped compared[^]*Old: /m);
      await nvim.shows(/^capped compared/m);
      nvim.type("\x17jq");
    });

    it("toggles line hints", async () => {
      nvim.command("CudaLsp hints");
      await nvim.shows(/ 23 .* instr/);
      nvim.command("CudaLsp hints");
      await nvim.shows((screen) => !screen.includes(" instr"));
    });

    it("says when a compile fails", async () => {
      nvim.command("5s/float/flaot/");
      await nvim.shows(/sm_90 failed/);
      await nvim.shows(/^E +5 /m);
      nvim.type("u");
      await nvim.shows(/sm_90 current/);
    });

    it("picks an instance in a header, and the lens follows after an edit", async () => {
      nvim.command("edit tile.cuh");
      await nvim.shows(/tile<.*1 of 5, 2 spill/);
      nvim.type("Go// edited\x1b");
      await nvim.shows(/\/\/ edited[^]* current/);
      nvim.type("4G");
      nvim.command("CudaLsp instance");
      await choose(/float, Width=16/);
      await nvim.shows(/tile<float, 16>: 1 of 5/);
    });

    it("picks the including unit and the architecture", async () => {
      nvim.command("CudaLsp unit");
      await choose(/tile_instances\.cu/);
      nvim.command("CudaLsp arch");
      await choose(/sm_80/);
      await nvim.shows(/ tile\(.* regs.*sm_80/);
    });

    it("restarts", async () => {
      nvim.command("CudaLsp restart");
      await nvim.shows(/ tile\(.* regs.*sm_90[^]*sm_90 current/);
    });

    it("completes subcommands, and has the doctor, a health check and help", async () => {
      nvim.command("CudaLsp doc\t");
      await nvim.shows(/cuda-lsp doctor[^]*nvcc/);
      nvim.type("q");
      nvim.command("checkhealth cuda_lsp");
      await nvim.shows(/OK doctor/);
      nvim.command("help :CudaLsp");
      await nvim.shows(/:CudaLsp sass/);
    });
  });

  describe(`Neovim ${version}, started afresh`, () => {
    async function run(sandbox: Sandbox, setup: string, check: (nvim: Neovim) => Promise<unknown>) {
      const nvim = new Neovim(sandbox, version, "spill_or_array.cu", { setup });
      try {
        await check(nvim);
      } finally {
        nvim.close();
        sandbox.remove();
      }
    }

    it("draws its hints beside clangd's", async () => {
      const sandbox = new Sandbox({ lean: true });
      sandbox.write("demo/compile_flags.txt", "-xc++\n-D__global__=\n-D__launch_bounds__(...)=\n");
      appendFileSync(
        join(sandbox.project, "spill_or_array.cu"),
        "int half(int whole);\nint two = half(4);\n",
      );
      const setup = `vim.lsp.config('clangd', { cmd = { '${which.sync("clangd-19")}' }, filetypes = { 'cuda' } })
                     vim.lsp.enable('clangd')`;
      await run(sandbox, setup, async (nvim) => {
        await nvim.shows(/ 32 regs · spill[^]*half\(whole: 4/);
        nvim.command("4s/1024, 2/128, 1/");
        await nvim.shows(/ regs \(\+\d+\) · spill gone[^]*half\(whole: 4/);
        // This leaves old hints of both servers past the ends of their lines.
        nvim.type("ggO\r\r\x1b");
        await nvim.shows(/ 7 __global__.* regs[^]* 35 int two = half\(whole: 4[^]*sm_90 current/);
      });
    });

    it("says how to install a missing server", async () => {
      const sandbox = new Sandbox();
      rmSync(join(sandbox.bin, "cuda-lsp"));
      await run(sandbox, "", (nvim) => nvim.shows(/cuda-lsp is not on PATH.*pipx install/));
    });

    if (version !== "0.12") return; // the rest is slow, and the same in each version

    it("comes back after a crash, and shows a measured profile", async () => {
      const sandbox = new Sandbox();
      const server = sandbox.fragileServer();
      sandbox.addProfiledSample();
      await run(sandbox, `vim.lsp.config('cuda_lsp', { cmd = { '${server.path}' } })`, async (nvim) => {
        await nvim.shows(/sm_90 current/);
        server.crash();
        nvim.command("4s/1024, 2/128, 1/");
        await nvim.shows(/ capped\(.* (?!32)\d+ regs/);
        nvim.command("edit! +95 sharedBankConflicts.cu");
        await nvim.shows(/transposeCoalesced\(.* regs/);
        nvim.command("CudaLsp profile transposeCoalesced.ncu-rep");
        await nvim.shows(/◆ .*32-way conflict/);
      });
    });

    for (const [script, message] of [
      ["exit", /ended before it answered\. Check its cmd/],
      ["exec sleep 99", /does not answer\. Check its cmd/],
    ] as const) {
      it(`names the setting of a server that runs ${script}`, async () => {
        const sandbox = new Sandbox();
        const path = sandbox.write("broken", `#!/bin/sh\n${script}\n`, 0o755);
        await run(sandbox, `vim.lsp.config('cuda_lsp', { cmd = { '${path}' } })`, (nvim) =>
          nvim.shows(message),
        );
      });
    }

    it("names a bad setting in the status", async () => {
      const setup = "vim.lsp.config('cuda_lsp', { settings = { cudaLsp = { hintWidth = 'wide' } } })";
      await run(new Sandbox({ lean: true }), setup, (nvim) => nvim.shows(/sm_90 current, check hintWidth/));
    });
  });
}
