// The report's page, without an editor.
import { buildSync } from "esbuild";
import assert from "node:assert/strict";
import { join } from "node:path";

const entryPoints = [join(import.meta.dirname, "../src/report/page.ts")];
const [bundle] = buildSync({ entryPoints, bundle: true, format: "esm", write: false }).outputFiles;
const { page } = await import(`data:text/javascript,${encodeURIComponent(bundle.text)}`);
const render = (report) => page(report, "report.css", "https://styles.invalid");

const text = `"'><blink>&`;
const design = { label: text, outcome: text, reason: text, speedup: null, chosen: false };
const point = { label: text, intensity: 32, flops: 2e9, role: "original" };
const full = {
  ...Object.fromEntries(["uri", "kernel", "title", "reason", "state", "offer"].map((key) => [key, text])),
  ...Object.fromEntries(["changes", "assumptions", "checks", "guesses"].map((key) => [key, [text, `\`${text}\``]])),
  device: { name: text, timing: "estimated" },
  speedup: 12.345,
  interval: [11, 13],
  times: "900 cycles to 75 cycles (estimated)",
  limit: { resource: text, before: 0.001, after: 1.2 },
  llm: { summary: `2 calls to ${text}` },
  declined: [{ technique: text, reason: text }],
  tree: [
    { ...design, id: 0, parent: null, speedup: 1 },
    { ...design, id: 1, parent: 0 },
  ],
  roofline: { bandwidth: 2e10, flops: 1e11, points: [point, { ...point, flops: 3e10, role: "chosen" }] },
};

assert.doesNotMatch(render(full), /<blink|"'>|NaN|undefined/);
assert.match(render(full), /default-src 'none'/);
for (const figure of [
  "12.3x",
  "2 calls to",
  "900 cycles → 75 cycles<",
  ">estimated<",
  "&#60;1% → 100%",
  "20 GB/s",
  "variant, 30 Gop/s",
]) {
  assert.ok(render(full).includes(figure), figure);
}

const table = { headings: [text, "Time"], rows: [[text, "1 ms"]], numeric: 1 };
const model = render({
  ...full,
  offer: null,
  table,
  files: { [text]: text },
  folder: text,
  canSave: true,
  refused: [text],
  fallbacks: [text],
});
assert.doesNotMatch(model, /<blink|"'>|undefined|Review Changes/);
assert.equal(model.match(/command:modelblaster.editor.(open|save)Model/g).length, 3);

// A copy does no arithmetic, so it has no place on logarithmic axes.
const copy = { ...full, roofline: { ...full.roofline, points: [{ ...point, intensity: 0, flops: 0 }] } };
assert.doesNotMatch(render(copy), /<svg/);

const absent = Object.fromEntries(
  ["device", "state", "offer", "speedup", "interval", "limit", "roofline", "llm"].map((key) => [key, null]),
);
const failed = render({ ...full, ...absent, times: null, tree: [] });
assert.doesNotMatch(failed, /null|false|NaN|Review Changes|Design tree|<strong/);
