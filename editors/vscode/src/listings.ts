// Listings as read-only files. Each URI names its kernel, so a tab can be restored after a reload.

import * as vscode from "vscode";
import type { Listing, ListingKind } from "./protocol";
import type { Server } from "./server";

export const SCHEME = "cuda-lsp";
const ENDINGS = { sass: "cudasass", ptx: "ptx" };

export interface Subject {
  uri: string;
  kernel: string;
  kind: ListingKind;
}

export function listingUri(subject: Subject, name: string): vscode.Uri {
  const query = JSON.stringify([subject.uri, subject.kernel, subject.kind]);
  return vscode.Uri.from({ scheme: SCHEME, path: `/${name}.${ENDINGS[subject.kind]}`, query });
}

export function subjectOf(page: vscode.Uri): Subject | undefined {
  if (page.scheme !== SCHEME || !page.query) return;
  const [uri, kernel, kind] = JSON.parse(page.query) as [string, string, ListingKind];
  return { uri, kernel, kind };
}

export class Listings implements vscode.FileSystemProvider {
  private readonly known = new Map<string, { listing: Listing; time: number }>();
  private readonly asked = new Map<string, number>();
  private readonly changed = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  readonly onDidChangeFile = this.changed.event;

  constructor(
    subscriptions: vscode.Disposable[],
    private readonly server: Server,
  ) {
    subscriptions.push(
      vscode.workspace.registerFileSystemProvider(SCHEME, this, { isReadonly: true, isCaseSensitive: true }),
      vscode.workspace.onDidCloseTextDocument(({ uri }) => this.known.delete(uri.toString())),
    );
  }

  get(page: vscode.Uri): Listing | undefined {
    return this.known.get(page.toString())?.listing;
  }

  put(page: vscode.Uri, listing: Listing): void {
    const before = this.known.get(page.toString());
    const isNew = before?.listing.text !== listing.text;
    this.known.set(page.toString(), { listing, time: isNew ? Date.now() : before.time });
    if (isNew) this.changed.fire([{ type: vscode.FileChangeType.Changed, uri: page }]);
  }

  async refresh(page: vscode.Uri): Promise<void> {
    const subject = subjectOf(page);
    if (!subject) return;
    const turn = (this.asked.get(page.toString()) ?? 0) + 1;
    this.asked.set(page.toString(), turn);
    const status = this.server.status(subject.uri);
    const found = status && (await this.server.ask("listing", subject).catch(() => null));
    // Answers can overtake each other.
    if (this.asked.get(page.toString()) !== turn) return;
    const last = this.get(page)?.text ?? "// Waiting for its file to compile.";
    const text = status?.state === "current" ? "// This kernel is gone from its file." : last;
    this.put(page, found ?? { kernel: subject.kernel, state: "stale", text, sourceLines: [] });
  }

  async stat(page: vscode.Uri): Promise<vscode.FileStat> {
    const size = (await this.readFile(page)).length;
    return { type: vscode.FileType.File, ctime: 0, mtime: this.known.get(page.toString())?.time ?? 0, size };
  }

  async readFile(page: vscode.Uri): Promise<Uint8Array> {
    const subject = subjectOf(page);
    if (subject && !this.get(page)) {
      await this.server.analyse(subject.uri);
      await this.refresh(page);
    }
    return Buffer.from(this.get(page)?.text ?? "");
  }

  watch = () => new vscode.Disposable(() => undefined);
  readDirectory = () => [];
  createDirectory = refuse;
  writeFile = refuse;
  delete = refuse;
  rename = refuse;
}

function refuse(): never {
  throw vscode.FileSystemError.NoPermissions();
}
