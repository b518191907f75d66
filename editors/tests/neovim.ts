// Real Neovim in a private tmux, which shows what is drawn without forcing a redraw.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { installed, REPOSITORY, type Sandbox, until } from "./sandbox.ts";

export class Neovim {
  private readonly sandbox: Sandbox;

  constructor(
    sandbox: Sandbox,
    version: string,
    file: string,
    { setup = "", columns = 240, rows = 50 } = {},
  ) {
    this.sandbox = sandbox;
    const init = sandbox.write(
      "init.lua",
      `vim.opt.runtimepath:append(${JSON.stringify(join(REPOSITORY, "editors/nvim"))})
       vim.lsp.config('cuda_lsp', { settings = { cudaLsp = { archs = { 'sm_90', 'sm_80' } } } })
       vim.lsp.enable('cuda_lsp')
       vim.o.number = true
       vim.o.wrap = false
       vim.o.statusline = "%t %= %{v:lua.require'cuda_lsp'.status()} "
       vim.diagnostic.config({ virtual_text = true })
       ${setup}`,
    );
    const nvim = [installed(`.tools/nvim-${version}/bin/nvim`), "-n", "-i", "NONE", "-u", init, file];
    const config = sandbox.write("tmux.conf", "set -g status off\nset -g escape-time 0\n");
    const size = ["-x", String(columns), "-y", String(rows)];
    this.tmux("-f", config, "new-session", "-d", ...size, "-c", sandbox.project, ...nvim);
  }

  private tmux(...words: string[]): string {
    const { root, env } = this.sandbox;
    return execFileSync("tmux", ["-u", "-S", join(root, "tmux"), ...words], { env, encoding: "utf8" });
  }

  type(keys: string): void {
    this.tmux("send-keys", "-l", "--", keys);
  }

  command(line: string): void {
    this.type(`:${line}\r`);
  }

  screen(...options: string[]): string {
    return this.tmux("capture-pane", "-p", ...options);
  }

  shows(wanted: Parameters<typeof until>[1]): Promise<string> {
    return until(() => this.screen(), wanted);
  }

  close(): void {
    this.tmux("kill-server");
  }
}
