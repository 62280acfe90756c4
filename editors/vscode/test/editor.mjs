// VS Code, as code-server serves it on loopback, driven through Chromium as a user drives it.
// tests/editors/test_vscode.py runs the scenarios, in a workspace, and says where everything is.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";

const { CODE_SERVER, CHROMIUM, PROFILE, VSIX, SCREENSHOTS } = process.env;
const PATIENCE = Number(process.env.PATIENCE ?? 240_000);

// Not through conda's wrapper script, which would outlive a signal and share one folder of extensions.
const codeServer = (...args) => [
  join(CODE_SERVER, "bin/node"),
  [
    join(CODE_SERVER, "share/code-server/out/node/entry.js"),
    "--user-data-dir",
    PROFILE,
    "--extensions-dir",
    join(PROFILE, "extensions"),
    "--config",
    join(PROFILE, "config.yaml"),
    ...args,
  ],
];

function serve() {
  execFileSync(...codeServer("--install-extension", VSIX));
  const quiet = [
    "--disable-telemetry",
    "--disable-update-check",
    "--disable-getting-started-override",
    "--disable-proxy",
  ];
  const server = spawn(...codeServer("--bind-addr", "127.0.0.1:0", "--auth", "none", ...quiet), {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const address = new Promise((resolve, reject) => {
    let output = "";
    server.stdout.on("data", (text) => {
      const found = (output += text).match(/listening on (http:\/\/127\.0\.0\.1:\d+\/)/);
      if (found) resolve(found[1]);
    });
    server.on("exit", () => reject(new Error(`code-server ended: ${output}`)));
  });
  return { server, address };
}

class Editor {
  constructor(page) {
    this.page = page;
    this.hint = page.locator(".squiggly-warning, .squiggly-info").first();
    this.diff = page.locator(".monaco-diff-editor.side-by-side");
    this.report = page.frameLocator("iframe.webview").frameLocator("#active-frame");
  }

  lens = (text) => this.page.locator(".codelens-decoration a", { hasText: text }).first();
  status = (text) => this.page.locator(".statusbar-item", { hasText: text }).first();
  button = (name) => this.page.getByRole("button", { name }).first();
  message = (text) => this.page.locator(".notifications-center .monaco-list-row", { hasText: text }).first();
  tab = (text) => this.page.locator(".tab", { hasText: text }).first();
  line = (text) => this.page.locator(".editor-instance .view-line", { hasText: text }).first();
  choice = (text) => this.page.locator(".quick-input-list .monaco-list-row", { hasText: text }).first();

  /** Acts again if nothing comes of it: a click is lost if VS Code redraws what is under it. */
  async reach(goal, act, state = "visible") {
    for (const deadline = Date.now() + PATIENCE; ;) {
      try {
        await act({ timeout: 10_000 });
        return await goal.waitFor({ state, timeout: 10_000 });
      } catch (error) {
        if ((await goal.isVisible()) === (state === "visible")) return;
        if (Date.now() > deadline) throw error;
      }
    }
  }

  click = (target, goal, state) => this.reach(goal, (briefly) => target.click(briefly), state);

  command(title, goal) {
    return this.reach(goal, async (briefly) => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(`>${title}`, briefly);
      await this.choice(title).click(briefly);
    });
  }

  open(file) {
    return this.reach(this.page.locator(".tab.active", { hasText: file }), async (briefly) => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(file, briefly);
      await this.choice(file).click(briefly);
    });
  }

  /** Messages stay in this list, whereas a toast fades. */
  showMessages(shown = true) {
    const list = this.page.locator(".notifications-center.visible");
    return this.click(this.page.locator("[id='status.notifications']"), list, shown ? "visible" : "hidden");
  }

  /** Waits for a change to the file, saves it, and gives what was saved. */
  async saved(file) {
    const changed = this.page.locator(".tab.dirty");
    await changed.waitFor();
    await this.reach(changed, () => this.page.keyboard.press("Control+s"), "hidden");
    return readFileSync(file, "utf8");
  }

  async screenshot(name) {
    if (SCREENSHOTS) await this.page.screenshot({ path: join(SCREENSHOTS, `${name}.png`) });
  }
}

/** Opens a file of the current folder, and hands the editor to `scenario`. */
export async function withEditor(file, scenario, viewport = { width: 1400, height: 860 }) {
  const { server, address } = serve();
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath: CHROMIUM, args, timeout: PATIENCE });
  const editor = new Editor(await browser.newPage({ viewport, reducedMotion: "reduce" }));
  try {
    editor.page.setDefaultTimeout(PATIENCE);
    const url = new URL(await address);
    url.searchParams.set("folder", process.cwd());
    url.searchParams.set(
      "payload",
      JSON.stringify([["openFile", `vscode-remote://${url.host}${process.cwd()}/${file}`]]),
    );
    await editor.page.goto(url.href);
    // Without a GPU, a spinner takes much of a core.
    await editor.page.addStyleTag({ content: "* { animation: none !important; transition: none !important }" });
    await scenario(editor);
  } catch (error) {
    await editor.screenshot("failure");
    throw error;
  } finally {
    await browser.close();
    server.kill();
    await once(server, "exit");
  }
}
