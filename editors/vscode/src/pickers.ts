import * as vscode from "vscode";
import { Trouble } from "./messages";
import { SUBJECTS, type Target } from "./protocol";
import type { Server } from "./server";

/** Opens at once, and is busy until its items arrive. */
async function pick<Item extends vscode.QuickPickItem>(title: string, items: Promise<Item[]>) {
  return vscode.window.showQuickPick(items, { placeHolder: title, matchOnDescription: true, matchOnDetail: true });
}

export async function selectDevice(server: Server, { uri }: Target): Promise<void> {
  const language = server.stateOf(uri)?.language;
  if (!language) throw new Trouble("Open a CUDA, OpenCL or RISC-V vector file, or a model, to select its device.");
  const settings = vscode.workspace.getConfiguration("modelblaster.devices");
  const mark = (id: string) => new vscode.ThemeIcon(settings.get(language) === id ? "check" : "blank");
  const items = server.ask("devices", { uri }).then(({ devices, missing }) => {
    const found = devices
      .filter((device) => device.language === language)
      .map(({ id, name, kind, timing }) => {
        const detail = `${kind.toUpperCase()}, ${timing} times`;
        return { id, label: id, description: name, detail, iconPath: mark(id) };
      });
    const detail = missing[language] ?? "The one in your config.toml, else the best local one";
    return [...found, { id: "", label: "Default", detail, iconPath: mark("") }];
  });
  const chosen = await pick(`Device for ${SUBJECTS[language]}`, items);
  if (!chosen) return;
  // Devices belong to the machine, but a choice saved there would be hidden by the workspace's.
  const isGlobal = settings.inspect(language)?.workspaceValue === undefined;
  await settings.update(language, chosen.id || undefined, isGlobal);
}

export async function optimizeWith(server: Server, target: Target): Promise<void> {
  const items = server
    .ask("techniques", target)
    .then((techniques) => techniques.map(({ name, summary }) => ({ label: name, detail: summary })));
  const chosen = await pick("Technique to try", items);
  if (chosen) await server.ask("optimize", { ...target, technique: chosen.label });
}

export async function askForApiKey(): Promise<string | undefined> {
  const key = await vscode.window.showInputBox({
    prompt: "The key for the [llm] endpoint in your config.toml. It is kept in VS Code's secret storage.",
    password: true,
    ignoreFocusOut: true,
  });
  return key?.trim() || undefined;
}
