// Register pressure, or measured samples, as a bar at the left edge of each line.

import * as vscode from "vscode";
import type { Pressure } from "./protocol";
import type { Server } from "./server";
import { SECTION } from "./settings";
import { editorsOf } from "./source";

const LEVELS = 5;

export function showHeat(subscriptions: vscode.Disposable[], server: Server): void {
  // A border, because an icon in the gutter would take the clicks that set breakpoints.
  const bars = (color: (level: number) => string) =>
    Array.from({ length: LEVELS }, (_, level) =>
      vscode.window.createTextEditorDecorationType({
        isWholeLine: true,
        borderStyle: "solid",
        borderWidth: `0 0 0 ${level + 2}px`,
        borderColor: color(level),
      }),
    );
  const levels = [
    ...bars((level) => `hsla(${48 - 9 * level}, 90%, 52%, ${0.4 + 0.12 * level})`),
    ...bars((level) => `hsla(275, 85%, 62%, ${0.4 + 0.15 * level})`),
  ];
  const turns = new Map<string, number>();

  async function draw(uri: string): Promise<void> {
    const turn = (turns.get(uri) ?? 0) + 1;
    turns.set(uri, turn);
    // The bar has no way to mark itself as old, so it shows current results only.
    const wanted =
      vscode.workspace.getConfiguration(SECTION).get("heatBar") && server.status(uri)?.state === "current";
    const lines = wanted && editorsOf(uri).length ? await server.ask("pressure", { uri }) : [];
    if (turns.get(uri) !== turn) return;
    levels.forEach((decoration, level) => {
      const ranges = lines
        .filter((each) => levelOf(each) === level)
        .map(({ line }) => new vscode.Range(line, 0, line, 0));
      for (const editor of editorsOf(uri)) editor.setDecorations(decoration, ranges);
    });
  }

  const drawAll = () =>
    Promise.all(vscode.window.visibleTextEditors.map((each) => draw(each.document.uri.toString())));
  subscriptions.push(
    ...levels,
    server.onChange(draw),
    vscode.window.onDidChangeVisibleTextEditors(drawAll),
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration(SECTION) && drawAll()),
  );
}

/** A measured line shows its share of the samples instead, of which half is the most. */
function levelOf({ live, registers, share, old }: Pressure): number | undefined {
  if (share !== undefined && !old)
    return share >= 0.01 ? LEVELS + Math.min(LEVELS - 1, Math.floor(2 * LEVELS * share)) : undefined;
  return live ? Math.min(LEVELS - 1, Math.floor((LEVELS * live) / registers)) : undefined;
}
