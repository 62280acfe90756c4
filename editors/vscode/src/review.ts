// A faster variant beside the user's text, read-only, until it is applied or closed.

import { posix } from "node:path";
import * as vscode from "vscode";
import type { Preview, Target } from "./protocol";

const SCHEME = "modelblaster-preview";

/** The offer that one side of a diff shows. It is kept in the address, so that each tab knows its own. */
export function reviewedIn(uri: vscode.Uri | undefined): Target | undefined {
  return uri?.scheme === SCHEME ? (JSON.parse(uri.query) as Target) : undefined;
}

export class Reviews implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly subscriptions = vscode.Disposable.from(
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: this.changed.event,
      provideTextDocumentContent: (uri) => this.texts.get(uri.toString()),
    }),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => this.texts.delete(uri.toString())),
  );

  /** A tab for each file that changes. The kernel's comes last, and so is in front. */
  async show(preview: Preview): Promise<void> {
    const { uri, kernel, offer, others = [] } = preview;
    const query = JSON.stringify({ uri, kernel, offer });
    for (const edited of [...others, preview].filter(({ before, after }) => before !== after)) {
      const file = vscode.Uri.parse(edited.uri);
      const [before, after] = (["before", "after"] as const).map((side) => {
        const address = file.with({ scheme: SCHEME, query, fragment: side });
        this.texts.set(address.toString(), edited[side]);
        this.changed.fire(address);
        return address;
      });
      const title = edited === preview ? preview.title : `${posix.basename(file.path)}: launches of ${kernel}`;
      // As a preview tab it could replace the file's own, which would close the file.
      await vscode.commands.executeCommand("vscode.diff", before, after, title, { preview: false });
    }
  }

  async close({ uri, kernel }: Target): Promise<void> {
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    const shown = tabs.filter(({ input }) => {
      const target = input instanceof vscode.TabInputTextDiff ? reviewedIn(input.modified) : undefined;
      return target?.uri === uri && target.kernel === kernel;
    });
    await vscode.window.tabGroups.close(shown);
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}
