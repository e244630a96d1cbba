// @ts-nocheck
// Declaring an audit's pool, and watching its intervals narrow.

import { $, call, count, element, plural } from "../../shared/page.js";

const LISTED = 300;
const FILTERS = ["pool-text", "pool-site", "pool-from", "pool-to"];

export function newAudit(samples, taken, who, onStarted) {
  const leftOut = new Set();
  const matching = () => {
    const [text, place, from, to] = FILTERS.map((id) => $(id).value.trim());
    return samples.filter(({ sample, site, day }) => (!place || site === place) &&
      sample.toLowerCase().includes(text.toLowerCase()) && (!from || day >= from) && (!to || day <= to));
  };
  const pool = () => matching().filter(({ sample }) => !leftOut.has(sample));
  let named = false;

  const summarise = () => {
    const chosen = pool();
    const size = chosen.reduce((sum, each) => sum + each.size, 0);
    $("pool-size").textContent = `The pool: ${plural(size, "individual")} in ${plural(chosen.length, "sample")}.`;
    $("pool-start").disabled = size === 0;
    const dates = [$("pool-from").value, $("pool-to").value].filter(Boolean).join(" to ");
    const filters = [$("pool-text").value, $("pool-site").value, dates].filter(Boolean).join(" ") || (leftOut.size ? "Chosen samples" : "All samples");
    const stem = chosen.length === 1 ? chosen[0].sample : filters;
    let name = stem;
    for (let number = 2; taken.includes(name); number++) name = `${stem} (${number})`;
    if (!named) $("pool-name").value = name;
  };
  const list = () => {
    const found = matching();
    const lines = found.slice(0, LISTED).map(({ sample, day }) => {
      const box = element("input", { type: "checkbox", checked: !leftOut.has(sample), tabIndex: found.length > 9 ? -1 : 0 });
      box.onchange = () => {
        leftOut[box.checked ? "delete" : "add"](sample);
        summarise();
      };
      return element("label", {}, box, ` ${sample}`, day && ` (${day})`);
    });
    const rest = found.length > LISTED ? `and ${count(found.length - LISTED)} more` : "";
    $("pool-samples").replaceChildren(...lines, rest);
    summarise();
  };

  const sites = [...new Set(samples.map((each) => each.site).filter(Boolean))].sort();
  $("pool-site").replaceChildren(new Option("All sites", ""), ...sites.map((site) => new Option(site, site)));
  $("pool-site").parentElement.hidden = !sites.length;
  for (const id of FILTERS) $(id).oninput = list;
  $("pool-name").oninput = () => (named = true);
  $("new-audit").querySelector("form").onsubmit = async (event) => {
    event.preventDefault();
    $("pool-start").disabled = true;
    $("pool-size").textContent = "Drawing the sample…";
    try {
      const request = { name: $("pool-name").value, blind: $("pool-blind").checked, who };
      const { audit } = await call("start_audit", { ...request, samples: pool().map((each) => each.sample) });
      $("new-audit").close();
      onStarted(audit);
    } catch (error) {
      $("pool-problem").textContent = error.message;
      summarise();
    }
  };
  $("pool-problem").textContent = "";
  list();
  $("new-audit").showModal();
}

// For each audit, each taxon's line. It is kept so that its bar can glide, over where it began.
const lines = new Map();

function line(audit, { label, count: predicted, estimate, low, high, more }, top) {
  const key = JSON.stringify([audit, label]);
  if (!lines.has(key)) {
    const bars = ["first", "now", "point"].map((className) => element("i", { className }));
    const texts = ["name", "range", "more"].map((className) => element("span", { className }));
    const node = element("div", { className: "estimate" }, ...texts, element("div", { className: "bar" }, ...bars));
    lines.set(key, { node, bars, texts, first: [low, high] });
  }
  const { node, bars, texts, first } = lines.get(key);
  texts[0].textContent = label;
  texts[1].replaceChildren(element("b", {}, count(estimate)), ` (${count(low)}–${count(high)})`);
  texts[2].textContent = more == null ? "out of reach" : more ? `~${count(+more.toPrecision(2))} more` : "reached";
  node.title = `${label}: the model counted ${count(predicted)}`;
  [first, [low, high], [estimate, estimate]].forEach(([from, to], index) => {
    bars[index].style.left = `${(100 * from) / top}%`;
    bars[index].style.width = `${(100 * (to - from)) / top}%`;
  });
  return node;
}

export async function showEstimates(audit) {
  const wanted = { within: Math.max(+$("within").value, 0.1), relative: $("within-unit").value === "relative" };
  const { size, checks, waiting, audits, settled, minimum, rows, unsure, unseen_high } = await call("audit_estimates", { audit, ...wanted });
  const earlier = settled ? `, and ${count(settled)} decided before the draw` : "";
  const together = audits > 1 ? `, from ${audits} audits together` : "";
  const skipped = waiting ? ` ${count(waiting)} of them will count once you answer the image that you skipped.` : "";
  $("audit-summary").textContent = `${plural(checks + waiting, "check")} in a pool of ${count(size)}${together}${earlier}.${skipped}`;
  const top = Math.max(1, ...rows.map((each) => each.high)) * 1.1;
  const nodes = rows.map((each) => line(audit, each, top));
  if (nodes.length !== $("estimates").children.length || nodes.some((node, at) => node !== $("estimates").children[at])) {
    $("estimates").replaceChildren(...nodes);
  }
  const notes = rows.length
    ? [unseen_high === null ? "This audit counts only the taxa that it is aimed at." : `A taxon not listed: at most ${count(unseen_high)}.`]
    : [`Counts appear after ${plural(minimum, "check")}.`];
  if (unsure) {
    notes.push(`Every upper limit allows for ${plural(unsure, "unsure answer")}. If nobody could name them, give them a label such as “unidentifiable”.`);
  }
  $("audit-notes").textContent = notes.join(" ");
}
