// What the server adds to LSP; see docs/protocol.md.

export type ListingKind = "sass" | "ptx";
export type ResultState = "exact" | "preview" | "stale";

export interface Target {
  uri: string;
  kernel?: string;
  line?: number;
  strict?: boolean;
}

export interface Status {
  uri: string;
  state: "compiling" | "current" | "failed";
  arch: string | null;
  archIsChosen: boolean;
  unit: string | null;
  message: string | null;
}

export interface Kernel {
  key: string;
  name: string;
  line: number;
  state: ResultState;
  label: string;
  registers: number;
  spill: number;
}

export interface PageSubject {
  uri: string;
  kernel: string;
  page: "details" | "comparison";
}

export interface Page {
  kernel: string;
  title: string | null;
  state: ResultState;
  text: string;
}

export interface SettingProblem {
  setting: string;
  message: string;
}

export interface Listing {
  kernel: string;
  name?: string;
  state: ResultState;
  text: string;
  sourceLines: (number | null)[];
}

export interface Pressure {
  line: number;
  live: number;
  registers: number;
  share?: number;
  old?: boolean;
}

export interface Choice {
  label: string;
  detail: string | null;
  selected: boolean;
  command: string;
  arguments: unknown[];
}

export type Show =
  | { kind: ListingKind; uri: string; kernel: string }
  | ({ kind: "markdown" } & PageSubject)
  | { kind: "pick"; title: string; items: Choice[] };

export interface Results {
  kernels: Kernel[];
  listing: Listing | null;
  page: Page;
  pressure: Pressure[];
  explainOpcode: string;
  doctor: string;
  toggleLineHints: string;
}
