// Problems with settings. A plain message could not be taken back once the setting is mended.

import * as vscode from "vscode";
import type { SettingProblem } from "./protocol";
import { SECTION } from "./settings";

export class Problems {
  private readonly shown = new Map<string, () => void>();

  show(problems: SettingProblem[]): void {
    for (const [message, close] of this.shown) {
      if (problems.some((each) => each.message === message)) continue;
      close();
      this.shown.delete(message);
    }
    for (const { setting, message } of problems.filter((each) => !this.shown.has(each.message))) {
      const target = encodeURIComponent(JSON.stringify([`${SECTION}.${setting}`]));
      const title = `${message} [Open the setting](command:workbench.action.openSettings?${target})`;
      void vscode.window.withProgress(
        { location: vscode.ProgressLocation.Notification, title, cancellable: true },
        (progress) =>
          new Promise<void>((close) => {
            this.shown.set(message, close);
            progress.report({ increment: 100 }); // or its bar would move
          }),
      );
    }
  }
}
