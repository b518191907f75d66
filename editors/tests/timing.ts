// Run by benchmarks/run.py: prints the seconds from each saved edit until VS Code has drawn its first fresh
// hint, and its exact one.

import { basename, dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Sandbox } from "./sandbox.ts";
import { LINES, STATUS, VSCode } from "./vscode.ts";

interface Given {
  settings: Record<string, unknown>;
  file: string;
  body: [line: number, column: number];
  statements: string[];
  pause: number;
}

/** Runs in the page, where it sees each frame. Every edit changes the kernel's shared memory. */
async function watchHints(lines: string): Promise<number[]> {
  const read = () => {
    const texts = [...document.querySelectorAll(lines)].map((each) => each.textContent);
    return texts
      .flatMap((text) => /~?\d+\sregs.*smem/.exec(text) ?? [])
      .sort()
      .join();
  };
  const [before, start, seconds] = [read(), performance.now(), [] as number[]];
  const isFresh = () => ![before, ""].includes(read().replaceAll("~", ""));
  for (const hasCome of [isFresh, () => isFresh() && !read().includes("~")]) {
    while (!hasCome()) await new Promise(requestAnimationFrame);
    seconds.push((performance.now() - start) / 1000);
  }
  return seconds;
}

async function main(code: VSCode, given: Given): Promise<void> {
  const named = Object.entries(given.settings).map(([name, value]) => [`cudaLsp.${name}`, value] as const);
  await code.open(basename(given.file), { folder: dirname(given.file), settings: Object.fromEntries(named) });
  await code.shows(STATUS, /current/);
  await code.goTo(given.body[0], given.body[1] + 1);
  for (const statement of given.statements) {
    await code.shows(STATUS, /current/);
    await setTimeout(given.pause * 1000);
    const watched = code.page.evaluate(watchHints, LINES);
    await code.page.keyboard.press("Enter");
    await code.page.keyboard.insertText(statement);
    await code.page.keyboard.press("Control+S");
    console.log(...(await watched).map(String));
  }
}

const sandbox = new Sandbox();
const code = new VSCode(sandbox);
try {
  await main(code, JSON.parse(process.env.CUDA_LSP_BENCH ?? "") as Given);
} finally {
  await code.close();
  sandbox.remove();
}
