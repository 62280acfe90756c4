// An episode's report as a page with no script and no inline style.

import type { Design, Report } from "../protocol";
import { share, times } from "./figures";
import { html, type Html } from "./html";
import { roofline } from "./roofline";

const REVIEW = "modelblaster.editor.review";
const OPEN = "modelblaster.editor.openModel";
const SAVE = "modelblaster.editor.saveModel";

export const COMMANDS = [REVIEW, OPEN, SAVE];

const link = (command: string, { uri, kernel }: Report, file?: string) =>
  `command:${command}?${encodeURIComponent(JSON.stringify([{ uri, kernel, file }]))}`;

export function page(report: Report, stylesheet: string, styleSource: string): string {
  const { device } = report;
  const button = (command: string, text: string) => html`<a class="button" href="${link(command, report)}">${text}</a>`;
  const plot = report.roofline && roofline(report.roofline);
  const caption = `Operations and bytes are estimated from the original's source. Times are ${device?.timing}.`;
  const declined = report.declined.map(({ technique, reason }) => `${technique}: ${reason}`);
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${styleSource}" />
        <link rel="stylesheet" href="${stylesheet}" />
      </head>
      <body>
        <header>
          <h1>${report.title}</h1>
          <nav>
            ${report.offer !== null && button(REVIEW, "Review Changes")}
            ${report.folder && button(OPEN, "Open ModelNew")} ${report.canSave && button(SAVE, "Save Beside the File")}
          </nav>
        </header>
        <p class="quiet">${[device?.name, report.state, report.folder].filter(Boolean).join(" · ")}</p>
        ${report.reason && html`<p>${prose(report.reason)}</p>`} ${headline(report)}
        ${section("Partitions", partitions(report))} ${section("Left to PyTorch", list(report.fallbacks ?? []))}
        ${section("What changed", list(report.changes))} ${section("Assumes", list(report.assumptions))}
        ${section("Captured", list(report.captured ?? []))} ${section("Guessed", list(report.guesses))}
        ${section("Language model", report.llm ? html`<p>${report.llm.summary}</p>` : null)}
        ${section(
          "Roofline",
          plot &&
            html`${plot}
              <p class="quiet">${caption}</p>`,
        )}
        ${section("Design tree", tree(report.tree))} ${folded("Checks that passed", report.checks)}
        ${folded("Changes that were refused", report.refused ?? [])}
        ${folded("Techniques that did not apply", declined)}
      </body>
    </html>`.source;
}

/** The server puts code between backticks. */
const prose = (text: string) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

const list = (items: string[]) =>
  items.length
    ? html`<ul>
        ${items.map((item) => html`<li>${prose(item)}</li>`)}
      </ul>`
    : null;

const section = (title: string, body: Html | null) =>
  body &&
  html`<section>
    <h2>${title}</h2>
    ${body}
  </section>`;

const folded = (title: string, items: string[]) =>
  items.length > 0 &&
  html`<details>
    <summary>${title} (${items.length})</summary>
    ${list(items)}
  </details>`;

function headline({ speedup, interval, times: time, limit, device }: Report): Html {
  const tile = (value: string, note: string) =>
    html`<div><strong>${value}</strong><span class="quiet">${note}</span></div>`;
  const timing = device?.timing ?? "measured";
  const shares = limit && (limit.after === null ? [limit.before] : [limit.before, limit.after]);
  return html`<div class="tiles">
    ${speedup !== null && tile(times(speedup), interval ? `interval ${interval.map(times).join(" to ")}` : timing)}
    ${time && tile(time.replace(" (estimated)", "").replace(" to ", " → "), timing)}
    ${shares && tile(shares.map(share).join(" → "), `of ${limit.resource}, estimated`)}
  </div>`;
}

function partitions(report: Report): Html | null {
  if (!report.table) return null;
  const { headings, rows, numeric, note } = report.table;
  const kind = (column: number) => (column >= headings.length - numeric ? "figure" : "");
  const files = new Map(Object.entries((report.folder && report.files) || {}));
  const cell = (text: string) =>
    files.has(text) ? html`<a href="${link(OPEN, report, files.get(text))}">${text}</a>` : text;
  return html`<table>
      <tr>
        ${headings.map((text, column) => html`<th class="${kind(column)}">${text}</th>`)}
      </tr>
      ${rows.map(
        (row) =>
          html`<tr>
            ${row.map((text, column) => html`<td class="${kind(column)}">${cell(text)}</td>`)}
          </tr>`,
      )}
    </table>
    <p class="quiet">${note}</p>`;
}

function tree(designs: Design[]): Html | null {
  const best = Math.max(1, ...designs.map((design) => design.speedup ?? 0));
  const result = ({ speedup, outcome }: Design) =>
    speedup === null
      ? html`<span class="failure">${outcome}</span>`
      : html`<progress max="${best}" value="${speedup}"></progress><span class="speedup">${times(speedup)}</span>`;
  const branches = (parent: number | null): Html | null => {
    const items = designs
      .filter((design) => design.parent === parent)
      .map(
        (design) =>
          html`<li>
            <div class="design ${design.chosen && "chosen"}" title="${design.reason}">
              <span class="label">${design.label}</span>${result(design)}
            </div>
            ${branches(design.id)}
          </li>`,
      );
    return items.length
      ? html`<ul class="tree">
          ${items}
        </ul>`
      : null;
  };
  return branches(null);
}
