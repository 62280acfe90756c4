import * as vscode from "vscode";
import { log } from "../messages";
import type { Report, State } from "../protocol";
import type { Server } from "../server";
import { COMMANDS, page } from "./page";

/** One panel, which follows the kernel that it was last opened for. */
export class ReportPanel {
  private panel?: vscode.WebviewPanel;
  private shown?: Report;
  private readonly media: vscode.Uri;

  constructor(
    extension: vscode.Uri,
    private readonly server: Server,
  ) {
    this.media = vscode.Uri.joinPath(extension, "media");
    server.onDidChangeState(
      ({ before, now }) => void this.follow(before, now).catch((error: Error) => log.warn(error.message)),
    );
  }

  show(report: Report): void {
    const options = { enableCommandUris: COMMANDS, localResourceRoots: [this.media] };
    if (!this.panel) {
      const place = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
      this.panel = vscode.window.createWebviewPanel("modelblaster.report", "", place, options);
      this.panel.onDidDispose(() => (this.panel = this.shown = undefined));
    }
    this.draw(report);
    this.panel.reveal(undefined, true);
  }

  close(): void {
    this.panel?.dispose();
  }

  private draw(report: Report): void {
    if (!this.panel) return;
    const { webview } = this.panel;
    const stylesheet = webview.asWebviewUri(vscode.Uri.joinPath(this.media, "report.css"));
    this.shown = report;
    this.panel.title = `Report: ${report.kernel}`;
    webview.html = page(report, stylesheet.toString(), webview.cspSource);
  }

  private async follow(before: State | undefined, now: State | undefined): Promise<void> {
    const shown = this.shown;
    if (!shown || now?.uri !== shown.uri) return;
    const [was, is] = [before, now].map((state) => state?.kernels.find(({ name }) => name === shown.kernel));
    if (is?.status === was?.status && is?.offer === was?.offer && is?.folder === was?.folder) return;
    const report = is?.report
      ? await this.server.ask("report", { uri: shown.uri, kernel: shown.kernel })
      : { ...shown, offer: null, folder: null, canSave: false };
    if (this.shown?.uri === report.uri && this.shown.kernel === report.kernel) this.draw(report);
  }
}
