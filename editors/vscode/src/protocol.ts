// What the server adds to the language server protocol. docs/editor-protocol.md is the reference.

export type Language = "cuda" | "opencl" | "rvv" | "pytorch";

export const SUBJECTS: Record<Language, string> = {
  cuda: "CUDA kernels",
  opencl: "OpenCL kernels",
  rvv: "RISC-V vector kernels",
  pytorch: "PyTorch models",
};

/** A kernel by name, else by line, else whichever suit the command. */
export interface Target {
  uri: string;
  kernel?: string;
  line?: number;
  offer?: string;
}

export interface Device {
  id: string;
  name: string;
  language: Language;
  kind: "cpu" | "gpu";
  timing: "measured" | "estimated";
}

export interface KernelState {
  name: string;
  status: "idle" | "queued" | "running" | "improved" | "unchanged" | "needs-input" | "failed";
  message: string;
  offer: string | null;
  report: boolean;
  /** Of a model: where its ModelNew is. */
  folder?: string | null;
}

export interface State {
  uri: string;
  language: Language | null;
  device: string | null;
  summary: string;
  kernels: KernelState[];
}

export interface EditedFile {
  uri: string;
  before: string;
  after: string;
}

export interface Preview extends EditedFile {
  kernel: string;
  offer: string;
  title: string;
  others?: EditedFile[];
}

export interface Design {
  id: number;
  parent: number | null;
  label: string;
  outcome: string;
  speedup: number | null;
  reason: string;
  chosen: boolean;
}

export interface Roofline {
  bandwidth: number;
  flops: number;
  points: { label: string; intensity: number; flops: number; role: "original" | "chosen" | "tried" }[];
}

export interface Table {
  headings: string[];
  rows: string[][];
  /** How many of the last columns hold figures. */
  numeric: number;
  note?: string;
}

export interface Report {
  uri: string;
  kernel: string;
  title: string;
  reason: string;
  device: Pick<Device, "id" | "name" | "timing"> | null;
  state: string | null;
  offer: string | null;
  speedup: number | null;
  interval: [number, number] | null;
  times: string | null;
  limit: { resource: string; before: number; after: number | null } | null;
  changes: string[];
  assumptions: string[];
  checks: string[];
  captured?: string[];
  guesses: string[];
  declined: { technique: string; reason: string }[];
  tree: Design[];
  roofline: Roofline | null;
  llm: { summary: string } | null;
  // Only of a model.
  table?: Table | null;
  /** By the name that the table gives each kernel's file. */
  files?: Record<string, string>;
  refused?: string[];
  fallbacks?: string[];
  folder?: string | null;
  canSave?: boolean;
}

/** Each `modelblaster.NAME` command, with its argument and its result. */
export interface Commands {
  optimize: [Target & { technique?: string }, null];
  cancel: [Partial<Target>, null];
  devices: [Partial<Target>, { devices: Device[]; missing: Partial<Record<Language, string>> }];
  techniques: [Target, { name: string; summary: string }[]];
  preview: [Target, Preview];
  apply: [Target, { applied: boolean }];
  discard: [Target, null];
  annotate: [Target, { applied: boolean }];
  report: [Target, Report];
  openModel: [Target & { file?: string }, null];
  saveModel: [Target, { folder: string }];
}

export const isBusy = (kernel: KernelState): boolean => kernel.status === "running" || kernel.status === "queued";
