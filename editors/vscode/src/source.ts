// Which analysed file the user is working on.

import * as vscode from "vscode";
import { SCHEME } from "./listings";
import type { Server } from "./server";

/** The active editor, which stays the source while a listing or a page beside it has the focus. */
export class Source {
  private last = [vscode.window.activeTextEditor, ...vscode.window.visibleTextEditors].find(isSource);
  private readonly changed = new vscode.EventEmitter<void>();
  /** Fires for another editor, and for new results in this one. */
  readonly onChange = this.changed.event;

  constructor(
    subscriptions: vscode.Disposable[],
    private readonly server: Server,
  ) {
    subscriptions.push(
      vscode.window.onDidChangeActiveTextEditor((editor) => {
        if (!isSource(editor)) return;
        this.last = editor;
        this.changed.fire();
      }),
      server.onChange((uri) => {
        if (uri === this.last?.document.uri.toString()) this.changed.fire();
      }),
    );
  }

  get status() {
    return this.last && this.server.status(this.last.document.uri);
  }

  /** Not `Beside`, which is a third column while a page has the focus. */
  get columnBeside(): vscode.ViewColumn {
    const shown = this.last && editorsOf(this.last.document.uri)[0];
    const { One, Two, Three } = vscode.ViewColumn;
    return (shown?.viewColumn ?? One) === One ? Two : Three;
  }

  /** The cursor's place, if its file is analysed. */
  get target(): { uri: string; line: number } | undefined {
    return (
      this.last &&
      this.status && { uri: this.last.document.uri.toString(), line: this.last.selection.active.line }
    );
  }
}

function isSource(editor: vscode.TextEditor | undefined): boolean {
  return (
    editor !== undefined &&
    !editor.document.uri.scheme.startsWith(SCHEME) &&
    editor.document.uri.scheme !== "output"
  );
}

export function editorsOf(uri: vscode.Uri | string): vscode.TextEditor[] {
  return vscode.window.visibleTextEditors.filter((each) => each.document.uri.toString() === uri.toString());
}
