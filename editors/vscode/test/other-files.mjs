// The parts of the scenario that need no episode.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

export async function fillInBlanks(editor) {
  const file = "à remplir.CL";
  await editor.open(file);
  await editor.lens("Optimise").waitFor();
  await editor.command("ModelBlaster: Write Inferred Workload", editor.line("@build"));
  await editor.screenshot("blanks");
  await editor.page.keyboard.type("2");
  await editor.page.keyboard.press("Tab");
  await editor.page.keyboard.type("4");
  await editor.saved(file);
  assert.match(readFileSync(file, "utf16le"), /^\uFEFF\/\/ @build -DDEPTH=2 -DWIDTH=4\r\n__kernel[^]*Décalé\.\r\n}$/);
}

export async function editOtherFiles(editor) {
  const { page } = editor;
  await editor.open("sum.cuh");
  await editor.click(editor.lens("Apply"), editor.tab("and its launches in ops.cu and main.cu"));
  await editor.click(editor.tab("main.cu: launches of row_sum"), page.locator(".tab.active", { hasText: "main.cu:" }));
  await editor.diff.locator(".line-insert").first().waitFor({ state: "attached" });
  await editor.screenshot("launches");

  await editor.status("Apply to row_sum").click();
  await editor.showMessages();
  await editor.message("main.cu is not UTF-8").waitFor();
  await editor.screenshot("latin-1");
  await editor.showMessages(false);
  writeFileSync("main.cu", readFileSync("main.cu", "latin1"));

  await editor.click(editor.status("Apply to row_sum"), editor.diff, "hidden");
  await page.locator(".tab.dirty").nth(2).waitFor();
  await editor.screenshot("applied");
  await page.keyboard.press("Control+z");
  await page.locator(".tab.dirty").first().waitFor({ state: "hidden" });
  await editor.lens("Apply").waitFor();
}
