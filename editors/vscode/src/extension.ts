// Wires the parts together and names the commands.

import * as vscode from "vscode";
import { showHeat } from "./heat";
import { KernelList } from "./kernels";
import { Listings } from "./listings";
import { explainOpcodes } from "./opcodes";
import { Pages } from "./pages";
import { Pane } from "./pane";
import type { Choice, Show, Target } from "./protocol";
import { reportingErrors, Server } from "./server";
import { SECTION } from "./settings";
import { Source } from "./source";
import { showStatus } from "./status";

let running: Server | undefined;

export function activate({ subscriptions }: vscode.ExtensionContext): void {
  const server = (running = new Server(subscriptions));
  const source = new Source(subscriptions, server);
  const pages = new Pages(subscriptions, server, source);
  const pane = new Pane(subscriptions, server, new Listings(subscriptions, server), source);
  const kernels = new KernelList(subscriptions, server, source);
  showStatus(subscriptions, source);
  showHeat(subscriptions, server);

  async function show(what: Show): Promise<void> {
    if (what.kind === "pick") await pick(what.title, what.items);
    else if (what.kind === "markdown") await pages.show(what);
    else await pane.open(what.kind, { uri: vscode.Uri.parse(what.uri).toString(), kernel: what.kernel });
  }

  const atCursor = (action: (target: Target) => Promise<unknown>) => () =>
    source.target ? action(source.target) : vscode.window.showInformationMessage("Open a CUDA file first.");
  const forward = (name: string, more = {}) => atCursor((target) => server.run(name, { ...target, ...more }));
  const restart = async () => offerHelp(await server.start());
  const doctorsOutput = vscode.window.createOutputChannel("cuda-lsp doctor");
  const commands: Record<string, () => unknown> = {
    showSass: atCursor((target) => pane.open("sass", target)),
    showPtx: atCursor((target) => pane.open("ptx", target)),
    showDetails: forward("showDetails"),
    compare: forward("compare"),
    tune: forward("tune"),
    selectArch: forward("selectArch"),
    selectInstance: forward("selectInstance"),
    selectUnit: forward("selectUnit"),
    baselineNow: forward("setBaseline", { to: "now" }),
    baselineHead: forward("setBaseline", { to: "HEAD" }),
    sortKernels: () => kernels.sort(),
    async toggleLineHints() {
      vscode.window.setStatusBarMessage(`Line hints: ${await server.ask("toggleLineHints", {})}`, 3000);
    },
    async doctor() {
      const report = await server.ask("doctor", { uri: source.target?.uri });
      doctorsOutput.replace(report);
      doctorsOutput.show();
    },
    async loadProfile() {
      const filters = { "Nsight Compute reports": ["ncu-rep"] };
      const [file] = (await vscode.window.showOpenDialog({ filters })) ?? [];
      if (file) await server.ask("loadProfile", { path: file.fsPath });
    },
    hideProfile: () => server.ask("loadProfile", {}),
    readBuild: forward("readBuild"),
    restart,
  };
  subscriptions.push(
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`cuda-lsp.${name}`, () => reportingErrors(run)),
    ),
    doctorsOutput,
    server.onShow(show),
    server.onFailure(offerHelp),
    explainOpcodes(server),
    vscode.workspace.onDidChangeConfiguration(
      (event) => event.affectsConfiguration(`${SECTION}.serverPath`) && restart(),
    ),
  );

  // Commands wait for the activation, and Restart Server must not wait for a server that hangs.
  void server.start().then((missing) => {
    offerHelpForCuda(missing, restart, subscriptions);
  });
}

function offerHelpForCuda(
  missing: Error | undefined,
  restart: () => Promise<void>,
  subscriptions: vscode.Disposable[],
) {
  // C and C++ files activate the extension too, and their users may never open a CUDA file.
  const isCuda = (document: vscode.TextDocument) => document.languageId === "cuda-cpp";
  if (vscode.workspace.textDocuments.some(isCuda)) void offerHelp(missing);
  else if (missing) {
    const waiting = vscode.workspace.onDidOpenTextDocument(async (document) => {
      if (!isCuda(document)) return;
      waiting.dispose();
      await restart();
    });
    subscriptions.push(waiting);
  }
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}

async function offerHelp(problem: Error | undefined): Promise<void> {
  if (!problem) return;
  const answer = await vscode.window.showErrorMessage(problem.message, "Open Setting", "Try Again");
  if (answer === "Try Again") await vscode.commands.executeCommand("cuda-lsp.restart");
  else if (answer)
    await vscode.commands.executeCommand("workbench.action.openSettings", `${SECTION}.serverPath`);
}

async function pick(title: string, choices: Choice[]): Promise<void> {
  const items = choices.map((choice) => ({
    label: choice.label,
    description: choice.detail ?? "",
    iconPath: new vscode.ThemeIcon(choice.selected ? "check" : "blank"),
    choice,
  }));
  const item = await vscode.window.showQuickPick(items, { title, matchOnDescription: true });
  if (item) await vscode.commands.executeCommand(item.choice.command, ...item.choice.arguments);
}
