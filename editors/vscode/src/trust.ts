import * as vscode from "vscode";
import { Trouble } from "./messages";

const RUNS_CODE = [
  "modelblaster.optimize",
  "modelblaster.chooseTechnique",
  "modelblaster.techniques",
  "modelblaster.devices",
];

export const isAllowed = (command: string | undefined): boolean =>
  vscode.workspace.isTrusted || !RUNS_CODE.includes(command ?? "");

export function requireAllowed(command: string): void {
  if (!isAllowed(command)) {
    throw new Trouble("Optimising compiles and runs this workspace's code, so it needs your trust.", {
      "Manage Workspace Trust": ["workbench.trust.manage"],
    });
  }
}
