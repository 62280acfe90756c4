// The status bar: the device, and the next step for the file in view. The client itself shows an episode's progress there.

import * as vscode from "vscode";
import { tell } from "./messages";
import { isBusy, type State, SUBJECTS } from "./protocol";
import { reviewedIn } from "./review";
import type { Server } from "./server";

interface Look {
  text: string;
  tooltip: string;
  command: string;
}

const DOWN: Look = {
  text: "$(warning) ModelBlaster",
  tooltip: "The language server is not running. Click to start or install it",
  command: "modelblaster.editor.restart",
};

/** A guess, for when there is no server to ask. */
export const mayHoldKernels = (document: vscode.TextDocument): boolean =>
  ["opencl", "cuda-cpp"].includes(document.languageId) ||
  (["c", "cpp"].includes(document.languageId) && /riscv_vector\.h|\b__global__\b/.test(document.getText())) ||
  (document.languageId === "python" && document.getText().includes("get_init_inputs"));

export function showStatus(server: Server): vscode.Disposable {
  const device = item("device", "ModelBlaster Device", 101);
  const step = item("step", "ModelBlaster Result", 102);
  const update = () => {
    const document = vscode.window.activeTextEditor?.document;
    const uri = document?.uri;
    const state = server.stateOf(uri);
    const reviewed = reviewedIn(uri);
    const isModel = state?.language === "pytorch";
    void vscode.commands.executeCommand("setContext", "modelblaster.kernelFile", Boolean(state?.language) && !isModel);
    void vscode.commands.executeCommand("setContext", "modelblaster.modelFile", isModel);
    draw(device, server.isDown && document && mayHoldKernels(document) ? DOWN : state && deviceLook(state));
    draw(step, reviewed ? applyLook(reviewed.kernel) : state && stepLook(state));
  };
  return vscode.Disposable.from(
    device,
    step,
    vscode.window.onDidChangeActiveTextEditor(update),
    server.onDidChangeState(({ before, now }) => {
      update();
      if (before && now) announce(before, now);
    }),
  );
}

function item(id: string, name: string, priority: number): vscode.StatusBarItem {
  return Object.assign(vscode.window.createStatusBarItem(id, vscode.StatusBarAlignment.Right, priority), { name });
}

function draw(item: vscode.StatusBarItem, look: Look | undefined): void {
  if (look) Object.assign(item, look).show();
  else item.hide();
}

function deviceLook({ language, device }: State): Look | undefined {
  if (!language) return undefined;
  if (!vscode.workspace.isTrusted) {
    const tooltip = "ModelBlaster runs nothing until you trust this workspace";
    return { text: "$(shield) Hints only", tooltip, command: "workbench.trust.manage" };
  }
  const tooltip = `Select the device for ${SUBJECTS[language]}`;
  return { text: `$(chip) ${device ?? "Best device"}`, tooltip, command: "modelblaster.editor.selectDevice" };
}

function applyLook(kernel: string | undefined): Look {
  const tooltip = "Make this edit. One undo takes it back";
  return { text: `$(check) Apply to ${kernel}`, tooltip, command: "modelblaster.editor.apply" };
}

function stepLook({ kernels, summary }: State): Look | undefined {
  if (kernels.some(isBusy)) {
    return { text: "$(debug-stop) Stop", tooltip: "Stop optimising", command: "modelblaster.editor.cancel" };
  }
  if (kernels.some((kernel) => kernel.offer)) {
    return { text: `$(zap) ${summary}`, tooltip: "Review the faster variant", command: "modelblaster.editor.review" };
  }
  if (summary && kernels.some((kernel) => kernel.folder)) {
    return { text: `$(zap) ${summary}`, tooltip: "Show the report", command: "modelblaster.editor.report" };
  }
  return undefined;
}

function announce(before: State, now: State): void {
  for (const { name, offer, message } of now.kernels.filter((kernel) => !isBusy(kernel))) {
    const earlier = before.kernels.find((kernel) => kernel.name === name);
    if (!offer || !earlier || !isBusy(earlier) || earlier.offer === offer) continue;
    const target = { uri: now.uri, kernel: name };
    tell(`${name}: a verified variant is ${message}.`, {
      "Review Changes": ["modelblaster.editor.review", target],
      "Show Report": ["modelblaster.editor.report", target],
    });
  }
}
