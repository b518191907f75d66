// The connection to the server, and each document's last status.

import { type ChildProcess, spawn } from "node:child_process";
import * as vscode from "vscode";
import {
  type ClientCapabilities,
  CloseAction,
  DidChangeConfigurationNotification,
  ErrorAction,
  ExecuteCommandRequest,
  LanguageClient,
  State,
} from "vscode-languageclient/node";
import { Problems } from "./problems";
import { findProgram } from "./program";
import type { Results, SettingProblem, Show, Status } from "./protocol";
import { SECTION, serverSettings } from "./settings";

const DOCUMENTS = [
  ...["cuda-cpp", "cpp", "c"].map((language) => ({ scheme: "file", language })),
  { scheme: "untitled", language: "cuda-cpp" },
];

const PATIENCE_MS = 20_000;
const MAX_CRASHES = 3;
const SLOW_COMMANDS: Record<string, string> = {
  compare: "Compiling the variants",
  tune: "Compiling other launch bounds",
  pad: "Compiling paddings",
};

/** VS Code would show a command's error in a modal dialog. */
export async function reportingErrors(
  run: () => unknown,
  token?: vscode.CancellationToken,
): Promise<unknown> {
  try {
    return await run();
  } catch (error) {
    // A file's name can spell a link to a command.
    const text = (error instanceof Error ? error.message : String(error)).replaceAll("](", "] (");
    if (!token?.isCancellationRequested) void vscode.window.showWarningMessage(text);
  }
}

/** The library's own messages, such as EPIPE, name no cause. They go to the log alone. */
class QuietClient extends LanguageClient {
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

export class Server {
  private client?: LanguageClient;
  private process?: ChildProcess;
  private giveUp?: () => void;
  private readonly problems = new Problems();
  private readonly failed = new vscode.EventEmitter<Error>();
  private starting: Promise<unknown> = Promise.resolve();
  private readonly log = vscode.window.createOutputChannel("cuda-lsp", { log: true });
  private readonly statuses = new Map<string, Status>();
  private readonly changed = new vscode.EventEmitter<string>();
  private readonly shown = new vscode.EventEmitter<Show>();
  /** Fires with a document's URI when its status or results change. */
  readonly onChange = this.changed.event;
  readonly onShow = this.shown.event;
  readonly onFailure = this.failed.event;

  constructor(subscriptions: vscode.Disposable[]) {
    subscriptions.push(
      this.log,
      vscode.workspace.onDidCloseTextDocument((document) => {
        this.forget(document.uri.toString());
      }),
      vscode.workspace.onDidChangeConfiguration(async (event) => {
        if (event.affectsConfiguration(SECTION) && this.client?.isRunning()) {
          const settings = { [SECTION]: serverSettings() };
          await this.client.sendNotification(DidChangeConfigurationNotification.type, { settings });
        }
      }),
    );
  }

  /** Starts the server, or starts it again. Returns the reason when it does not run. */
  start(): Promise<Error | undefined> {
    this.giveUp?.();
    const started = this.starting.then(async () => {
      await this.stop();
      const program = findProgram();
      if (program instanceof Error) return program;
      const client = (this.client = this.connect(program));
      const problem = await new Promise<string | undefined>((resolve) => {
        this.giveUp = () => {
          resolve("");
        };
        setTimeout(resolve, PATIENCE_MS, "does not answer");
        client.start().then(
          () => {
            resolve(undefined);
          },
          () => {
            resolve("ended before it answered");
          },
        );
      });
      if (problem !== undefined) await this.stop();
      const advice = `Check the setting ${SECTION}.serverPath, and the cuda-lsp output.`;
      return problem ? new Error(`${program} ${problem}. ${advice}`) : undefined;
    });
    // Starts queue up, so two of them never leave two servers. The caller sees a failure.
    this.starting = started.catch(() => undefined);
    return started;
  }

  async stop(): Promise<void> {
    const { client, process } = this;
    this.client = undefined;
    if (client?.isRunning()) {
      await client.dispose().catch((error: unknown) => {
        this.log.warn(String(error));
      });
    }
    // A server that hangs is the usual reason to restart.
    process?.kill("SIGKILL");
    this.problems.show([]);
  }

  /** Has a file analysed that a restored page is about, even if no editor shows it. */
  async analyse(uri: string): Promise<void> {
    await vscode.workspace.openTextDocument(vscode.Uri.parse(uri)).then(undefined, () => undefined);
  }

  status(uri: vscode.Uri | string): Status | undefined {
    return this.statuses.get(uri.toString());
  }

  ask<Name extends keyof Results>(name: Name, argument: object): Promise<Results[Name]>;
  ask(name: string, argument: object, token?: vscode.CancellationToken): Promise<unknown>;
  async ask(name: string, argument: object, token?: vscode.CancellationToken): Promise<unknown> {
    if (!this.client?.isRunning()) throw new Error("cuda-lsp is not running. Run CUDA: Restart Server.");
    const params = { command: `${SECTION}.${name}`, arguments: [argument] };
    return token
      ? this.client.sendRequest(ExecuteCommandRequest.type, params, token)
      : this.client.sendRequest(ExecuteCommandRequest.type, params);
  }

  /** A command that the user gave. A slow one shows progress, and can be cancelled. */
  async run(name: string, argument: object): Promise<unknown> {
    const title = SLOW_COMMANDS[name];
    if (!title) return reportingErrors(() => this.ask(name, argument));
    const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
    return vscode.window.withProgress(options, (_, token) =>
      reportingErrors(() => this.ask(name, argument, token), token),
    );
  }

  private forget(uri: string): void {
    if (this.statuses.delete(uri)) this.changed.fire(uri);
  }

  private connect(command: string): LanguageClient {
    let [hasRun, crashes] = [false, 0];
    const client: LanguageClient = new QuietClient(
      SECTION,
      "cuda-lsp",
      () => Promise.resolve((this.process = spawn(command))),
      {
        documentSelector: DOCUMENTS,
        outputChannel: this.log,
        initializationOptions: serverSettings,
        initializationFailedHandler: () => false,
        errorHandler: {
          error: () => ({ action: ErrorAction.Continue, handled: true }),
          closed: () => {
            const isCrash = hasRun && client === this.client;
            const again = isCrash && ++crashes <= MAX_CRASHES;
            if (isCrash && !again)
              this.failed.fire(new Error("cuda-lsp keeps ending. Its output has the cause."));
            return { action: again ? CloseAction.Restart : CloseAction.DoNotRestart, handled: true };
          },
        },
        // The library would send the section as it is, with a workspace's choice of programs in it.
        middleware: {
          executeCommand: (name, [argument]) => this.run(name.slice(SECTION.length + 1), argument as object),
          workspace: {
            configuration: ({ items }) => items.map(serverSettings),
            didChangeConfiguration: () => Promise.resolve(),
          },
        },
      },
    );
    client.registerFeature({
      fillClientCapabilities(capabilities: ClientCapabilities) {
        capabilities.experimental = { cudaLspViews: true };
      },
      initialize() {},
      clear() {},
      getState: () => ({ kind: "static" }),
    });
    client.onNotification("cudaLsp/status", (status: Status) => {
      const uri = vscode.Uri.parse(status.uri).toString();
      this.statuses.set(uri, status);
      this.changed.fire(uri);
    });
    client.onNotification("cudaLsp/show", (show: Show) => {
      this.shown.fire(show);
    });
    client.onNotification("cudaLsp/settings", ({ problems }: { problems: SettingProblem[] }) => {
      this.problems.show(problems);
    });
    client.onDidChangeState(({ newState }) => {
      hasRun ||= newState === State.Running;
      if (newState === State.Stopped) for (const uri of this.statuses.keys()) this.forget(uri);
    });
    return client;
  }
}
