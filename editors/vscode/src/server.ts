// The language server's process, and what it last said of each file.

import { homedir } from "node:os";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import { type Installation, run } from "./installation";
import { log, openSetting, SHOW_LOG, Trouble } from "./messages";
import { middleware } from "./middleware";
import type { Commands, State } from "./protocol";
import { requireAllowed } from "./trust";

export const API_KEY = "apiKey";
export const LANGUAGES = ["opencl", "cuda-cpp", "cuda", "c", "cpp", "python"];

export class NotInstalled extends Trouble {
  constructor(isOutdated: boolean) {
    const message = isOutdated
      ? "The ModelBlaster extension has changed, and its server needs installing again."
      : "ModelBlaster needs its language server. Install it now, in a Python environment of its own? pip will download its dependencies.";
    super(message, { Install: ["modelblaster.editor.install"], ...openSetting("server.path") });
  }
}

class Client extends lsp.LanguageClient {
  protected override fillInitializeParams(params: lsp.InitializeParams): void {
    super.fillInitializeParams(params);
    params.capabilities.experimental = { modelblaster: { state: true, announce: true } };
  }
}

export class Server {
  private client?: Client;
  private turn: Promise<unknown> = Promise.resolve();
  private readonly states = new Map<string, State>();
  private readonly changed = new vscode.EventEmitter<{ before?: State; now?: State }>();
  readonly onDidChangeState = this.changed.event;
  /** It could not be started, or has ended. */
  isDown = false;

  constructor(
    private readonly installation: Installation,
    private readonly secrets: vscode.SecretStorage,
  ) {}

  stateOf(uri: vscode.Uri | string | undefined): State | undefined {
    return this.states.get(String(uri));
  }

  forget(uri: vscode.Uri): void {
    this.states.delete(uri.toString());
  }

  command(): string {
    const command = this.installation.find();
    if (!command) throw new NotInstalled(this.installation.exists());
    return command;
  }

  async ask<Name extends keyof Commands>(name: Name, argument: Commands[Name][0]): Promise<Commands[Name][1]> {
    const command = `modelblaster.${name}`;
    requireAllowed(command);
    const client = await this.start();
    return (await client.sendRequest(lsp.ExecuteCommandRequest.type, { command, arguments: [argument] })) as never;
  }

  /** Does nothing if it is running. */
  start(): Promise<Client> {
    return this.inTurn(async () => {
      if (this.client && this.client.state !== lsp.State.Stopped) return this.client;
      this.client = await this.launch().catch((error: unknown) => {
        this.reset(true);
        throw error;
      });
      return this.client;
    });
  }

  /** It stays stopped until `meanwhile` is done. */
  stop(meanwhile?: () => Promise<void>): Promise<void> {
    return this.inTurn(async () => {
      const client = this.client;
      this.client = undefined;
      await client?.dispose().catch((error: Error) => log.warn(error.message));
      await meanwhile?.();
    });
  }

  private reset(isDown: boolean): void {
    this.isDown = isDown;
    this.states.clear();
    this.changed.fire({});
  }

  /** Two clients at once would register the same commands. */
  private inTurn<Result>(step: () => Promise<Result>): Promise<Result> {
    const result = this.turn.then(step);
    this.turn = result.catch(() => undefined);
    return result;
  }

  private async launch(): Promise<Client> {
    const command = this.command();
    const refuse = (error: Error): never => {
      throw new Trouble(`${command} does not start: ${error.message}`, { ...SHOW_LOG, ...openSetting("server.path") });
    };
    await run(command, ["--version"]).catch(refuse); // or the client would try five times, and speak only of broken pipes
    const key = await this.secrets.get(API_KEY);
    const options = { cwd: homedir(), env: { ...process.env, ...(key && { MODELBLASTER_API_KEY: key }) } };
    const client = new Client("modelblaster", "ModelBlaster", { command, args: ["serve"], options }, clientOptions());
    client.onNotification("modelblaster/state", (now: State) => {
      const before = this.states.get(now.uri);
      this.states.set(now.uri, now);
      this.changed.fire({ before, now });
    });
    client.onDidChangeState(
      ({ newState }) => newState !== lsp.State.Running && this.reset(newState !== lsp.State.Starting),
    );
    await client.start().catch(refuse);
    return client;
  }
}

function clientOptions(): lsp.LanguageClientOptions {
  return {
    documentSelector: LANGUAGES.flatMap((language) => ["file", "untitled"].map((scheme) => ({ language, scheme }))),
    initializationOptions: () => vscode.workspace.getConfiguration().get("modelblaster"),
    synchronize: { configurationSection: "modelblaster" },
    outputChannel: log,
    revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
    middleware,
  };
}
