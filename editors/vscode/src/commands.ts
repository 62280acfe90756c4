// The commands of the palette, menus and buttons. They are `modelblaster.editor.NAME`, as the server owns `modelblaster.NAME`.

import { isUtf8 } from "node:buffer";
import * as vscode from "vscode";
import { type Installation, run } from "./installation";
import { complain, log, tell, Trouble } from "./messages";
import { askForApiKey, optimizeWith, selectDevice } from "./pickers";
import type { Target } from "./protocol";
import type { ReportPanel } from "./report/panel";
import { reviewedIn, type Reviews } from "./review";
import { API_KEY, type Server } from "./server";

export function register<Argument>(
  commands: Record<string, (argument: Argument) => unknown>,
  argumentOf: (given: unknown) => Argument,
): vscode.Disposable[] {
  return Object.entries(commands).map(([name, command]) =>
    vscode.commands.registerCommand(`modelblaster.editor.${name}`, async (given: unknown) => {
      try {
        await command(argumentOf(given));
      } catch (error) {
        complain(error);
      }
    }),
  );
}

/** Lenses and buttons give a target, menus give their editor's address, and the palette gives nothing. */
export function targetOf(given: unknown): Target {
  if (given && !(given instanceof vscode.Uri)) return given as Target;
  const editor = vscode.window.activeTextEditor;
  const uri = given instanceof vscode.Uri ? given : editor?.document.uri;
  if (!uri) throw new Trouble("Open a CUDA, OpenCL or RISC-V vector file, or a model, first.");
  const line = editor?.document.uri.toString() === uri.toString() ? editor.selection.active.line : undefined;
  return reviewedIn(uri) ?? { uri: uri.toString(), line };
}

export function kernelCommands(server: Server, reviews: Reviews, panel: ReportPanel) {
  return {
    optimize: (target: Target) => server.ask("optimize", target),
    optimizeFile: ({ uri }: Target) => server.ask("optimize", { uri }),
    optimizeModel: (target: Target) => server.ask("optimize", target),
    openModel: (target: Target) => server.ask("openModel", target),
    saveModel: (target: Target) => server.ask("saveModel", target),
    optimizeWith: (target: Target) => optimizeWith(server, target),
    selectDevice: (target: Target) => selectDevice(server, target),
    annotate: (target: Target) => server.ask("annotate", target),
    report: async (target: Target) => panel.show(await server.ask("report", withoutOffer(target))),
    async review(target: Target) {
      await open(target);
      const preview = await server.ask("preview", withoutOffer(target));
      panel.close(); // in half the width, VS Code would not draw the diff side by side
      await reviews.show(preview);
    },
    async apply(target: Target) {
      for (const { uri } of (await server.ask("preview", target)).others ?? [])
        await requireReadable(vscode.Uri.parse(uri));
      await open(target); // with the focus there, the next undo takes the edit back
      await reviews.close(target);
      const { applied } = await server.ask("apply", target);
      if (!applied)
        throw new Trouble("The editor refused the edit. The file may be read-only, or may just have changed.");
    },
    async discard(target: Target) {
      await reviews.close(target);
      await server.ask("discard", withoutOffer(target));
    },
  };
}

const withoutOffer = ({ uri, kernel, line }: Target): Target => ({ uri, kernel, line });

/** VS Code takes Latin-1 for UTF-8, and saving the edit would then spoil a file that the user has never opened. */
async function requireReadable(uri: vscode.Uri): Promise<void> {
  const [document, bytes] = await Promise.all([
    vscode.workspace.openTextDocument(uri),
    vscode.workspace.fs.readFile(uri),
  ]);
  if (isUtf8(bytes) || !document.getText().includes("\uFFFD")) return;
  const name = vscode.workspace.asRelativePath(uri);
  throw new Trouble(
    `${name} is not UTF-8, and saving it would lose characters. Use Reopen with Encoding on it first.`,
    {
      "Open File": ["vscode.open", uri, { preview: false }],
    },
  );
}

/** In the group that has the file, if one does. */
async function open({ uri }: Target): Promise<void> {
  const holdsIt = ({ input }: vscode.Tab) => input instanceof vscode.TabInputText && input.uri.toString() === uri;
  const groups = [vscode.window.tabGroups.activeTabGroup, ...vscode.window.tabGroups.all];
  const viewColumn = groups.find((group) => group.tabs.some(holdsIt))?.viewColumn;
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), { viewColumn, preview: false });
}

export function serverCommands(server: Server, installation: Installation, secrets: vscode.SecretStorage) {
  return {
    cancel: () => server.ask("cancel", {}),
    showLog: () => log.show(),
    install: () => install(server, installation),
    async restart() {
      await server.stop();
      await server.start();
    },
    async doctor() {
      log.show();
      await run(server.command(), ["doctor"]);
    },
    async setApiKey() {
      const key = await askForApiKey();
      if (key) await secrets.store(API_KEY, key);
    },
    clearApiKey: () => secrets.delete(API_KEY),
  };
}

async function install(server: Server, installation: Installation): Promise<void> {
  const abort = new AbortController();
  const options = {
    location: vscode.ProgressLocation.Notification,
    title: "Installing ModelBlaster",
    cancellable: true,
  };
  try {
    await vscode.window.withProgress(options, (progress, token) => {
      token.onCancellationRequested(() => abort.abort());
      return server.stop(() => installation.install((message) => progress.report({ message }), abort.signal));
    });
  } catch (error) {
    if (abort.signal.aborted) return;
    throw error;
  }
  await server.start();
  tell("ModelBlaster is installed.", { "Check Set-up": ["modelblaster.editor.doctor"] });
}
