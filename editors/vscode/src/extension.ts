import * as vscode from "vscode";
import { kernelCommands, register, serverCommands, targetOf } from "./commands";
import { Installation } from "./installation";
import { complain, log, tell } from "./messages";
import { ReportPanel } from "./report/panel";
import { Reviews } from "./review";
import { LANGUAGES, NotInstalled, Server } from "./server";
import { mayHoldKernels, showStatus } from "./status";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const installation = new Installation(context);
  const server = (running = new Server(installation, context.secrets));
  const reviews = new Reviews();
  const panel = new ReportPanel(context.extensionUri, server);
  const restart = () =>
    server
      .stop()
      .then(() => server.start())
      .catch(explain);
  context.subscriptions.push(
    log,
    reviews,
    { dispose: () => panel.close() },
    showStatus(server),
    ...register(kernelCommands(server, reviews, panel), targetOf),
    ...register(serverCommands(server, installation, context.secrets), () => undefined),
    context.secrets.onDidChange(restart), // the server reads its key as it starts
    vscode.workspace.onDidGrantWorkspaceTrust(restart),
    vscode.workspace.onDidChangeConfiguration(
      (event) => event.affectsConfiguration("modelblaster.server.path") && restart(),
    ),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => server.forget(uri)),
  );
  whenOpen(needsServer, () => void server.start().catch(explain));
}

/** Any Python file activates the extension, and most are no reason to start a process. */
const needsServer = (document: vscode.TextDocument): boolean =>
  document.languageId === "python" ? mayHoldKernels(document) : LANGUAGES.includes(document.languageId);

export async function deactivate(): Promise<void> {
  await running?.stop();
}

function explain(error: unknown): void {
  if (error instanceof NotInstalled) whenKernelIsOpen(() => tell(error.message, error.buttons));
  else complain(error);
}

/** Any C or C++ file activates the extension, and someone who writes no kernels should not be asked to install. */
function whenKernelIsOpen(act: () => void): void {
  if (vscode.workspace.textDocuments.some(mayHoldKernels)) return act();
  whenOpen(mayHoldKernels, () => void running?.start().catch(explain));
}

function whenOpen(suits: (document: vscode.TextDocument) => boolean, act: () => void): void {
  if (vscode.workspace.textDocuments.some(suits)) return act();
  const look = (document: vscode.TextDocument) => {
    if (!suits(document)) return;
    waiting.dispose();
    act();
  };
  const { onDidOpenTextDocument, onDidSaveTextDocument } = vscode.workspace;
  const waiting = vscode.Disposable.from(onDidOpenTextDocument(look), onDidSaveTextDocument(look));
}
