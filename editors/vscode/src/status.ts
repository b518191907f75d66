import * as vscode from "vscode";
import type { Source } from "./source";

const ICONS = { compiling: "sync~spin", current: "check", failed: "error" };

export function showStatus(subscriptions: vscode.Disposable[], source: Source): void {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right, 100);
  item.name = "cuda-lsp";
  subscriptions.push(
    item,
    source.onChange(() => {
      const { status } = source;
      void vscode.commands.executeCommand("setContext", "cudaLsp.analysed", Boolean(status));
      if (!status) {
        item.hide();
        return;
      }
      const failed = status.state === "failed";
      // An architecture that was picked may be the cause, and the picker leads back.
      const toDoctor = failed && !status.archIsChosen;
      item.text = `$(${ICONS[status.state]}) ${status.arch ?? "CUDA"} ${status.state}`;
      item.tooltip = [
        status.message,
        status.unit && `Compiled through ${status.unit}`,
        toDoctor ? "Click for the doctor's report" : "Click to select the architecture",
      ]
        .filter(Boolean)
        .join("\n");
      item.command = toDoctor ? "cuda-lsp.doctor" : "cuda-lsp.selectArch";
      item.backgroundColor = failed ? new vscode.ThemeColor("statusBarItem.errorBackground") : undefined;
      item.show();
    }),
  );
}
