// Wires the page together: which queue is on show, and what each key does.

import { newAudit, showEstimates } from "./audit.js";
import { Decider } from "./deciding.js";
import { Grid } from "./grid.js";
import { listen } from "./keys.js";
import { $, call, coalesced, count, element, percent, post, remembered, row, showProblem } from "./page.js";
import { pick } from "./picker.js";
import { enlarge, fitScale, showReferences, zoom } from "./pictures.js";

addEventListener("unhandledrejection", (event) => showProblem(event.reason));

const results = await call("start");
const grid = new Grid(describeCursor);
const decider = new Decider(grid, results.name, { onSaved, onUndone });
let overview = await call("overview");
// `starts` holds the queue position of this page, after those of the pages before it.
let view = null;
let next = null;
let loads = 0;

const auditOf = ({ queue }) => (queue.startsWith("audit-") ? +queue.slice(6) : null);

function queues() {
  const audits = overview.audits.map(({ number, name, blind }) => ({
    name: `audit-${number}`,
    title: `Audit: ${name}`,
    hint: `A random sample. Answer every one.${blind ? " The model's answers are hidden." : ""}`,
  }));
  return [...overview.queues, ...audits];
}

async function open({ queue, taxon = null, sample = null, starts = [0] }) {
  const load = ++loads;
  view = { queue, taxon, sample, starts };
  const named = Object.entries({ queue, taxon, sample }).filter(([, value]) => value != null);
  history.replaceState(null, "", `#${new URLSearchParams(named)}`);
  $("grid").ariaBusy = true;
  const audit = auditOf(view);
  const request = audit ? call("audit_page", { audit }) : call("page", { queue, taxon, sample, start: starts.at(-1) });
  const page = await request.catch((error) => (showProblem(error), { items: [], next: null, failed: true }));
  if (load !== loads) return;
  next = page.next;
  document.body.classList.toggle("auditing", audit != null);
  $("audit").hidden = audit == null;
  $("audit").classList.toggle("failed", Boolean(page.failed));
  $("next").disabled = next == null;
  $("previous").disabled = starts.length < 2;
  $("confirm").hidden = page.items.length > 0 && page.items[0].taxon === undefined;
  grid.show(page.items, page.failed ? "" : "Nothing is left here.");
  drawNavigation();
  $("grid").ariaBusy = false;
  refresh();
}

const refresh = coalesced(async () => {
  const audit = auditOf(view);
  overview = await call("overview", audit ? {} : { queue: view.queue, sample: view.sample });
  drawNavigation();
  if (audit && !$("audit").classList.contains("failed")) await showEstimates(audit);
});

function drawNavigation() {
  const link = (text, left, current, target) =>
    row(text, left == null ? "" : count(left), { ariaCurrent: current, onclick: () => go(target) });
  const { queue, taxon, sample } = view;
  $("queues").replaceChildren(...queues().map((q) => link(q.title, q.left, q.name === queue, { queue: q.name, sample })));
  const total = overview.taxa.reduce((sum, [, left]) => sum + left, 0);
  const taxa = [[null, total], ...overview.taxa];
  $("taxa").replaceChildren(...taxa.map(([name, left]) =>
    link(name ?? "All taxa", left, name === taxon, { queue, sample, taxon: name })));
  $("taxa").querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  const { title, hint } = queues().find((each) => each.name === queue) ?? {};
  $("title").textContent = taxon == null ? title : `${title}: ${taxon}`;
  $("hint").textContent = hint;
  $("sample").replaceChildren(`${sample ?? "All samples"} `, element("kbd", {}, "L"));
}

function describeCursor() {
  $("selected").textContent = grid.selected.size ? `${count(grid.selected.size)} selected` : "";
  const item = grid.cursor;
  const { decided, label, who, time } = item?.state ?? {};
  const lines = !item ? [] : [
    item.specimen ? `Specimen ${item.specimen}` : item.id,
    item.sample && `Sample ${item.sample}`,
    item.prediction != null && `Model: ${item.prediction}, ${percent(item.confidence)}`,
    item.alternative != null && `Alternative (S): ${item.alternative}`,
    item.novelty != null && `Less familiar than ${percent(item.novelty)} of validation images`,
    decided && `${label ?? "Unsure"}: ${who}, ${new Date(time).toLocaleString()}`,
  ];
  const heading = element("h2", {}, "Under the cursor");
  $("about").replaceChildren(heading, ...lines.filter(Boolean).map((text) => element("p", {}, text)));
  if (!$("picker").open) showReferences([...new Set([label, item?.taxon, item?.alternative])].filter((name) => name != null));
}

async function go(target) {
  showProblem(null);
  await decider.settled();
  await open(target);
}

// With no later page, starting over brings back whatever was passed by.
function onSaved() {
  if (!grid.finished()) return refresh();
  const revisiting = ["decided", "unsure"].includes(view.queue);
  if (revisiting && next != null) return open(view);
  return open({ ...view, starts: next == null ? [0] : [...view.starts.slice(0, -1), next] });
}

async function onUndone(earlier, ids) {
  const first = () => grid.items.find((item) => ids.includes(item.id));
  if (!first()) await open(earlier);
  grid.moveTo(first() ?? grid.cursor);
}

function decide(labelOf) {
  if ($("grid").ariaBusy === "true") return;
  if ($("who").value.trim()) return decider.decide(labelOf, view);
  showProblem(new Error("Type your name at the top first. It is saved with each decision."));
  $("who").focus();
}

function give(label) {
  if (label == null) return;
  decider.remember(label);
  decide(() => label);
}

function relabel() {
  if (!grid.cursor) return;
  const recent = decider.shortcuts.get().map(([label]) => label);
  const names = [...new Set([...recent, ...results.classes, ...overview.labels])];
  const prompt = `Label for ${count(grid.targets().length)}: type any part of a name`;
  pick({ prompt, names, allowNew: true, onHighlight: (label) => showReferences([label]), onPick: give });
}

function step(names, current, by) {
  return names[(names.indexOf(current) + by + names.length) % names.length];
}

function pickFilter(key, everything, names) {
  if (auditOf(view)) return;
  const onPick = (name) => go({ ...view, starts: [0], [key]: names.includes(name) ? name : null });
  pick({ prompt: `Go to a ${key}`, names: [everything, ...names], onPick });
}

async function download(format) {
  await decider.settled();
  $("status").textContent = "Exporting…";
  const response = await post("export", { format }).finally(() => ($("status").textContent = ""));
  const [, name] = response.headers.get("Content-Disposition").match(/filename="(.+)"/);
  const address = URL.createObjectURL(await response.blob());
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
  $("status").textContent = `Exported ${name}`;
}

listen({
  move: (across, down, extend) => grid.move(across, down, extend),
  toggle: () => grid.toggle(),
  selectGroup: () => grid.selectAll(grid.items.filter((item) => item.taxon === grid.cursor.taxon)),
  selectAll: () => grid.selectAll(),
  clear: () => (showProblem(null), grid.clearSelection()),
  confirm: () => ($("confirm").hidden ? relabel() : decide((item) => item.state.label ?? item.taxon)),
  relabel,
  alternative: () => decide((item) => item.alternative ?? undefined),
  shortcut: (number) => give(decider.shortcuts.get()[number - 1]?.[0]),
  unsure: () => decide(() => null),
  undo: () => decider.undo(),
  enlarge: () => grid.cursor && enlarge(grid.cursor),
  zoom,
  nextPage: () => next != null && go({ ...view, starts: [...view.starts, next] }),
  previousPage: () => view.starts.length > 1 && go({ ...view, starts: view.starts.slice(0, -1) }),
  stepTaxon: (by) => {
    const names = overview.taxa.filter(([name, left]) => left || name === view.taxon).map(([name]) => name);
    return go({ ...view, starts: [0], taxon: step([null, ...names], view.taxon, by) });
  },
  stepQueue: (by) => go({ sample: view.sample, queue: step(queues().map((each) => each.name), view.queue, by) }),
  findTaxon: () => pickFilter("taxon", "All taxa", overview.taxa.map(([name]) => name)),
  findSample: () => pickFilter("sample", "All samples", results.samples.map((each) => each.sample)),
  newAudit: () => newAudit(results.samples, overview.audit_names, $("who").value, async (audit) => {
    overview = await call("overview");
    await go({ queue: `audit-${audit}` });
  }),
});

const name = remembered(localStorage, `reviewer ${results.reviewer}`, results.reviewer);
$("who").value = name.get();
$("who").onchange = () => name.set($("who").value);
$("folder").textContent = results.name;
$("within").oninput = $("within-unit").onchange = refresh;
$("abandon").onclick = async () => {
  if (!confirm("Stop using this audit for counts? The labels that you gave stay.")) return;
  await call("abandon_audit", { audit: auditOf(view), who: $("who").value });
  overview = await call("overview");
  await go({ queue: queues()[0].name });
};
$("export").onsubmit = (event) => download(event.submitter.value);
$("picker").onclose = describeCursor;
addEventListener("focus", () => decider.waiting || decider.catchUp().then(refresh));
fitScale(results.usual_side);

const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const exists = queues().some((each) => each.name === asked.queue);
await open(exists ? { ...asked, starts: [0] } : { queue: queues()[0].name });
$("grid").focus();
