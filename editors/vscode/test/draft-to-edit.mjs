import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { withEditor } from "./editor.mjs";
import { editOtherFiles, fillInBlanks } from "./other-files.mjs";

const FILE = "product.cl";
const draft = readFileSync(FILE, "utf8");

await withEditor(FILE, async (editor) => {
  const { page } = editor;
  await editor.hint.waitFor();
  await editor.status("Hints only").waitFor();
  assert.equal(await editor.lens("Optimise").count(), 0);
  await editor.screenshot("untrusted");

  const trust = page
    .locator(".workspace-trust-editor")
    .getByRole("button", { name: /^Trust/ })
    .first();
  await editor.click(editor.status("Hints only"), trust);
  await editor.click(trust, editor.status("Restricted Mode"), "hidden");
  await editor.click(editor.button("Close Modal Editor"), editor.status("Best device"));

  const cpu = editor.choice("CPU, measured");
  await editor.click(editor.status("Best device"), page.getByPlaceholder("Device for OpenCL kernels"));
  await cpu.waitFor();
  await editor.screenshot("devices");
  await editor.click(cpu, editor.status(/opencl:\d/));

  await editor.click(editor.lens("Optimise"), editor.status(/Optimising product|faster/));
  await editor.screenshot("running");
  await editor.lens("faster").waitFor();
  await editor.showMessages();
  await editor.message(/product: .*faster/).waitFor();
  await editor.screenshot("offer");
  await editor.showMessages(false);

  await editor.command("ModelBlaster: Show Report", page.locator("iframe.webview"));
  await editor.report.locator(".design.chosen").first().waitFor();
  await editor.report.locator(".roofline circle.chosen").waitFor();
  await editor.screenshot("report");

  await editor.click(editor.lens("Apply"), editor.diff);
  await editor.diff.locator(".line-insert").first().waitFor({ state: "attached" });
  await editor.screenshot("diff");
  assert.equal(await page.locator(".tab.dirty").count(), 0);

  await editor.click(editor.status("Apply to product"), editor.diff, "hidden");
  const variant = await editor.saved(FILE);
  assert.notEqual(variant, draft);
  assert.match(variant, /^\/\/ C = A B$[^]*void product\(/m);
  await page.keyboard.press("Control+z");
  assert.equal(await editor.saved(FILE), draft);

  await fillInBlanks(editor);
  await editOtherFiles(editor);

  await editor.open("net.py");
  await editor.click(editor.lens("Open ModelNew"), editor.tab("model_new.py"));
});

assert.ok(!existsSync("impostor-ran"), "the workspace chose the executable");
