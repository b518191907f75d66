// Times saved edits in VS Code against plain nvcc, until the kernel's hint is drawn exact again.

import { execFileSync } from "node:child_process";
import { cpSync, globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { REPOSITORY, Sandbox } from "./sandbox.ts";
import { LINES, STATUS, VSCode } from "./vscode.ts";

const [FILE, RUNS] = ["ordinary.cu", 5];

async function median(work: (run: number) => Promise<number> | number): Promise<number> {
  const times = [];
  for (let run = 0; run < RUNS; run++) times.push(await work(run));
  return times.sort((a, b) => a - b)[RUNS >> 1] ?? NaN;
}

async function main(sandbox: Sandbox, code: VSCode): Promise<void> {
  const [nvcc = ""] = globSync(join(REPOSITORY, ".venv/lib/*/site-packages/nvidia/cu13/bin/nvcc"));
  const file = join(sandbox.project, FILE);
  cpSync(join(REPOSITORY, "benchmarks/inputs", FILE), file);
  const baseline = await median(() => {
    const start = performance.now();
    execFileSync(nvcc, ["-cubin", "-arch=sm_86", "-lineinfo", file, "-o", join(sandbox.root, "out")]);
    return performance.now() - start;
  });
  await code.open(FILE, { settings: { "cudaLsp.archs": ["sm_86"], "cudaLsp.nvcc": nvcc } });
  await code.shows(STATUS, /current/);
  const head = readFileSync(file, "utf8")
    .split("\n")
    .findIndex((line) => /__global__.*\{$/.test(line));
  await code.goTo(head + 2);
  const edit = await median(async (run) => {
    await setTimeout(4 * baseline);
    await code.page.keyboard.insertText(`if (clock() == ${run}) __trap(); `);
    const start = performance.now();
    await code.page.keyboard.press("Control+S");
    await code.shows(STATUS, /compiling/);
    await code.shows(LINES, /__global__.*\{ ?~/);
    await code.shows(LINES, (text) => /__global__.*\{ ?\d+ regs/.test(text) && !/\{ ?~\d+ regs/.test(text));
    return performance.now() - start;
  });
  console.log(`nvcc ${baseline.toFixed(0)} ms, edit ${edit.toFixed(0)} ms: ${(baseline / edit).toFixed(2)}x`);
}

const sandbox = new Sandbox();
const code = new VSCode(sandbox);
try {
  await main(sandbox, code);
} finally {
  await code.close();
  sandbox.remove();
}
