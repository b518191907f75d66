// A temporary project made of the fixtures, and the programs that the tests run.

import {
  cpSync,
  existsSync,
  globSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";
import which from "which";

export const REPOSITORY = resolve(import.meta.dirname, "../..");
/** In milliseconds. Two editors and their compilers share two cores. */
export const PATIENCE = 120_000;
const FIXTURES = ["spill_or_array.cu", "tile.cuh", "tile_instances.cu", "matrix_product.cu", "host_only.cu"];

export function installed(path: string): string {
  const full = join(REPOSITORY, path);
  if (!existsSync(full)) throw new Error(`${path} is missing: see the tests' section in docs/editors.md`);
  return full;
}

export class Sandbox {
  readonly root = mkdtempSync(join(tmpdir(), "cuda-lsp-"));
  readonly project = join(this.root, "demo");
  /** On PATH, with cuda-lsp alone in it. */
  readonly bin = join(this.root, "bin");
  readonly env = {
    // The project's own folder comes first, to show that no program is taken from it.
    PATH: [this.project, this.bin, "/usr/local/bin", "/usr/bin", "/bin"].join(":"),
    HOME: join(this.root, "home"),
    LANG: "C.UTF-8",
    CUDA_LSP_CACHE: join(this.root, "cache"),
  };

  /** With `lean`, a short header stands in for the toolkit's, which is most of a small compile. */
  constructor({ lean = false } = {}) {
    if (lean) Object.assign(this.env, { NVCC_APPEND_FLAGS: `-I${installed("tests/lean")}` });
    for (const folder of [this.bin, this.env.HOME]) mkdirSync(folder);
    for (const name of FIXTURES) cpSync(join(REPOSITORY, "fixtures", name), join(this.project, name));
    symlinkSync(installed(".venv/bin/cuda-lsp"), join(this.bin, "cuda-lsp"));
  }

  write(name: string, text: string, mode = 0o644): string {
    const path = join(this.root, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode });
    return path;
  }

  /** Puts a program in the project that leaves a mark when it runs. */
  plant(name: string): string {
    return this.write(`demo/${name}`, `#!/bin/sh\ntouch '${this.root}/ran'\n`, 0o755);
  }

  /** A server that can be made to crash. */
  fragileServer(): { path: string; crash: () => void } {
    const file = join(this.root, "pid");
    const path = this.write("fragile", `#!/bin/sh\necho $$ >'${file}'\nexec '${this.bin}/cuda-lsp'\n`, 0o755);
    return { path, crash: () => process.kill(Number(readFileSync(file, "utf8")), "SIGKILL") };
  }

  /** Copies one of Nsight Compute's samples, with the reports that were recorded of it. */
  addProfiledSample(): void {
    const samples = `${installed(".tools/nsight")}/nsight-compute*/extras/samples`;
    cpSync(globSync(`${samples}/sharedBankConflicts`)[0] ?? samples, this.project, { recursive: true });
  }

  get ranPlanted(): boolean {
    return existsSync(join(this.root, "ran"));
  }

  remove(): void {
    rmSync(this.root, { recursive: true, maxRetries: 10 });
  }
}

/** Waits until the text that `read` gives matches, and shows that text if it never does. */
export async function until(
  read: () => string | Promise<string>,
  wanted: RegExp | ((text: string) => boolean),
): Promise<string> {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    const text = await read();
    if (wanted instanceof RegExp ? wanted.test(text) : wanted(text)) return text;
    if (Date.now() > deadline) throw new Error(`Never saw ${String(wanted)} in:\n${text}`);
    await setTimeout(100);
  }
}

export function launchBrowser() {
  return chromium.launch({
    executablePath: which.sync("chromium"),
    args: ["gpu", "quic", "background-networking", "component-update", "sync", "lcd-text"].map(
      (each) => `--disable-${each}`,
    ),
  });
}
