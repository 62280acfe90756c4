// An episode's report as a page with no script and no inline style.

import type { Design, Report } from "../protocol";
import { share, times } from "./figures";
import { html, type Html } from "./html";
import { roofline } from "./roofline";

export const REVIEW = "modelblaster.editor.review";

export function page(report: Report, stylesheet: string, styleSource: string): string {
  const { uri, kernel, device } = report;
  const review = `command:${REVIEW}?${encodeURIComponent(JSON.stringify([{ uri, kernel }]))}`;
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
          ${report.offer !== null && html`<a class="button" href="${review}">Review Changes</a>`}
        </header>
        <p class="quiet">${[device?.name, report.state].filter(Boolean).join(" · ")}</p>
        ${report.reason && html`<p>${prose(report.reason)}</p>`} ${headline(report)}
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
